// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>
#include <rfprint/core/reply.h>

namespace rfprint
{

/// What one reply shows of the chip that sent it. None of it depends on gain, phase or the bits.
struct Traits {
    double clock_ppm = 0;    ///< against the BLF that the Query asked for
    double drift_ppm = 0;    ///< of the clock, from the reply's start to its end
    double delay_us = 0;     ///< beyond the nominal T1, as the tag's own clock counts it
    double asymmetry_ns = 0; ///< by how much the active state outlasts the idle one
    double rise_sharpness = 0, fall_sharpness = 0; ///< where steepest; 1 for an ideal step
    double rise_overshoot = 0, fall_overshoot = 0; ///< negative while an edge is still settling
    double jitter_ns2 = 0; ///< variance of the edges' slow wander about a steady clock

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("clock_ppm", self.clock_ppm);
        visit("drift_ppm", self.drift_ppm);
        visit("delay_us", self.delay_us);
        visit("asymmetry_ns", self.asymmetry_ns);
        visit("rise_sharpness", self.rise_sharpness);
        visit("fall_sharpness", self.fall_sharpness);
        visit("rise_overshoot", self.rise_overshoot);
        visit("fall_overshoot", self.fall_overshoot);
        visit("jitter_ns2", self.jitter_ns2);
    }
};

/// `reply` must be decoded. Without a Query, `clock_ppm` and `delay_us` are NaN.
Traits measure_traits(const Exchange& exchange, const ReplyOutcome& reply,
                      std::span<const float> baseband);

} // namespace rfprint
