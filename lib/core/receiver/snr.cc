// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/snr.h>

#include "core/simd.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rfprint
{
namespace
{

constexpr double highest_db = 100; // what a noiseless signal reports
/// With fewer samples to a chip, too many of them are on an edge to leave those out.
constexpr double fewest_samples_for_plateaus = 8;
/// A longer sum would lose a strong reply's noise in the rounding of single precision.
constexpr size_t longest_float_sum = 2048;

double decibels(double signal, double noise)
{
    return std::clamp(10 * std::log10(std::max(signal, 1e-300) / std::max(noise, 1e-300)),
                      -highest_db, highest_db);
}

struct Levels {
    double amplitude, noise_variance;
    double band_noise =
        0; ///< the variance of white noise as dense in the tag's band, if that is more
};

/// Writes the mean of the middle `width` samples of each chip, in whole vectors, and returns the
/// sum of the squares about those means.
float measure_plateaus(std::span<const float> chip_starts, std::span<const float> baseband,
                       int width, float* means)
{
    return vectorised([=]<class V>() {
        constexpr int step = lanes<V>;
        const int count = chip_starts.size() - 1, size = baseband.size();
        const int whole = (width - 1) / step * step; // then comes one vector that may be part full
        const auto in_last = counting<IntsLike<V>>() < in_all_lanes<IntsLike<V>>(width - whole);
        const float lead = 0.5f - 0.5f * width;
        V squares{}, explained{};
        for (int done = 0; done < count; done += step) {
            const int chips = std::min(step, count - done);
            int firsts[step];
            for (int k = 0; k < chips; ++k)
                firsts[k] =
                    std::clamp<int>((chip_starts[done + k] + chip_starts[done + k + 1]) / 2 + lead,
                                    0, size - width);
            float origins[step] = {};
            V sums[step];
            for (int k = 0; k < chips; ++k) {
                const float* values = &baseband[firsts[k]];
                // Measuring from the first sample keeps single precision enough at any SNR.
                const V origin = in_all_lanes<V>(origins[k] = values[0]);
                float last[step];
                const float* rest = values + whole;
                if (firsts[k] + whole + step > size) [[unlikely]]
                    rest = last,
                    std::fill(std::copy_n(values + whole, width - whole, last), last + step, 0);
                V sum = in_last ? load<V>(rest) - origin : V{}, powers = square(sum);
                for (int i = 0; i < whole; i += step) {
                    const V steps = load<V>(values + i) - origin;
                    sum += steps, powers += square(steps);
                }
                sums[k] = sum, squares += powers;
            }
            std::fill(sums + chips, sums + step, V{});
            const V totals = run_sums<step>([&](int k) { return sums[k]; });
            store(means + done, load<V>(origins) + totals * (1.0f / width));
            explained += square(totals);
        }
        return total(squares) - total(explained) / width;
    });
}

/// Level and noise in the middle `share` of each chip, away from the edges.
RFPRINT_VECTORISED Levels fit_chips(const ReplyOutcome& reply, std::span<const float> baseband,
                                    double chip, double share)
{
    const int count = reply.chips.size();
    // A wide plateau is cut to a multiple of four samples, more often down than up.
    const int width = chip * share >= 8 ? 4 * std::lround(chip * share / 4 - 0.2)
                                        : std::max<int>(1, chip * share);
    std::vector<float> means(count + most_lanes);
    const float within = measure_plateaus(reply.chip_starts, baseband, width, means.data());

    // Chips come in pairs of opposite sign, so the leak's remains cancel in the amplitude. Second
    // differences take them out of the scatter.
    const uint8_t* chips = reply.chips.data();
    float sum = 0, pairs = 0, between = 0;
#pragma omp simd reduction(+ : sum, pairs)
    for (int k = 0; k < count; k += 2) {
        const float sign = chips[k] - chips[k + 1];
        sum += sign * (means[k] - means[k + 1]);
        pairs += sign * sign;
    }
    const float amplitude = sum / (2 * std::max(pairs, 1.0f));
#pragma omp simd reduction(+ : between)
    for (int k = 1; k < count - 1; ++k)
        between += square(means[k - 1] - 2 * means[k] + means[k + 1] -
                          2 * amplitude * (chips[k - 1] - 2 * chips[k] + chips[k + 1]));
    const double of_means = between / (6 * (count - 2)),
                 variance = within / (count * width) + of_means;
    // White noise gives both measures alike, and chance does not part them this far.
    return {amplitude, variance, of_means * width > 1.6 * variance ? of_means * width : 0};
}

/// Level and noise from every sample, against the mean that ideal chips would have over it.
Levels fit_samples(const ReplyOutcome& reply, std::span<const float> baseband)
{
    double cross = 0, model = 0, squares = 0;
    const size_t first = std::ceil(reply.chip_starts.front()), end = reply.chip_starts.back();
    size_t chip = 0;
    for (size_t i = first; i < end; ++i) {
        float ideal = 0, from = i;
        for (; reply.chip_starts[chip + 1] < i + 1; ++chip) {
            const float to = std::max(reply.chip_starts[chip + 1], from);
            ideal += (to - from) * (2 * reply.chips[chip] - 1);
            from = to;
        }
        ideal += (i + 1 - from) * (2 * reply.chips[chip] - 1);
        cross += ideal * baseband[i];
        model += square(ideal);
        squares += square(baseband[i]);
    }
    return {cross / model, (squares - square(cross) / model) / (end - first)};
}

} // namespace

double paper_snr_db(std::span<const float> baseband, bool high_is_one)
{
    double highs = 0, high_sum = 0, sum = 0, squares = 0;
    for (size_t done = 0; done < baseband.size(); done += longest_float_sum)
        vectorised([&, part = baseband.subspan(done).first(
                           std::min(baseband.size() - done, longest_float_sum))]<class V>() {
            // Squares go to two sums in turn, so that neither waits for its last addition.
            V high{}, all{}, power{}, other_power{};
            IntsLike<V> count{};
            for_each_vector<V>(part, [&](const V& values) {
                count -= values > 0;
                high += larger(values, V{});
                all += values;
                power = std::exchange(other_power, power + square(values));
            });
            highs += total(count), high_sum += total(high);
            sum += total(all), squares += total(power + other_power);
        });
    const double lows = baseband.size() - highs, low_sum = sum - high_sum;
    if (highs == 0 || lows == 0)
        return -highest_db;
    const double distance = high_sum / highs - low_sum / lows;
    const double scatter = squares - square(high_sum) / highs - square(low_sum) / lows;
    return decibels((high_is_one ? highs : lows) * square(distance), scatter);
}

Quality estimate_quality(const Exchange& exchange, const Channel& channel,
                         const ReplyOutcome& reply, std::span<const float> baseband)
{
    const float first = reply.chip_starts.front(), last = reply.chip_starts.back();
    const double chip = (last - first) / reply.chips.size();
    const double bit = 2 * reply.cycles_per_bit * chip;
    Levels levels;
    if (chip < fewest_samples_for_plateaus) {
        levels = fit_samples(reply, baseband);
        // A residual well above what lies across the axis is the edges' shape, not noise.
        if (channel.off_axis_power > 0 && levels.noise_variance > 1.2 * channel.off_axis_power)
            levels.noise_variance = channel.off_axis_power;
    } else {
        // Edges limit a strong reply's measure, and the number of samples a weak one's.
        // A reply is weak below 10 dB in a chip.
        levels = fit_chips(reply, baseband, chip, 0.5);
        if (square(levels.amplitude) * chip < 10 * levels.noise_variance)
            levels = fit_chips(reply, baseband, chip, 0.85);
    }

    const double power = square(levels.amplitude);
    const double phase =
        channel.axis_rad + (reply.amplitude < 0 ? std::numbers::pi : 0) +
        2 * std::numbers::pi * channel.carrier_offset_hz * (reply.time_s - exchange.seconds_at(0));
    // The projection keeps one of the noise's two dimensions.
    return {decibels(power * bit, 2 * levels.noise_variance),
            decibels(power * bit, 2 * std::max(levels.noise_variance, levels.band_noise)),
            paper_snr_db(baseband.subspan(first, last - first), reply.amplitude > 0),
            10 * std::log10(std::max(power * square(channel.carrier_level), 1e-300)),
            std::remainder(phase, 2 * std::numbers::pi)};
}

} // namespace rfprint
