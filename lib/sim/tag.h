// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "random.h"

#include <rfprint/sim/air.h>

#include <array>

namespace rfprint::sim
{

struct TagReply {
    Bits bits;            ///< empty for silence
    double writing_s = 0; ///< for a delayed reply, the time that it takes beyond T1
};

/// A tag's side of Gen2: selection, inventory, and reading and writing its memory.
class TagLogic
{
public:
    explicit TagLogic(const TagSpec& spec);

    TagReply answer(const Exchange& command, Random& random);
    /// The next command must start within T2 of this.
    void note_reply_end(double seconds, double blf_hz);
    void set_powered(bool powered, double now_s);

private:
    enum class State { ready, arbitrate, reply, acknowledged, open, secured };

    void set_flag(unsigned target, bool set, double now_s);
    void select(const gen2::Select& command, double now_s);
    Bits query(const gen2::Query& command, double now_s, Random& random);
    bool joins_next_slot(unsigned session, double now_s);
    Bits draw_slot(Random& random);
    Bits reply_if_due(Random& random);

    TagReply access(BitView bits, Random& random);
    Bits check_password(uint32_t half);
    Bits read(const gen2::Read& command) const;
    Bits write(uint32_t bank, uint32_t address, uint32_t word);
    uint32_t password() const;
    Bits epc_reply() const;
    bool singulated() const { return d_state >= State::acknowledged; }

    std::array<Bits, 4> d_banks;
    bool d_locked;
    State d_state = State::ready;
    /// The four inventoried flags, set for A, and then SL.
    std::array<bool, 5> d_flags{true, true, true, true, false};
    bool d_powered = false;
    double d_power_changed_s = 0, d_s1_cleared_s = 0, d_deadline_s = 0;
    unsigned d_session = 0, d_q = 0, d_slot = 0;
    uint32_t d_rn16 = 0;                 ///< or the handle, once open
    std::optional<uint32_t> d_cover;     ///< from a Req_RN, for the next command only
    std::optional<uint32_t> d_high_half; ///< of a password
};

} // namespace rfprint::sim
