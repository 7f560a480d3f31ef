#include <rfprint/core/reader.h>
#include <rfprint/core/receiver.h>

#include "histogram.h"
#include "inventory.h"
#include "latency.h"
#include "transmitter.h"

#include <chrono>
#include <stdexcept>
#include <utility>

namespace rfprint
{
namespace
{

constexpr double power_up_s = 2.6e-3;
/// A command not heard by then is lost. The wait doubles each time, in case it was only delayed.
constexpr double first_wait_s = 0.02, longest_wait_s = 1;
constexpr double shortest_t2_cycles = 4; // Gen2's 3, by a slow tag's clock
constexpr int first_glimpse_bits = 8;
/// No slot is opened this close to the end of a dwell.
constexpr double dwell_margin_s = 0.02;

} // namespace

class Reader::Impl
{
public:
    Impl(const ReaderSettings& settings, Handlers handlers)
        : d_settings(settings), d_pending(settings), d_handlers(std::move(handlers)),
          d_rate(settings.sample_rate), d_gate(
                                            d_rate, [](const Exchange&, Samples) {},
                                            [this](const Exchange& exchange) { heard(exchange); }),
          d_transmitter(d_rate), d_latency(settings.latency_s * d_rate), d_inventory(settings)
    {
    }

    void process(Samples received, std::vector<Sample>& transmit)
    {
        const auto began = std::chrono::steady_clock::now();
        const int64_t acks = d_status.acks;
        d_sending_at = d_now;
        d_now += received.size();
        d_gate.push(received);
        if (d_dwell_end && d_now >= d_dwell_end)
            switch_off();
        while (d_now >= d_due)
            advance();
        // Inside a command the count must be exact, or the command's own measure would be spoilt.
        const bool adjustable = d_phase != Phase::sending && d_transmitter.queued() == 0;
        d_transmitter.send(adjustable ? d_latency.samples_for(received.size()) : received.size(),
                           transmit);
        if (d_status.acks != acks)
            d_processing.add(
                std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began)
                    .count());
    }

    void note_gap()
    {
        ++d_status.gaps;
        d_gate.flush();
        if (d_phase == Phase::sending || d_phase == Phase::listening)
            power_up();
    }

    void configure(const ReaderSettings& settings)
    {
        if (settings.sample_rate != d_rate)
            throw std::invalid_argument("the sample rate cannot change while running");
        d_pending = settings;
    }

    ReaderStatus status() const
    {
        ReaderStatus status = d_status;
        status.latency_corrections = d_latency.corrections();
        status.q = d_inventory.q();
        status.latency_us = 1e6 * d_latency.latency() / d_rate;
        status.t2_limit_us = 1e6 * longest_t2_cycles / d_settings.blf_hz;
        status.turnaround_p50_us = d_turnaround.percentile(50);
        status.turnaround_p99_us = d_turnaround.percentile(99);
        status.processing_p50_us = d_processing.percentile(50);
        status.processing_p99_us = d_processing.percentile(99);
        return status;
    }

private:
    /// Each phase ends when `d_due` comes, whatever was or was not heard.
    enum class Phase { starting, draining, off, powering, sending, listening };

    int64_t after(double seconds) const { return d_now + std::llround(seconds * d_rate); }
    double in_flight_s() const { return d_latency.latency() / d_rate; }

    void enter(Phase phase, int64_t due)
    {
        d_phase = phase;
        d_due = due;
    }

    void advance()
    {
        switch (d_phase) {
        case Phase::starting:
        case Phase::draining: // the last of the carrier has left the antenna
            d_channel_hz = d_settings.channels_hz[d_dwells++ % d_settings.channels_hz.size()];
            d_handlers.tune(d_channel_hz);
            return enter(Phase::off, after(d_settings.off_s));
        case Phase::off:
            d_dwell_end = d_settings.dwell_s > 0 ? after(d_settings.dwell_s - 2e-3) : 0;
            return power_up();
        case Phase::powering:
            return open_slot();
        case Phase::sending:
            ++d_status.missed_commands;
            d_wait_s = std::min(2 * d_wait_s, longest_wait_s);
            return power_up();
        case Phase::listening:
            return listen();
        }
    }

