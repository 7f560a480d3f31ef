// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/bits.h>

#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <stdexcept>

namespace rfprint
{
namespace
{

/// Both CRCs are as Gen2 defines them.
constexpr uint16_t crc16_polynomial = 0x1021;
constexpr uint16_t crc16_good_residue = 0x1D0F;

uint16_t crc16_step(uint16_t state, uint8_t bit)
{
    return (state << 1) ^ (-((state >> 15) ^ bit) & crc16_polynomial);
}

constexpr unsigned crc5_polynomial = 0b01001, crc5_preset = 0b01001;

constexpr unsigned crc5_step(unsigned state, uint8_t bit)
{
    return ((state << 1) ^ (-((state >> 4) ^ bit) & crc5_polynomial)) & 0b11111;
}

/// The state that eight bits leave, from a state of zero.
constexpr auto crc5_of_bytes = [] {
    std::array<uint8_t, 256> states{};
    for (int byte = 0; byte < 256; ++byte)
        for (int bit = 8; bit-- > 0;)
            states[byte] = crc5_step(states[byte], byte >> bit & 1);
    return states;
}();

/// Eight bits as a number, most significant first.
uint8_t byte_at(const uint8_t* bits)
{
    uint64_t spread;
    std::memcpy(&spread, bits, sizeof spread);
    // The product gathers the low bit of each byte in its top byte.
    constexpr uint64_t gather =
        std::endian::native == std::endian::little ? 0x8040201008040201 : 0x0102040810204080;
    return spread * gather >> 56;
}

unsigned crc5_state(BitView frame)
{
    unsigned state = crc5_preset;
    for (; frame.size() >= 8; frame = frame.subspan(8))
        state = crc5_of_bytes[state << 3 ^ byte_at(frame.data())];
    for (uint8_t bit : frame)
        state = crc5_step(state, bit);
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
        uint8_t top = (state >> 8) ^ byte_at(&frame[done]);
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
