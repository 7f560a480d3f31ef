// SPDX-License-Identifier: GPL-3.0-or-later
#include "stream_sink.h"

#include <gnuradio/buffer_reader.h>

#include <chrono>

namespace rfprint::blocks
{
namespace
{

/// GNU Radio makes the buffer in front of a block twice as long as its decimation. Claiming this
/// one while buffers are made lets a recording pass in few wake-ups, and unlike an output multiple
/// it delays no live sample. Half of it costs more wake-ups, and twice as much more cache misses.
constexpr uint64_t claimed_decimation = 1 << 17;

} // namespace

stream_sink::stream_sink(double sample_rate) : d_rate(sample_rate), d_tags(sample_rate)
{
    set_relative_rate(1, claimed_decimation);
}

bool stream_sink::start()
{
    set_relative_rate(1, 1);
    return gr::block::start();
}

bool stream_sink::stop()
{
    set_relative_rate(1, claimed_decimation);
    return gr::block::stop();
}

// The last sample is left unconsumed until the stream ends. That earns one more call, in which
// the open window can be sent while the blocks downstream are still running.
void stream_sink::forecast(int, gr_vector_int& required)
{
    required[0] = detail()->input(0)->done() ? 1 : 2;
}

int stream_sink::general_work(int, gr_vector_int& available, gr_vector_const_void_star& inputs,
                              gr_vector_void_star&)
{
    const auto& reader = detail()->input(0);
    const bool last = reader->done() && reader->items_available() == available[0];
    const Samples samples(static_cast<const Sample*>(inputs[0]), available[0] - !last);
    d_host_time_s =
        std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
    d_newest_s = (nitems_read(0) + reader->items_available()) / d_rate;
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
