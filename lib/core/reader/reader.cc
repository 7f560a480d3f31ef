// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/reader.h>

#include "core/require.h"
#include "link_driver.h"
#include "mask_inventory.h"
#include "silicon.h"
#include "writing.h"

#include <utility>

namespace rfprint
{

/// Chooses the procedure: a write while there is one, and otherwise the inventory that the loop
/// allows.
class Reader::Impl : private Procedure
{
public:
    Impl(const ReaderSettings& settings, Handlers handlers)
        : d_settings(settings), d_pending(settings), d_handlers(std::move(handlers)),
          d_driver(settings, *this, d_handlers.tune)
    {
        start_inventories();
        bound_latency();
    }

    void process(Samples received, std::vector<Sample>& transmit)
    {
        d_driver.process(received, transmit);
        if (is_writing())
            d_writing->check_time(d_driver.now_s(), d_driver.latency().round_trip_s());
        report_write();
    }

    void note_gap() { d_driver.note_gap(); }

    void configure(const ReaderSettings& settings)
    {
        require(settings.sample_rate == d_settings.sample_rate,
                "the sample rate cannot change while running");
        d_pending = settings;
    }

    void write(const WriteRequest& request)
    {
        require(!d_write_owed, "another write is in hand");
        // The last one's steps may still be on the air.
        if (d_writing && d_current == d_writing.get())
            d_last_writing = std::move(d_writing);
        d_writing = std::make_unique<Writing>(request, d_settings, d_driver.now_s());
        d_write_owed = true;
        bound_latency();
    }

    void cancel_write()
    {
        if (is_writing())
            d_writing->give_up("it was stopped");
        report_write();
    }

    ReaderStatus status() const
    {
        ReaderStatus status = d_counts;
        d_driver.report(status);
        status.q = d_inventory->q();
        const double t2_limit_s = longest_t2_cycles / d_settings.blf_hz;
        status.t2_limit_us = 1e6 * t2_limit_s;
        const LatencyControl& latency = d_driver.latency();
        // Waiting for the whole RN16 takes two cycles out of T2.
        const bool direct = latency.target_s() < (latest_t2_cycles - 1) / d_settings.blf_hz;
        status.way = !latency.allows_acks() ? "no-ack" : direct ? "direct" : "streaming";
        return status;
    }

private:
    bool is_writing() const { return d_writing && !d_writing->result(); }

    Procedure* wanted()
    {
        if (is_writing())
            return d_writing.get();
        return d_driver.latency().allows_acks() ? static_cast<Procedure*>(&*d_inventory)
                                                : &*d_masks;
    }

    Steps next(const Moment& moment) override
    {
        d_settings.probe = d_pending.probe;
        const bool reconfigure = d_pending != d_settings && !is_writing();
        if (!reconfigure && d_current == wanted())
            return is_writing() ? d_current->next(moment) : read_or_probe(moment);
        // Answers that are on their way belong to the procedure that asked.
        if (!moment.quiet)
            return {};
        if (reconfigure)
            apply_settings();
        // What was known of the tags may have been written over, and the CRC that Select sees is
        // renewed only as a tag wakes.
        const bool has_written = std::exchange(d_has_written, false);
        if (has_written)
            start_inventories();
        d_current = wanted();
        d_current->restart();
        return has_written ? Steps{{{}, Signalling::of(d_settings)}} : Steps();
    }

    Steps read_or_probe(const Moment& moment)
    {
        d_inventory->set_probing(d_settings.probe);
        const bool by_masks = d_current == &*d_masks;
        if (d_settings.probe && !d_probing->is_busy() &&
            (by_masks ? d_masks->is_at_rest() : d_inventory->is_at_rest())) {
            // With ACKs, reads come one at a time, and have to come in between.
            d_probing->begin(by_masks);
            if (d_probing->is_busy())
                by_masks ? d_masks->restart() : d_inventory->resume();
        }
        return d_probing->is_busy() ? d_probing->next(moment) : d_current->next(moment);
    }

    void restart() override
    {
        if (d_current)
            d_current->restart();
    }

    void apply_settings()
    {
        ReaderSettings same_job = d_settings;
        same_job.amplitude = d_pending.amplitude;
        same_job.latency_s = d_pending.latency_s;
        d_driver.configure(d_settings = d_pending);
        if (same_job != d_settings)
            start_inventories();
        bound_latency();
    }

    void start_inventories()
    {
        const InventoryLog log{[this](const TagRead& read) {
                                   ++d_counts.reads;
                                   if (d_settings.probe)
                                       d_probing->note(read);
                                   d_handlers.read(read);
                               },
                               [this](Slot outcome) {
                                   ++d_counts.slots;
                                   d_counts.empty_slots += outcome == Slot::empty;
                                   d_counts.collisions += outcome == Slot::collided;
                               },
                               [this](const TagRead& read) {
                                   if (d_settings.probe)
                                       d_probing->note(read);
                               }};
        d_inventory.emplace(d_settings, log);
        d_masks.emplace(d_settings, log);
        d_probing.emplace(d_settings);
    }

    void bound_latency()
    {
        using enum LatencyControl::Acks;
        if (is_writing())
            return d_driver.latency().configure(d_settings.latency_s,
                                                Writing::longest_loop_s(d_settings), always);
        d_driver.latency().configure(d_settings.latency_s,
                                     Signalling::of(d_settings).longest_ack_loop_s(),
                                     d_settings.way == "ack"      ? always
                                     : d_settings.way == "no-ack" ? never
                                                                  : if_possible);
    }

    void report_write()
    {
        if (!d_write_owed || is_writing())
            return;
        d_write_owed = false;
        d_has_written = true;
        bound_latency();
        if (d_handlers.written)
            d_handlers.written(*d_writing->result());
    }

    ReaderSettings d_settings, d_pending;
    const Handlers d_handlers;
    std::optional<Inventory> d_inventory;
    std::optional<MaskInventory> d_masks;
    std::optional<SiliconProbing> d_probing;
    std::unique_ptr<Writing> d_writing, d_last_writing;
    bool d_write_owed = false, d_has_written = false;
    Procedure* d_current = nullptr;
    LinkDriver d_driver;
    ReaderStatus d_counts;
};

Reader::Reader(const ReaderSettings& settings, Handlers handlers)
{
    validate(settings);
    d_impl = std::make_unique<Impl>(settings, std::move(handlers));
}

Reader::~Reader() = default;

void Reader::process(Samples received, std::vector<Sample>& transmit)
{
    d_impl->process(received, transmit);
}

void Reader::note_gap()
{
    d_impl->note_gap();
}

void Reader::configure(const ReaderSettings& settings)
{
    validate(settings);
    d_impl->configure(settings);
}

void Reader::write(const WriteRequest& request)
{
    validate(request);
    d_impl->write(request);
}

void Reader::cancel_write()
{
    d_impl->cancel_write();
}

ReaderStatus Reader::status() const
{
    return d_impl->status();
}

} // namespace rfprint
