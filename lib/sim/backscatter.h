// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "random.h"

#include <rfprint/core/exchange.h>
#include <rfprint/sim/analogue.h>

namespace rfprint::sim
{

/// A reply's reflection, from 0 (idle) to 1 (active), as its mean over each sample.
struct Backscatter {
    int64_t first; ///< stream offset
    std::vector<float> state;
    double end_s, blf_hz;
};

/// Throws std::invalid_argument unless a reply can be drawn with these values.
void validate(const Chip& chip);

Backscatter backscatter(const Chip& tag, const Exchange& command, BitView bits, Random& random);

} // namespace rfprint::sim
