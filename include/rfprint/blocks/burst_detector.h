// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/bursts.h>

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// Sends a PDU on `out` for each burst in a complex stream: its start, and the quiet before it.
class burst_detector : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<burst_detector>;
    static sptr make(double sample_rate, int64_t kept_samples = BurstDetector::default_samples);
};

} // namespace rfprint::blocks
