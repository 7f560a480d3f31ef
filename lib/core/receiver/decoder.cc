// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/decoder.h>

#include "addressing.h"
#include "core/simd.h"
#include "repair.h"
#include "reply_search.h"

#include <cmath>

namespace rfprint
{
namespace
{

/// Power counts as a tag's at this multiple of the noise before the reply.
constexpr double above_noise = 2.5;

/// A second tag spoils the fit along the first one's line, or shows across it.
bool second_tag(const Reading& reading, const Channel& channel)
{
    const double floor = above_noise * channel.quiet_power;
    const double misfit_of_one_tag = 0.05 + 0.15 / square(reading.chip());
    return (misfit(reading) > misfit_of_one_tag && reading.scatter_power() > floor) ||
           (channel.off_axis_power > 0.03 * channel.on_axis_power &&
            channel.off_axis_power > floor);
}

void describe(const Exchange& exchange, size_t window_size, Finding& finding, Reply& reply)
{
    const Reading& reading = finding.reading;
    const Track& track = reading.track;
    const int per_cell = track.code->chips_per_cell();
    reply.time_s = exchange.seconds_at(reading.start());
    reply.blf_hz = exchange.sample_rate / (2 * reading.chip());
    reply.cycles_per_bit = track.code->miller();
    reply.amplitude = track.polarity * reading.level / reading.cell_samples();
    reply.repaired = finding.repaired;
    reply.chips.resize(reading.cells() * per_cell);
    reply.chip_starts.resize(reply.chips.size() + 1);
    uint8_t* chip = reply.chips.data();
    float* start = reply.chip_starts.data();
    for (int k = 0; k < reading.cells(); ++k) {
        const int sign = reading.signs[k];
        const double length = (track.starts[k + 1] - track.starts[k]) / per_cell;
        for (int i = 0; i < per_cell; i += 2) {
            *chip++ = sign > 0;
            *chip++ = sign < 0;
            *start++ = track.starts[k] + i * length;
            *start++ = track.starts[k] + (i + 1) * length;
        }
    }
    *start = std::min<double>(track.starts[reading.cells()], window_size);
    reply.chip_starts.front() = std::max(reply.chip_starts.front(), 0.0f);
    reply.bits = std::move(finding.reading.bits);
}

} // namespace

class Decoder::Impl
{
public:
    explicit Impl(Effort effort) : d_search(effort) {}

    Reply decode(const Exchange& exchange, const Channel& channel, std::span<const float> baseband)
    {
        const ReplyKind kind = classify_command(exchange.command_bits).reply;
        Reply reply;
        reply.time_s = exchange.command_end_s;
        if (kind == ReplyKind::none)
            return reply;

        Finding finding = find(exchange, channel, baseband);
        const bool collided = finding.present && second_tag(finding.reading, channel);
        const double reply_end_s = finding.present ? exchange.seconds_at(finding.reading.end()) : 0;
        if (finding.accepted) {
            const size_t length = finding.reading.bits.size();
            // A reply with a CRC stands by itself; an RN16 from two tags is nobody's.
            if (length > 16 || !collided) {
                reply.type = length == 16       ? reply_type::rn16
                             : can_be_epc(kind) ? reply_type::epc
                                                : reply_type::other;
                reply.contested = collided || (kind == ReplyKind::epc && d_slot_collided);
                describe(exchange, baseband.size(), finding, reply);
            }
        }
        if (!reply.decoded() && (kind != ReplyKind::any || finding.present)) {
            reply.type = reply_type::failure;
            reply.reason = collided && (kind == ReplyKind::rn16 || finding.accepted)
                               ? reason::collision
                               : explain(exchange, channel, baseband.size(), kind, finding);
        }
        const bool slot = kind == ReplyKind::rn16;
        d_slot_collided = slot && reply.reason == reason::collision;
        d_slot_interrupted = slot && reply.reason == reason::interrupted;
        d_rn16_end_s = slot ? reply_end_s : 0;
        return reply;
    }

