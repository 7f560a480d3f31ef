// SPDX-License-Identifier: GPL-3.0-or-later
#include "addressing.h"

#include <algorithm>
#include <utility>

namespace rfprint
{
namespace
{

using namespace gen2;

/// Less than the shortest Select takes.
constexpr double slack_s = 250e-6;
/// Less than a Select that names another tag takes.
constexpr double sl_slack_s = 2.2e-3;
/// After a longer silence, another tag may be in the field.
constexpr double longest_pause_s = 50e-3;
/// Questions on memory further in than this are not collected.
constexpr uint32_t highest_address = 16 * 64;

Bits checked_frame(BitView bank)
{
    Bits frame = stored_frame(bank);
    return !frame.empty() && !crc16_syndrome(frame) ? frame : Bits();
}

/// Adds to a bank's mask, if this one goes on from it.
void extend(Bits& mask, const Select& select)
{
    if (select.pointer == mask.size() && mask.size() < highest_address)
        mask.insert(mask.end(), select.mask.begin(), select.mask.end());
}

} // namespace

void Addressing::interpret(const Exchange& exchange, ReplyOutcome& reply)
{
    const auto select = parse<Select>(exchange.command_bits);
    const bool following = d_question || !d_masks[epc_bank].empty() ||
                           !d_sl_masks[epc_bank].empty() || !d_answers.empty();
    if (!select && !following)
        return;
    const auto query = parse<Query>(exchange.command_bits);
    const double late_s = exchange.command_start_s - d_unbroken_until_s;
    if (late_s > 0 || !(select || query))
        forget_selects();
    if (late_s > sl_slack_s)
        d_sl_masks = {}, d_sl_is_answerer = false;
    const bool cut = exchange.closed_by == closed_by::carrier_off ||
                     exchange.closed_by == closed_by::end_of_stream;
    if (late_s > longest_pause_s ||
        (!select && !query && classify_command(exchange.command_bits).reply == ReplyKind::epc))
        *this = {};

    d_unbroken_until_s = exchange.command_end_s + 2 * exchange.rtcal_s + slack_s;
    if (select)
        select->target == Select::sl ? note_sl_select(*select) : note_select(*select);
    if (query && exchange.link.known()) {
        const Link& link = exchange.link;
        // The slowest tag's RN16, with 5 % for drift.
        d_unbroken_until_s += (link.reply_delay_s(exchange.rtcal_s) + link.reply_s(16)) /
                              (1 - link.clock_tolerance() - 0.05);
        if (query->session != 0 || query->q != 0)
            forget_selects();
        else if (d_question)
            note_answer(*query, reply);
        else if (query->target == 1 && query->sel == Query::all && reply.type == reply_type::rn16)
            reply.named_epc = checked_frame(d_masks[epc_bank]), reply.named_tid = d_masks[tid_bank];
        else if (query->target == 0 && query->sel == Query::all && !d_answers.empty())
            name_from_answers(reply);
        if (reply.named_epc.empty())
            reply.named_tid.clear();
        else
            reply.type = reply_type::epc;
        if (query->sel == Query::selected)
            name_probed(reply);
    }
    if (cut)
        *this = {};
}

void Addressing::forget_selects()
{
    d_masks = {};
    d_question.reset();
}

void Addressing::note_select(const Select& select)
{
    if (select.target != 0)
        return;
    if (select.action == Select::keep_else_set && !d_masks[epc_bank].empty()) {
        // It only narrows the choice, so what is known stays true.
        return extend(d_masks[select.bank], select);
    }
    if (d_question && select.action == Select::set_else_keep && select.mask.size() == 1 &&
        *d_question == BitQuestion{select.bank, select.pointer, !select.mask[0]}) {
        d_asks_either = true;
        return;
    }
    forget_selects();
    if (select.action == Select::clear_else_set && select.bank == epc_bank && select.pointer == 0)
        d_masks[epc_bank].assign(select.mask.begin(), select.mask.end());
    if (select.action == Select::set_else_clear && select.mask.size() == 1) {
        d_question = {select.bank, select.pointer, select.mask[0] != 0};
        d_at_a = d_asks_either = false;
    }
}

void Addressing::note_sl_select(const Select& select)
{
    if (select.action == Select::keep_else_clear && !d_sl_masks[epc_bank].empty())
        return extend(d_sl_masks[select.bank], select);
    d_sl_masks = {};
    const bool starts_anew =
        select.action == Select::set_else_clear && select.bank == epc_bank && select.pointer == 0;
    if (starts_anew)
        extend(d_sl_masks[epc_bank], select);
    if ((d_sl_is_answerer = starts_anew && select.mask.empty() && !d_answers.empty()))
        use_answers();
}

void Addressing::name_probed(ReplyOutcome& reply) const
{
    if (reply.type == reply_type::none || (d_sl_is_answerer && d_answers.conflicts() > 0))
        return;
    reply.named_epc = d_sl_is_answerer ? d_epc : checked_frame(d_sl_masks[epc_bank]);
    if ((reply.probed = !reply.named_epc.empty()))
        reply.named_tid = d_sl_is_answerer ? d_tid : d_sl_masks[tid_bank];
}

void Addressing::note_answer(const Query& query, ReplyOutcome& reply)
{
    const BitQuestion& question = *d_question;
    const bool answered = is_answered(reply);
    if (query.target == 0)
        d_at_a = answered;
    // Answers from some of the tags say nothing of the one that a later Query reaches.
    if (query.target == 1 && query.sel == Query::all && !d_asks_either &&
        question.address < highest_address) {
        if (std::exchange(d_answers_used, false))
            d_answers = {};
        d_answers.note(question, BitAnswers::outcome(d_at_a, answered));
    }
    const std::string held = std::string(query.target ? " is not " : " is ") + "01"[question.value];
    if (answered)
        reply.asked = std::string(bank_names[question.bank]) + " bit " +
                      std::to_string(question.address) +
                      (!d_asks_either ? held
                       : query.target ? " is missing"
                                      : " exists");
    else
        reply = {.time_s = reply.time_s}; // one of the two Queries is meant to go unanswered
}

void Addressing::use_answers()
{
    if (!std::exchange(d_answers_used, true)) {
        const auto bank = d_answers.words(epc_bank, 0, d_answers.epc_bank_words().value_or(0));
        d_epc = bank ? checked_frame(*bank) : Bits();
        d_tid =
            d_answers.words(tid_bank, 0, d_answers.words_asked(tid_bank), true).value_or(Bits());
    }
}

void Addressing::name_from_answers(ReplyOutcome& reply)
{
    use_answers();
    if (reply.type != reply_type::rn16)
        return;
    if (d_answers.conflicts() > 0 || d_epc.empty()) {
        const std::string_view why =
            d_answers.conflicts() > 0 ? reason::collision : reason::bad_crc;
        reply = {.type = std::string(reply_type::failure),
                 .reason = std::string(why),
                 .time_s = reply.time_s};
        return;
    }
    reply.named_epc = d_epc;
    reply.named_tid = d_tid;
}

} // namespace rfprint
