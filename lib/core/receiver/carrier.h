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

    float level() const { return d_level; }
    std::span<const Line> lines() const { return d_lines; }

private:
    std::vector<Line> d_lines;
    float d_level = 0;
};

/// The carrier's turn per sample, in radians.
double carrier_turn(std::span<const Sample> blocks, size_t block);

/// Stops the carrier turning. A receiver's DC offset and IQ imbalance would then turn instead, and
/// can outweigh a tag, so they are taken out too. `blocks` are the window's.
void stop_carrier(Samples window, std::span<const Sample> blocks, size_t block, double turn,
                  std::vector<Sample>& result);

/// Puts the carrier in place of samples that stray much further from it than their neighbours do.
void blank_spikes(const CarrierTrack& carrier, std::span<Sample> window);

} // namespace rfprint
