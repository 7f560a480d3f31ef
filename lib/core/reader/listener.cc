// SPDX-License-Identifier: GPL-3.0-or-later
#include "listener.h"

#include <algorithm>

namespace rfprint
{
namespace
{

/// The first look tells the tag's clock and an EPC's length. A reply that the second cannot see is
/// too weak to decode.
constexpr int first_look_bits = 8, second_look_bits = 32;
/// Fewer than this may be taken for an empty slot.
constexpr int fewest_telling_bits = 3;
/// A read of a whole bank has no length to go by, so it is tried at this one, and at twice as much.
constexpr int first_memory_bits = 33 + 16 * 9;

} // namespace

void ReplyListener::begin(const Exchange& exchange, const Step& step)
{
    d_exchange = exchange;
    d_exchange.link = step.signalling.link;
    d_exchange.closed_by = closed_by::timeout;
    d_kind = classify_command(step.command).reply;
    d_exchange.link.pilot |= d_kind == ReplyKind::delayed;
    d_urgent = bool(step.hurry);
    d_seen = false;
    d_tag = tag_at_speed(1 - d_exchange.link.clock_tolerance());
    d_reply_bits = d_awaited_bits = 0;
    if (d_urgent) {
        d_reply_bits = reply_lengths(step.command).back();
        return await(first_look_bits, 0);
    }
    if (d_kind == ReplyKind::memory && !step.longest_reply_bits &&
        reply_lengths(step.command).size() > 2) {
        d_reply_bits = reply_lengths(step.command).back();
        return await(first_memory_bits, 0);
    }
    d_due = (exchange.command_end_s + (d_kind == ReplyKind::none ? 0 : reply_allowance_s(step))) *
            exchange.sample_rate;
}

ReplyPreview ReplyListener::tag_at_speed(double speed) const
{
    const Link& link = d_exchange.link;
    // Gen2 allows 2 us either way, beyond the clock's error.
    return {d_exchange.command_end_s + link.reply_delay_s(d_exchange.rtcal_s) / speed +
                (speed < 1 ? 2e-6 : -2e-6),
            link.blf_hz * speed};
}

double ReplyListener::end_s(const ReplyPreview& tag, int bits) const
{
    return tag.time_s + d_exchange.link.reply_s(bits) * d_exchange.link.blf_hz / tag.blf_hz;
}

/// Until this many bits must be in. The clock may drift from what the `known` first ones showed.
void ReplyListener::await(int bits, int known)
{
    // 2 % over the whole reply, in proportion to the part that is still to come.
    const double drift = 0.02 * (bits - known + 4) / (bits + 4);
    d_awaited_bits = bits;
    d_due = (end_s({d_tag.time_s, d_tag.blf_hz / (1 + drift)}, bits) + d_exchange.link.chip_s()) *
            d_exchange.sample_rate;
}

bool ReplyListener::look(int bits, int64_t until)
{
    const auto preview =
        d_prompt.preview(d_exchange, d_gate.open_window(d_exchange.start_offset, until), bits);
    if (!preview || !preview->sure)
        return false;
    d_tag = *preview;
    if (d_kind == ReplyKind::epc && bits >= first_look_bits)
        d_reply_bits = 32 + 16 * gen2::epc_words(d_tag.bits);
    return d_seen = true;
}

bool ReplyListener::is_complete(int64_t now)
{
    // The start of a reply says when it will end, which saves waiting for the slowest tag. A long
    // one is looked at again shortly before that.
    while (now >= d_due && d_awaited_bits < d_reply_bits) {
        const int known = d_awaited_bits;
        if (!d_urgent) {
            const ReplyOutcome reply = answer().reply;
            if ((reply.decoded() && !reply.repaired) || reply.reason == reason::no_reply)
                return true;
            await(std::min(2 * known, d_reply_bits), 0);
            continue;
        }
        look(known, d_due);
        if (!d_seen && known == second_look_bits)
            return true;
        // Late enough to catch the drift, and early enough to be done before the reply is. A reply
        // of up to 48 bits drifts too little for that.
        const int late_look = d_reply_bits * 7 / 8;
        await(!d_seen                                  ? std::min(second_look_bits, d_reply_bits)
              : d_reply_bits > 48 && known < late_look ? late_look
                                                       : d_reply_bits,
              known);
    }
    return now >= d_due;
}

double ReplyListener::complete_s() const
{
    return end_s(d_tag, d_reply_bits) + 2 * d_exchange.link.chip_s();
}

Answer ReplyListener::answer(Samples window)
{
    Answer answer{true, d_exchange.command_bits};
    if (d_urgent && d_kind == ReplyKind::rn16) {
        answer.reply = d_prompt.decode(d_exchange, window);
    } else if (d_kind != ReplyKind::none) {
        DecodedExchange read = (d_urgent ? d_prompt : d_thorough).read(d_exchange, window);
        answer.reply = std::move(read.reply);
        answer.quality = read.quality;
    }
    const ReplyOutcome& reply = answer.reply;
    d_reply_end_s = reply.decoded() ? end_s({reply.time_s, reply.blf_hz}, reply.bits.size())
                                    : d_due / d_exchange.sample_rate;
    // The slot is still a collision, but one of its tags can be acknowledged. Not so after a round
    // of one slot: that is how a writer makes sure that its tag is alone.
    const auto query = gen2::parse<gen2::Query>(d_exchange.command_bits);
    if (d_urgent && !reply.parted.empty() && !(query && query->q == 0))
        answer.reply.bits = reply.parted.front();
    return answer;
}

bool ReplyListener::may_be_answering(int64_t now)
{
    const Link& link = d_exchange.link;
    const int arrived = (now / d_exchange.sample_rate - end_s(d_tag, 0)) / link.bit_s();
    return d_seen || arrived < fewest_telling_bits || look(std::min(arrived, d_reply_bits), now);
}

double ReplyListener::t2_after_s(double cycles) const
{
    const ReplyPreview tag = d_seen ? d_tag : tag_at_speed(1 + d_exchange.link.clock_tolerance());
    return end_s(tag, d_reply_bits) + cycles / tag.blf_hz;
}

bool ReplyListener::early_bit(int index, int64_t now)
{
    const auto preview =
        d_prompt.preview(d_exchange, d_gate.open_window(d_exchange.start_offset, now), index + 1);
    return preview && preview->bits[index];
}

} // namespace rfprint
