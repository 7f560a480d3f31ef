#include <rfprint/core/bits.h>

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

uint16_t crc16_syndrome(BitView frame)
{
    uint16_t state = 0xFFFF;
    for (uint8_t bit : frame)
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
    unsigned state = 0b01001;
    for (uint8_t bit : frame)
        state = ((state << 1) ^ (((state >> 4) ^ bit) ? 0b01001 : 0)) & 0b11111;
    return state == 0;
}

} // namespace rfprint
