// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/sim/air.h>

#include <gnuradio/block.h>

#include <condition_variable>
#include <mutex>

namespace rfprint::blocks
{

/// What joins the bench's sink to its source, since a flowgraph may have no stream cycle.
/// Time passes as samples are transmitted, so a slow host changes nothing that is received.
class SimulatedRadio
{
public:
    struct Reception {
        size_t count;
        int64_t first; ///< on the radio's own clock, which runs on through an overflow
        double frequency_hz;
    };

    /// A sample is received no sooner than `transport_s` of later ones have been sent. With
    /// `real_time`, samples come no faster than a radio's.
    SimulatedRadio(std::shared_ptr<sim::Air> air, double transport_s, bool real_time);

    void transmit(Samples samples);
    /// Waits briefly for samples. If the transmitter has stalled, time goes on without carrier.
    Reception receive(std::span<Sample> samples);
    void tune(double hz);

    /// Faults on demand: received samples are lost, or transmitted ones come late.
    void overflow(double seconds);
    void underflow(double seconds);

    double sample_rate() const { return d_air->sample_rate(); }

private:
    const std::shared_ptr<sim::Air> d_air;
    const size_t d_transport;
    const bool d_real_time;
    std::mutex d_mutex;
    std::condition_variable d_sent;
    std::vector<Sample> d_queue;
    int64_t d_clock = 0, d_dry_until = 0;
    size_t d_to_lose = 0;
    double d_frequency_hz = 0;
    std::chrono::steady_clock::time_point d_next_due;
};

/// Takes the USRP sink's place, with the same `command` port.
class bench_sink : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<bench_sink>;
    static sptr make(std::shared_ptr<SimulatedRadio> radio);
};

/// Takes the USRP source's place, with the same `command` port and stream tags.
class bench_source : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<bench_source>;
    static sptr make(std::shared_ptr<SimulatedRadio> radio);
};

} // namespace rfprint::blocks
