// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "stage.h"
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
                     if (epcs_only && !d_filters[source.reader].wants(exchange.command_bits))
                         return;
                     handle(source, exchange, window);
                     d_courier.post_if_many();
                 })
    {
    }

    virtual void handle(const Source& source, const Exchange& exchange, Samples window) = 0;

    void send(StagePort& port, DecodedExchange decoded)
    {
        Parcel parcel{std::move(decoded), host_time_s(), newest_sample_s()};
        d_courier.send(port, parcel);
    }

private:
    void push(Samples samples) override { d_gate.push(samples); }
    void flush() override { d_gate.flush(); }
    void retuned(double hz) override { d_gate.set_frequency(hz); }
    void caught_up() override { d_courier.post_all(); }

    Courier d_courier;
    std::array<EpcFilter, most_carriers> d_filters;
    BandGate d_gate;
};

} // namespace rfprint::blocks
