// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/gate.h>

namespace rfprint
{

/// A gate that can join a stream anywhere, even on a command, and that passes on only the commands
/// whose carrier is its own. Its exchanges count time from the stream's start.
class Lane
{
public:
    /// Is given the offset from this lane's centre and the power of a command's carrier.
    using Claim = std::function<bool(double offset_hz, float power)>;

    Lane(double sample_rate, int64_t first, Claim claim, Gate::Handler handler);

    /// The first samples should cover `lead_length()`.
    void push(Samples samples);
    void flush() { d_gate.flush(); }
    void set_frequency(double hz) { d_gate.set_frequency(hz); }
    bool heard_carrier() const { return d_gate.heard_carrier(); }

    /// The stream offset of the next sample.
    int64_t position() const { return d_position; }
    bool has_begun() const { return d_position > d_first; }
    int64_t lead_length() const;

private:
    void make_up_lead(Samples first_samples);
    void judge(const Exchange& exchange);
    void pass_on(const Exchange& exchange, Samples window);

    const double d_rate;
    const int64_t d_first;
    const Claim d_claim;
    const Gate::Handler d_handler;
    Gate d_gate;
    int64_t d_position, d_shift; ///< the stream offset of the gate's first sample
    Samples d_pushing;
    bool d_own = true;
};

} // namespace rfprint
