// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

namespace rfprint
{

/// A short run of samples, reduced to what the burst detector needs.
struct Stretch {
    /// Four whole vectors, and short beside any transient.
    static constexpr int samples = 16;
    Sample mean;
    float variance = 0;

    double power_about(Sample dc) const
    {
        return variance + std::norm(std::complex<double>(mean - dc));
    }
};

/// One that holds a NaN or an infinity comes out as silence.
void measure_stretches(const Sample* samples, std::span<Stretch> stretches);

double power_about(std::span<const Stretch> stretches, Sample dc);

/// What a receiver gives when nothing transmits.
struct NoiseFloor {
    /// Stretches over which power is averaged before it meets a threshold.
    static constexpr int averaged = 4;

    Sample dc;
    double power = 0;
    double rise = 2.5; ///< times `power`: more than this noise ever reaches

    /// From the quietest part of the stretches.
    static NoiseFloor learn(std::span<const Stretch> stretches);

    double on() const { return power * rise; }
    /// Lower than `on`, so that a burst near the threshold is not cut in pieces.
    double off() const { return power * (1 + 0.4 * (rise - 1)); }
    void follow(const Stretch& quiet);
};

} // namespace rfprint
