#pragma once

#include "random.h"

#include <rfprint/sim/air.h>

#include <array>

namespace rfprint::sim
{

/// A tag's side of Gen2: inventory, selection and reading.
class TagLogic
{
public:
    explicit TagLogic(const TagSpec& spec);

    /// The reply to this command; empty for none.
    Bits answer(const Exchange& command, Random& random);
    /// The next command must start within T2 of this.
    void note_reply_end(double seconds, double blf_hz);
    void lose_power();

private:
    enum class State { ready, arbitrate, reply, acknowledged, open };

    Bits query(BitView bits, Random& random);
    Bits next_slot(BitView bits, bool adjust, Random& random);
    Bits read(BitView bits) const;
    void select(BitView bits);
    Bits draw_slot(Random& random);
    Bits reply_if_due(Random& random);
    bool singulated() const { return d_state == State::acknowledged || d_state == State::open; }

    std::array<Bits, 4> d_banks; ///< reserved, EPC, TID, user
    State d_state = State::ready;
    std::array<bool, 4> d_inventoried{};
    bool d_selected = false;
    unsigned d_session = 0, d_q = 0, d_slot = 0;
    Bits d_rn16; ///< or the handle, once open
    double d_deadline_s = 0;
};

} // namespace rfprint::sim
