// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

namespace rfprint
{

/// Percentiles of durations in constant memory, to 1 %, from 0.1 us to 60 ms.
class Histogram
{
public:
    void add(double microseconds)
    {
        const double bin = std::log(std::max(microseconds / shortest, 1.0)) * per_e_fold;
        ++d_counts[std::min<double>(bin, d_counts.size() - 1)];
        ++d_total;
    }

    /// 0 while empty.
    double percentile(double percent) const
    {
        double left = d_total * percent / 100;
        for (size_t bin = 0; d_total > 0 && bin < d_counts.size(); ++bin)
            if ((left -= d_counts[bin]) <= 0)
                return shortest * std::exp((bin + 0.5) / per_e_fold);
        return 0;
    }

private:
    static constexpr double shortest = 0.1, per_e_fold = 100;
    /// 100 ln(60 ms / 0.1 us), rounded up.
    std::array<long, 1332> d_counts{};
    long d_total = 0;
};

} // namespace rfprint
