// SPDX-License-Identifier: GPL-3.0-or-later
#include "latency.h"

#include <algorithm>

namespace rfprint
{
namespace
{

/// Running dry this soon after the last time shows the loop's own length, not a hiccup.
constexpr double rebound_s = 3e-3;
/// A target that holds for this long is enough, whatever was measured before.
constexpr double proven_s = 30e-3;
/// A longer lead is worth having if it would save two drops of the carrier a second. ACKs are
/// given up only past 25 a second, or after three rebounds.
constexpr double curable_per_s = 2, most_curable = 1.5, trouble_per_s = 25, most_trouble = 6;
/// Each try at a long loop takes two round trips, so this much of one counts as more trouble.
constexpr double costly_s = 0.01;
/// A lead that was only just too short is raised by a quarter more, so that the next hiccup fits.
constexpr double margin = 1.25;
/// The longest lead is a whole FCC dwell. Patience stops after five doublings.
constexpr double longest_cushion_s = 0.1, longest_target_s = 0.4, longest_patience_s = 160;

} // namespace

void LatencyControl::configure(double least_s, double ack_limit_s, Acks acks)
{
    if (least_s == d_least_s && ack_limit_s == d_ack_limit_s && acks == d_acks)
        return;
    const bool starts_anew = least_s != d_least_s;
    d_least_s = least_s, d_ack_limit_s = ack_limit_s, d_acks = acks;
    d_target_s = starts_anew ? least_s : std::max(least_s, std::min(d_target_s, ack_limit_s));
    d_raised_for_s = 0;
    if (acks == Acks::always)
        d_target_s = std::min(d_target_s, ack_limit_s);
    else if (!allows_acks())
        give_up_acks();
}

void LatencyControl::give_up_acks()
{
    d_target_s = std::min(std::max(d_least_s, d_round_trip_s) + d_cushion_s, longest_target_s);
    d_curable = d_trouble = d_raised_for_s = 0;
}

void LatencyControl::note_steady(double seconds)
{
    d_steady_s += seconds;
    if (d_steady_s > proven_s)
        d_round_trip_s = std::min(d_round_trip_s, d_target_s);
    d_curable = std::max(d_curable - curable_per_s * seconds, 0.0);
    d_trouble = std::max(d_trouble - trouble_per_s * seconds, 0.0);
    const bool can_fall =
        d_target_s > d_least_s && d_least_s <= d_ack_limit_s && d_acks != Acks::never;
    if (!can_fall || (d_raised_for_s += seconds) < d_patience_s)
        return;
    // Whatever raised the target may have passed. Each try comes later than the last.
    d_trouble = allows_acks() ? 0 : most_trouble - 2;
    d_target_s = allows_acks() ? d_least_s : d_ack_limit_s;
    d_least_needed_s = longest_target_s;
    d_round_trip_s = d_steady_s = d_raised_for_s = 0;
    d_patience_s = std::min(2 * d_patience_s, longest_patience_s);
}

void LatencyControl::note_dry(double seconds)
{
    const double needed_s = d_target_s + seconds;
    const bool rebound = d_steady_s < rebound_s;
    d_steady_s = 0;
    if (!allows_acks()) {
        d_round_trip_s = rebound ? needed_s : d_round_trip_s;
        d_cushion_s = std::min(d_cushion_s + (rebound ? 0 : margin * seconds), longest_cushion_s);
        d_target_s = std::min(needed_s + d_cushion_s / 2, longest_target_s);
        d_raised_for_s = 0;
        return;
    }
    d_least_needed_s = d_trouble > 0 ? std::min(d_least_needed_s, needed_s) : needed_s;
    if (d_target_s < d_ack_limit_s && needed_s < 2 * d_ack_limit_s) {
        if ((d_curable += rebound ? 2 : 1) >= most_curable) {
            d_round_trip_s = needed_s;
            d_target_s = std::min(margin * needed_s, d_ack_limit_s);
            d_curable = d_raised_for_s = 0;
        }
        return;
    }
    d_trouble = std::min(d_trouble + (rebound ? 2 + needed_s / costly_s : 1), most_trouble);
    if (d_trouble < most_trouble)
        return;
    d_round_trip_s = d_least_needed_s;
    if (d_acks == Acks::always)
        d_target_s = d_ack_limit_s;
    else
        give_up_acks();
}

} // namespace rfprint
