// SPDX-License-Identifier: GPL-3.0-or-later
#include "step.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace rfprint
{

Signalling Signalling::of(const ReaderSettings& settings)
{
    return {
        settings.tari_s, 2 * settings.tari_s, {settings.blf_hz, settings.miller, settings.pilot}};
}

double Signalling::divide_ratio() const
{
    if (chosen_ratio > 0)
        return chosen_ratio;
    // Gen2's two divide ratios, and its bounds on TRcal with room for rounding.
    for (double ratio : {8.0, 64.0 / 3})
        if (const double rtcals = ratio / link.blf_hz / rtcal_s();
            rtcals > 1.0999 && rtcals < 3.0001)
            return ratio;
    return 0;
}

bool Signalling::suits(double sample_rate) const
{
    // Two samples to a chip, and three to a pulse of half a Tari.
    return sample_rate >= std::max(4 * link.blf_hz, 6 / tari_s);
}

gen2::Query Signalling::query() const
{
    return {divide_ratio() != 8,
            static_cast<uint32_t>(std::countr_zero(static_cast<unsigned>(link.miller))),
            link.pilot};
}

double Signalling::longest_ack_loop_s() const
{
    // The ACK's frame-sync, its code and the start of its next symbol need no bit of the RN16.
    const double known_s = delimiter_s + tari_s + 2 * rtcal_s() + (1 - edge_taris) * tari_s / 2;
    // Each bit is needed once those before it have been sent, which is sooner if many are zeros.
    double least_s = 1;
    for (int before = 0; before < 16; ++before)
        least_s = std::min(least_s, (16 - before) * link.bit_s() + before * rtcal_s() / 2 -
                                        std::sqrt(before) * (data1_s - tari_s));
    // A bit is sure a cycle after its end. FM0 is over so soon that the ACK may have to start
    // before the tag's clock is known.
    const double unsure_s =
        1 / link.blf_hz + (link.miller == 1) * link.clock_tolerance() * 53 / link.blf_hz;
    return latest_t2_cycles / link.blf_hz + known_s + least_s - unsure_s;
}

double command_s(const Step& step)
{
    const Signalling& how = step.signalling;
    const size_t ones = std::ranges::count(step.command, 1) + (step.echoes ? 16 : 0);
    return delimiter_s + (1 + edge_taris + step.command.size()) * how.tari_s + how.rtcal_s() +
           ones * (how.data1_s - how.tari_s) +
           (gen2::fit<gen2::Query>(step.command) ? how.trcal_s() : 0);
}

double reply_allowance_s(const Step& step)
{
    const double t4_s = 2 * step.signalling.rtcal_s();
    const ReplyKind kind = classify_command(step.command).reply;
    if (kind == ReplyKind::none || step.command.empty())
        return t4_s;
    Link link = step.signalling.link;
    link.pilot |= kind == ReplyKind::delayed;
    const int bits =
        step.longest_reply_bits ? step.longest_reply_bits : reply_lengths(step.command).back();
    // Drift comes on top of the tolerance, and real chips have been seen outside both.
    const double speed = 1 - link.clock_tolerance() - 0.05;
    return std::max(t4_s, (link.reply_delay_s(step.signalling.rtcal_s()) + link.reply_s(bits) +
                           shortest_t2_cycles / link.blf_hz) /
                              speed) +
           (kind == ReplyKind::delayed ? gen2::longest_write_s : 0);
}

double air_time_s(const Steps& steps)
{
    double total_s = 0;
    for (const Step& step : steps)
        total_s += command_s(step) + reply_allowance_s(step);
    return total_s;
}

Steps take_if_it_fits(std::deque<Steps>& queue, const Moment& moment, double dwell_s)
{
    // Steps that no dwell could hold are sent near the start of one, rather than never.
    if (queue.empty() || std::min(air_time_s(queue.front()), 0.9 * dwell_s) >= moment.dwell_left_s)
        return {};
    Steps steps = std::move(queue.front());
    queue.pop_front();
    return steps;
}

} // namespace rfprint
