// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/exchange.h>
#include <rfprint/core/reply.h>

#include "core/require.h"

#include <algorithm>
#include <cmath>

namespace rfprint
{
namespace
{

bool binary(BitView bits)
{
    uint8_t seen = 0;
    for (uint8_t bit : bits)
        seen |= bit;
    return seen <= 1;
}

} // namespace

void validate_sample_rate(double sample_rate)
{
    require(within(sample_rate, 1e3, 200e6), "the sample rate must be from 1 kS/s to 200 MS/s");
}

void validate(const Exchange& exchange)
{
    validate_sample_rate(exchange.sample_rate);
    require(binary(exchange.command_bits), "command_bits must be 0 or 1");
    // These two are ten times or more what the gate can give, and only keep the arithmetic safe.
    require(within(exchange.rtcal_s, 0, 1e-3), "rtcal_s is out of range");
    require(within(exchange.seconds_at(0) - exchange.command_end_s, -1e-2, 1e-2),
            "the window does not start where its command ends");
    require(exchange.link.blf_hz == 0 ||
                within(exchange.link.blf_hz, slowest_blf_hz / 2, 2 * fastest_blf_hz),
            "link_blf_hz is out of range");
    require(valid_miller(exchange.link.miller), "miller must be 1, 2, 4 or 8");
}

void validate(const ReplyOutcome& reply, size_t window_size)
{
    const auto& starts = reply.chip_starts;
    require(reply.decoded() && binary(reply.bits) && binary(reply.chips) &&
                valid_miller(reply.cycles_per_bit) && std::isnormal(reply.amplitude),
            "the reply is not decoded");
    // An RN16's bits alone take 32 chips.
    require(reply.chips.size() >= 32 && starts.size() == reply.chips.size() + 1,
            "chips and chip_starts do not match");
    const auto out_of_order = [](float a, float b) { return !(a < b); };
    require(starts.front() >= 0 && starts.back() <= window_size &&
                std::adjacent_find(starts.begin(), starts.end(), out_of_order) == starts.end(),
            "chip_starts must rise and lie inside the window");
    require(reply.type != reply_type::epc || reply.bits.size() >= 16, "the EPC reply is too short");
}

EpcParts split_epc_reply(BitView bits)
{
    const BitView body = bits.subspan(16, bits.size() - 32);
    // XI in the PC announces XPC_W1, whose first bit announces XPC_W2. The length counts both.
    const size_t xpc_bits = std::min<size_t>(body.size(), !bits[6] ? 0 : bits[16] ? 32 : 16);
    return {bits.first(16), body.first(xpc_bits), body.subspan(xpc_bits), bits.last(16)};
}

} // namespace rfprint
