// SPDX-License-Identifier: GPL-3.0-or-later
#include "conversation.h"

#include <utility>

namespace rfprint
{

using namespace gen2;

std::vector<Bits> selects_for(uint32_t target, bool set, uint32_t bank, uint32_t pointer,
                              BitView mask, bool narrows)
{
    std::vector<Bits> commands;
    do {
        const BitView part = mask.first(std::min<size_t>(mask.size(), longest_mask_bits));
        const uint32_t action = narrows ? (set ? Select::keep_else_clear : Select::keep_else_set)
                                        : (set ? Select::set_else_clear : Select::clear_else_set);
        commands.push_back(encode(Select{target, action, bank, pointer, part}));
        mask = mask.subspan(part.size());
        pointer += part.size();
        narrows = true;
    } while (!mask.empty());
    return commands;
}

struct Conversation::Handshake {
    bool wants_handle;
    Then on_epc;
    AfterSlot after;
    Slot outcome = Slot::empty; ///< by the RN16 alone
    bool acknowledged = false, moved_on = false;
};

Steps Conversation::next(const Moment& moment)
{
    if (is_idle())
        begin(moment);
    for (Step& step : d_ready)
        step.slack_s = step.hurry ? 0 : d_slack_s;
    return std::exchange(d_ready, {});
}

void Conversation::restart()
{
    ++d_restarts;
    d_ready.clear();
    d_waiting = false;
}

void Conversation::tell(Bits command)
{
    d_ready.push_back({std::move(command), d_signalling});
}

Step& Conversation::add(Bits command, Then then)
{
    d_waiting = true;
    return d_ready.emplace_back(
        Step{std::move(command), d_signalling,
             [this, restarts = d_restarts, then = std::move(then)](const Answer& answer) {
                 if (restarts != d_restarts)
                     return;
                 answer.heard ? then(answer) : restart();
             }});
}

void Conversation::ask(Bits command, Then then, int longest_reply_bits)
{
    add(std::move(command), [this, then = std::move(then)](const Answer& answer) {
        d_waiting = false;
        then(answer);
    }).longest_reply_bits = longest_reply_bits;
}

void Conversation::singulate(Bits opener, bool wants_handle, Then on_epc, AfterSlot after)
{
    const auto slot =
        std::make_shared<Handshake>(Handshake{wants_handle, std::move(on_epc), std::move(after)});
    add(std::move(opener), [this, slot](const Answer& answer) {
        const ReplyOutcome& reply = answer.reply;
        slot->outcome = reply.reason == reason::collision                     ? Slot::collided
                        : reply.decoded() || reply.reason == reason::too_weak ? Slot::unclear
                                                                              : Slot::empty;
        if (slot->acknowledged)
            return;
        if (reply.decoded())
            return acknowledge(slot, to_number(reply.bits));
        d_waiting = false;
        slot->after(slot->outcome, std::nullopt);
    }).hurry = [this, slot, restarts = d_restarts](BitView) {
        if (restarts == d_restarts)
            acknowledge(slot, std::nullopt);
    };
}

void Conversation::acknowledge(const std::shared_ptr<Handshake>& slot, std::optional<uint32_t> rn16)
{
    slot->acknowledged = true;
    Step& ack = add(encode(Ack{rn16.value_or(0)}), [this, slot](const Answer& answer) {
        if (answer.reply.decoded())
            slot->on_epc(answer);
        if (slot->moved_on)
            return;
        if (answer.reply.decoded())
            return after_epc(*slot, fit<Ack>(answer.command)->rn16);
        d_waiting = false;
        if (slot->outcome != Slot::empty)
            tell(encode(Nak{})); // or the tag would count itself as read
        slot->after(slot->outcome, std::nullopt);
    });
    ack.echoes = !rn16;
    ack.hurry = [this, slot, restarts = d_restarts](BitView sent) {
        slot->moved_on = true;
        if (restarts == d_restarts)
            after_epc(*slot, fit<Ack>(sent)->rn16);
    };
}

void Conversation::after_epc(const Handshake& slot, uint32_t rn16)
{
    d_waiting = false;
    // A streamed ACK can single out the stronger of two tags, and the other is then still to be
    // read.
    const Slot outcome = slot.outcome == Slot::collided ? Slot::collided : Slot::read;
    if (!slot.wants_handle)
        return slot.after(outcome, std::nullopt);
    ask(encode(ReqRn{rn16}), [outcome, after = slot.after](const Answer& answer) {
        const ReplyOutcome& reply = answer.reply;
        after(outcome, reply.decoded() ? std::optional(parse_access_reply(reply.bits).handle)
                                       : std::nullopt);
    });
}

void Conversation::access(Bits command, uint32_t handle, AfterAccess then, int longest_reply_bits)
{
    ask(
        std::move(command),
        [handle, then = std::move(then)](const Answer& answer) {
            // Asking again costs less than the small chance that a repair is wrong.
            if (!answer.reply.decoded() || answer.reply.repaired)
                return then(std::nullopt);
            const AccessReply reply = parse_access_reply(answer.reply.bits);
            then(reply.handle == handle ? std::optional(reply) : std::nullopt);
        },
        longest_reply_bits);
}

void Conversation::read_words(gen2::Read command, AfterAccess then)
{
    access(encode(command), command.handle,
           [this, command, then](std::optional<AccessReply> reply) {
               if (!reply || reply->error != memory_overrun || command.words == 0)
                   return then(reply);
               gen2::Read rest = command;
               rest.words = 0;
               access(encode(rest), command.handle, then, reply_lengths(encode(command)).back());
           });
}

void Conversation::send_covered(uint32_t word, uint32_t handle, std::function<Bits(uint32_t)> make,
                                AfterAccess then)
{
    ask(encode(ReqRn{handle}), [=, this](const Answer& answer) {
        // A wrong cover would write a wrong word.
        if (!answer.reply.decoded() || answer.reply.repaired)
            return then(std::nullopt);
        access(make(word ^ parse_access_reply(answer.reply.bits).handle), handle, then);
    });
}

void Conversation::unlock(uint32_t password, uint32_t handle, std::function<void(bool)> then)
{
    if (password == 0)
        return then(true);
    const auto make = [handle](uint32_t covered) { return encode(Access{covered, handle}); };
    send_covered(password >> 16, handle, make, [=, this](auto first) {
        if (!first)
            return then(false);
        send_covered(password & 0xFFFF, handle, make,
                     [then](auto second) { then(second.has_value()); });
    });
}

} // namespace rfprint
