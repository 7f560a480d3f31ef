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
bool second_tag(const ReplyFit& fit, const Channel& channel)
{
    const double floor = above_noise * channel.quiet_power;
    // A real tag's edges are not ideal, and sampling blurs them the more, the fewer samples a chip
    // has. Across the line, a second tag counts from 15 dB below the first.
    const double misfit_of_one_tag = 0.05 + 0.15 / square(fit.chip());
    return (misfit(fit) > misfit_of_one_tag && fit.scatter_power() > floor) ||
           (channel.off_axis_power > 0.03 * channel.on_axis_power &&
            channel.off_axis_power > floor);
}

RFPRINT_VECTORISED void describe(const Exchange& exchange, size_t window_size, SearchResult& result,
                                 ReplyOutcome& reply)
{
    const ReplyFit& fit = result.fit;
    const Track& track = fit.track;
    const int per_cell = track.code->chips_per_cell();
    reply.time_s = exchange.seconds_at(fit.start());
    reply.blf_hz = exchange.sample_rate / (2 * fit.chip());
    reply.cycles_per_bit = track.code->miller();
    reply.amplitude = track.polarity * fit.level / fit.cell_samples();
    reply.repaired = result.repaired;
    reply.chips.resize(fit.cells() * per_cell);
    reply.chip_starts.resize(reply.chips.size() + 1);
    uint8_t* chips = reply.chips.data();
    float* starts = reply.chip_starts.data();
    const int8_t* signs = fit.signs.data();
    const double* cell_starts = track.starts.data();
    const auto write_cells = [=, cells = fit.cells()]<int count>() __attribute__((always_inline)) {
        for (int k = 0; k < cells; ++k)
            for (int i = 0; i < count; ++i) {
                chips[count * k + i] = i % 2 ? signs[k] < 0 : signs[k] > 0;
                starts[count * k + i] =
                    cell_starts[k] + i * (cell_starts[k + 1] - cell_starts[k]) / count;
            }
    };
    per_cell == 2   ? write_cells.operator()<2>()
    : per_cell == 4 ? write_cells.operator()<4>()
                    : write_cells.operator()<8>();
    reply.chip_starts.back() = std::min<double>(track.starts[fit.cells()], window_size);
    reply.chip_starts.front() = std::max(reply.chip_starts.front(), 0.0f);
    reply.bits = std::move(result.fit.bits);
}

} // namespace

class Decoder::Impl
{
public:
    explicit Impl(Effort effort) : d_search(effort) {}

    ReplyOutcome decode(const Exchange& exchange, const Channel& channel,
                        std::span<const float> baseband)
    {
        const ReplyKind kind = classify_command(exchange.command_bits).reply;
        ReplyOutcome reply;
        reply.time_s = exchange.command_end_s;
        if (kind == ReplyKind::none)
            return reply;

        SearchResult result = find(exchange, channel, baseband);
        const bool collided = result.present && second_tag(result.fit, channel);
        const double reply_end_s = result.present ? exchange.seconds_at(result.fit.end()) : 0;
        if (result.accepted) {
            const size_t length = result.fit.bits.size();
            // A reply with a CRC stands by itself; an RN16 from two tags is nobody's.
            if (length > 16 || !collided) {
                reply.type = length == 16       ? reply_type::rn16
                             : can_be_epc(kind) ? reply_type::epc
                                                : reply_type::other;
                reply.contested = collided || (kind == ReplyKind::epc && d_slot_collided);
                describe(exchange, baseband.size(), result, reply);
            }
        }
        if (!reply.decoded() && (kind != ReplyKind::any || result.present)) {
            reply.type = reply_type::failure;
            reply.reason = collided && (kind == ReplyKind::rn16 || result.accepted)
                               ? reason::collision
                               : explain(exchange, channel, baseband.size(), kind, result);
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
    SearchResult find(const Exchange& exchange, const Channel& channel,
                      std::span<const float> baseband)
    {
        if (exchange.link.known())
            d_link = exchange.link;
        SearchResult result = d_search.find(exchange, channel, baseband, d_link);
        if (exchange.link.known())
            return result;
        if (!result.accepted && d_link.known() && !d_link_confirmed)
            result = d_search.find(exchange, channel, baseband, Link{});
        if (result.accepted && !d_link_confirmed) {
            d_link = result.link;
            d_link_confirmed = result.fit.bits.size() > 16;
        }
        return result;
    }

    std::string_view explain(const Exchange& exchange, const Channel& channel, size_t window_size,
                             ReplyKind kind, const SearchResult& result) const
    {
        if (d_link.known() && d_link.chip_s() * exchange.sample_rate < fewest_samples_per_chip)
            return reason::undersampled;
        if (exchange.clipped)
            return reason::clipping;
        const bool active =
            result.faint || channel.on_axis_power > above_noise * channel.quiet_power;
        if (cut_short(exchange, window_size, result)) {
            if (exchange.closed_by == closed_by::carrier_off)
                return reason::no_carrier;
            if (exchange.closed_by == closed_by::end_of_stream)
                return reason::cut_off;
            if (active && exchange.closed_by == closed_by::command)
                return reason::interrupted;
        }
        if (kind == ReplyKind::epc && d_slot_interrupted && !result.present)
            return reason::interrupted;
        if (kind == ReplyKind::rn16 && active)
            // One tag this far above the noise would have been read.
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
    bool cut_short(const Exchange& exchange, size_t window_size, const SearchResult& result) const
    {
        const Link link = d_link.known() ? d_link : Link{slowest_blf_hz};
        if (result.present) {
            const ReplyFit& fit = result.fit;
            const bool has_pc = classify_command(exchange.command_bits).reply == ReplyKind::epc;
            const int bits = has_pc ? announced_length(fit.bits) : fit.bits.size();
            return fit.track.ran_out &&
                   fit.start() + fit.chip() * fit.track.code->chips_for(bits) > window_size;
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

ReplyOutcome Decoder::decode(const Exchange& exchange, const Channel& channel,
                             std::span<const float> baseband)
{
    ReplyOutcome reply = d_impl->decode(exchange, channel, baseband);
    d_impl->addressing.interpret(exchange, reply);
    return reply;
}

std::optional<ReplyPreview> Decoder::preview(const Exchange& exchange, const Channel& channel,
                                             std::span<const float> baseband, int bits)
{
    return d_impl->search().preview(exchange, channel, baseband, bits);
}

} // namespace rfprint
