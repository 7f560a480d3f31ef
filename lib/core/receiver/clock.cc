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

constexpr int most_at_once = lanes<Float8>;

/// Of one cell, or of eight.
template <class T>
struct Measured {
    T value, quadrature;
};

template <class Position>
RFPRINT_INLINE auto measure(auto&& integral, Position start, const Position& chip, int chips)
{
    auto first = integral(start);
    Measured<decltype(first)> cell{};
    for (int cycle = 0; cycle < chips; cycle += 2, start += 2 * chip) {
        const auto last = integral(start + 2 * chip);
        cell.value += 2 * integral(start + chip) - first - last;
        cell.quadrature +=
            2 * (integral(start + 1.5f * chip) - integral(start + 0.5f * chip)) + first - last;
        first = last;
    }
    return cell;
}

RFPRINT_INLINE Measured<Float8> measure_eight(const Integral& integral, const Float8& starts,
                                              const Float8& chip, int chips)
{
    const auto lookup = [&](const Float8& at)
                            __attribute__((always_inline)) { return integral.at(at); };
    return measure(lookup, starts, chip, chips);
}

/// Each correction of the clock waits for the last, so several cells are measured between two: as
/// many as its rate's uncertainty takes to add up to a share of a chip. That is 0.02 for the
/// weakest cells, and at most 0.05. By trial with drifting clocks, 0.05 would lose 1 % of the EPCs
/// at 5.5 dB, and 0.18 would have 1 % of strong RN16s taken for collisions.
double coasting_share(double cell_snr)
{
    return std::min(0.02 * std::sqrt(cell_snr / lowest_cell_snr), 0.05);
}

/// Fewer cells than this are measured sooner one by one than in a vector.
constexpr int fewest_in_a_vector = 3;

/// Eight cells of a clock, whose `starts` have that many to spare at their end.
struct EightCells {
    RFPRINT_INLINE EightCells(const double* clock, int chips)
    {
        using Double8 = Vector<double, 64>;
        const Double8 from = load<Double8>(clock), to = load<Double8>(clock + 1);
        starts = __builtin_convertvector(from, Float8);
        chip = __builtin_convertvector(to - from, Float8) * (1.0f / chips);
    }

    Float8 starts, chip;
};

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
    // The filter never lets the chip stray by more than 15 % from the preamble's.
    most_cells = std::min<double>(most_cells, (integral.size() - start) / (0.85 * chips * chip));

    const size_t room = most_cells + most_at_once;
    Track track{&code, static_cast<int>(polarity), std::vector<double>(room),
                std::vector<float>(room), std::vector<float>(room)};
    const float level = std::abs(preamble.amplitude) * chips * chip;
    // Inner edges always count, and each outer one half the time.
    const double samples_per_quadrature = chips * chip / (level * (2 * chips - 1));
    const double cell_snr =
        std::clamp(square(level) / (1.5 * std::max(noise_power, 1e-30) * chips * chip),
                   lowest_cell_snr, highest_cell_snr);
    const double noise = square(samples_per_quadrature * level) / cell_snr;
    const float coasting = square(coasting_share(cell_snr) * chip / chips);
    // A random walk whose steps, if all went one way, would add up to 8 % over a typical reply:
    // three times the drift that is searched for.
    const double wander = square(0.08 * chip / typical_cells);
    // A cell with under 0.4 of the level steers less, as its sign is in doubt. One with under about
    // half of it counts toward the signal's end.
    const float soft_gain = 2.5f / level, missing_level = 0.55f * level;
    const double shortest = 0.85 * chip, longest = 1.15 * chip, size = integral.size();
    // Covariance of (start, chip).
    double ss = square(0.2 * chip), sc = 0, cc = square(preamble.chip_sigma);

    float missing = 0;
    int k = 0;
    while (k < most_cells && missing < missing_cells * level && start >= 0) {
        const double cell = chips * chip;
        const int coasted = std::min<float>(most_at_once, std::sqrt(coasting / float(cc)));
        // The reply's time is read from the clock at the preamble's end, which must be up to date.
        const int most = k < std::ssize(known) ? 1 : std::clamp(coasted, 1, most_cells - k);
        float error = 0;
        int count = 0;
        const auto goes_on = [&] {
            return count < most && missing < missing_cells * level &&
                   start + (count + 1) * cell <= size;
        };
        const auto take = [&](float value, float quadrature) __attribute__((always_inline)) {
            const int at = k + count++;
            track.starts[at] = start + (at - k) * cell;
            track.values[at] = value * polarity;
            track.quadratures[at] = quadrature * polarity;
            const float sign = at < std::ssize(known)
                                   ? known[at] * polarity
                                   : smaller(larger(value * soft_gain, -1.0f), 1.0f);
            error += sign * smaller(larger(quadrature, -level), level);
            missing = larger(missing + (missing_level - std::abs(value)), 0.0f);
        };
        if (most < fewest_in_a_vector) {
            const auto lookup = [&](double at) { return integral.inside(at); };
            while (goes_on()) {
                const auto [value, quadrature] = measure(lookup, start + count * cell, chip, chips);
                take(value, quadrature);
            }
        } else {
            const auto [values, quadratures] =
                measure_eight(integral, float(start) + float(cell) * counting<Float8>(),
                              Float8{} + float(chip), chips);
            while (goes_on())
                take(values[count], quadratures[count]);
        }
        if (count == 0)
            break;

        // The cells count as one measurement, of the start of the middle one.
        const double middle = (count - 1) * chips / 2.0, ahead = count * chips;
        const double with_start = ss + middle * sc, with_chip = sc + middle * cc;
        const double share = 1 / (count * (with_start + middle * with_chip) + noise);
        // The gains do not wait for the measurement, so only one step stands between it and the
        // next.
        const double gain = samples_per_quadrature * share;
        start += ahead * chip;
        start += (with_start + ahead * with_chip) * gain * error;
        chip = smaller(larger(chip + with_chip * gain * error, shortest), longest);
        // The later cells of a run were measured ahead of the clock, and are now put where it is.
        for (int i = 1; i < count; ++i)
            track.starts[k + i] += (with_start + i * chips * with_chip) * gain * error;
        k += count;

        ss -= count * share * with_start * with_start;
        sc -= count * share * with_start * with_chip;
        cc -= count * share * with_chip * with_chip;
        const double wandered = count * wander;
        ss += ahead * (2 * sc + ahead * cc) + wandered * middle * (2 * ahead - chips) * (1.0 / 3);
        sc += ahead * cc + wandered * middle;
        cc += wandered;
    }
    track.ran_out = k < wanted_cells && missing < level;
    track.starts[k] = start;
    track.keep_first(k);
    return track;
}

