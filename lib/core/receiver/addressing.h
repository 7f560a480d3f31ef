// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/gen2/bit_answers.h"

#include <rfprint/core/exchange.h>

namespace rfprint
{

/// Learns from Selects which tag an RN16 comes from, where the reader sends no ACK. That is known
/// in two ways: masks that cover a whole EPC bank, stored CRC included, have left only that tag in
/// session 0's B; or the one tag in the field has answered a question on each of those bits.
/// The same two ways, by SL, name a tag that is being probed.
class Addressing
{
public:
    /// Give it every exchange, in order. An RN16 whose tag is known becomes a read of its EPC.
    void interpret(const Exchange& exchange, ReplyOutcome& reply);

private:
    void forget_selects();
    void note_select(const gen2::Select& select);
    void note_answer(const gen2::Query& query, ReplyOutcome& reply);
    void note_sl_select(const gen2::Select& select);
    void use_answers();
    void name_from_answers(ReplyOutcome& reply);
    void name_probed(ReplyOutcome& reply) const;

    double d_unbroken_until_s = 0;     ///< a command that comes later may follow one that we missed
    using Masks = std::array<Bits, 4>; ///< for each bank, from its start
    Masks d_masks, d_sl_masks;
    bool d_sl_is_answerer = false; ///< every tag has SL, and the one there is has answered
    std::optional<BitQuestion> d_question;
    bool d_asks_either = false, d_at_a = false, d_answers_used = false;
    BitAnswers d_answers;
    Bits d_epc, d_tid; ///< from those answers
};

} // namespace rfprint
