// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/gen2/line_code.h"
#include "integral.h"

namespace rfprint
{

/// Where to look for a reply, in samples. A tag times its delay by the clock that it sends with,
/// so a slow tag starts late.
struct SearchArea {
    double chip;             ///< nominal length
    double clock_error;      ///< largest fraction searched
    double earliest, latest; ///< for the reply's first chip
};

struct Preamble {
    double start; ///< of the line code's `preamble_chips`
    double chip, chip_sigma;
    float amplitude; ///< signed
    float score;
};

/// The best `count` matches, best first. Asking for more than one also searches a finer grid.
std::vector<Preamble> find_preambles(const Integral& integral, const LineCode& code,
                                     const SearchArea& area, size_t count);

/// Where the power in the band of this chip length steps up most and stays up for `length`
/// samples, and the ratio of the powers after and before.
struct Onset {
    double position;
    float step;
};
Onset find_onset(const Integral& integral, double chip, double length);

} // namespace rfprint
