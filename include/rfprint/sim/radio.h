// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/sim/air.h>

#include <deque>

namespace rfprint::sim
{

/// A radio that does not wait for its host. Its clock counts samples and is the caller's to keep,
/// from the wall or not. It sends nothing when it has been given nothing in time, and loses what is
/// not taken in time. One thread at a time may use it.
class TimedRadio
{
public:
    struct Spec {
        double transport_s = 100e-6; ///< there and back, half each way
        int64_t frame = 128;         ///< received samples come in multiples of this
        double buffer_s = 0.1;       ///< of received samples
    };
    struct Reception {
        size_t count;
        int64_t first;
        bool follows_loss;
    };
    /// What the air gets, and what comes back, from some moment on.
    struct Controls {
        double transmit_hz = 0, receive_hz = 0; ///< nothing is heard while they differ
        float transmit_gain = 1, receive_gain = 1;
    };

    TimedRadio(std::shared_ptr<Air> air, const Spec& spec) : d_air(std::move(air)), d_spec(spec) {}

    void set_spec(const Spec& spec) { d_spec = spec; }
    /// They take effect when the request has reached the radio.
    void set_controls(int64_t now, const Controls& controls);

    void transmit(int64_t now, Samples samples);
    Reception receive(int64_t now, std::span<Sample> samples);
    /// When `receive` will next have something.
    int64_t next_frame_at() const { return d_received + d_spec.frame + one_way(); }
    /// Reception starts here.
    void skip_to(int64_t position);

    int64_t underflows() const { return d_underflows; }

private:
    int64_t one_way() const { return std::llround(d_spec.transport_s * d_air->sample_rate() / 2); }
    void run_air(std::span<Sample> received);

    const std::shared_ptr<Air> d_air;
    Spec d_spec;
    std::deque<Sample> d_queue; ///< what goes on the air from `d_received` on
    std::vector<Sample> d_sent;
    std::deque<std::pair<int64_t, Controls>> d_changes;
    Controls d_controls;
    int64_t d_received = 0, d_underflows = 0;
};

} // namespace rfprint::sim
