// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// Gate, demodulator, decoder and SNR estimator in one thread, which spares three message hops.
/// Its `ok` and `fail` ports carry the same PDUs as that chain's.
class tag_receiver : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<tag_receiver>;
    static sptr make(double sample_rate, bool magnitude = false, bool epcs_only = false);
};

} // namespace rfprint::blocks
