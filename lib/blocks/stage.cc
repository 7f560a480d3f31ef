// SPDX-License-Identifier: GPL-3.0-or-later
#include "stage.h"

namespace rfprint::blocks
{
namespace
{

/// A subscriber's wake-up costs about as much as one PDU takes to make, so this many hide it.
constexpr size_t most_held = 32;
/// With more samples than this, a PDU's keys are a small part of its cost, and keeping it for reuse
/// would only hold memory.
constexpr size_t longest_reused_window = 1 << 15;

const pmt::pmt_t& made_once(pmt::pmt_t& vector, auto samples)
{
    return vector ? vector : vector = to_pmt(samples);
}

template <class Pdu>
pmt::pmt_t fill(Pdu& pdu, Parcel& parcel, Stage last, std::string_view command)
{
    const DecodedExchange& decoded = parcel.decoded;
    const auto passed = [&](Stage stage) { return parcel.first_stage <= stage && stage <= last; };
    if (passed(Stage::gate)) {
        write_record(pdu, decoded.exchange);
        write_record(pdu, decoded.source);
        pdu.set("command", command);
        pdu.set("host_time_s", parcel.host_time_s);
        pdu.set("newest_sample_s", parcel.newest_sample_s);
    }
    if (passed(Stage::demodulator)) {
        write_record(pdu, decoded.channel);
        pdu.set("iq", made_once(parcel.iq, decoded.window));
    }
    if (passed(Stage::decoder)) {
        write_record(pdu, decoded.reply);
        // Symbols are never freed, so text that differs from read to read travels as bytes.
        payload_fields(decoded.reply, [&](const char* key, const std::string& text) {
            pdu.set(key, std::span(reinterpret_cast<const uint8_t*>(text.data()), text.size()));
        });
    }
    if (passed(Stage::estimator))
        write_record(pdu, decoded.quality);
    return pdu.with(last == Stage::gate ? made_once(parcel.iq, decoded.window)
                                        : made_once(parcel.baseband, decoded.baseband));
}

/// Reads only what `stage` and the later ones need. Throws std::logic_error for a malformed PDU.
Parcel unpack(const Metadata& metadata, const pmt::pmt_t& vector, Stage stage)
{
    Parcel parcel{.earlier_keys = &metadata, .first_stage = stage};
    DecodedExchange& decoded = parcel.decoded;
    decoded.exchange = metadata.read<Exchange>();
    validate(decoded.exchange);
    if (stage != Stage::estimator)
        decoded.source.reader = metadata.reader();
    if (stage == Stage::demodulator) {
        decoded.window = elements<Sample>(parcel.iq = vector);
        return parcel;
    }
    decoded.baseband = elements<float>(parcel.baseband = vector);
    decoded.channel = metadata.read<Channel>();
    if (stage == Stage::estimator)
        decoded.reply = metadata.read<ReplyOutcome>();
    else if (metadata.has("iq")) // the samples may have been left out on the way
        if (const auto iq = metadata.get<pmt::pmt_t>("iq"); iq->is_c32vector())
            decoded.window = elements<Sample>(parcel.iq = iq);
    return parcel;
}

} // namespace

pmt::pmt_t StagePort::pack(Parcel& parcel)
{
    const CommandType command = classify_command(parcel.decoded.exchange.command_bits);
    if (parcel.earlier_keys || parcel.decoded.window.size() > longest_reused_window) {
        Metadata metadata = parcel.earlier_keys ? *parcel.earlier_keys : Metadata();
        return fill(metadata, parcel, stage, command.name);
    }
    return fill(d_pools[can_be_epc(command.reply)].take(), parcel, stage, command.name);
}

std::shared_ptr<const Courier::Route> Courier::route_from(StagePort& port)
{
    for (const auto& known : d_routes)
        if (known->port == &port)
            return known;
    Route route{&port};
    for (Subscriber& subscriber : port.outlet.subscribers()) {
        auto next = std::dynamic_pointer_cast<stage_block>(subscriber.block);
        // Only ever onward, so that no two threads can wait for each other's stages.
        if (next && int(next->stage) == int(port.stage) + 1 && subscriber.port == symbol("in"))
            route.next_stages.push_back(std::move(next));
        else
            route.others.push_back(std::move(subscriber));
    }
    return d_routes.emplace_back(std::make_shared<const Route>(std::move(route)));
}

void Courier::send(StagePort& port, Parcel& parcel)
{
    const auto route = route_from(port);
    if (route->next_stages.empty() || !route->others.empty())
        if (pmt::pmt_t pdu = port.pack(parcel); !route->others.empty())
            d_held.emplace_back(route, std::move(pdu));
    for (const auto& next : route->next_stages)
        next->take(parcel, *this);
}

void Courier::post_all()
{
    d_routes.clear();
    for (auto& [route, held] : d_held) {
        const pmt::pmt_t pdu = std::move(held);
        for (const auto& [block, port] : route->others)
            block->post(port, pdu);
        if (Outlet& outlet = route->port->outlet; outlet.count_sent())
            outlet.keep_pace();
    }
    d_held.clear();
}

void Courier::post_if_many()
{
    if (d_held.size() >= most_held)
        post_all();
}

void stage_block::take(Parcel& parcel, Courier& courier)
{
    const std::lock_guard lock(d_mutex);
    try {
        process(parcel, courier);
    } catch (const std::logic_error& error) {
        note_malformed(error);
    }
}

void stage_block::handle(Metadata metadata, const pmt::pmt_t& vector)
{
    Parcel parcel = unpack(metadata, vector, stage);
    take(parcel, d_courier);
    d_courier.post_if_many();
}

} // namespace rfprint::blocks
