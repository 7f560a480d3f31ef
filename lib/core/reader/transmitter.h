// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "step.h"

namespace rfprint
{

/// Turns commands into an envelope with shaped edges. Positions count samples from the first.
class Transmitter
{
public:
    explicit Transmitter(double sample_rate) : d_rate(sample_rate) {}

    /// The first position that is not yet decided.
    int64_t end() const { return d_first + d_queue.size(); }

    /// Ramps the carrier to this level.
    void set_carrier(float level);
    void hold_until(int64_t position);

    /// Adds a command's opening and these of its bits.
    void begin_command(BitView bits, const Signalling& signalling);
    void add_bit(bool bit);
    /// The first position that depends on the next bit.
    int64_t next_bit_due() const;
    /// Of the command so far.
    double last_edge() const { return d_rise; }

    /// Hands over all that is decided.
    void send(std::vector<Sample>& transmit);

private:
    /// A raised-cosine step centred on `position`.
    void step(double position, double width, float from, float to);
    void add_symbol(double length, double low);

    double d_rate, d_tari = 0, d_data1 = 0, d_rise = 0;
    float d_level = 0;
    std::vector<float> d_queue;
    int64_t d_first = 0;
};

} // namespace rfprint
