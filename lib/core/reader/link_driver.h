// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "histogram.h"
#include "latency.h"
#include "listener.h"
#include "transmitter.h"

#include <array>
#include <deque>

namespace rfprint
{

/// Runs a procedure's steps: it keeps Gen2's timing, the loop's latency and the region's dwell, and
/// knows nothing of what the steps are for.
///
/// It has two clocks: samples received, and samples transmitted. A transmitted sample is heard
/// `d_shift` later in the count, which changes only when the radio runs dry or loses samples. The
/// latency is then a matter of pace alone: how far the one count is let run ahead of the other.
class LinkDriver
{
public:
    LinkDriver(const ReaderSettings& settings, Procedure& procedure,
               std::function<void(double hz)> tune);

    void process(Samples received, std::vector<Sample>& transmit);
    void note_gap();
    void configure(const ReaderSettings& settings);

    LatencyControl& latency() { return d_latency; }
    const LatencyControl& latency() const { return d_latency; }
    double now_s() const { return d_now / d_rate; }
    /// Fills in its own part.
    void report(ReaderStatus& status) const;

private:
    struct Flight {
        Step step;
        double last_edge; ///< infinite until the whole command is decided
    };

    int64_t samples(double seconds) const { return std::llround(seconds * d_rate); }
    /// The transmitted position that is heard at this time.
    int64_t position_at(double seconds) const { return std::floor(seconds * d_rate - d_shift); }

    /// How far the waveform has to be decided by now.
    int64_t due_position() const
    {
        return d_now + std::llround((d_latency.target_s() + d_slack_s) * d_rate - d_shift);
    }

    void plan(int64_t until);
    void plan_pause(int64_t until);
    void switch_off();
    void power_up();
    std::optional<int64_t> hurry_position();
    void hurry();
    bool take_steps();
    void send(Step step);
    void echo_bit(int64_t until);
    void sound();

    void heard(const Exchange& exchange);
    bool heard_sounding(const Exchange& exchange);
    void finish(Answer answer);
    void notice_misses();
    void drop_flight();
    void lose_track();

    ReaderSettings d_settings;
    const double d_rate;
    Procedure& d_procedure;
    const std::function<void(double)> d_tune;
    Gate d_gate;
    ReplyListener d_listener{d_gate};
    Transmitter d_transmitter;
    LatencyControl d_latency;

    // Counts of received samples.
    int64_t d_now = 0, d_steady_at = 0;
    double d_shift = 0;
    float d_power = 0, d_carrier_power = 0;

    // Positions among the transmitted ones.
    int64_t d_off_at = 0, d_on_at, d_dwell_end = 0, d_free_at = 0;
    enum class Carrier { draining, tuned, on } d_carrier = Carrier::draining;
    size_t d_dwells = 0;
    double d_channel_hz = 0;

    /// While the shift is in doubt, numbered commands are sent until one is heard.
    bool d_sounding = true, d_stall_expected = true, d_last_sounding_due = false;
    /// At one sounding in 4 ms, these cover more than the longest lead.
    std::array<double, 128> d_sounding_edges{};
    size_t d_soundings = 0, d_first_sounding = 0;

    std::deque<Step> d_waiting;
    std::deque<Flight> d_flights;
    std::optional<Step> d_listening;
    int d_bits_to_echo = 0, d_misses = 0;
    bool d_may_hurry = false;
    double d_slack_s = 0;

    ReaderStatus d_counts;
    Histogram d_turnaround, d_processing;
};

} // namespace rfprint
