// SPDX-License-Identifier: GPL-3.0-or-later
#include "preamble.h"

#include <array>
#include <cmath>

namespace rfprint
{
namespace
{

/// With this many samples to a chip, an edge at the nearest sample is as good as an exact one.
constexpr double chip_for_whole_samples = 16;

/// The correlation for each of `count` starts from `first` on, a sample apart. Writes whole
/// vectors, and reads as far into the integral's padding. Returns the largest magnitude.
float correlate(const Integral& integral, const WeightedEdges& edges, double first, double chip,
                int count, float* scores)
{
    const long origin = first;
    const float* sums = integral.data() + origin;
    const bool exact = chip < chip_for_whole_samples;
    const float shift = first - origin + (exact ? 0 : 0.5), spacing = chip;
    return vectorised([=, &edges]<class V>() {
        std::array<int, WeightedEdges::most> offsets;
        std::array<float, WeightedEdges::most> early, late;
        const int edge_count = edges.count;
        for (int k = 0; k < edge_count; ++k) {
            const float position = shift + edges.chip_numbers[k] * spacing;
            offsets[k] = position;
            late[k] = edges.weights[k] * (position - offsets[k]) * exact;
            early[k] = edges.weights[k] - late[k];
        }
        constexpr int step = lanes<V>;
        V peaks{};
        // A row of starts stays in registers.
        const auto row = [&]<int vectors>(int from) {
            std::array<V, vectors> earlier{}, later{};
            for (int k = 0; k < edge_count; ++k) {
                const float* at = sums + offsets[k] + from;
                for (int i = 0; i < vectors; ++i)
                    earlier[i] += early[k] * load<V>(at + step * i);
                for (int i = 0; exact && i < vectors; ++i)
                    later[i] += late[k] * load<V>(at + step * i + 1);
            }
            for (int i = 0; i < vectors; ++i, from += step) {
                const V some = first_lanes(earlier[i] + later[i], count - from);
                store(scores + from, some);
                peaks = larger(magnitudes(some), peaks);
            }
        };
        for (int from = 0; from < count; from += 4 * step)
            if (const int rest = count - from; rest > 3 * step)
                row.template operator()<4>(from);
            else if (rest > 2 * step)
                row.template operator()<3>(from);
            else if (rest > step)
                row.template operator()<2>(from);
            else
                row.template operator()<1>(from);
        return highest(peaks);
    });
}

/// The first score whose magnitude reaches `peak`, or at least `count`.
size_t place_of(float peak, std::span<const float> scores, size_t count)
{
    return vectorised([=]<class V>() {
        return first_where<V>(scores, 0, count,
                              [&](auto score) { return larger(score, -score) >= peak; });
    });
}

/// The clocks, as fractions off the nominal one, that best fit the plain subcarrier at the start
/// of a reply. Trying only these saves most of the search for a long preamble.
std::vector<double> likely_tones(const Integral& integral, const SearchArea& area, int chips,
                                 size_t count)
{
    std::vector<int8_t> tone(chips);
    for (int k = 0; k < chips; ++k)
        tone[k] = k % 2 ? -1 : 1;
    const WeightedEdges edges(tone);
    // Neighbouring tones part by half a chip over the stretch. It begins a little into the pilot,
    // so that a late reply still fills it.
    const double step = 0.5 / chips,
                 first = std::max((area.earliest + area.latest) / 2 + 0.2 * chips * area.chip, 0.0);
    std::vector<std::pair<float, double>> peaks;
    // The magnitude repeats with every chip of shift, and a slow tag's is up to 1.4 nominal ones.
    const int starts = std::ceil(1.4 * area.chip);
    std::vector<float> scores(starts + most_lanes);
    const int steps = std::lround(area.clock_error / step);
    for (int k = -steps; k <= steps; ++k)
        if (const double chip = area.chip / (1 + k * step);
            first + chips * chip + starts < integral.size())
            peaks.emplace_back(correlate(integral, edges, first, chip, starts, scores.data()) /
                                   std::sqrt(chip),
                               k * step);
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
    const WeightedEdges& edges = code.preamble_edges();
    const double chips = code.preamble_chips().size();
    // Neighbouring clocks part by this fraction of a chip over the whole preamble.
    const double step = (count > 1 ? 0.25 : 0.42) / chips;
    const int steps = std::lround(area.clock_error / step);
    // Starts are tried at most a fifth of a chip apart.
    const int phases = std::ceil(5 / area.chip);

    const bool long_preamble = code.miller() == 8;
    const std::vector<double> tones =
        long_preamble ? likely_tones(integral, area, 64, count > 1 ? 6 : 3) : std::vector<double>();
    std::vector<Preamble> found;
    std::vector<float> scores;
    for (int k = -steps; k <= steps; ++k) {
        // Just under the step between two tones.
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
        scores.resize(std::max(scores.size(), starts + 3 * most_lanes));
        const float scale = 1 / std::sqrt(length);
        const size_t first_of_clock = found.size();
        for (int phase = 0; phase < phases; ++phase) {
            const double origin = first + static_cast<double>(phase) / phases;
            float peak = correlate(integral, edges, origin, chip, starts, scores.data());
            // Shifted by a chip, a subcarrier matches almost as well; only the data can tell.
            for (size_t rank = 0; rank < std::min<size_t>(count, 3); ++rank) {
                if (count == 1 && !found.empty() && peak * scale <= found[0].score)
                    break;
                const size_t at = place_of(peak, scores, starts);
                if (at >= starts || !(peak > 0))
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
                // Clears this peak, and leaves the one that lies a whole chip away.
                const size_t reach = 0.6 * chip;
                std::fill(&scores[at - std::min(at, reach)],
                          scores.data() + std::min(starts, at + reach + 1), 0.0f);
                peak = largest_magnitude({scores.data(), starts});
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
    // Eight chips are the least from which a level of noise can be told.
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
