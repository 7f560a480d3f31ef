// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "step.h"

#include <rfprint/core/receiver.h>

namespace rfprint
{

/// Follows the reply to one command while it comes in. Times are on the received samples' clock.
class ReplyListener
{
public:
    explicit ReplyListener(Gate& gate) : d_gate(gate) {}

    /// `exchange` is the step's command, as the gate heard it.
    void begin(const Exchange& exchange, const Step& step);
    /// Looks at what has arrived. True once the reply is all there, or there is none.
    bool is_complete(int64_t now);
    /// When that will be, as far as is known.
    double complete_s() const;
    Answer answer(Samples window);
    Answer answer() { return answer(d_gate.open_window(d_exchange.start_offset, d_due)); }

    /// Looks for the start of a reply now. False if it should have shown, and has not.
    bool may_be_answering(int64_t now);
    bool has_seen_reply() const { return d_seen; }
    bool knows_length() const { return d_seen || d_kind == ReplyKind::rn16; }
    /// Until a reply has shown, this is for the fastest tag.
    double t2_after_s(double cycles) const;
    /// Bit `index` of the reply, or a guess if it has not arrived.
    bool early_bit(int index, int64_t now);

    ReplyKind kind() const { return d_kind; }
    /// After `answer`.
    double reply_end_s() const { return d_reply_end_s; }

private:
    double end_s(const ReplyPreview& tag, int bits) const;
    ReplyPreview tag_at_speed(double speed) const;
    bool look(int bits, int64_t until);
    void await(int bits, int known);

    Gate& d_gate;
    WindowReader d_prompt{Projection::coherent, Effort::prompt}, d_thorough{Projection::coherent};
    Exchange d_exchange;
    ReplyKind d_kind = ReplyKind::none;
    bool d_urgent = false, d_seen = false;
    ReplyPreview d_tag{};
    int d_reply_bits = 0, d_awaited_bits = 0;
    int64_t d_due = 0;
    double d_reply_end_s = 0;
};

} // namespace rfprint