    void switch_off()
    {
        d_transmitter.cancel();
        d_transmitter.set_carrier(0);
        d_dwell_end = 0;
        enter(Phase::draining, after(in_flight_s() + 2e-4));
    }

    /// Also the way back from any fault: tags may have lost power, and their state is unknown.
    void power_up()
    {
        d_transmitter.cancel();
        d_transmitter.set_carrier(d_settings.amplitude);
        d_inventory.abandon_round();
        d_selected = false;
        enter(Phase::powering, after(power_up_s));
    }

    void open_slot()
    {
        if (d_inventory.between_rounds() && d_pending != d_settings)
            return apply_settings();
        if (const long excess = d_latency.excess()) {
            d_inventory.abandon_round();
            return enter(Phase::powering, d_now + excess);
        }
        if (d_dwell_end && after(dwell_margin_s) > d_dwell_end)
            return switch_off();
        // A tag that has just arrived has not been selected, so every round starts with Select.
        d_selected = d_inventory.between_rounds() && !d_selected && !d_settings.select_epc.empty();
        send(d_selected ? select_command(d_settings.select_epc)
                        : d_inventory.open_slot(d_settings));
    }

    void apply_settings()
    {
        const bool retune = d_pending.channels_hz != d_settings.channels_hz ||
                            d_pending.dwell_s != d_settings.dwell_s;
        if (d_pending.latency_s != d_settings.latency_s)
            d_latency.set_target(d_pending.latency_s * d_rate);
        d_settings = d_pending;
        retune ? switch_off() : power_up();
    }

    void send(Bits command)
    {
        const double earliest = (d_reply_end_s + shortest_t2_cycles / d_settings.blf_hz) * d_rate;
        d_transmitter.queue_carrier(std::max(earliest - d_sending_at - d_latency.latency(), 0.0));
        d_sent_end = d_sending_at + d_transmitter.queue_command(command, d_settings);
        d_sent = std::move(command);
        enter(Phase::sending, d_sent_end + d_wait_s * d_rate + d_latency.latency());
    }

    void heard(const Exchange& exchange)
    {
        const double latency = exchange.command_end_s * d_rate - d_sent_end;
        if (d_phase != Phase::sending || exchange.command_bits != d_sent || latency < 0)
            return;
        d_latency.measure(latency);
        d_wait_s = first_wait_s;
        d_exchange = exchange;
        d_exchange.link = {d_settings.blf_hz, d_settings.miller, d_settings.pilot};
        d_exchange.closed_by = closed_by::timeout;
        d_kind = classify_command(d_sent).reply;
        if (d_kind == ReplyKind::epc) {
            const double t2_s = exchange.command_start_s - d_reply_end_s;
            d_turnaround.add(1e6 * t2_s);
            d_status.late_acks += t2_s > longest_t2_cycles / d_settings.blf_hz;
        }
        d_reply_bits = d_kind == ReplyKind::none ? 0 : reply_lengths(d_sent).back();
        d_tag = slowest_tag();
        if (d_kind == ReplyKind::none)
            enter(Phase::listening, (exchange.command_end_s + 2 * exchange.rtcal_s) * d_rate);
        else
            listen_for(first_glimpse_bits, 0);
    }

    Glimpse slowest_tag() const
    {
        const Link& link = d_exchange.link;
        const double speed = 1 - link.clock_tolerance();
        return {d_exchange.command_end_s + link.reply_delay_s(d_exchange.rtcal_s) / speed + 2e-6,
                link.blf_hz * speed, d_last_epc_bits};
    }

    double reply_end_s(double start_s, double blf_hz, int bits) const
    {
        return start_s + (d_exchange.link.preamble_bits() + bits + 1) * d_settings.miller / blf_hz;
    }

    /// Until this many bits must be in. The clock may drift from what the `known` first ones
    /// showed.
    void listen_for(int bits, int known)
    {
        const double drift = 0.02 * (bits - known + 4) / (bits + 4);
        const double end_s = reply_end_s(d_tag.time_s, d_tag.blf_hz / (1 + drift), bits);
        d_awaited_bits = bits;
        enter(Phase::listening, (end_s + d_exchange.link.chip_s()) * d_rate);
    }

