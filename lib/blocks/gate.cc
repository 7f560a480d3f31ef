#include <rfprint/blocks/gate.h>
#include <rfprint/core/gate.h>

#include "pdu_block.h"
#include "radio_tags.h"

#include <gnuradio/block_detail.h>
#include <gnuradio/buffer_reader.h>
#include <gnuradio/io_signature.h>

#include <chrono>

namespace rfprint::blocks
{
namespace
{

/// History is never read. Asking for it makes the upstream buffer larger, so that a recording
/// passes in fewer wake-ups, and unlike an output multiple it delays no live sample.
constexpr int unread_history = 1 << 16;

class gate_impl : public gate
{
public:
    explicit gate_impl(double sample_rate)
        : gr::block("gate", gr::io_signature::make(1, 1, sizeof(Sample)), no_streams()),
          d_rate(sample_rate), d_tags(sample_rate),
          d_gate(sample_rate,
                 [this](const Exchange& exchange, Samples window) { send(exchange, window); })
    {
        set_history(unread_history + 1);
    }

    // The last sample is left unconsumed until the stream ends. That earns one more call, in which
    // the open window can be sent while the blocks downstream are still running.
    void forecast(int, gr_vector_int& required) override
    {
        required[0] = unread_history + (detail()->input(0)->done() ? 1 : 2);
    }

    int general_work(int, gr_vector_int& available, gr_vector_const_void_star& inputs,
                     gr_vector_void_star&) override
    {
        const auto& reader = detail()->input(0);
        const bool last = reader->done() && reader->items_available() == available[0];
        const size_t count = available[0] - unread_history - !last;
        const Samples samples(static_cast<const Sample*>(inputs[0]) + unread_history, count);
        d_host_time_s =
            std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
                .count();
        d_newest_s = (nitems_read(0) + reader->items_available() - unread_history) / d_rate;
        d_tags.walk(
            *this, samples, [&](Samples run) { d_gate.push(run); }, [&] { d_gate.flush(); },
            [&](double hz) { d_gate.set_frequency(hz); });
        if (last)
            d_gate.flush();
        consume_each(count);
        return last ? WORK_DONE : 0;
    }

private:
    void send(const Exchange& exchange, Samples window)
    {
        Metadata metadata;
        metadata.write(exchange);
        metadata.set("command", classify_command(exchange.command_bits).name);
        // With these, a later block can tell which samples were taken before some event.
        metadata.set("host_time_s", d_host_time_s);
        metadata.set("newest_sample_s", d_newest_s);
        d_out.send(metadata.with(to_pmt(window)));
    }

    Outlet d_out{*this, "out"};
    const double d_rate;
    RadioTags d_tags;
    Gate d_gate;
    double d_host_time_s = 0, d_newest_s = 0;
};

} // namespace

gate::sptr gate::make(double sample_rate)
{
    return gnuradio::make_block_sptr<gate_impl>(sample_rate);
}

} // namespace rfprint::blocks