    ReplySearch& search() { return d_search; }
    Addressing addressing;

private:
    Finding find(const Exchange& exchange, const Channel& channel, std::span<const float> baseband)
    {
        if (exchange.link.known())
            d_link = exchange.link;
        Finding finding = d_search.find(exchange, channel, baseband, d_link);
        if (exchange.link.known())
            return finding;
        if (!finding.accepted && d_link.known() && !d_link_confirmed)
            finding = d_search.find(exchange, channel, baseband, Link{});
        if (finding.accepted && !d_link_confirmed) {
            d_link = finding.link;
            d_link_confirmed = finding.reading.bits.size() > 16;
        }
        return finding;
    }

    std::string_view explain(const Exchange& exchange, const Channel& channel, size_t window_size,
                             ReplyKind kind, const Finding& finding) const
    {
        if (d_link.known() && d_link.chip_s() * exchange.sample_rate < fewest_samples_per_chip)
            return reason::undersampled;
        if (exchange.clipped)
            return reason::clipping;
        const bool active =
            finding.faint || channel.on_axis_power > above_noise * channel.quiet_power;
        if (cut_short(exchange, window_size, finding)) {
            if (exchange.closed_by == closed_by::carrier_off)
                return reason::no_carrier;
            if (exchange.closed_by == closed_by::end_of_stream)
                return reason::cut_off;
            if (active && exchange.closed_by == closed_by::command)
                return reason::interrupted;
        }
        if (kind == ReplyKind::epc && d_slot_interrupted && !finding.present)
            return reason::interrupted;
        if (kind == ReplyKind::rn16 && active)
            return channel.on_axis_power > 3 * above_noise * channel.quiet_power ? reason::collision
                                                                                 : reason::too_weak;
        if (active)
            return reason::bad_crc;
        const bool late =
            kind == ReplyKind::epc && d_rn16_end_s > 0 && d_link.known() &&
            exchange.command_start_s - d_rn16_end_s > longest_t2_cycles / d_link.blf_hz;
        return late ? reason::late_ack : reason::no_reply;
    }

    /// Whether the window closed before the reply could end.
    bool cut_short(const Exchange& exchange, size_t window_size, const Finding& finding) const
    {
        const Link link = d_link.known() ? d_link : Link{slowest_blf_hz};
        if (finding.present) {
            const Reading& reading = finding.reading;
            const bool has_pc = classify_command(exchange.command_bits).reply == ReplyKind::epc;
            const int bits = has_pc ? announced_length(reading.bits) : reading.bits.size();
            return reading.track.ran_out &&
                   reading.start() + reading.chip() * reading.track.code->chips_for(bits) >
                       window_size;
        }
        const int bits = link.preamble_bits() + reply_lengths(exchange.command_bits).front() + 1;
        return exchange.position_at(exchange.command_end_s + link.reply_delay_s(exchange.rtcal_s) +
                                    bits * link.bit_s()) > window_size;
    }

    ReplySearch d_search;
    Link d_link;
    bool d_link_confirmed = false; ///< an inferred link has given a good CRC
    bool d_slot_collided = false, d_slot_interrupted = false;
    double d_rn16_end_s = 0;
};

Decoder::Decoder(Effort effort) : d_impl(std::make_unique<Impl>(effort)) {}
Decoder::~Decoder() = default;

Reply Decoder::decode(const Exchange& exchange, const Channel& channel,
                      std::span<const float> baseband)
{
    Reply reply = d_impl->decode(exchange, channel, baseband);
    d_impl->addressing.interpret(exchange, reply);
    return reply;
}

std::optional<Glimpse> Decoder::glimpse(const Exchange& exchange, const Channel& channel,
                                        std::span<const float> baseband, int bits)
{
    return d_impl->search().glimpse(exchange, channel, baseband, bits);
}

} // namespace rfprint
