// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

namespace rfprint::sim
{

/// A chip's imperfections, as they are during one visit.
struct Chip {
    /// The chip counts TRcal with this oscillator, and divides it down to the BLF. With 0 it
    /// follows TRcal exactly, which no real chip does.
    double oscillator_hz = 0;
    double divider_rounding = 0.5; ///< added to the divisor before its fraction is dropped
    bool t1_follows_blf = true;    ///< else T1 is counted from the command's own timing
    double clock_ppm = 0, drift_ppm = 0;
    double jitter_ns = 0; ///< added to the clock's phase by each chip, as a random walk
    double delay_us = 0, delay_jitter_us = 0;
    double asymmetry_ns = 0;
    double rise_ns = 300, fall_ns = 300;                                ///< time constants
    double rise_overshoot = 0, fall_overshoot = 0, overshoot_ns = 1500; ///< and when they peak

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("oscillator_hz", self.oscillator_hz);
        visit("divider_rounding", self.divider_rounding);
        visit("t1_follows_blf", self.t1_follows_blf);
        visit("clock_ppm", self.clock_ppm);
        visit("drift_ppm", self.drift_ppm);
        visit("jitter_ns", self.jitter_ns);
        visit("delay_us", self.delay_us);
        visit("delay_jitter_us", self.delay_jitter_us);
        visit("asymmetry_ns", self.asymmetry_ns);
        visit("rise_ns", self.rise_ns);
        visit("fall_ns", self.fall_ns);
        visit("rise_overshoot", self.rise_overshoot);
        visit("fall_overshoot", self.fall_overshoot);
        visit("overshoot_ns", self.overshoot_ns);
    }
};

/// What the station's receiver does to the signal at its antenna port.
struct FrontEndSpec {
    double noise_rms = 0;
    double gain = 1; ///< it clips at 1 in I and in Q
    /// These three are fractions of the sample rate, and 0 leaves each out.
    double corner = 0;    ///< of a fourth-order Butterworth low-pass, which the noise passes too
    double offset = 0;    ///< of the receiver's oscillator from the carrier
    double linewidth = 0; ///< of that oscillator, whose phase takes a random walk
    int bits = 0;         ///< of the converter; 0 gives floats

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("noise_rms", self.noise_rms);
        visit("gain", self.gain);
        visit("corner", self.corner);
        visit("offset", self.offset);
        visit("linewidth", self.linewidth);
        visit("bits", self.bits);
    }
};

} // namespace rfprint::sim
