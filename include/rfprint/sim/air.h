#pragma once

#include <rfprint/core/exchange.h>

#include <memory>

namespace rfprint::sim
{

/// One tag as it lies on the bench: its memory, its chip's imperfections and its radio path.
struct TagSpec {
    int64_t id = 0; ///< a tag keeps its protocol state while its id stays in the scene
    std::string epc, tid;
    double clock_ppm = 0, drift_ppm = 0;
    double jitter_ns = 0; ///< added to the clock's phase by each chip, as a random walk
    double delay_us = 0, delay_jitter_us = 0;
    double asymmetry_ns = 0;
    double rise_ns = 300, fall_ns = 300;                                ///< time constants
    double rise_overshoot = 0, fall_overshoot = 0, overshoot_ns = 1500; ///< and when they peak
    std::complex<double> channel; ///< difference of the two states, per unit of transmitted carrier
    double round_trip_s = 0;      ///< turns the channel when the reader hops
    double wake_amplitude = 0;    ///< the least transmitted carrier that powers it

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("id", self.id);
        visit("epc", self.epc);
        visit("tid", self.tid);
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
        visit("channel", self.channel);
        visit("round_trip_s", self.round_trip_s);
        visit("wake_amplitude", self.wake_amplitude);
    }
};

/// Everything between the two antenna ports that is not a tag.
struct Conditions {
    std::complex<double> leak = 1;
    double noise_rms = 0;
    double wander = 0, wander_hz = 1e3;      ///< of the leak, as a fraction of it, and its corner
    double spikes_per_s = 0, spike_size = 0; ///< as a fraction of the leak
    double gain = 1;                         ///< of the receiver, which clips at 1 in I and in Q
    double frequency_hz = 915e6;             ///< at which the channels were worked out

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("leak", self.leak);
        visit("noise_rms", self.noise_rms);
        visit("wander", self.wander);
        visit("wander_hz", self.wander_hz);
        visit("spikes_per_s", self.spikes_per_s);
        visit("spike_size", self.spike_size);
        visit("gain", self.gain);
        visit("frequency_hz", self.frequency_hz);
    }
};

/// The simulated bench between a reader's transmitter and its receiver. Tags parse the transmitted
/// waveform and answer by Gen2's rules. Samples are all that comes out. Calls may come from any
/// thread.
class Air
{
public:
    Air(double sample_rate, uint64_t seed);
    ~Air();

    void set_scene(const Conditions& conditions, const std::vector<TagSpec>& tags);
    void tune(double frequency_hz);
    /// `received` has the length of `transmitted`.
    void process(Samples transmitted, std::span<Sample> received);

    double sample_rate() const;

private:
    class Impl;
    std::unique_ptr<Impl> d_impl;
};

} // namespace rfprint::sim
