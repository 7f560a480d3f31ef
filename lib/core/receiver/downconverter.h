// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

namespace rfprint
{

/// Shifts one channel to the centre, takes the DC spike out, and decimates. Output sample m stands
/// for the input samples from m * decimation() up to the next one's, whatever the filter.
class Downconverter
{
public:
    Downconverter(double sample_rate, double offset_hz);

    int64_t decimation() const { return d_decimation; }
    /// How many input samples the filter reads to either side of an output's own.
    int64_t reach() const { return d_reach; }
    /// The most that can be at this sample rate.
    static int64_t longest_reach(double sample_rate);

    /// Narrows the filter to keep out a carrier this far away; infinity widens it again.
    void keep_out(double distance_hz);

    /// Outputs from number `first` on. `input` starts `reach()` before that one's own samples.
    void convert(Samples input, int64_t first, Sample spike, std::span<Sample> output) const;

private:
    void design(double cutoff_hz, int64_t reach, double beta);

    const double d_rate, d_cycles; ///< of the offset, per input sample
    const int64_t d_decimation;
    int64_t d_reach = 0;
    double d_distance_hz = 0;
    std::vector<float> d_real, d_imaginary; ///< the taps' parts, each twice, as a sample has two
    Sample d_gain_at_centre;
};

} // namespace rfprint
