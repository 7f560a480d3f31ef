// SPDX-License-Identifier: GPL-3.0-or-later
#include "stream_sink.h"

#include <gnuradio/buffer_reader.h>

#include <chrono>

namespace rfprint::blocks
{
namespace
{

/// History is never read. Asking for it makes the upstream buffer larger, so that a recording
/// passes in fewer wake-ups, and unlike an output multiple it delays no live sample.
constexpr int unread_history = 1 << 17;

} // namespace

stream_sink::stream_sink(double sample_rate) : d_rate(sample_rate), d_tags(sample_rate)
{
    set_history(unread_history + 1);
}

// The last sample is left unconsumed until the stream ends. That earns one more call, in which
// the open window can be sent while the blocks downstream are still running.
void stream_sink::forecast(int, gr_vector_int& required)
{
    required[0] = unread_history + (detail()->input(0)->done() ? 1 : 2);
}

int stream_sink::general_work(int, gr_vector_int& available, gr_vector_const_void_star& inputs,
                              gr_vector_void_star&)
{
    const auto& reader = detail()->input(0);
    const bool last = reader->done() && reader->items_available() == available[0];
    const Samples samples(static_cast<const Sample*>(inputs[0]) + unread_history,
                          available[0] - unread_history - !last);
    d_host_time_s =
        std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    d_newest_s = (nitems_read(0) + reader->items_available() - unread_history) / d_rate;
    d_tags.walk(
        *this, samples, [&](Samples run) { push(run); }, [&](int64_t) { flush(); },
        [&](double hz) { retuned(hz); });
    if (last)
        flush();
    consume_each(samples.size());
    caught_up();
    return last ? WORK_DONE : 0;
}

} // namespace rfprint::blocks
