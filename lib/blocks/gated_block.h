#pragma once

#include "stream_sink.h"

#include <rfprint/core/gate.h>

namespace rfprint::blocks
{

/// A block that passes its input stream through a gate.
class gated_block : public stream_sink
{
protected:
    gated_block(double sample_rate, bool epcs_only)
        : stream_sink(sample_rate),
          d_gate(sample_rate, [this, epcs_only](const Exchange& exchange, Samples window) {
              if (!epcs_only || d_filter.wants(exchange.command_bits))
                  handle(exchange, window);
          })
    {
    }

    virtual void handle(const Exchange& exchange, Samples window) = 0;

    Metadata describe(const Exchange& exchange) const
    {
        Metadata metadata;
        metadata.write(exchange);
        metadata.set("command", classify_command(exchange.command_bits).name);
        stamp(metadata);
        return metadata;
    }

private:
    void push(Samples samples) override { d_gate.push(samples); }
    void flush() override { d_gate.flush(); }
    void retuned(double hz) override { d_gate.set_frequency(hz); }

    EpcFilter d_filter;
    Gate d_gate;
};

} // namespace rfprint::blocks
