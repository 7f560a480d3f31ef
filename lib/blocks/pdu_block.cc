#include "pdu_block.h"

#include <gnuradio/block_registry.h>

#include <boost/thread/thread.hpp>

namespace rfprint::blocks
{
namespace
{

constexpr size_t longest_queue = 256;
constexpr unsigned sends_per_check = 32;
/// A block that takes nothing for this long has finished, or only reads when asked.
constexpr int patience_ms = 2000;

} // namespace

Outlet::Outlet(gr::basic_block& block, const char* port) : d_block(block), d_port(pmt::intern(port))
{
    if (!block.has_msg_port(d_port))
        block.message_port_register_out(d_port);
}

void Outlet::send(const pmt::pmt_t& message)
{
    d_block.message_port_pub(d_port, message);
    if (++d_sent % sends_per_check)
        return;
    for (pmt::pmt_t rest = d_block.message_subscribers(d_port); pmt::is_pair(rest);
         rest = pmt::cdr(rest)) {
        const gr::basic_block_sptr subscriber = global_block_registry.block_lookup(pmt::caar(rest));
        const pmt::pmt_t port = pmt::cdar(rest);
        if (subscriber->empty_handled_p(port))
            continue;
        // Boost's sleep is the one that stopping the flowgraph interrupts.
        for (int waited = 0; waited < patience_ms && subscriber->nmsgs(port) > longest_queue;
             ++waited)
            boost::this_thread::sleep(boost::posix_time::milliseconds(1));
    }
}

pdu_block::pdu_block()
{
    message_port_register_in(symbol("in"));
    set_msg_handler(symbol("in"), [this](const pmt::pmt_t& message) { receive(message); });
    // The scheduler can deliver "done" ahead of PDUs that were sent before it.
    set_msg_handler(symbol("system"), [this](const pmt::pmt_t& message) {
        while (const pmt::pmt_t waiting = delete_head_nowait(symbol("in")))
            receive(waiting);
        system_handler(message);
    });
}

void pdu_block::receive(const pmt::pmt_t& message)
{
    try {
        handle(Metadata(pmt::car(message)), pmt::cdr(message));
    } catch (const std::logic_error& error) {
        // GNU Radio's own wrappers take run-time text differently from one 3.10 release to the
        // next.
        const std::string text = std::string("dropped a malformed PDU: ") + error.what();
        d_logger->d_logger->log(spdlog::level::warn, spdlog::string_view_t(text));
    }
}

} // namespace rfprint::blocks
