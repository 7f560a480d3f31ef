// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

namespace rfprint
{

/// sums[k] is the sum of samples [k * block, (k + 1) * block).
void sum_blocks(const Sample* samples, size_t block, std::span<Sample> sums);

/// The magnitudes of those sums. Returns false if any is not finite.
bool block_envelope(const Sample* samples, size_t block, std::span<float> envelope);

/// sums[k] is the sum of values [0, k]. They must not overlap.
void running_sum(std::span<const float> values, float* sums);

/// NaN is passed over.
float largest_magnitude(std::span<const float> values);

} // namespace rfprint
