// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "pdu_block.h"
#include "pdu_pool.h"

#include <mutex>

// Waking a thread and reading a dict back each cost more than a stage's own work. So where one of
// the four receiving blocks is connected straight to the next, it calls that block and hands it
// the records themselves. Every other subscriber gets a PDU.

namespace rfprint::blocks
{

enum class Stage { gate, demodulator, decoder, estimator };

/// One exchange on its way through the stages. Each of them fills in only its own part.
struct Parcel {
    DecodedExchange decoded;
    double host_time_s = 0, newest_sample_s = 0;
    /// If it came as a PDU: that PDU's keys, and the stage that it came to.
    const Metadata* earlier_keys = nullptr;
    Stage first_stage = Stage::gate;
    pmt::pmt_t iq, baseband; ///< the samples as PMTs, once they are needed as such
};

/// An output whose PDUs have the keys of every stage up to its own.
class StagePort
{
public:
    StagePort(gr::basic_block& block, const char* name, Stage stage)
        : outlet(block, name), stage(stage)
    {
    }

    pmt::pmt_t pack(Parcel& parcel);

    Outlet outlet;
    const Stage stage;

private:
    /// Replies to ACK apart from the rest, so that most values keep their size.
    std::array<PduPool, 2> d_pools;
};

class stage_block;

/// Does the sending for one thread. It holds PDUs back and posts them together, in order, so that
/// a subscriber is woken once for many.
class Courier
{
public:
    void send(StagePort& port, Parcel& parcel);
    /// These two may wait for a slow subscriber, so no stage's lock may be held.
    void post_all();
    void post_if_many();

private:
    struct Route {
        StagePort* port;
        std::vector<std::shared_ptr<stage_block>> next_stages;
        std::vector<Subscriber> others;
    };

    std::shared_ptr<const Route> route_from(StagePort& port);

    /// Looked up for each batch, since a flowgraph can be rewired.
    std::vector<std::shared_ptr<const Route>> d_routes;
    std::vector<std::pair<std::shared_ptr<const Route>, pmt::pmt_t>> d_held;
};

/// A stage after the gate.
class stage_block : public pdu_block
{
public:
    /// From any thread.
    void take(Parcel& parcel, Courier& courier);

    const Stage stage;

protected:
    explicit stage_block(Stage stage) : stage(stage) {}

    /// Fills in this stage's part, and sends the parcel on. One call runs at a time.
    virtual void process(Parcel& parcel, Courier& courier) = 0;

private:
    void handle(Metadata metadata, const pmt::pmt_t& vector) override;
    void caught_up() override { d_courier.post_all(); }

    std::mutex d_mutex;
    Courier d_courier;
};

} // namespace rfprint::blocks
