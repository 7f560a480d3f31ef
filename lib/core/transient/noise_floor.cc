// SPDX-License-Identifier: GPL-3.0-or-later
#include "noise_floor.h"

#include "core/simd.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace rfprint
{
namespace
{

Sample mean_of(std::span<const Stretch> stretches)
{
    Sample mean;
    for (const Stretch& stretch : stretches)
        mean += stretch.mean / static_cast<float>(stretches.size());
    return mean;
}

using Run = std::span<const Stretch>;

/// A burst can cancel a large DC offset for a while, so the least power is not always the quiet.
/// The level at which the stream begins, and to which it keeps coming back, has the better claim.
Run quietest_of(std::vector<Run> runs)
{
    const auto unsteadiness = [](Run run) { return power_about(run, mean_of(run)); };
    const double steady = 2 * unsteadiness(std::ranges::min(runs, {}, unsteadiness));
    const auto returns_to = [&](Run level) {
        const Sample dc = mean_of(level);
        int returns = 0, away = 0;
        for (const Run run : runs) {
            const double power = power_about(run, dc);
            returns += power <= steady && away >= 4;
            away = power <= steady ? 0 : away + (power > 2 * steady);
        }
        return returns;
    };
    const Run least = std::ranges::min(runs, {}, [&](Run run) {
        return std::pair(unsteadiness(run) > steady, power_about(run, {}));
    });
    const bool is_elsewhere = power_about(runs[0], mean_of(least)) > 2 * steady;
    return is_elsewhere && returns_to(runs[0]) > returns_to(least) ? runs[0] : least;
}

} // namespace

RFPRINT_VECTORISED void measure_stretches(const Sample* samples, std::span<Stretch> stretches)
{
    for (Stretch& stretch : stretches) {
        Float8 parts[4];
        for (int k = 0; k < 4; ++k)
            parts[k] = load<Float8>(samples + 4 * k);
        const Float4 sums = fold((parts[0] + parts[1]) + (parts[2] + parts[3]));
        const float i = (sums[0] + sums[2]) / Stretch::samples,
                    q = (sums[1] + sums[3]) / Stretch::samples;
        Float8 squares{};
        for (const Float8& part : parts)
            squares += square(part - Float8{i, q, i, q, i, q, i, q});
        const float variance = total(squares) / Stretch::samples;
        stretch = std::isfinite(variance) ? Stretch{{i, q}, variance} : Stretch{};
        samples += Stretch::samples;
    }
}

double power_about(std::span<const Stretch> stretches, Sample dc)
{
    double sum = 0;
    for (const Stretch& stretch : stretches)
        sum += stretch.power_about(dc);
    return sum / stretches.size();
}

NoiseFloor NoiseFloor::learn(std::span<const Stretch> stretches)
{
    // Exact silence is padding or a fault, and says nothing about the noise.
    const auto runs_of = [&](size_t length) {
        std::vector<Run> runs;
        for (size_t k = 0; k + length <= stretches.size(); k += length / 2) {
            const auto run = stretches.subspan(k, length);
            if (std::ranges::none_of(run, [](const Stretch& s) { return s.power_about({}) == 0; }))
                runs.push_back(run);
        }
        return runs;
    };
    const auto long_runs = runs_of(2 * averaged);
    if (long_runs.empty())
        return {};
    const auto quietest = quietest_of(long_runs);
    NoiseFloor floor{mean_of(quietest)};
    floor.power = power_about(quietest, floor.dc);

    // The quietest run is quieter than the noise is, so take in all those that are like it.
    const auto runs = runs_of(averaged);
    for (int round = 0; round < 4; ++round) {
        double count = 0, sum = 0, squares = 0;
        std::complex<double> dc;
        for (const auto run : runs)
            if (const double power = power_about(run, floor.dc); power < 2 * floor.power) {
                count += 1;
                sum += power;
                squares += power * power;
                dc += mean_of(run);
            }
        if (sum == 0)
            break;
        // Eight standard deviations: a false burst must be rare in billions of samples.
        const double spread = std::sqrt(std::max(0.0, squares * count / (sum * sum) - 1));
        floor = {Sample(dc / count), sum / count, std::max(2.5, 1 + 8 * spread)};
    }
    return floor;
}

void NoiseFloor::follow(const Stretch& quiet)
{
    // Slow enough that the foot of a burst does not lift the floor.
    constexpr float step = 1.0f / 1024;
    if (quiet.variance == 0)
        return;
    power += (quiet.power_about(dc) - power) * step;
    dc += (quiet.mean - dc) * step;
}

} // namespace rfprint
