// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>
#include <rfprint/sim/analogue.h>

#include <memory>

namespace rfprint::sim
{

/// One tag as it lies on the bench: its memory, its chip's imperfections and its radio path.
struct TagSpec {
    int64_t id = 0; ///< a tag keeps its protocol state while its id stays in the scene
    std::string epc, tid;
    Chip chip;
    std::complex<double> channel; ///< difference of the two states, per unit of transmitted carrier
    double round_trip_s = 0;      ///< turns the channel when the reader hops
    double wake_amplitude = 0;    ///< the least transmitted carrier that powers it
    std::string user;             ///< hex
    uint32_t password = 0;        ///< for Access
    bool locked = false;          ///< writing, and reading the passwords, need that password
    double mishearing = 0;        ///< the share of commands that it misses while powered
    int epc_bits = 128;           ///< that its EPC bank has room for, at least
    /// It answers no Query outside these. Gen2 asks only for 6.25 us, 40 kHz, and 1.1 to 3.
    double shortest_tari_s = 0, slowest_blf_hz = 0, fewest_rtcals = 0, most_rtcals = 9;
    double miller_delay_us = 0; ///< added to T1
    /// A device that plays back recorded replies, at this BLF whatever is asked; 0 for a chip.
    double replayed_blf_hz = 0;

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("id", self.id);
        visit("epc", self.epc);
        visit("tid", self.tid);
        Chip::fields(self.chip, visit);
        visit("channel", self.channel);
        visit("round_trip_s", self.round_trip_s);
        visit("wake_amplitude", self.wake_amplitude);
        visit("user", self.user);
        visit("password", self.password);
        visit("locked", self.locked);
        visit("mishearing", self.mishearing);
        visit("epc_bits", self.epc_bits);
        visit("shortest_tari_s", self.shortest_tari_s);
        visit("slowest_blf_hz", self.slowest_blf_hz);
        visit("fewest_rtcals", self.fewest_rtcals);
        visit("most_rtcals", self.most_rtcals);
        visit("miller_delay_us", self.miller_delay_us);
        visit("replayed_blf_hz", self.replayed_blf_hz);
    }
};

/// Everything between the two antenna ports that is not a tag.
struct Conditions {
    std::complex<double> leak = 1;
    double wander = 0, wander_hz = 1e3;      ///< of the leak, as a fraction of it, and its corner
    double spikes_per_s = 0, spike_size = 0; ///< as a fraction of the leak
    FrontEndSpec front_end;
    double frequency_hz = 915e6; ///< at which the channels were worked out

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("leak", self.leak);
        visit("wander", self.wander);
        visit("wander_hz", self.wander_hz);
        visit("spikes_per_s", self.spikes_per_s);
        visit("spike_size", self.spike_size);
        FrontEndSpec::fields(self.front_end, visit);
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
