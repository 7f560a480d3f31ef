// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/kernels.h"

#include <algorithm>

namespace rfprint
{

/// The running integral of a baseband, in which sample k covers [k, k + 1). Any matched filter for
/// rectangular chips is then a few look-ups, whatever the clock.
class Integral
{
public:
    void assign(std::span<const float> baseband)
    {
        d_size = baseband.size();
        d_sums.resize(std::max(d_sums.size(), d_size + padding));
        running_sum(baseband, &d_sums[1]);
        d_sums[d_size + 1] = d_sums[d_size];
    }

    /// `data()` may be read this far past `size()`.
    static constexpr size_t padding = 40;

    size_t size() const { return d_size; }
    const float* data() const { return d_sums.data(); }

    /// `position` must lie in [0, size() + 1).
    float inside(double position) const
    {
        const long whole = static_cast<long>(position);
        const float part = position - whole;
        return d_sums[whole] + part * (d_sums[whole + 1] - d_sums[whole]);
    }

    float at(double position) const { return inside(std::clamp<double>(position, 0, d_size)); }

private:
    std::vector<float> d_sums;
    size_t d_size = 0;
};

} // namespace rfprint
