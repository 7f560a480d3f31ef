// SPDX-License-Identifier: GPL-3.0-or-later
#include "clock.h"
#include "core/simd.h"
#include "trend.h"

#include <cmath>

namespace rfprint
{
namespace
{

/// Weaker cells do not decode, and stronger ones would make the loop follow the edges' shape.
constexpr double lowest_cell_snr = 8, highest_cell_snr = 100;
/// The signal has ended once this many cells' worth of it is missing.
constexpr float missing_cells = 4;

struct Cell {
    float value, quadrature;
};

template <class Lookup>
RFPRINT_INLINE Cell measure(Lookup&& integral, double start, double chip, int chips)
{
    Cell cell{};
    float first = integral(start);
    for (int cycle = 0; cycle < chips; cycle += 2, start += 2 * chip) {
        const float last = integral(start + 2 * chip);
        cell.value += 2 * integral(start + chip) - first - last;
        cell.quadrature +=
            2 * (integral(start + 1.5 * chip) - integral(start + 0.5 * chip)) + first - last;
        first = last;
    }
    return cell;
}

} // namespace

RFPRINT_VECTORISED Track follow_clock(const Integral& integral, const LineCode& code,
                                      const Preamble& preamble, double noise_power,
                                      int typical_cells, int most_cells)
{
    const int chips = code.chips_per_cell();
    const auto known = code.preamble_cells();
    const float polarity = preamble.amplitude < 0 ? -1 : 1;
    double chip = preamble.chip, start = preamble.start + code.first_cell_chip() * chip;
    const int wanted_cells = most_cells;
    most_cells = std::min<double>(most_cells, (integral.size() - start) / (0.85 * chips * chip));

    Track track{&code, static_cast<int>(polarity), std::vector<double>(most_cells + 1),
                std::vector<float>(most_cells), std::vector<float>(most_cells)};
    const float level = std::abs(preamble.amplitude) * chips * chip;
    // Inner edges always count, and each outer one half the time.
    const double samples_per_quadrature = chips * chip / (level * (2 * chips - 1));
    const double cell_snr = square(level) / (1.5 * std::max(noise_power, 1e-30) * chips * chip);
    const double noise = square(samples_per_quadrature * level) /
                         std::clamp(cell_snr, lowest_cell_snr, highest_cell_snr);
    const double wander = square(0.08 * chip / typical_cells);
    const float soft_gain = 2.5f / level, missing_level = 0.55f * level;
    const double shortest = 0.85 * chip, longest = 1.15 * chip, size = integral.size();
    // Covariance of (start, chip).
    double ss = square(0.2 * chip), sc = 0, cc = square(preamble.chip_sigma);

    float missing = 0;
    int k = 0;
    for (; k < most_cells && missing < missing_cells * level; ++k) {
        if (start < 0 || start + chips * chip > size)
            break;
        const Cell cell =
            measure([&](double at) { return integral.inside(at); }, start, chip, chips);
        const float sign = k < std::ssize(known)
                               ? known[k] * polarity
                               : std::min(std::max(cell.value * soft_gain, -1.0f), 1.0f);
        const float quadrature = std::min(std::max(cell.quadrature, -level), level);
        const double late = sign * quadrature * samples_per_quadrature;
        track.starts[k] = start;
        track.values[k] = cell.value * polarity;
        track.quadratures[k] = cell.quadrature * polarity;
        missing = std::max(missing + missing_level - std::abs(cell.value), 0.0f);

        const double share = 1 / (ss + noise), start_gain = ss * share, chip_gain = sc * share;
        start += chips * chip + (start_gain + chips * chip_gain) * late;
        chip = std::min(std::max(chip + chip_gain * late, shortest), longest);
        cc -= chip_gain * sc;
        sc -= start_gain * sc;
        ss += chips * (2 * sc + chips * cc) - start_gain * ss;
        sc += chips * cc;
        cc += wander;
    }
    track.ran_out = k < wanted_cells && missing < level;
    track.starts[k] = start;
    track.starts.resize(k + 1);
    track.values.resize(k);
    track.quadratures.resize(k);
    return track;
}

Track refine_clock(const Integral& integral, const Track& track, std::span<const int8_t> signs)
{
    const int cells = signs.size(), chips = track.code->chips_per_cell();
    const auto lookup = [&](double at) { return integral.at(at); };
    const double chip = track.chip(cells), reach = std::max(chip / 4, std::min(chip / 2, 1.0));
    double amplitude = 0;
    for (int k = 0; k < cells; ++k)
        amplitude += track.values[k] * signs[k] / (cells * chips * chip);
    if (!(amplitude > 0))
        return track;

    const int degree = std::min(3 + cells / 50, 9);
    std::vector<double> weights(cells + 1, 1.0);
    std::vector<double> starts =
        smooth_trend(std::span(track.starts).first(cells + 1), weights, degree);
    const double samples_per_area = track.polarity / (2 * amplitude);
    for (int round = 0; round < 2; ++round) {
        std::vector<double> seen(cells + 1);
        for (int k = 0; k < cells; ++k) {
            // Around a falling edge that comes late, the integral is positive.
            const double length = (starts[k + 1] - starts[k]) / chips;
            const int first = k > 0 && signs[k - 1] == signs[k] ? 0 : 1;
            double area = 0;
            for (int edge = first; edge < chips; ++edge) {
                const double at = starts[k] + edge * length;
                area += (edge % 2 ? 1 : -1) * (lookup(at + reach) - lookup(at - reach));
            }
            weights[k] = signs[k] ? chips - first : 0;
            seen[k] = starts[k] + signs[k] * area * samples_per_area / (chips - first);
        }
        weights[cells] = 0;
        starts = smooth_trend(seen, weights, degree);
    }

    Track refined{track.code, track.polarity, std::move(starts), std::vector<float>(cells),
                  std::vector<float>(cells)};
    refined.ran_out = track.ran_out;
    for (int k = 0; k < cells; ++k) {
        const double length = (refined.starts[k + 1] - refined.starts[k]) / chips;
        if (!(length > chip / 2))
            return track;
        const Cell cell = measure(lookup, refined.starts[k], length, chips);
        refined.values[k] = cell.value * track.polarity;
        refined.quadratures[k] = cell.quadrature * track.polarity;
    }
    return refined;
}

} // namespace rfprint
