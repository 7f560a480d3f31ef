// SPDX-License-Identifier: GPL-3.0-or-later
#include "reply_search.h"
#include "core/simd.h"
#include "repair.h"

#include <array>
#include <bit>
#include <cmath>

namespace rfprint
{
namespace
{

// Noise reaches 25 nats about once in 10^5 windows, the search over clocks included, and the odds
// fall threefold with each nat beyond. A CRC adds 10 nats of its own.
constexpr double evidence_without_crc = 28;
constexpr double evidence_with_crc = 22;
/// Enough to keep waiting for a reply, or to stop looking elsewhere. It accepts no bits.
constexpr double evidence_of_a_start = 12;
/// At this cell SNR a wrong decision is too rare to be worth a second look.
constexpr float clear_cell_snr = 14;
/// Preambles that are followed to the end when the best one fails. Each costs a pass of the clock's
/// filter.
constexpr size_t thorough_tries = 10;

SearchArea as_due(const Exchange& exchange, const Link& link)
{
    const double clock_error = link.clock_tolerance() + 0.025; // with drift
    const double chip = link.chip_s() * exchange.sample_rate;
    const double delay_s = link.reply_delay_s(exchange.rtcal_s);
    // Gen2 allows T1 2 us either way. The rest is for where the command's last edge was placed.
    const double slack = 2e-6 * exchange.sample_rate + 0.75 * chip;
    return {chip, clock_error,
            exchange.position_at(exchange.command_end_s + delay_s * (1 - clock_error)) - slack,
            exchange.position_at(exchange.command_end_s + delay_s / (1 - clock_error)) + slack};
}

SearchArea around(const Onset& onset, const LineCode& code, double chip, double clock_error)
{
    // An onset is found from power alone, and can be out by a bit and several chips.
    const double slack = (8 + 2 * code.miller()) * chip;
    return {chip, clock_error, onset.position - slack, onset.position + slack};
}

/// Ranks attempts. In a long reply the preamble is a small part of the energy, but it is what tells
/// the true start from one a few bits off.
float merit(const ReplyFit& fit)
{
    return fit.energy > 0 && !shows_preamble(fit) ? 0.8f * fit.energy : fit.energy;
}

} // namespace

struct ReplySearch::Job {
    const Exchange& exchange;
    const Channel& channel;
    std::span<const float> baseband;
    ReplyKind kind;
    std::vector<int> lengths;

