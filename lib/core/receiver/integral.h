// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/kernels.h"
#include "core/simd.h"

#include <volk/volk_alloc.hh>

#include <algorithm>
#include <cmath>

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
        if (d_end = std::min<size_t>(d_size, 1 << 30); static_cast<size_t>(d_end) > d_size)
            d_end = std::nextafter(d_end, 0.0f);
        d_sums.resize(std::max(d_sums.size(), lead + d_size + 1 + padding));
        running_sum(baseband, &d_sums[lead + 1]);
        d_sums[lead + d_size + 1] = d_sums[lead + d_size];
    }

    /// `data()` may be read this far past `size()`.
    static constexpr size_t padding = most_lanes + 2;

    size_t size() const { return d_size; }
    const float* data() const { return d_sums.data() + lead; }

    /// `position` must lie in [0, size() + 1).
    float inside(double position) const
    {
        const long whole = static_cast<long>(position);
        const float part = position - whole, *sums = data() + whole;
        return sums[0] + part * (sums[1] - sums[0]);
    }

    float at(double position) const { return inside(std::clamp<double>(position, 0, d_size)); }

    /// Single precision places an edge within a hundredth of a chip, even in the longest reply.
    RFPRINT_INLINE Float8 at(const Float8& wanted) const
    {
        const Float8 positions = clamped(wanted, 0, d_end);
        const Int8 wholes = __builtin_convertvector(positions, Int8);
        // One load brings both neighbours.
        const auto neighbours = [&](int first) __attribute__((always_inline)) {
            const auto pair = [&](int lane) __attribute__((always_inline)) {
                return load<double>(data() + wholes[first + lane]);
            };
            return reinterpret_cast<Float8>(
                DoublesLike<Float8>{pair(0), pair(1), pair(4), pair(5)});
        };
        const Float8 a = neighbours(0), b = neighbours(2);
        const Float8 below = __builtin_shuffle(a, b, Int8{0, 2, 8, 10, 4, 6, 12, 14}),
                     above = __builtin_shuffle(a, b, Int8{1, 3, 9, 11, 5, 7, 13, 15});
        return below + (positions - __builtin_convertvector(wholes, Float8)) * (above - below);
    }

private:
    /// Puts the first sum, which follows a zero, at the start of a cache line.
    static constexpr size_t lead = most_lanes - 1;

    volk::vector<float> d_sums;
    size_t d_size = 0;
    float d_end = 0; ///< the size, rounded down to what a float and an int can hold
};

} // namespace rfprint
