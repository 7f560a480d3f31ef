// SPDX-License-Identifier: GPL-3.0-or-later
#include "pdu_block.h"

#include <gnuradio/block_registry.h>

#include <boost/thread/thread.hpp>

#include <bit>
#include <thread>

namespace rfprint::blocks
{
namespace
{

/// A block that takes nothing needs over a minute to get from the one to the other, which is
/// longer than it may wait for a store.
constexpr size_t long_queue = 256, longest_queue = 1280;
/// Looking at the queues takes the runtime's locks, and they cannot grow far in this many.
constexpr unsigned sends_per_check = 32;
/// A block that takes nothing for this long has finished, or only reads when asked.
constexpr int patience_ms = 2000;

/// Logs the first, second, fourth, eighth and so on.
void count(std::atomic<int64_t>& counter, gr::logger& logger, const std::string& what)
{
    const uint64_t total = ++counter;
    if (!std::has_single_bit(total))
        return;
    // GNU Radio's own wrappers take run-time text differently from one 3.10 release to the next.
    const std::string text = "dropped " + what + " (" + std::to_string(total) + " so far)";
    logger.d_logger->log(spdlog::level::warn, spdlog::string_view_t(text));
}

} // namespace

Outlet::Outlet(gr::basic_block& block, const char* port)
    : d_block(block), d_port(pmt::intern(port)), d_logger(block.name())
{
    if (!block.has_msg_port(d_port))
        block.message_port_register_out(d_port);
}

void Outlet::send(const pmt::pmt_t& message)
{
    if (publish(message))
        keep_pace();
}

bool Outlet::publish(const pmt::pmt_t& message)
{
    d_block.message_port_pub(d_port, message);
    return count_sent();
}

bool Outlet::count_sent()
{
    return ++d_sent % sends_per_check == 0;
}

std::vector<Subscriber> Outlet::subscribers() const
{
    std::vector<Subscriber> all;
    for (pmt::pmt_t rest = d_block.message_subscribers(d_port); pmt::is_pair(rest);
         rest = pmt::cdr(rest))
        all.push_back({global_block_registry.block_lookup(pmt::caar(rest)), pmt::cdar(rest)});
    return all;
}

void Outlet::keep_pace()
{
    for (const auto& [subscriber, port] : subscribers()) {
        if (subscriber->empty_handled_p(port))
            continue;
        size_t waiting = subscriber->nmsgs(port);
        const int patience = waiting > longest_queue ? 0 : patience_ms;
        for (int idle = 0; idle < patience && waiting > long_queue; ++idle) {
            // The flowgraph is being stopped or locked. Boost's sleep would throw here, and leave
            // the block halfway through samples that it is given again after an unlock.
            if (boost::this_thread::interruption_requested())
                return;
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            if (const size_t before = std::exchange(waiting, subscriber->nmsgs(port));
                waiting < before)
                idle = 0;
        }
        for (; waiting > longest_queue && subscriber->delete_head_nowait(port); --waiting)
            count(d_dropped, d_logger,
                  "a PDU, because " + subscriber->name() + " has stopped taking them");
    }
}

pdu_block::pdu_block()
{
    message_port_register_in(symbol("in"));
    set_msg_handler(symbol("in"), [this](const pmt::pmt_t& message) { receive(message); });
    // The scheduler can deliver "done" ahead of PDUs that were sent before it.
    set_msg_handler(symbol("system"), [this](const pmt::pmt_t& message) {
        receive(delete_head_nowait(symbol("in")));
        system_handler(message);
    });
}

void pdu_block::receive(pmt::pmt_t message)
{
    for (; message; message = delete_head_nowait(symbol("in"))) {
        try {
            handle(Metadata(pmt::car(message)), pmt::cdr(message));
        } catch (const std::logic_error& error) {
            note_malformed(error);
        }
    }
    caught_up();
}

void pdu_block::note_malformed(const std::logic_error& error)
{
    count(d_malformed, *d_logger, std::string("a malformed PDU: ") + error.what());
}

} // namespace rfprint::blocks