    bool has_crc(size_t bits) const { return bits > 16; }
    bool has_pc() const { return can_be_epc(kind); }
    /// A tone can fake FM0's short preamble, but it is as strong before the reply as during it.
    bool stands_out(const ReplyFit& fit) const
    {
        return shows_preamble(fit) &&
               (fit.track.code->miller() > 1 ||
                square(fit.level) > 3 * channel.quiet_power * fit.cell_samples());
    }
    bool timed() const { return !exchange.command_bits.empty(); }
    /// The shortest reply that is at all common.
    int typical_bits() const { return kind == ReplyKind::epc ? 128 : lengths.front(); }
};

SearchResult ReplySearch::find(const Exchange& exchange, const Channel& channel,
                               std::span<const float> baseband, const Link& link)
{
    const Job job{exchange, channel, baseband, classify_command(exchange.command_bits).reply,
                  reply_lengths(exchange.command_bits)};
    if (!(channel.carrier_level > 0) || job.lengths.empty())
        return {};
    d_integral.assign(baseband);
    return link.known() ? find_on_link(job, link) : infer_link(job);
}

std::optional<ReplyPreview> ReplySearch::preview(const Exchange& exchange, const Channel& channel,
                                                 std::span<const float> baseband, int bits)
{
    // Miller's last bit stands where the dummy bit would, and is read from its own two cells.
    const bool miller = exchange.link.miller > 1;
    const Job job{
        exchange, channel, baseband, ReplyKind::rn16, {miller ? std::max(bits - 1, 1) : bits}};
    d_integral.assign(baseband);
    ReplyFit fit = best_attempt(job, line_code(exchange.link.miller, exchange.link.pilot),
                                as_due(exchange, exchange.link), 1);
    if (!(fit.energy > 0))
        return std::nullopt;
    ReplyPreview preview{exchange.seconds_at(fit.start()), exchange.sample_rate / (2 * fit.chip()),
                         fit.bits, evidence(d_integral, fit) >= evidence_of_a_start};
    if (miller) {
        const auto halves =
            std::span(fit.track.values).subspan(fit.track.code->preamble_cells().size());
        preview.bits.resize(bits);
        for (int k = std::max(bits - 2, 0); k < bits; ++k)
            preview.bits[k] = (halves[2 * k] < 0) != (halves[2 * k + 1] < 0);
    }
    return preview;
}

ReplyFit ReplySearch::attempt(const Job& job, const LineCode& code, const Preamble& preamble) const
{
    return read_track(follow_clock(d_integral, code, preamble, job.channel.quiet_power,
                                   code.cells_for(job.typical_bits()),
                                   code.cells_for(job.lengths.back())),
                      job.lengths);
}

ReplyFit ReplySearch::best_attempt(const Job& job, const LineCode& code, const SearchArea& area,
                                   size_t tries) const
{
    ReplyFit best;
    for (const Preamble& preamble : find_preambles(d_integral, code, area, tries))
        if (ReplyFit fit = attempt(job, code, preamble); merit(fit) > merit(best))
            best = std::move(fit);
    return best;
}

/// Refines the clock, and accepts the bits if they are a reply's and pass their checks.
SearchResult ReplySearch::conclude(const Job& job, ReplyFit fit, const Link& link) const
{
    if (!(fit.energy > 0))
        return {};
    const LineCode& code = *fit.track.code;
    const Track tracked = fit.track;
    const int length = fit.bits.size();
    // Better bits give a better clock, and so once more if they changed.
    for (int round = 0; round < 2; ++round) {
        ReplyFit refined{refine_clock(d_integral, fit.track, fit.signs)};
        refined.assume(code.decide(refined.track.values, length));
        // A smooth clock cannot follow a dropped sample, but the filter can.
        if (refined.energy < 0.97f * fit.energy)
            break;
        const bool settled = refined.bits == fit.bits;
        fit = std::move(refined);
        if (settled)
            break;
    }

    SearchResult result{std::move(fit), link};
    ReplyFit& best = result.fit;
    const double nats = evidence(d_integral, best);
    result.faint = nats >= evidence_with_crc;
    result.present = result.accepted = nats >= evidence_without_crc && job.stands_out(best);
    if (!job.has_crc(length))
        return result;
    result.accepted = false;
    if (!result.faint)
        return result;
    const size_t detours = frame_ok(best.bits, job.has_pc()) ? 0 : repair_detours;
    const Decision decision = code.decide_with_detours(best.track.values, length, detours);
    std::optional<Bits> bits = checked_bits(decision, best.level / best.scatter, job.has_pc());
    result.repaired = bits && *bits != decision.bits;
    // The two answers to Kill differ by one bit in length, which the signal's end cannot settle.
    const int other = length == 32 ? 33 : 32;
    if (!bits && job.kind == ReplyKind::delayed && tracked.cells() >= code.cells_for(other))
        if (Bits second = code.decide(tracked.values, other); frame_ok(second, false)) {
            best.track = tracked;
            bits = std::move(second);
        }
    if (bits) {
        best.assume(std::move(*bits));
        result.present = result.accepted = true;
    }
    return result;
}

SearchResult ReplySearch::find_on_link(const Job& job, const Link& link)
{
    const LineCode& code = line_code(link.miller, link.pilot);
    const SearchArea due = as_due(job.exchange, link);
    const double shortest_reply = code.chips_for(job.lengths.front()) * due.chip;
    if (due.chip < fewest_samples_per_chip ||
        job.baseband.size() < shortest_reply / (1 + widest_clock_error))
        return {};

    SearchResult best;
    float best_merit = 0;
    const auto settled_by = [&](ReplyFit fit) {
        // The CRC is asked only about a better fit, so that it cannot be fished for a pass.
        if (merit(fit) > best_merit) {
            best_merit = merit(fit);
            best = conclude(job, std::move(fit), link);
        }
        // With no CRC, a fit that leaves more than noise may have the wrong clock or start.
        return best.accepted &&
               (job.has_crc(best.fit.bits.size()) ||
                best.fit.scatter_power() < 2 * job.channel.quiet_power || misfit(best.fit) < 0.01);
    };
    if (job.timed()) {
        ReplyFit quick = best_attempt(job, code, due, 1);
        // The filter's clock is too rough for the SNR on a long subcarrier or with few samples.
        const bool clear = quick.energy > 0 && clear_cell_snr * misfit(quick) < 1 &&
                           (d_effort == Effort::prompt || (link.miller < 4 && due.chip >= 8));
        if (clear && (job.has_crc(quick.bits.size())
                          ? frame_ok(quick.bits, job.has_pc())
                          : job.stands_out(quick) &&
                                evidence(d_integral, quick) > 1.5 * evidence_without_crc))
            return {std::move(quick), link, true, true, true};
        if (settled_by(std::move(quick)) || d_effort == Effort::prompt)
            return best;
        // An empty slot has no more power along the axis than across it.
        const bool empty = !best.faint && job.kind == ReplyKind::rn16 &&
                           job.channel.on_axis_power < 1.3 * job.channel.off_axis_power &&
                           job.channel.on_axis_power < 1.5 * job.channel.quiet_power;
        if (empty || settled_by(best_attempt(job, code, due, thorough_tries)))
            return best;
    }

    // A reply that came when due, and leaves nothing but noise, has been found. It is just weak.
    if (job.timed() && job.kind != ReplyKind::delayed && best.fit.energy > 0 &&
        shows_preamble(best.fit) && best.fit.scatter_power() < 1.5 * job.channel.quiet_power &&
        evidence(d_integral, best.fit) >= evidence_of_a_start)
        return best;

    // The reply may be delayed, or the tag outside the standard's limits.
    const Onset onset = find_onset(d_integral, due.chip, shortest_reply / (1 + widest_clock_error));
    // Power in the tag's band must more than double, or the search is not worth its cost.
    if (onset.step < 2.2f)
        return best;
    for (bool pilot : {link.pilot, !link.pilot}) {
        const LineCode& other = line_code(link.miller, pilot);
        if (settled_by(best_attempt(job, other, around(onset, other, due.chip, widest_clock_error),
                                    thorough_tries)))
            break;
    }
    return best;
}

SearchResult ReplySearch::infer_link(const Job& job)
{
    // Nominal clocks close enough that their searches overlap.
    constexpr double spacing = 1.25, clock_error = 0.13;
    std::array<ReplyFit, 4> best_by_code;
    // From below the slowest BLF to above the fastest, by their clocks' errors.
    for (double blf_hz = slowest_blf_hz * 0.88; blf_hz < fastest_blf_hz * 1.3; blf_hz *= spacing) {
        const double chip = job.exchange.sample_rate / (2 * blf_hz);
        if (chip < fewest_samples_per_chip)
            break;
        for (int miller : {1, 2, 4, 8}) {
            const double length = line_code(miller, false).chips_for(job.lengths.front()) * chip;
            const Onset onset = find_onset(d_integral, chip, length / (1 + clock_error));
            // A higher bar than on a known link, since up to sixty links are tried.
            if (onset.step < 3)
                continue;
            ReplyFit& best = best_by_code[std::countr_zero(static_cast<unsigned>(miller))];
            for (bool pilot : {false, true}) {
                const LineCode& code = line_code(miller, pilot);
                ReplyFit fit =
                    best_attempt(job, code, around(onset, code, chip, clock_error), thorough_tries);
                if (merit(fit) > merit(best))
                    best = std::move(fit);
            }
        }
    }
    // One code can pass for another, but not with a good CRC.
    std::sort(best_by_code.begin(), best_by_code.end(),
              [](const ReplyFit& a, const ReplyFit& b) { return merit(a) > merit(b); });
    SearchResult best;
    for (ReplyFit& fit : best_by_code) {
        if (!(fit.energy > 0))
            break;
        const LineCode& code = *fit.track.code;
        const Link link{job.exchange.sample_rate / (2 * fit.chip()), code.miller(),
                        &code == &line_code(code.miller(), true)};
        SearchResult result = conclude(job, std::move(fit), link);
        const bool checked = result.accepted && job.has_crc(result.fit.bits.size());
        if (checked || !best.link.known())
            best = std::move(result);
        if (checked)
            break;
    }
    return best;
}

} // namespace rfprint
