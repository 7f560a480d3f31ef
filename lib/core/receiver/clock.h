// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "preamble.h"

namespace rfprint
{

/// A reply's cells as one hypothesis about the tag's clock sees them.
struct Track {
    const LineCode* code = nullptr;
    int polarity = 1;
    std::vector<double> starts;     ///< of each cell, and the end of the last
    std::vector<float> values;      ///< matched-filter output, positive for a cell that starts high
    std::vector<float> quadratures; ///< the same a quarter cycle late: timing error and noise
    bool ran_out = false;           ///< the window ended while the tag was still sending

    int cells() const { return values.size(); }
    void keep_first(int cells)
    {
        starts.resize(cells + 1);
        values.resize(cells);
        quadratures.resize(cells);
    }
    /// The mean over the first `cells` cells.
    double chip(int cells) const
    {
        return (starts[cells] - starts[0]) / (cells * code->chips_per_cell());
    }
};

/// Follows the clock a few cells at a time with a Kalman filter, until the signal or the window
/// ends. The clock may drift by a few per cent over `typical_cells`. `noise_power` need only be
/// rough.
Track follow_clock(const Integral& integral, const LineCode& code, const Preamble& preamble,
                   double noise_power, int typical_cells, int most_cells);

/// Fits one smooth clock to every edge of the cells with these signs, and measures them again.
/// The filter knows only the past; this is worth about half a decibel.
Track refine_clock(const Integral& integral, const Track& track, std::span<const int8_t> signs);

} // namespace rfprint
