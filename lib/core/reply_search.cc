#include "reply_search.h"
#include "repair.h"
#include "simd.h"

#include <cmath>

namespace rfprint
{
namespace
{

// Noise reaches 25 nats about once in 10^5 windows, the search over clocks included, and the odds
// fall threefold with each nat beyond. A CRC adds 10 nats of its own.
constexpr double evidence_without_crc = 28;
constexpr double evidence_with_crc = 22;
/// At this cell SNR a wrong decision is too rare to be worth a second look.
constexpr float clear_cell_snr = 14;
constexpr size_t thorough_tries = 10;

SearchArea on_time(const Exchange& exchange, const Link& link, double clock_error, double slack_chips)
{
    const double chip = link.chip_s() * exchange.sample_rate;
    const double delay_s = link.reply_delay_s(exchange.rtcal_s);
    const double slack = 2e-6 * exchange.sample_rate + slack_chips * chip;
    return {chip, clock_error,
            exchange.position_at(exchange.command_end_s + delay_s * (1 - clock_error)) - slack,
            exchange.position_at(exchange.command_end_s + delay_s / (1 - clock_error)) + slack};
}

SearchArea around(const Onset& onset, const LineCode& code, double chip, double clock_error)
{
    const double slack = (8 + 2 * code.miller()) * chip;
    return {chip, clock_error, onset.position - slack, onset.position + slack};
}

float median(std::span<float> values)
{
    std::nth_element(values.begin(), values.begin() + values.size() / 2, values.end());
    return values[values.size() / 2];
}

} // namespace

struct ReplySearch::Job {
    const Exchange& exchange;
    const Channel& channel;
    std::span<const float> baseband;
    ReplyKind kind;
    std::vector<int> lengths;