    void listen()
    {
        if (d_kind == ReplyKind::none)
            return open_slot();
        const Samples window = d_gate.open_window(d_exchange.start_offset, d_due);
        // The start of a reply says when it will end, which saves waiting for the slowest tag.
        // A long one is looked at again shortly before that.
        if (const int known = d_awaited_bits; known < d_reply_bits) {
            d_tag = d_windows.glimpse(d_exchange, window, known).value_or(d_tag);
            const bool first = known == first_glimpse_bits;
            if (first && d_kind == ReplyKind::epc)
                d_reply_bits = d_tag.announced_bits;
            return listen_for(first && d_reply_bits > 48 ? d_reply_bits * 7 / 8 : d_reply_bits,
                              known);
        }

        const Reply reply = d_windows.decode(d_exchange, window);
        d_reply_end_s = reply.decoded() ? reply_end_s(reply.time_s, reply.blf_hz, reply.bits.size())
                                        : d_due / d_rate;
        if (d_kind == ReplyKind::rn16)
            return after_rn16(reply);
        if (d_kind == ReplyKind::epc)
            return after_epc(reply);
        if (d_kind == ReplyKind::handle && reply.decoded())
            return send(read_tid_command(d_settings.tid_words, BitView(reply.bits).first(16)));
        if (reply.decoded() && !reply.bits[0])
            d_read.tid = to_hex(BitView(reply.bits).subspan(1, reply.bits.size() - 33));
        finish_read();
    }

    void after_rn16(const Reply& reply)
    {
        if (reply.decoded()) {
            d_rn16 = reply.bits;
            ++d_status.acks;
            return send(ack_command(d_rn16));
        }
        close_slot(reply.reason == reason::collision  ? Slot::collided
                   : reply.reason == reason::too_weak ? Slot::unclear
                                                      : Slot::empty);
        open_slot();
    }

    void after_epc(const Reply& reply)
    {
        if (!reply.decoded()) {
            close_slot(Slot::unclear);
            return send(nak_command()); // or the tag would count itself as read
        }
        d_last_epc_bits = reply.bits.size();
        d_read = {to_hex(split_epc_reply(reply.bits).epc), "", reply.time_s, d_channel_hz};
        d_settings.tid_words ? send(req_rn_command(d_rn16)) : finish_read();
    }

    void finish_read()
    {
        close_slot(Slot::read);
        open_slot();
        d_handlers.read(d_read);
    }

    void close_slot(Slot outcome)
    {
        ++d_status.slots;
        d_status.empty_slots += outcome == Slot::empty;
        d_status.collisions += outcome == Slot::collided;
        d_status.reads += outcome == Slot::read;
        d_inventory.close_slot(outcome, d_settings);
    }

    ReaderSettings d_settings, d_pending;
    const Handlers d_handlers;
    const double d_rate;
    Gate d_gate;
    WindowReader d_windows{Projection::coherent, Effort::prompt};
    Transmitter d_transmitter;
    LatencyControl d_latency;
    Inventory d_inventory;

    // Times are counts of received samples.
    int64_t d_now = 0, d_due = 0, d_dwell_end = 0;
    int64_t d_sending_at = 0; ///< the received sample that the next transmitted one answers
    Phase d_phase = Phase::starting;
    size_t d_dwells = 0;
    double d_channel_hz = 0;
    bool d_selected = false;

    Bits d_sent, d_rn16;
    double d_sent_end = 0, d_reply_end_s = 0, d_wait_s = first_wait_s;
    Exchange d_exchange;
    ReplyKind d_kind = ReplyKind::none;
    Glimpse d_tag{};
    int d_reply_bits = 0, d_awaited_bits = 0;
    int d_last_epc_bits = 128;
    TagRead d_read;

    ReaderStatus d_status;
    Histogram d_turnaround, d_processing;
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

ReaderStatus Reader::status() const
{
    return d_impl->status();
}

} // namespace rfprint
