// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "stream_sink.h"

#include <rfprint/core/band.h>

#include <array>

namespace rfprint::blocks
{

/// A block that passes its input stream through a gate for each reader in it.
class gated_block : public stream_sink
{
protected:
    gated_block(double sample_rate, bool epcs_only)
        : stream_sink(sample_rate),
          d_gate(sample_rate,
                 [this, epcs_only](const Source& source, const Exchange& exchange, Samples window) {
                     d_source = source;
                     if (!epcs_only || d_filters[source.reader].wants(exchange.command_bits))
                         handle(exchange, window);
                 })
    {
    }

    virtual void handle(const Exchange& exchange, Samples window) = 0;
    /// Of the exchange that is being handled.
    const Source& source() const { return d_source; }

    Metadata describe(const Exchange& exchange) const
    {
        Metadata metadata;
        metadata.write(exchange);
        metadata.write(d_source);
        metadata.set("command", classify_command(exchange.command_bits).name);
        stamp(metadata);
        return metadata;
    }

private:
    void push(Samples samples) override { d_gate.push(samples); }
    void flush() override { d_gate.flush(); }
    void retuned(double hz) override { d_gate.set_frequency(hz); }

    Source d_source;
    std::array<EpcFilter, most_carriers> d_filters;
    BandGate d_gate;
};

} // namespace rfprint::blocks
