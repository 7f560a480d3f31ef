#include <rfprint/blocks/gate.h>
#include <rfprint/core/gate.h>

#include "pdu_block.h"

#include <gnuradio/block_detail.h>
#include <gnuradio/buffer_reader.h>
#include <gnuradio/io_signature.h>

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
          d_gate(sample_rate, [this](const Exchange& exchange, Samples window) { send(exchange, window); })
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
        d_gate.push({static_cast<const Sample*>(inputs[0]) + unread_history, count});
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
        d_out.send(metadata.with(to_pmt(window)));
    }

    Outlet d_out{*this, "out"};
    Gate d_gate;
};

} // namespace

gate::sptr gate::make(double sample_rate)
{
    return gnuradio::make_block_sptr<gate_impl>(sample_rate);
}

} // namespace rfprint::blocks
