// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/demodulator.h>

#include "core/simd.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rfprint
{
namespace
{

/// Each gives only a few values. More would follow a change of radio or channel more slowly.
constexpr double windows_remembered = 24;
/// The band is sampled every half chip, so neighbouring values share most of their noise.
constexpr double values_per_freedom = 3;
/// In standard deviations. Round noise must not lose by being taken for flat.
constexpr double significance = 3;
/// Leaves a tag that lies across the carrier something to be seen by.
constexpr double flattest = 1e6;

} // namespace

void NoiseShape::learn(const Exchange& exchange, size_t block, Samples quiet)
{
    // A reader looks at one window several times.
    if (quiet.empty() ||
        std::exchange(d_last_window, exchange.start_offset) == exchange.start_offset)
        return;
    double along = 0, across = 0;
    for (Sample value : quiet)
        along += square(value.real()), across += square(value.imag());
    if (!std::isfinite(along + across))
        return;
    const double kept = std::exchange(d_block, block) == block ? 1 - 1 / windows_remembered : 0;
    // A spike, or a tag that answers early, must not outweigh every other window.
    const double usual = kept * (d_along + d_across) * quiet.size() / std::max(d_values, 1.0);
    const double weight = usual > 0 ? std::min(1.0, 4 * usual / (along + across + 1e-300)) : 1;
    d_along = kept * d_along + weight * along;
    d_across = kept * d_across + weight * across;
    d_values = kept * d_values + quiet.size();
}

float NoiseShape::flatness() const
{
    if (!(d_along > 0 && d_across > d_along))
        return 1;
    const double ratio = d_across / d_along, spread = 2 / std::sqrt(d_values / values_per_freedom);
    return std::log(ratio) > significance * spread ? std::min(ratio, flattest) : 1;
}

} // namespace rfprint