RFPRINT_VECTORISED Track refine_clock(const Integral& integral, const Track& track,
                                      std::span<const int8_t> signs)
{
    const int cells = signs.size(), chips = track.code->chips_per_cell();
    const double chip = track.chip(cells);
    // A quarter chip to either side of an edge, but a whole sample where the chip has room for it.
    const float reach = std::max(chip / 4, std::min(chip / 2, 1.0));
    const float* values = track.values.data();
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int k = 0; k < cells; ++k)
        sum += values[k] * signs[k];
    const double amplitude = sum / (cells * chips * chip);
    if (!(amplitude > 0))
        return track;

    // A cubic for a short reply, and one more bend for each 50 cells. `smooth_trend` drops what is
    // not needed.
    const int degree = std::min(3 + cells / 50, 9);
    std::vector<double> weights(cells + 1, 1.0);
    std::vector<double> starts =
        smooth_trend(std::span(track.starts).first(cells + 1), weights, degree);
    // A cell has an edge at its start only if the one before it has the same sign.
    const size_t room = cells + 1 + most_at_once;
    std::vector<float> outer(room), gains(room);
    for (int k = 1; k < cells; ++k)
        outer[k] = signs[k - 1] == signs[k];
    const float samples_per_area = track.polarity / (2 * amplitude);
    for (int k = 0; k < cells; ++k) {
        const float edges = chips - 1 + outer[k];
        weights[k] = edges * square(signs[k]);
        gains[k] = signs[k] * samples_per_area / edges;
    }
    weights[cells] = 0;
    std::vector<double> seen(room);
    for (int round = 0; round < 2; ++round) {
        starts.resize(room);
        for (int k = 0; k < cells; k += most_at_once) {
            const EightCells group(&starts[k], chips);
            // Around a falling edge that comes late, the integral is positive.
            Float8 areas{};
            for (int edge = 0; edge < chips; ++edge) {
                const Float8 at = group.starts + float(edge) * group.chip;
                const Float8 area = integral.at(at + reach) - integral.at(at - reach);
                areas += edge == 0 ? -area * load<Float8>(&outer[k]) : edge % 2 ? area : -area;
            }
            const Float8 moves = areas * load<Float8>(&gains[k]);
            for (int i = 0; i < most_at_once; ++i)
                seen[k + i] = starts[k + i] + moves[i];
        }
        starts = smooth_trend(std::span(seen).first(cells + 1), weights, degree);
    }
    for (int k = 0; k < cells; ++k)
        if (!(starts[k + 1] - starts[k] > chips * chip / 2))
            return track;

    Track refined{track.code,
                  track.polarity,
                  std::move(starts),
                  std::vector<float>(room),
                  std::vector<float>(room),
                  track.ran_out};
    refined.starts.resize(room);
    for (int k = 0; k < cells; k += most_at_once) {
        const EightCells group(&refined.starts[k], chips);
        const auto [values, quadratures] = measure_eight(integral, group.starts, group.chip, chips);
        store(&refined.values[k], values * float(track.polarity));
        store(&refined.quadratures[k], quadratures * float(track.polarity));
    }
    refined.keep_first(cells);
    return refined;
}

} // namespace rfprint
