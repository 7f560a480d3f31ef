// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

namespace rfprint
{

enum class Projection {
    coherent,  ///< in the direction that best parts the tag's two states from the noise
    magnitude, ///< the envelope, blind to a tag in quadrature with the leak
};

/// What the demodulator learned of a window. Powers are in the tag's band, each given as the
/// variance per sample of white noise that would put the same power there.
struct Channel {
    double carrier_level = 0;
    double carrier_offset_hz = 0;
    double axis_rad = 0;       ///< of the line through the tag's states, at the first sample
    double on_axis_power = 0;  ///< over the whole window
    double off_axis_power = 0; ///< likewise; 0 for a real trace
    double quiet_power = 0;    ///< before a reply can start

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("carrier_level", self.carrier_level);
        visit("carrier_offset_hz", self.carrier_offset_hz);
        visit("axis_rad", self.axis_rad);
        visit("on_axis_power", self.on_axis_power);
        visit("off_axis_power", self.off_axis_power);
        visit("quiet_power", self.quiet_power);
    }
};

/// How much more noise lies across the carrier than along it, in the tag's band. A listener's own
/// oscillator puts it there. One window shows too little of that, so the last few count too.
class NoiseShape
{
public:
    /// `quiet` is the band before a reply can start, with the carrier on the real axis.
    void learn(const Exchange& exchange, size_t block, Samples quiet);
    /// The ratio of the two powers; exactly 1 unless it is beyond doubt.
    float flatness() const;

private:
    double d_along = 0, d_across = 0, d_values = 0;
    size_t d_block = 0;
    int64_t d_last_window = -1;
};

/// Removes the carrier leak, with its offset and wander, and leaves the tag's signal as a real one.
class Demodulator
{
public:
    explicit Demodulator(Projection projection = Projection::coherent) : d_projection(projection) {}

    /// `baseband` has the window's length. It, and the powers, are in units of the carrier level.
    /// `off_axis`, if given, is as long, and gets what the projection leaves out.
    Channel demodulate(const Exchange& exchange, Samples window, std::span<float> baseband,
                       std::span<float> off_axis = {});

private:
    void sum_in_blocks(Samples window, size_t block);
    Channel separate_straightened(const Exchange& exchange, Samples window,
                                  std::span<float> baseband);
    Channel separate(const Exchange& exchange, Samples window, std::span<float> baseband,
                     bool may_have_spikes);

    Projection d_projection;
    NoiseShape d_noise;
    std::span<float> d_off_axis; ///< during a call
    std::vector<Sample> d_copy, d_straight, d_blocks, d_band;
};

} // namespace rfprint
