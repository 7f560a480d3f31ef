#include <rfprint/core/exchange.h>
#include <rfprint/core/reply.h>

#include "core/reader/inventory.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace rfprint
{
namespace
{

void require(bool condition, const char* message)
{
    if (!condition)
        throw std::invalid_argument(message);
}

bool within(double value, double low, double high)
{
    return value >= low && value <= high; // false for NaN
}

bool binary(BitView bits)
{
    uint8_t seen = 0;
    for (uint8_t bit : bits)
        seen |= bit;
    return seen <= 1;
}

bool valid_miller(int cycles)
{
    return cycles == 1 || cycles == 2 || cycles == 4 || cycles == 8;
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
    require(within(exchange.rtcal_s, 0, 1e-3), "rtcal_s is out of range");
    require(within(exchange.seconds_at(0) - exchange.command_end_s, -1e-2, 1e-2),
            "the window does not start where its command ends");
    require(exchange.link.blf_hz == 0 ||
                within(exchange.link.blf_hz, slowest_blf_hz / 2, 2 * fastest_blf_hz),
            "link_blf_hz is out of range");
    require(valid_miller(exchange.link.miller), "miller must be 1, 2, 4 or 8");
}

void validate(const Reply& reply, size_t window_size)
{
    const auto& starts = reply.chip_starts;
    require(reply.decoded() && binary(reply.bits) && binary(reply.chips) &&
                valid_miller(reply.cycles_per_bit) && std::isnormal(reply.amplitude),
            "the reply is not decoded");
    require(reply.chips.size() >= 32 && starts.size() == reply.chips.size() + 1,
            "chips and chip_starts do not match");
    const auto out_of_order = [](float a, float b) { return !(a < b); };
    require(starts.front() >= 0 && starts.back() <= window_size &&
                std::adjacent_find(starts.begin(), starts.end(), out_of_order) == starts.end(),
            "chip_starts must rise and lie inside the window");
    require(reply.type != reply_type::epc || reply.bits.size() >= 32, "the EPC reply is too short");
}

void validate(const ReaderSettings& settings)
{
    validate_sample_rate(settings.sample_rate);
    require(within(settings.amplitude, 0.001, 1), "amplitude must be from 0.001 to 1");
    require(within(settings.tari_s, 6.25e-6, 25e-6), "Tari must be from 6.25 to 25 us");
    require(within(settings.blf_hz, slowest_blf_hz, fastest_blf_hz),
            "the BLF must be from 40 to 640 kHz");
    require(divide_ratio(settings) > 0,
            "this BLF needs another Tari: TRcal must be 1.1 to 3 RTcal");
    require(settings.sample_rate >= std::max(4 * settings.blf_hz, 6 / settings.tari_s),
            "the sample rate is too low for this BLF and Tari");
    require(valid_miller(settings.miller), "miller must be 1, 2, 4 or 8");
    require(within(settings.session, 0, 3), "session must be from 0 to 3");
    require(within(settings.highest_q, 0, 15) && within(settings.first_q, 0, settings.highest_q),
            "Q must be from 0 to 15, and the first no more than the highest");
    require(from_hex(settings.select_epc).size() < 256, "the EPC to select has at most 63 digits");
    require(within(settings.tid_words, 0, 32), "tid_words must be from 0 to 32");
    require(within(settings.latency_s, 10e-6, 20e-3), "the latency must be from 10 us to 20 ms");
    require(!settings.channels_hz.empty() &&
                std::ranges::all_of(settings.channels_hz,
                                    [](double hz) { return within(hz, 1e6, 1e10); }),
            "the reader needs channels between 1 MHz and 10 GHz: choose a region");
    require(settings.dwell_s == 0 || within(settings.dwell_s, 0.05, 1e6),
            "a dwell lasts at least 50 ms");
    require(within(settings.off_s, 1e-3, 60), "the carrier is off for 1 ms to 60 s between dwells");
}

EpcParts split_epc_reply(BitView bits)
{
    const BitView body = bits.subspan(16, bits.size() - 32);
    // XI in the PC announces XPC_W1, whose first bit announces XPC_W2. The length counts both.
    const size_t xpc_bits = std::min<size_t>(body.size(), !bits[6] ? 0 : bits[16] ? 32 : 16);
    return {bits.first(16), body.first(xpc_bits), body.subspan(xpc_bits), bits.last(16)};
}

} // namespace rfprint
