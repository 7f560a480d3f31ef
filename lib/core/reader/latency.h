// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

namespace rfprint
{

/// Chooses how far the transmitted samples run ahead of the received ones. Too little, and the
/// radio runs dry, which drops the carrier; too much, and no ACK is in time. It learns from nothing
/// but the times that the radio did run dry.
class LatencyControl
{
public:
    enum class Acks { if_possible, always, never };

    /// ACKs work up to `ack_limit_s`.
    void configure(double least_s, double ack_limit_s, Acks acks);

    double target_s() const { return d_target_s; }
    bool allows_acks() const { return d_target_s <= d_ack_limit_s && d_acks != Acks::never; }
    /// The least that the radio and host were last seen to need; the target if that never ran dry.
    double round_trip_s() const { return d_round_trip_s > 0 ? d_round_trip_s : d_target_s; }

    /// Commands went out as planned for this long.
    void note_steady(double seconds);
    /// The radio had nothing to send for this long, for no known reason.
    void note_dry(double seconds);

private:
    void give_up_acks();

    double d_least_s = 0, d_ack_limit_s = 0, d_target_s = 0, d_round_trip_s = 0;
    Acks d_acks = Acks::if_possible;
    double d_cushion_s = 0.02; ///< beyond the round trip, when no ACK has to be in time
    /// Each rises when the radio runs dry, and falls while all goes well.
    double d_curable = 0, d_trouble = 0;
    double d_least_needed_s = 0; ///< in the present spell of trouble
    /// Each try at a shorter lead may drop the carrier, so the first waits some seconds.
    double d_steady_s = 0, d_raised_for_s = 0, d_patience_s = 5;
};

} // namespace rfprint
