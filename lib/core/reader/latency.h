#pragma once

#include <algorithm>
#include <cmath>

namespace rfprint
{

/// Holds the number of samples in flight between the reader and the air. A hiccup of the host
/// leaves more in flight for good, which makes every later ACK late; lost received samples leave
/// fewer, which starves the transmitter.
class LatencyControl
{
public:
    explicit LatencyControl(double target)
        : d_wanted(target), d_target(target), d_latency(target), d_owed(std::lround(target))
    {
    }

    double latency() const { return d_latency; }
    long corrections() const { return d_corrections; }
    /// Samples still to be trimmed.
    long excess() const { return std::max(-d_owed, 0L); }
    void set_target(double target) { d_wanted = d_target = target; }

    void measure(double latency)
    {
        d_latency = latency;
        // The trouble that raised the target may have passed. Each try comes later than the last.
        if (++d_since_trim > d_patience && d_target > d_wanted) {
            d_target = d_wanted;
            d_patience *= 2;
        }
        if (std::abs(latency - d_target) < 0.05 * d_target + 2)
            return;
        // Growing straight back after a trim means that the radio cannot work with so few.
        if (latency > d_target && d_since_trim <= rebound_commands)
            d_target = std::min(latency, 1.25 * d_target);
        if (latency > d_target)
            d_since_trim = 0;
        d_owed = std::lround(d_target - latency);
        ++d_corrections;
    }

    /// How many samples to send for these received ones, while only carrier is being sent.
    long samples_for(long received)
    {
        const long change = std::max(d_owed, -received);
        d_owed -= change;
        d_latency += d_started ? change : 0;
        d_started = true;
        return received + change;
    }

private:
    static constexpr long rebound_commands = 4;
    double d_wanted, d_target, d_latency;
    long d_patience = 100;
    long d_owed, d_corrections = 0, d_since_trim = rebound_commands;
    bool d_started = false;
};

} // namespace rfprint
