#pragma once

namespace rfprint::sim
{

/// A chip's imperfections, as they are during one visit.
struct Chip {
    double clock_ppm = 0, drift_ppm = 0;
    double jitter_ns = 0; ///< added to the clock's phase by each chip, as a random walk
    double delay_us = 0, delay_jitter_us = 0;
    double asymmetry_ns = 0;
    double rise_ns = 300, fall_ns = 300;                                ///< time constants
    double rise_overshoot = 0, fall_overshoot = 0, overshoot_ns = 1500; ///< and when they peak

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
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

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("noise_rms", self.noise_rms);
        visit("gain", self.gain);
    }
};

} // namespace rfprint::sim
