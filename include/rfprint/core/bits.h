// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace rfprint
{

/// One bit per element, in the order they are sent.
using Bits = std::vector<uint8_t>;
using BitView = std::span<const uint8_t>;

/// The bits as a number, most significant first.
uint32_t to_number(BitView bits);
/// Upper-case hex of whole nibbles.
std::string to_hex(BitView bits);
std::string to_text(BitView bits);
/// Throws std::invalid_argument for anything but hex digits.
Bits from_hex(std::string_view hex);
/// Appends the lowest `width` bits of `number`.
void append_number(Bits& bits, uint32_t number, int width);
Bits to_bits(uint32_t number, int width);

/// Zero when `frame` ends in the right CRC-16. It is affine in the frame's bits.
uint16_t crc16_syndrome(BitView frame);
/// Element i is the change in the syndrome when bit i of a frame of this length flips.
std::vector<uint16_t> crc16_flip_syndromes(size_t frame_bits);
bool crc5_ok(BitView frame);
Bits with_crc16(Bits bits);
Bits with_crc5(Bits bits);

} // namespace rfprint
