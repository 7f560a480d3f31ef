// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/simd.h"

#include <algorithm>
#include <cmath>
#include <span>

namespace rfprint
{

RFPRINT_INLINE float largest_magnitude(std::span<const float> values)
{
    Float4 high{}, low{};
    size_t k = 0;
    for (; k + 4 <= values.size(); k += 4) {
        const Float4 four = load<Float4>(&values[k]);
        high = four > high ? four : high;
        low = four < low ? four : low;
    }
    float peak = 0;
    for (int lane = 0; lane < 4; ++lane)
        peak = std::max({peak, high[lane], -low[lane]});
    for (; k < values.size(); ++k)
        peak = std::max(peak, std::abs(values[k]));
    return peak;
}

} // namespace rfprint
