// SPDX-License-Identifier: GPL-3.0-or-later
#include "front_end.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rfprint::sim
{
namespace
{

/// Two starts in it give 10^9 pairs, and it still fits in the cache.
constexpr size_t noise_pool = 1 << 15;

} // namespace

FrontEnd::FrontEnd(Random& random) : d_noise(2 * noise_pool + 2 * most_samples)
{
    std::normal_distribution<float> normal;
    for (float& value : d_noise)
        value = normal(random);
}

const float* FrontEnd::noise(size_t half, Random& random) const
{
    return &d_noise[half * noise_pool + random() % noise_pool];
}

void FrontEnd::mix_down(std::span<Sample> samples, const FrontEndSpec& spec, Random& random)
{
    const double turn = 2 * std::numbers::pi * spec.offset;
    const double walk = std::sqrt(2 * std::numbers::pi * std::abs(spec.linewidth));
    // The pool's mean is not quite zero, and would add up to an offset.
    const double sign = random() & 1 ? 1 : -1;
    const float* steps = noise(0, random);
    for (Sample& sample : samples)
        sample *= std::polar<float>(1, d_phase += turn + sign * walk * *steps++);
    d_phase = std::remainder(d_phase, 2 * std::numbers::pi);
}

void FrontEnd::filter(std::span<Sample> samples, double corner)
{
    const double k = std::tan(std::numbers::pi * corner);
    for (size_t section = 0; section < d_sections.size(); ++section) {
        const double damping = 2 * std::sin(std::numbers::pi * (2 * section + 1) / 8);
        const double scale = 1 / (1 + damping * k + k * k), b = k * k * scale;
        const double a1 = 2 * (k * k - 1) * scale, a2 = (1 - damping * k + k * k) * scale;
        auto [first, second] = d_sections[section];
        for (Sample& sample : samples) {
            const std::complex<double> in = b * std::complex<double>(sample), out = in + first;
            first = 2.0 * in - a1 * out + second;
            second = in - a2 * out;
            sample = Sample(out);
        }
        d_sections[section] = {first, second};
    }
}

void FrontEnd::process(std::span<Sample> samples, const FrontEndSpec& spec, Random& random)
{
    if (spec.offset != 0 || spec.linewidth != 0)
        mix_down(samples, spec, random);
    // Two stretches of a pool of normal numbers, mixed at a random angle, are normal and as good
    // as fresh, at a tenth of the cost.
    const float* a = noise(0, random);
    const float* b = noise(1, random);
    const Sample mix =
        std::polar<float>(spec.noise_rms / std::numbers::sqrt2,
                          2 * std::numbers::pi * std::generate_canonical<double, 32>(random));
    const std::span parts(reinterpret_cast<float*>(samples.data()), 2 * samples.size());
    for (size_t i = 0; i < parts.size(); ++i)
        parts[i] += mix.real() * a[i] + mix.imag() * b[i];
    if (spec.corner > 0 && spec.corner < 0.5)
        filter(samples, spec.corner);
    const float gain = spec.gain;
    for (float& part : parts)
        part = std::min(std::max(gain * part, -1.0f), 1.0f);
    if (spec.bits > 0) {
        const float levels = std::ldexp(1.0f, std::min(spec.bits, 24) - 1);
        for (float& part : parts)
            part = std::rint(part * levels) / levels;
    }
}

} // namespace rfprint::sim
