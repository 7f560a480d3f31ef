// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/demodulator.h>
#include <rfprint/core/reply.h>

#include <memory>

namespace rfprint
{

/// Parts the tags that answered in one slot. Two of them make four clusters, at the corners of a
/// parallelogram in the IQ plane. Seen along one tag's side of it, only the other one shows.
class Parter
{
public:
    Parter();
    ~Parter();

    /// If `reply` is a collision of RN16s, fills in its `parted`.
    void part(const Exchange& exchange, Samples window, ReplyOutcome& reply);

private:
    struct Parts;
    std::unique_ptr<Parts> d_parts;
};

} // namespace rfprint
