// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/command.h>

namespace rfprint
{

/// What a dip in the carrier's envelope turned out to be. Positions are in envelope samples,
/// where sample k covers [k, k + 1).
struct Dip {
    enum class Kind { nothing, undecided, command, carrier_off };

    Kind kind = Kind::nothing;
    double start = 0, end = 0;
    double tari = 0, rtcal = 0, trcal = 0;
    Bits bits;
};

/// Reads pulse-interval-encoded commands from an envelope, at whatever level and depth they have.
class PieSlicer
{
public:
    explicit PieSlicer(double envelope_rate);

    /// The first position, in strides from `from`, at which the envelope has dipped, or the
    /// first at which too little of it has arrived to tell.
    size_t find_dip(std::span<const float> envelope, size_t from) const;
    bool can_examine(size_t position, size_t size) const { return position + 2 * d_stride <= size; }

    /// Gives `undecided` if that takes more of the envelope, unless `final`.
    Dip examine(std::span<const float> envelope, size_t position, bool final);

    size_t stride() const { return d_stride; }
    /// How much of the envelope before a position both calls read.
    size_t history() const { return 8 * d_stride + 8 * (d_stride < 4); }

private:
    double d_per_us;
    size_t d_stride;
    float d_depth = 0; ///< of the last command that was sure, as a share of the carrier
};

} // namespace rfprint
