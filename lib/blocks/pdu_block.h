// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "pdu.h"

#include <gnuradio/block.h>
#include <gnuradio/io_signature.h>

#include <atomic>

namespace rfprint::blocks
{

struct Subscriber {
    gr::basic_block_sptr block;
    pmt::pmt_t port;
};

/// Sends a message, first waiting while a subscriber is far behind. GNU Radio's message queues
/// have no bound, so a recording would otherwise pile up in front of the slowest block. One that
/// has stopped altogether loses its oldest messages.
class Outlet
{
public:
    /// Registers the port, unless the block has it already.
    Outlet(gr::basic_block& block, const char* port);
    void send(const pmt::pmt_t& message);
    /// The halves of `send`. The first never waits, and says whether the second is due.
    bool publish(const pmt::pmt_t& message);
    void keep_pace();
    /// In place of `publish`, for a message that was posted to the subscribers by other means.
    bool count_sent();
    std::vector<Subscriber> subscribers() const;
    int64_t dropped() const { return d_dropped; }

private:
    gr::basic_block& d_block;
    const pmt::pmt_t d_port;
    gr::logger d_logger;
    std::atomic<unsigned> d_sent = 0;
    std::atomic<int64_t> d_dropped = 0;
};

inline gr::io_signature::sptr no_streams()
{
    return gr::io_signature::make(0, 0, 0);
}

inline gr::io_signature::sptr one_stream()
{
    return gr::io_signature::make(1, 1, sizeof(Sample));
}

/// A block that handles the PDUs arriving on `in`. Malformed ones are logged and dropped.
class pdu_block : virtual public gr::block
{
protected:
    pdu_block();
    virtual void handle(Metadata metadata, const pmt::pmt_t& vector) = 0;
    /// No more PDUs are waiting.
    virtual void caught_up() {}
    void note_malformed(const std::logic_error& error);

private:
    /// This message, if there is one, and then all that are waiting.
    void receive(pmt::pmt_t message);

    std::atomic<int64_t> d_malformed = 0;
};

} // namespace rfprint::blocks
