// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// Reads Gen2 commands off a complex stream, and sends a PDU of the samples after each on `out`.
/// With `epcs_only`, windows that cannot hold an EPC are left out.
class gate : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<gate>;
    static sptr make(double sample_rate, bool epcs_only = false);
};

} // namespace rfprint::blocks
