// SPDX-License-Identifier: GPL-3.0-or-later
#include "carrier_finder.h"
#include "core/kernels.h"
#include "core/simd.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace rfprint
{
namespace
{

/// Fine enough to part a carrier from the spike, in a run that fits between two commands.
constexpr double widest_bin_hz = 15.1e3;
/// A carrier that can be read stands far higher above the noise in one bin.
constexpr float above_floor = 100;
/// Each is compared with every stronger one. This leaves eight for each carrier that is followed.
constexpr size_t most_maxima = 64;

/// What a carrier can bring with it at each distance, as a share of its own power: a command's
/// sidebands, a strong tag's subcarrier, their harmonics, and the radio's spurs.
float mask(double distance_hz)
{
    return distance_hz < 350e3 ? 1 : distance_hz < 900e3 ? 0.1 : distance_hz < 2.5e6 ? 0.01 : 1e-4;
}
/// The far end of that mask: nothing weaker can pass it.
constexpr float weakest_share = 1e-4;
/// A radio's IQ imbalance mirrors a carrier at less than this.
constexpr float image_share = 0.03;
/// A steady carrier has this many times the power of all else within `steady_hz`.
constexpr float steady_ratio = 30;
constexpr double steady_hz = 200e3;
/// Beside another carrier, what is at the centre is the spike unless it has this share.
constexpr float centre_share = 0.1;
/// The spike is averaged over this many looks. It changes only with the radio's tuning and warmth.
constexpr double spike_looks = 64;

/// The share of the power that is not in the mean.
RFPRINT_VECTORISED float varying_share(const Sample* samples, int count)
{
    Float8 sums{}, squares{};
    for (int i = 0; i < count; i += 4) {
        const Float8 parts = load<Float8>(samples + i);
        sums += parts;
        squares += square(parts);
    }
    const Float4 pairs = fold(sums);
    return 1 - (square(pairs[0] + pairs[2]) + square(pairs[1] + pairs[3])) / count / total(squares);
}

} // namespace

CarrierFinder::CarrierFinder(double sample_rate)
    : d_rate(sample_rate),
      d_spectrum(std::bit_ceil(std::max<size_t>(64, std::ceil(sample_rate / widest_bin_hz)))),
      d_bin_hz(sample_rate / d_spectrum.size())
{
}

double CarrierFinder::apart_hz(double a, double b) const
{
    const double distance = std::abs(a - b);
    return std::min(distance, std::abs(d_rate - distance));
}

bool CarrierFinder::only_centre(const Sample* samples) const
{
    // All else is then 20 dB down. A weaker reader is left to the full looks.
    return varying_share(samples, glance_length()) < 0.01f;
}

std::span<const Peak> CarrierFinder::look(const Sample* samples)
{
    d_spectrum.measure(samples);
    list_maxima();
    d_peaks.clear();
    bool centre_taken = false;
    for (int bin : d_maxima) {
        if (is_masked(bin))
            continue;
        const Peak peak = describe(bin);
        const bool at_centre = std::abs(peak.hz) < centre_hz();
        if (at_centre && !centre_is_carrier())
            continue;
        centre_taken |= at_centre;
        d_peaks.push_back(peak);
    }
    if (!centre_taken && !d_peaks.empty())
        measure_spike();
    return d_peaks;
}

void CarrierFinder::list_maxima()
{
    d_maxima.clear();
    const std::span powers = d_spectrum.powers();
    if (!std::isfinite(powers[0]))
        return;
    // Signals may fill most of a narrow band, so the floor is the lower quartile of a few bins.
    std::array<float, 32> some;
    for (size_t k = 0; k < some.size(); ++k)
        some[k] = powers[k * powers.size() / some.size() + 1];
    std::nth_element(some.begin(), some.begin() + 8, some.end());
    const float bar = std::max(above_floor * some[8], weakest_share * largest_magnitude(powers));
    for (int bin = 0; bin < d_spectrum.size(); ++bin)
        if (powers[bin] > bar && powers[bin] > d_spectrum[bin - 1] &&
            powers[bin] >= d_spectrum[bin + 1])
            d_maxima.push_back(bin);
    std::ranges::sort(d_maxima, std::greater(), [&](int bin) { return powers[bin]; });
    d_maxima.resize(std::min(d_maxima.size(), most_maxima));
}

bool CarrierFinder::is_masked(int bin) const
{
    for (int other : d_maxima) {
        if (other == bin)
            break;
        const bool mirrored = apart_hz(bin * d_bin_hz, d_rate - other * d_bin_hz) < centre_hz();
        const float share = mask(apart_hz(bin * d_bin_hz, other * d_bin_hz));
        if (d_spectrum[bin] <= std::max(share, mirrored * image_share) * d_spectrum[other])
            return true;
    }
    return false;
}

Peak CarrierFinder::describe(int bin) const
{
    const int size = d_spectrum.size(), reach = std::min<int>(steady_hz / d_bin_hz, size / 2 - 1);
    double own = 0, rest = 0;
    for (int k = -reach; k <= reach; ++k)
        if (std::abs(k) <= Spectrum::lobe)
            own += d_spectrum[bin + k];
        else if (((bin + k + Spectrum::lobe) & (size - 1)) > 2 * Spectrum::lobe) // not the spike
            rest += d_spectrum[bin + k];
    // In logarithms the lobe is nearly a parabola.
    const auto level = [&](int k) { return std::log(d_spectrum[bin + k] + 1e-300); };
    const double part = (level(-1) - level(1)) / (2 * (level(-1) - 2 * level(0) + level(1)));
    return {std::remainder((bin + (std::abs(part) < 1 ? part : 0)) * d_bin_hz, d_rate),
            d_spectrum[bin], own > steady_ratio * rest};
}

bool CarrierFinder::centre_is_carrier() const
{
    float power = 0;
    for (int bin = -Spectrum::lobe; bin <= Spectrum::lobe; ++bin)
        power = std::max(power, d_spectrum[bin]);
    // A carrier on top of the known spike must at least double its amplitude.
    return power > centre_share * d_spectrum[d_maxima.front()] && power > 4 * std::norm(d_spike);
}

/// Sidebands reach the centre, so each look counts by how calm it is round there, and as far out
/// on the carrier's other side.
void CarrierFinder::measure_spike()
{
    std::array<double, 2> sides{};
    for (int k = Spectrum::lobe; k < Spectrum::lobe + 4; ++k)
        sides[0] += d_spectrum[k], sides[1] += d_spectrum[-k];
    const Peak& carrier = d_peaks.front();
    const float twin = mask(std::abs(carrier.hz)) > weakest_share
                           ? d_spectrum[std::lround(2 * carrier.hz / d_bin_hz)]
                           : 0;
    // No look can count without limit, and one at a modulated carrier counts for 40 dB less.
    const double floor = (carrier.steady ? 1e-6 : 1e-2) * carrier.power;
    const double weight = 1 / (std::min(sides[0], sides[1]) + 4 * twin + floor);
    if (!std::isfinite(weight))
        return;
    d_spike_weight = d_spike_weight * (1 - 1 / spike_looks) + weight;
    d_spike += (std::complex<double>(d_spectrum.centre()) - d_spike) * (weight / d_spike_weight);
}

} // namespace rfprint
