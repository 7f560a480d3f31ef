// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// Adds the chip's traits to each EPC reply. Other PDUs pass unchanged.
class features : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<features>;
    static sptr make();
};

} // namespace rfprint::blocks
