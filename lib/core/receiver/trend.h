// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <span>
#include <vector>

namespace rfprint
{

/// A weighted least-squares polynomial through `values`, which are evenly spaced, at each of them.
/// Terms beyond the straight line are kept only as far as they stand out from the scatter.
std::vector<double> smooth_trend(std::span<const double> values, std::span<const double> weights,
                                 int highest_degree);

} // namespace rfprint
