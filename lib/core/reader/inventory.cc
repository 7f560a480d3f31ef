// SPDX-License-Identifier: GPL-3.0-or-later
#include "inventory.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace rfprint
{
namespace
{

// At the best load, 37 % of slots are empty and 26 % collide; these steps balance there. A
// collision that is parted takes no step, so the load rises as far as parting makes that pay.
constexpr double step_down = 0.2, step_up = 0.28;
/// A tag that cannot be read must not keep the others waiting.
constexpr int most_fruitless_rounds = 3;
/// A weak tag can hide under a strong one, so now and then a round that left none is repeated. The
/// number is odd, so that this falls on both flags.
constexpr unsigned rounds_per_second_look = 31;
/// An RN16 and a 96-bit EPC, with the waits before them.
constexpr int typical_slot_bits = 180;
/// A TID holds for the next read if that comes this soon, and its path differs by less than this.
constexpr double longest_absence_s = 0.08, same_path = 0.2;

} // namespace

TagRead read_of(BitView epc_reply, const Answer& answer)
{
    const EpcParts parts = split_epc_reply(epc_reply);
    return {.epc = to_hex(parts.epc),
            .time_s = answer.reply.time_s,
            .center_frequency = answer.channel_hz,
            .pc = to_hex(parts.pc),
            .snr_db = answer.quality.snr_db,
            .rssi_db = answer.quality.rssi_db,
            .phase_rad = answer.quality.phase_rad};
}

std::string describe_error(uint32_t code)
{
    switch (code) {
    case gen2::memory_overrun:
        return "the tag has no memory there";
    case gen2::memory_locked:
        return "that memory is locked";
    case gen2::low_power:
        return "the tag has too little power";
    }
    return "the tag gave the error " + to_hex(to_bits(code, 8));
}

Inventory::Inventory(const ReaderSettings& settings, InventoryLog log)
    : Conversation(Signalling::of(settings)), d_settings(settings), d_log(std::move(log)),
      d_q(settings.first_q), d_exact_q(d_q)
{
}

void Inventory::restart()
{
    Conversation::restart();
    d_read.reset();
    d_last.reset();
    d_slots_left = 0;
}

void Inventory::resume()
{
    d_pass_over = false;
    d_target &= d_settings.session != 0;
}

void Inventory::begin(const Moment& moment)
{
    // A slot that the end of the dwell would cut is not opened.
    const int words = d_settings.tid_words + (d_settings.bank.empty() ? 0 : d_settings.words);
    const bool tid_is_fresh =
        !d_probing && d_last && d_q == 0 && moment.now_s - d_tid_read_s < d_settings.tid_period_s;
    const bool wants_memory = (d_settings.tid_words && !tid_is_fresh) || !d_settings.bank.empty();
    // A Query and an ACK, with their preambles, take up to about 100 Tari.
    const double slot_s = 100 * d_settings.tari_s +
                          d_signalling.link.reply_s(typical_slot_bits + 16 * words) + moment.loop_s;
    if (moment.dwell_left_s < std::min((1 + wants_memory) * slot_s, d_settings.dwell_s / 2))
        return;
    // A tag that has just arrived has not been selected, so every round starts with Select.
    if (d_slots_left == 0 && !d_settings.select_epc.empty())
        tell(selects_for(gen2::Select::sl, true, gen2::epc_bank, gen2::epc_address,
                         from_hex(d_settings.select_epc))
                 .front());
    // In a hurry, the EPC comes only after its slot is closed.
    const auto gave_epc = std::make_shared<bool>();
    singulate(
        open_slot(), wants_memory,
        [this, wants_memory, gave_epc](const Answer& answer) {
            *gave_epc = true;
            note_epc(answer, wants_memory);
        },
        [this, gave_epc](Slot outcome, std::optional<uint32_t> handle) {
            close_slot(outcome, *gave_epc);
            handle&& d_read ? read_tid(*handle) : report();
        });
}

void Inventory::note_epc(const Answer& answer, bool wants_memory)
{
    d_read = read_of(answer.reply.bits, answer);
    if (wants_memory)
        return;
    // Another tag with this EPC would lie elsewhere, and could not come so soon.
    const auto path = [](const TagRead& read) {
        return std::polar(std::pow(10, read.rssi_db / 20), read.phase_rad);
    };
    const auto apart = [&](double sign) {
        return std::abs(sign * path(*d_read) / path(*d_last) - 1.0);
    };
    if (d_last && d_last->epc == d_read->epc &&
        d_read->time_s - d_last->time_s < longest_absence_s &&
        std::min(apart(1), apart(-1)) < same_path)
        d_read->tid = d_last->tid;
    report();
}

void Inventory::read_tid(uint32_t handle)
{
    if (!d_settings.tid_words)
        return read_memory(handle);
    read_words({{gen2::tid_bank, 0, static_cast<uint32_t>(d_settings.tid_words), handle}},
               [this, handle](auto reply) {
                   d_read->tid = reply ? to_hex(reply->data) : "";
                   d_tid_read_s = d_read->time_s;
                   read_memory(handle);
               });
}

void Inventory::read_memory(uint32_t handle)
{
    if (d_settings.bank.empty())
        return report();
    const auto take = [this](std::optional<gen2::AccessReply> reply) {
        d_read->data = reply ? to_hex(reply->data) : "";
        d_read->problem = !reply         ? "the tag did not answer"
                          : reply->error ? describe_error(*reply->error)
                                         : "";
        report();
    };
    const gen2::Read command{{bank_named(d_settings.bank),
                              static_cast<uint32_t>(d_settings.address),
                              static_cast<uint32_t>(d_settings.words), handle}};
    unlock(password_in(d_settings.password), handle, [this, command, take](bool accepted) {
        if (accepted)
            return read_words(command, take);
        d_read->problem = "the tag did not accept the password";
        report();
    });
}

void Inventory::report()
{
    std::optional<TagRead> read = std::exchange(d_read, std::nullopt);
    if (!read)
        return;
    d_last = read->tid.empty() ? std::nullopt : read;
    // A verdict must not rest on a TID that was only carried over.
    if (d_settings.probe && read->time_s != d_tid_read_s)
        read->tid.clear();
    d_log.read(*read);
}

Bits Inventory::open_slot()
{
    const uint32_t session = d_settings.session;
    d_pass_over = false;
    const int wanted = std::lround(d_exact_q);
    if (d_slots_left > 0 && wanted == d_q)
        return gen2::encode(gen2::QueryRep{session});

    const bool adjust = d_slots_left > 0, up = wanted > d_q;
    d_q = adjust ? d_q + (up ? 1 : -1) : wanted;
    d_exact_q = adjust ? d_q : d_exact_q;
    d_slots_left = 1 << d_q;
    d_tags_left = false;
    if (adjust)
        return gen2::encode(
            gen2::QueryAdjust{session, up ? gen2::QueryAdjust::up : gen2::QueryAdjust::down});
    gen2::Query query = d_signalling.query();
    query.sel = d_settings.select_epc.empty() ? gen2::Query::all : gen2::Query::selected;
    query.session = session, query.target = d_target, query.q = d_q;
    return gen2::encode(query);
}

void Inventory::close_slot(Slot outcome, bool gave_epc)
{
    d_log.slot(outcome);
    const bool read = gave_epc || outcome == Slot::read;
    d_exact_q += read                        ? 0
                 : outcome == Slot::empty    ? -step_down
                 : outcome == Slot::collided ? step_up
                                             : 0;
    d_tags_left |= outcome == Slot::collided || outcome == Slot::unclear;
    d_round_fruitful |= outcome == Slot::read || outcome == Slot::collided;
    d_read_this_pass += read;
    if (--d_slots_left == 0) {
        d_fruitless_rounds = d_round_fruitful ? 0 : d_fruitless_rounds + 1;
        d_round_fruitful = false;
        d_tags_left |= ++d_rounds % rounds_per_second_look == 0;
        if (!d_tags_left || d_fruitless_rounds >= most_fruitless_rounds) {
            d_target = !d_target;
            d_pass_over = true;
            if (d_read_this_pass > 0)
                d_exact_q = std::log2(d_read_this_pass);
            d_read_this_pass = d_fruitless_rounds = 0;
        }
    }
    d_exact_q = std::clamp<double>(d_exact_q, 0, d_settings.highest_q);
}

} // namespace rfprint
