// SPDX-License-Identifier: GPL-3.0-or-later
#include "preamble.h"
#include "largest.h"

#include <array>
#include <cmath>

namespace rfprint
{
namespace
{

/// Correlating with chips is a weighted sum of the integral at their edges.
struct WeightedEdge {
    int chip;
    float weight;
};

std::vector<WeightedEdge> edges_of(std::span<const int8_t> chips)
{
    std::vector<WeightedEdge> edges;
    edges.reserve(chips.size() + 1);
    for (int k = 0; k <= std::ssize(chips); ++k)
        if (const int weight = (k ? chips[k - 1] : 0) - (k < std::ssize(chips) ? chips[k] : 0))
            edges.push_back({k, static_cast<float>(weight)});
    return edges;
}

/// The correlation for each start from `first` on, a sample apart. Returns the largest magnitude.
RFPRINT_VECTORISED float correlate(const float* integral, std::span<const WeightedEdge> edges,
                                   double first, double chip, std::span<float> scores)
{
    float* out = scores.data();
    const int count = scores.size();
    // A row of starts stays in registers. The last one reads into the integral's padding.
    const auto row = [&]<int vectors>(int from) __attribute__((always_inline)) {
        std::array<Float8, vectors> sums{};
        for (const WeightedEdge& edge : edges) {
            const double position = first + edge.chip * chip;
            const long whole = static_cast<long>(position);
            const float* at = integral + whole + from;
            const float late = edge.weight * static_cast<float>(position - whole);
            for (int k = 0; k < vectors; ++k)
                sums[k] += (edge.weight - late) * load<Float8>(at + 8 * k) +
                           late * load<Float8>(at + 8 * k + 1);
        }
        std::memcpy(out + from, &sums, sizeof(float) * std::min(count - from, 8 * vectors));
    };
    for (int from = 0; from < count; from += 32)
        if (count - from > 16)
            row.template operator()<4>(from);
        else
            row.template operator()<2>(from);
    return largest_magnitude(scores);
}

/// The clocks, as fractions off the nominal one, that best fit the plain subcarrier at the start
/// of a reply. Trying only these saves most of the search for a long preamble.
std::vector<double> likely_tones(const Integral& integral, const SearchArea& area, int chips,
                                 size_t count)
{
    std::vector<int8_t> tone(chips);
    for (int k = 0; k < chips; ++k)
        tone[k] = k % 2 ? -1 : 1;
    const std::vector<WeightedEdge> edges = edges_of(tone);
    const double step = 0.5 / chips,
                 first = std::max((area.earliest + area.latest) / 2 + 0.2 * chips * area.chip, 0.0);
    std::vector<std::pair<float, double>> peaks;
    std::vector<float> scores(std::ceil(1.4 * area.chip));
    const int steps = std::lround(area.clock_error / step);
    for (int k = -steps; k <= steps; ++k)
        if (const double chip = area.chip / (1 + k * step);
            first + chips * chip + scores.size() < integral.size())
            peaks.emplace_back(
                correlate(integral.data(), edges, first, chip, scores) / std::sqrt(chip), k * step);
    std::sort(peaks.rbegin(), peaks.rend());
    std::vector<double> clocks;
    for (size_t k = 0; k < std::min(count, peaks.size()); ++k)
        clocks.push_back(peaks[k].second);
    return clocks;
}

} // namespace

std::vector<Preamble> find_preambles(const Integral& integral, const LineCode& code,
                                     const SearchArea& area, size_t count)
{
    const std::vector<WeightedEdge> edges = edges_of(code.preamble_chips());
    const double chips = code.preamble_chips().size();
    // Neighbouring clocks part by this fraction of a chip over the whole preamble.
    const double step = (count > 1 ? 0.25 : 0.42) / chips;
    const int steps = std::lround(area.clock_error / step);
    const int phases = std::ceil(5 / area.chip);

    const bool long_preamble = code.miller() == 8;
    const std::vector<double> tones =
        long_preamble ? likely_tones(integral, area, 64, count > 1 ? 6 : 3) : std::vector<double>();
    std::vector<Preamble> found;
    std::vector<float> scores;
    for (int k = -steps; k <= steps; ++k) {
        const auto near = [&](double tone) { return std::abs(tone - k * step) < 0.007; };
        if (long_preamble && std::none_of(tones.begin(), tones.end(), near))
            continue;
        const double chip = area.chip / (1 + k * step), length = chips * chip;
        const double skipped = code.skipped_chips() * chip;
        const double first = std::max(area.earliest + skipped, 0.0);
        const double last = std::min(area.latest + skipped, integral.size() - length - 1);
        if (last < first || chip < 1)
            continue;
        const size_t starts = last - first + 1;
        scores.resize(starts);
        const float scale = 1 / std::sqrt(length);
        const size_t first_of_clock = found.size();
        for (int phase = 0; phase < phases; ++phase) {
            const double origin = first + static_cast<double>(phase) / phases;
            float peak = correlate(integral.data(), edges, origin, chip, scores);
            // Shifted by a chip, a subcarrier matches almost as well; only the data can tell.
            for (size_t rank = 0; rank < std::min<size_t>(count, 3); ++rank) {
                if (count == 1 && !found.empty() && peak * scale <= found[0].score)
                    break;
                const auto is_peak = [&](float score) { return std::abs(score) >= peak; };
                const size_t at =
                    std::find_if(scores.begin(), scores.end(), is_peak) - scores.begin();
                if (at == starts || !(peak > 0))
                    break;
                const Preamble match{origin + at, chip, chip * (count > 1 ? 0.15 : 0.3) / chips,
                                     static_cast<float>(scores[at] / length), peak * scale};
                if (count == 1) {
                    found.assign(1, match);
                    break;
                }
                const auto twin = std::find_if(
                    found.begin() + first_of_clock, found.end(), [&](const Preamble& other) {
                        return std::abs(other.start - match.start) < chip / 2;
                    });
                if (twin == found.end())
                    found.push_back(match);
                else if (twin->score < match.score)
                    *twin = match;
                const size_t reach = 0.6 * chip;
                std::fill(&scores[at - std::min(at, reach)],
                          scores.data() + std::min(starts, at + reach + 1), 0.0f);
                peak = largest_magnitude(scores);
            }
        }
    }
    const auto kept = found.begin() + std::min(count, found.size());
    std::partial_sort(found.begin(), kept, found.end(),
                      [](const Preamble& a, const Preamble& b) { return a.score > b.score; });
    found.erase(kept, found.end());
    return found;
}

Onset find_onset(const Integral& integral, double chip, double length)
{
    const double hop = chip / 2;
    const long hops = static_cast<long>(integral.size() / hop) - 4;
    const long after = length / hop, shortest_before = 16;
    if (hops < after + shortest_before)
        return {0, 0};
    std::vector<double> energy(hops + 1);
    for (long k = 0; k < hops; ++k)
        energy[k + 1] =
            energy[k] + square(2 * integral.inside(k * hop + chip) - integral.inside(k * hop) -
                               integral.inside(k * hop + 2 * chip));
    Onset best{0, 0};
    double best_rise = 0;
    for (long k = shortest_before; k + after <= hops; ++k) {
        const long before = std::min(k, after);
        const double high = (energy[k + after] - energy[k]) / after;
        const double low = (energy[k] - energy[k - before]) / before;
        // Weighing the quiet side more keeps the pick from sliding into the reply.
        if (const double rise = high - 1.5 * low; rise > best_rise) {
            best_rise = rise;
            // A short stretch can be quiet by chance.
            const double floor = std::max(low, 1e-6 * high) * (1 + 12.0 / before);
            best = {(k + 2) * hop, static_cast<float>(high / floor)};
        }
    }
    return best;
}

} // namespace rfprint
