// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "pdu.h"

#include <gnuradio/block.h>
#include <gnuradio/block_detail.h>
#include <gnuradio/buffer.h>

namespace rfprint::blocks
{

/// A stream output that passes on what a reader received, tagged as gr-uhd would tag it. Where its
/// consumers fall behind it drops samples and marks the gap, rather than make the reader wait.
class HeardStream
{
public:
    HeardStream(gr::block& block, int port, double sample_rate, bool may_wait)
        : d_block(block), d_port(port), d_rate(sample_rate), d_may_wait(may_wait)
    {
    }

    /// Before each call's `pass`es, which must together fit the scheduler's room.
    void begin(Sample* out)
    {
        d_next = d_first = out;
        if (!out || d_may_wait)
            return;
        // The scheduler would stop calling the block if this buffer were full.
        const gr::buffer_sptr buffer = d_block.detail()->output(d_port);
        const gr::thread::scoped_lock lock(*buffer->mutex());
        d_dropping = buffer->space_available() <
                     (d_dropping ? 3 : 2) * static_cast<int>(buffer->bufsize() / 4);
    }

    /// With this much at most in one call, a quarter of the buffer always stays free.
    size_t most_per_call() const
    {
        return d_first ? d_block.detail()->output(d_port)->bufsize() / 4 : SIZE_MAX;
    }

    void pass(Samples samples)
    {
        if (!d_first || samples.empty())
            return;
        if (d_dropping) {
            d_dropped += samples.size();
            return note_loss(samples.size());
        }
        if (std::exchange(d_tags_due, false))
            add_tags();
        d_next = std::ranges::copy(samples, d_next).out;
        d_clock += samples.size();
    }

    void note_loss(int64_t samples)
    {
        d_clock += samples;
        d_tags_due = true;
    }

    void note_frequency(double hz)
    {
        d_frequency_hz = hz;
        d_tags_due = true;
    }

    int written() const { return d_next - d_first; }
    double dropped_s() const { return d_dropped / d_rate; }

private:
    void add_tags()
    {
        const auto tag = [&](const char* key, const pmt::pmt_t& value) {
            gr::tag_t made;
            made.offset = d_block.nitems_written(d_port) + written();
            made.key = symbol(key), made.value = value;
            d_block.detail()->add_item_tag(d_port, made);
        };
        tag("rx_time", time_to_pmt(d_clock / d_rate));
        tag("rx_rate", to_pmt(d_rate));
        tag("rx_freq", to_pmt(d_frequency_hz));
    }

    gr::block& d_block;
    const int d_port;
    const double d_rate;
    const bool d_may_wait;
    Sample *d_first = nullptr, *d_next = nullptr;
    int64_t d_clock = 0, d_dropped = 0;
    double d_frequency_hz = 0;
    bool d_dropping = false, d_tags_due = true;
};

} // namespace rfprint::blocks
