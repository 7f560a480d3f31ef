// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/gate.h>

#include "gated_block.h"

namespace rfprint::blocks
{
namespace
{

class gate_impl : public gate, public gated_block
{
public:
    gate_impl(double sample_rate, bool epcs_only)
        : gr::block("gate", one_stream(), no_streams()), gated_block(sample_rate, epcs_only)
    {
    }

private:
    void handle(const Source& source, const Exchange& exchange, Samples window) override
    {
        send(d_out, {.exchange = exchange, .window = window, .source = source});
    }

    StagePort d_out{*this, "out", Stage::gate};
};

} // namespace

gate::sptr gate::make(double sample_rate, bool epcs_only)
{
    return gnuradio::make_block_sptr<gate_impl>(sample_rate, epcs_only);
}

} // namespace rfprint::blocks
