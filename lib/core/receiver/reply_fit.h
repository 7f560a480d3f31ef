// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "clock.h"

#include <rfprint/core/command.h>

namespace rfprint
{

/// One attempt at a reply: a clock, a length, the likeliest bits, and how well they fit.
struct ReplyFit {
    Track track;
    Bits bits; ///< empty if the track is shorter than any reply
    std::vector<int8_t> signs;
    float level = 0;   ///< mean cell value
    float scatter = 0; ///< variance of the cell values about it
    float energy = 0;  ///< what the bits explain; compares attempts on one baseband

    int cells() const { return signs.size(); }
    double chip() const { return track.chip(cells()); }
    double cell_samples() const { return chip() * track.code->chips_per_cell(); }
    /// The scatter as the variance per sample of white noise that would cause it.
    double scatter_power() const { return scatter / cell_samples(); }
    /// Where the reply began, pilot included.
    double start() const;
    double end() const { return start() + chip() * track.code->chips_for(bits.size()); }

    /// Takes these bits in place of the likeliest ones.
    void assume(Bits other);
};

/// Decides among `lengths` by where the signal ends, and then on the bits.
ReplyFit read_track(Track track, std::span<const int> lengths);

/// The log-likelihood ratio, in nats, of "a reply" over "noise of unknown power", less what the
/// free choice of bits would gain on noise.
double evidence(const Integral& integral, const ReplyFit& fit);

/// Whether the preamble's phase reversals are there, which an interfering tone lacks.
bool shows_preamble(const ReplyFit& fit);

/// The power of the residual in the tag's band, as a fraction of the reply's own.
double misfit(const ReplyFit& fit);

} // namespace rfprint
