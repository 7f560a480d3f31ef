// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// Turns the gate's PDUs into a real baseband without the carrier leak.
class iq_demod : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<iq_demod>;
    static sptr make(bool magnitude = false);
};

} // namespace rfprint::blocks
