// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// Decodes baseband PDUs. Replies leave on `ok`, and failures with their reason on `fail`.
class cluster_decoder : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<cluster_decoder>;
    static sptr make();
};

} // namespace rfprint::blocks
