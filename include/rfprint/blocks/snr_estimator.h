// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// Adds SNR, RSSI and phase to decoded replies.
class snr_estimator : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<snr_estimator>;
    static sptr make();
};

} // namespace rfprint::blocks
