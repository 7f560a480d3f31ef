// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

#include <functional>
#include <memory>

namespace rfprint
{

/// The start of a transmission, with the quiet before it.
struct Burst {
    int64_t start_offset = 0; ///< the window's first sample, counted from the stream's start
    int64_t trigger = 0;      ///< where in the window the power passed the threshold
    double center_frequency = 0;

    static void fields(auto& self, auto&& visit)
    {
        visit("start_offset", self.start_offset);
        visit("trigger", self.trigger);
        visit("center_frequency", self.center_frequency);
    }
};

/// Finds where the power rises above the noise and stays there. It learns the noise and the DC
/// offset from the stream, so it has no threshold to set. Results do not depend on how the stream
/// is cut into pieces.
class BurstDetector
{
public:
    static constexpr int64_t lead_samples = 2048, default_samples = 16384;
    using Sink = std::function<void(const Burst&, Samples window)>;

    /// Each window holds at most `kept_samples` after its trigger.
    BurstDetector(int64_t kept_samples, Sink sink);
    ~BurstDetector();

    void push(Samples samples);
    /// Call at the end of the stream, and where samples were lost.
    void flush();
    void set_frequency(double hz);

private:
    class State;
    std::unique_ptr<State> d_state;
};

} // namespace rfprint
