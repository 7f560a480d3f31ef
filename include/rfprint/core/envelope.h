// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

#include <vector>

namespace rfprint
{

std::vector<float> magnitudes(Samples samples);

/// Where cutting the values in two leaves the least squared error about the two means.
size_t change_point(std::span<const float> values);

/// The samples times exp(-j w n), averaged in runs of `decimation`.
std::vector<Sample> mix_down(Samples samples, double radians_per_sample, size_t decimation);

} // namespace rfprint
