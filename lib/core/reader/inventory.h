// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "conversation.h"

namespace rfprint
{

/// Where both kinds of inventory report.
struct InventoryLog {
    std::function<void(const TagRead&)> read;
    std::function<void(Slot)> slot;
    std::function<void(const TagRead&)> found; ///< a tag has become known, and is yet to be read
};

TagRead read_of(BitView epc_reply, const Answer& answer);
/// What an error code in a tag's reply means.
std::string describe_error(uint32_t code);

/// Gen2's own inventory, with each tag's TID and other memory if they are wanted. It adapts Q, and
/// once every tag has been read it turns to the other inventoried flag, so that all are read again.
class Inventory : public Conversation
{
public:
    Inventory(const ReaderSettings& settings, InventoryLog log);

    int q() const { return d_q; }
    void restart() override;
    /// Whether every tag has just had its turn, so that other Selects may come now.
    bool is_at_rest() const { return d_pass_over && is_idle(); }
    /// After those, which leave every tag at A in session 0.
    void resume();
    /// While tags are probed, each read has its TID read anew.
    void set_probing(bool probing) { d_probing = probing; }

private:
    void begin(const Moment& moment) override;
    Bits open_slot();
    void close_slot(Slot outcome, bool gave_epc);
    void read_tid(uint32_t handle);
    void read_memory(uint32_t handle);
    void note_epc(const Answer& answer, bool wants_memory);
    void report();

    const ReaderSettings d_settings;
    const InventoryLog d_log;
    std::optional<TagRead> d_read; ///< whose memory is being read
    int d_q;
    double d_exact_q;
    int d_slots_left = 0, d_read_this_pass = 0, d_fruitless_rounds = 0;
    unsigned d_rounds = 0;
    std::optional<TagRead> d_last; ///< with its TID, while it is the only tag and keeps answering
    double d_tid_read_s = 0;
    bool d_probing = false, d_pass_over = false, d_target = false, d_tags_left = false,
         d_round_fruitful = false;
};

} // namespace rfprint
