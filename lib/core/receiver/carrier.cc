// SPDX-License-Identifier: GPL-3.0-or-later
#include "carrier.h"

#include <volk/volk.h>

#include <algorithm>
#include <numbers>
#include <numeric>

namespace rfprint
{
namespace
{

Sample mean(Samples samples)
{
    return std::accumulate(samples.begin(), samples.end(), Sample()) /
           static_cast<float>(samples.size());
}

} // namespace

void rotate(Samples samples, double turn, std::span<Sample> result, double first_rad)
{
    const Sample step(std::polar(1.0, turn));
    Sample phase(std::polar(1.0, first_rad));
#if VOLK_VERSION >= 030100
    volk_32fc_s32fc_x2_rotator2_32fc(result.data(), samples.data(), &step, &phase, samples.size());
#else
    volk_32fc_s32fc_x2_rotator_32fc(result.data(), samples.data(), step, &phase, samples.size());
#endif
}

CarrierTrack::CarrierTrack(std::span<const Sample> blocks, size_t block, size_t blocks_per_segment,
                           size_t samples)
    : d_lines(blocks.size() / blocks_per_segment - 1)
{
    const size_t segment = block * blocks_per_segment, last = d_lines.size();
    const float per_sample = 1.0f / segment;
    std::vector<Sample> sums(last + 1);
    sum_blocks(blocks.data(), blocks_per_segment, sums);
    Sample knot = sums[0] * per_sample;
    for (size_t k = 0; k < last; ++k) {
        const Sample next =
            (k + 1 == last ? sums[last] : (sums[k] + sums[k + 2]) * 0.25f + sums[k + 1] * 0.5f) *
            per_sample;
        const size_t from = k == 0 ? 0 : k * segment + segment / 2;
        const Sample slope = (next - knot) * per_sample;
        const float past_knot = from - (k * segment + (segment - 1) / 2.0);
        d_lines[k] = {from, k + 1 == last ? samples : (k + 1) * segment + segment / 2,
                      knot + slope * past_knot, slope, direction(knot + next)};
        d_level += times_conjugate(knot, d_lines[k].heading).real();
        knot = next;
    }
    d_level /= last;
}

double carrier_turn(std::span<const Sample> blocks, size_t block)
{
    Sample product;
    volk_32fc_x2_conjugate_dot_prod_32fc(&product, &blocks[1], &blocks[0], blocks.size() - 1);
    return std::isfinite(product.real() + product.imag()) ? std::arg(product) / block : 0;
}

double refined_turn(std::span<const Sample> blocks, size_t block, double turn)
{
    const double period = 2 * std::numbers::pi / std::abs(turn * block);
    // With under four blocks to a turn, no whole number of them is near enough to one turn.
    if (!(2 * period < blocks.size()) || period < 4)
        return turn;
    // Over a whole turn the offset cancels. Sums far apart then tell more than neighbours do.
    const size_t length = std::lround(period);
    std::vector<Sample> still(blocks.size()), sums(blocks.size() / length);
    rotate(blocks, -turn * block, still);
    sum_blocks(still.data(), length, sums);
    double error = 0;
    for (size_t lag : {size_t{1}, sums.size() / 2}) {
        Sample product;
        for (size_t k = lag; k < sums.size(); ++k)
            product += times_conjugate(sums[k], sums[k - lag]);
        error += std::remainder(std::arg(product) - error * lag, 2 * std::numbers::pi) / lag;
    }
    return std::isfinite(error) ? turn + error / (length * block) : turn;
}

void stop_carrier(Samples window, std::span<const Sample> blocks, size_t block, double turn,
                  std::vector<Sample>& result)
{
    result.assign(window.begin(), window.end());
    // Over whole turns, the carrier, the offset and the image are orthogonal.
    const double step = turn * block,
                 turns = std::abs(step) * blocks.size() / (2 * std::numbers::pi);
    // The image turns twice as fast, and must stay under half a turn a block.
    if (turns >= 1 && std::abs(step) < 1.5) {
        const size_t count = std::lround(blocks.size() * std::floor(turns) / turns);
        std::vector<Sample> rest(count), turned(count);
        rotate(blocks.first(count), -step, rest);
        const Sample carrier = mean(rest);
        for (Sample& value : rest)
            value -= carrier;
        rotate(rest, step, turned);
        const Sample offset = mean(turned) / static_cast<float>(block);
        rotate(rest, 2 * step, turned);
        const Sample image = mean(turned) / std::conj(carrier);
        // A radio's image is at least 20 dB down. More than that is a failed estimate.
        if (power(image) < 0.01f)
            for (Sample& sample : result)
                sample -= offset + times_conjugate(image, sample);
    }
    rotate(result, -turn, result);
}

RFPRINT_VECTORISED void straighten(const CarrierTrack& carrier, Samples window,
                                   std::span<Sample> result)
{
    const float* in = reinterpret_cast<const float*>(window.data());
    float* out = reinterpret_cast<float*>(result.data());
    for (const auto& [from, to, start, slope, heading] : carrier.lines()) {
        const Sample first = start * (1 / carrier.level()), step = slope * (1 / carrier.level());
        for (size_t i = from; i < to; ++i) {
            const float past = static_cast<int>(i - from), x = in[2 * i], y = in[2 * i + 1];
            out[2 * i] = std::sqrt(x * x + y * y);
            out[2 * i + 1] =
                y * (first.real() + past * step.real()) - x * (first.imag() + past * step.imag());
        }
    }
}

void blank_spikes(const CarrierTrack& carrier, std::span<Sample> window)
{
    const auto lines = carrier.lines();
    const auto at = [](const CarrierTrack::Line& line, size_t i) {
        return line.start + line.slope * static_cast<float>(i - line.from);
    };
    std::vector<float> spreads(lines.size() + 2);
    for (size_t k = 0; k < lines.size(); ++k)
        for (size_t i = lines[k].from; i < lines[k].to; ++i)
            spreads[k + 1] +=
                std::sqrt(power(window[i] - at(lines[k], i))) / (lines[k].to - lines[k].from);
    for (size_t k = 0; k < lines.size() && lines.size() > 1; ++k) {
        // Complex noise passes four times its mean magnitude about once in 300,000 samples.
        const float limit = square(4 * std::max(spreads[k], spreads[k + 2]));
        for (size_t i = lines[k].from; i < lines[k].to; ++i)
            if (power(window[i] - at(lines[k], i)) > limit)
                window[i] = at(lines[k], i);
    }
}

} // namespace rfprint
