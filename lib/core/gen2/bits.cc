// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/bits.h>

#include <charconv>
#include <stdexcept>

namespace rfprint
{
namespace
{

constexpr uint16_t crc16_polynomial = 0x1021;
constexpr uint16_t crc16_good_residue = 0x1D0F;

uint16_t crc16_step(uint16_t state, uint8_t bit)
{
    return (state << 1) ^ (-((state >> 15) ^ bit) & crc16_polynomial);
}

unsigned crc5_state(BitView frame)
{
    unsigned state = 0b01001;
    for (uint8_t bit : frame)
        state = ((state << 1) ^ (-((state >> 4) ^ bit) & 0b01001)) & 0b11111;
    return state;
}

} // namespace

uint32_t to_number(BitView bits)
{
    uint32_t number = 0;
    for (uint8_t bit : bits)
        number = number << 1 | bit;
    return number;
}

std::string to_hex(BitView bits)
{
    std::string hex(bits.size() / 4, '0');
    for (size_t i = 0; i < hex.size(); ++i)
        hex[i] = "0123456789ABCDEF"[to_number(bits.subspan(4 * i, 4)) & 15];
    return hex;
}

std::string to_text(BitView bits)
{
    std::string text(bits.size(), '0');
    for (size_t i = 0; i < bits.size(); ++i)
        text[i] += bits[i];
    return text;
}

Bits from_hex(std::string_view hex)
{
    Bits bits;
    for (const char& digit : hex) {
        uint32_t value = 0;
        if (std::from_chars(&digit, &digit + 1, value, 16).ec != std::errc())
            throw std::invalid_argument("not a hex number: " + std::string(hex));
        append_number(bits, value, 4);
    }
    return bits;
}

void append_number(Bits& bits, uint32_t number, int width)
{
    while (width-- > 0)
        bits.push_back(number >> width & 1);
}

Bits to_bits(uint32_t number, int width)
{
    Bits bits;
    append_number(bits, number, width);
    return bits;
}

uint16_t crc16_syndrome(BitView frame)
{
    uint16_t state = 0xFFFF;
    size_t done = 0;
    for (; done + 8 <= frame.size(); done += 8) {
        // Eight steps of this polynomial at once.
        uint8_t top = (state >> 8) ^ to_number(frame.subspan(done, 8));
        top ^= top >> 4;
        state = (state << 8) ^ (top << 12) ^ (top << 5) ^ top;
    }
    for (uint8_t bit : frame.subspan(done))
        state = crc16_step(state, bit);
    return state ^ crc16_good_residue;
}

std::vector<uint16_t> crc16_flip_syndromes(size_t frame_bits)
{
    std::vector<uint16_t> syndromes(frame_bits);
    uint16_t state = crc16_polynomial;
    for (size_t i = frame_bits; i-- > 0; state = crc16_step(state, 0))
        syndromes[i] = state;
    return syndromes;
}

bool crc5_ok(BitView frame)
{
    return crc5_state(frame) == 0;
}

Bits with_crc16(Bits bits)
{
    append_number(bits, ~(crc16_syndrome(bits) ^ crc16_good_residue), 16);
    return bits;
}

Bits with_crc5(Bits bits)
{
    append_number(bits, crc5_state(bits), 5);
    return bits;
}

} // namespace rfprint