    bool has_crc(size_t bits) const { return bits > 16; }
    bool has_pc() const { return kind == ReplyKind::epc || kind == ReplyKind::any; }
    bool timed() const { return !exchange.command_bits.empty(); }
    /// The shortest reply that is at all common.
    int typical_bits() const { return kind == ReplyKind::epc ? 128 : lengths.front(); }
};

Finding ReplySearch::find(const Exchange& exchange, const Channel& channel,
                          std::span<const float> baseband, const Link& link)
{
    const Job job{exchange, channel, baseband, classify_command(exchange.command_bits).reply,
                  reply_lengths(exchange.command_bits)};
    if (!(channel.carrier_level > 0) || job.lengths.empty())
        return {};
    d_integral.assign(baseband);
    return link.known() ? find_on_link(job, link) : infer_link(job);
}

Reading ReplySearch::attempt(const Job& job, const LineCode& code, const Preamble& preamble) const
{
    return read_track(follow_clock(d_integral, code, preamble, code.cells_for(job.typical_bits()),
                                   code.cells_for(job.lengths.back())),
                      job.lengths);
}

Reading ReplySearch::best_attempt(const Job& job, const LineCode& code, const SearchArea& area,
                                  size_t tries) const
{
    Reading best;
    for (const Preamble& preamble : find_preambles(d_integral, code, area, tries))
        if (Reading reading = attempt(job, code, preamble); reading.energy > best.energy)
            best = std::move(reading);
    return best;
}

/// Refines the clock, and accepts the bits if they are a reply's and pass their checks.
Finding ReplySearch::conclude(const Job& job, Reading reading, const Link& link) const
{
    if (!(reading.energy > 0))
        return {};
    const LineCode& code = *reading.track.code;
    const Track tracked = reading.track;
    const int length = reading.bits.size();
    for (int round = 0; round < 2; ++round) {
        Reading refined{refine_clock(d_integral, reading.track, reading.signs)};
        refined.assume(code.decide(refined.track.values, length));
        // A smooth clock cannot follow a dropped sample, but the filter can.
        if (refined.energy < 0.97f * reading.energy)
            break;
        const bool settled = refined.bits == reading.bits;
        reading = std::move(refined);
        if (settled)
            break;
    }

    Finding finding{std::move(reading), link};
    Reading& best = finding.reading;
    const double nats = evidence(d_integral, best);
    finding.present = finding.accepted = nats >= evidence_without_crc;
    if (!job.has_crc(length))
        return finding;
    finding.accepted = false;
    if (nats < evidence_with_crc)
        return finding;
    const Decision decision = code.decide_with_detours(best.track.values, length, repair_detours);
    std::optional<Bits> bits = checked_bits(decision, best.level / best.scatter, job.has_pc());
    finding.repaired = bits && *bits != decision.bits;
    // The two answers to Kill differ by one bit in length, which the signal's end cannot settle.
    const int other = length == 32 ? 33 : 32;
    if (!bits && job.kind == ReplyKind::delayed && tracked.cells() >= code.cells_for(other))
        if (Bits second = code.decide(tracked.values, other); frame_ok(second, false)) {
            best.track = tracked;
            bits = std::move(second);
        }
    if (bits) {
        best.assume(std::move(*bits));
        finding.present = finding.accepted = true;
    }
    return finding;
}

Finding ReplySearch::find_on_link(const Job& job, const Link& link)
{
    const LineCode& code = line_code(link.miller, link.pilot);
    const SearchArea due = on_time(job.exchange, link, link.clock_tolerance() + 0.025, 0.75);
    const double shortest_reply = code.chips_for(job.lengths.front()) * due.chip;
    if (due.chip < fewest_samples_per_chip ||
        job.baseband.size() < shortest_reply / (1 + widest_clock_error))
        return {};

    Finding best;
    const auto consider = [&](Reading reading) {
        // The CRC is asked only about a better fit, so that it cannot be fished for a pass.
        if (reading.energy > best.reading.energy || !best.present)
            if (Finding finding = conclude(job, std::move(reading), link);
                finding.accepted || finding.reading.energy > best.reading.energy)
                best = std::move(finding);
        return best.accepted;
    };
    if (job.timed()) {
        Reading quick = best_attempt(job, code, due, 1);
        const bool clear = quick.energy > 0 && clear_cell_snr * misfit(quick) < 1;
        if (clear && (job.has_crc(quick.bits.size())
                          ? frame_ok(quick.bits, job.has_pc())
                          : evidence(d_integral, quick) > 1.5 * evidence_without_crc))
            return {std::move(quick), link, true, true};
        if (job.has_crc(quick.bits.size()) && consider(std::move(quick)))
            return best;
        if (job.kind != ReplyKind::delayed)
            blank_spikes(job, due, shortest_reply);
        if (consider(best_attempt(job, code, due, thorough_tries)))
            return best;
    }

    // The reply may be delayed, or the tag outside the standard's limits.
    const Onset onset = find_onset(d_integral, due.chip, shortest_reply / (1 + widest_clock_error));
    if (onset.step < 2.5f)
        return best;
    for (bool pilot : {link.pilot, !link.pilot}) {
        const LineCode& other = line_code(link.miller, pilot);
        if (consider(best_attempt(job, other, around(onset, other, due.chip, widest_clock_error),
                                  thorough_tries)))
            break;
    }
    return best;
}

Finding ReplySearch::infer_link(const Job& job)
{
    // Nominal clocks close enough that their searches overlap.
    constexpr double spacing = 1.25, clock_error = 0.13;
    Reading best;
    for (double blf_hz = slowest_blf_hz * 0.88; blf_hz < fastest_blf_hz * 1.3; blf_hz *= spacing) {
        const double chip = job.exchange.sample_rate / (2 * blf_hz);
        if (chip < fewest_samples_per_chip)
            break;
        for (int miller : {1, 2, 4, 8}) {
            const double length = line_code(miller, false).chips_for(job.lengths.front()) * chip;
            const Onset onset = find_onset(d_integral, chip, length / (1 + clock_error));
            for (bool pilot : {false, true}) {
                const LineCode& code = line_code(miller, pilot);
                if (onset.step < 3)
                    continue;
                Reading reading = best_attempt(job, code, around(onset, code, chip, clock_error), 3);
                if (reading.energy > best.energy)
                    best = std::move(reading);
            }
        }
    }
    if (!(best.energy > 0))
        return {};
    const LineCode& code = *best.track.code;
    const Link link{job.exchange.sample_rate / (2 * best.chip()), code.miller(),
                    &code == &line_code(code.miller(), true)};
    return conclude(job, std::move(best), link);
}

void ReplySearch::blank_spikes(const Job& job, const SearchArea& area, double length)
{
    const size_t from = std::clamp<double>(area.latest, 0, job.baseband.size());
    const size_t to = std::min<size_t>(from + 0.8 * length, job.baseband.size());
    d_scratch.clear();
    for (size_t k = from, hop = 1 + (to - from) / 200; k < to; k += hop)
        d_scratch.push_back(std::abs(job.baseband[k]));
    if (d_scratch.size() < 32)
        return;
    const float typical = median(d_scratch);
    for (float& magnitude : d_scratch)
        magnitude = std::abs(magnitude - typical);
    const float limit = std::max(2.5f * typical, typical + 10 * median(d_scratch));
    const auto is_spike = [&](float value) { return std::abs(value) > limit; };
    const size_t spikes = std::count_if(job.baseband.begin(), job.baseband.end(), is_spike);
    // Many "spikes" are a reply that came late.
    if (spikes == 0 || spikes > 0.25 * length)
        return;
    d_scratch.resize(job.baseband.size());
    std::replace_copy_if(job.baseband.begin(), job.baseband.end(), d_scratch.begin(), is_spike, 0.f);
    d_integral.assign(d_scratch);
}

} // namespace rfprint
