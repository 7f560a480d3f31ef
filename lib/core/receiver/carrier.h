// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/kernels.h"
#include "core/simd.h"

#include <cmath>

namespace rfprint
{

/// a * conj(b), without the library's checks for infinities.
RFPRINT_INLINE Sample times_conjugate(Sample a, Sample b)
{
    return {a.real() * b.real() + a.imag() * b.imag(), a.imag() * b.real() - a.real() * b.imag()};
}

RFPRINT_INLINE float power(Sample z)
{
    return square(z.real()) + square(z.imag());
}

RFPRINT_INLINE Sample direction(Sample z)
{
    const float length = std::sqrt(power(z));
    return length > 0 ? z * (1 / length) : Sample(1);
}

/// Turns the first sample by `first_rad`, and each of the others by `turn` more than the last.
void rotate(Samples samples, double turn, std::span<Sample> result, double first_rad = 0);

/// The carrier as straight lines between smoothed means of whole segments.
class CarrierTrack
{
public:
    struct Line {
        size_t from, to; ///< samples
        Sample start, slope, heading;
    };

    /// `blocks` are sums of `block` samples each, and fill at least two segments.
    CarrierTrack(std::span<const Sample> blocks, size_t block, size_t blocks_per_segment,
                 size_t samples);

    /// For a window that has been straightened, whose carrier only noise turns off the real axis.
    void head_along_real_axis()
    {
        for (Line& line : d_lines)
            line.heading = 1;
    }

    float level() const { return d_level; }
    std::span<const Line> lines() const { return d_lines; }

private:
    std::vector<Line> d_lines;
    float d_level = 0;
};

/// The carrier's turn per sample, in radians.
double carrier_turn(std::span<const Sample> blocks, size_t block);

/// A DC offset pulls `carrier_turn` toward zero. This mends that, given two turns or more.
double refined_turn(std::span<const Sample> blocks, size_t block, double turn);

/// Stops the carrier turning. A receiver's DC offset and IQ imbalance would then turn instead, and
/// can outweigh a tag, so they are taken out too. `blocks` are the window's.
void stop_carrier(Samples window, std::span<const Sample> blocks, size_t block, double turn,
                  std::vector<Sample>& result);

/// Phase noise moves samples along an arc. This lays the arc straight: the real part becomes the
/// magnitude, and the imaginary part what lies across the carrier.
void straighten(const CarrierTrack& carrier, Samples window, std::span<Sample> result);

/// Puts the carrier in place of samples that stray much further from it than their neighbours do.
void blank_spikes(const CarrierTrack& carrier, std::span<Sample> window);

} // namespace rfprint
