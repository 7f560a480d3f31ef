// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "conversation.h"

#include <map>
#include <set>

namespace rfprint
{

/// Writes words to one tag. It first makes sure that the tag is alone, and ends by reading back.
/// After a hop or a fault it finds the same tag again, and goes on from what that then holds.
class Writing : public Conversation
{
public:
    Writing(const WriteRequest& request, const ReaderSettings& settings, double now_s);

    /// The longest loop on which any link lets it work.
    static double longest_loop_s(const ReaderSettings& settings);

    /// Gives up if nothing has been gained for too long.
    void check_time(double now_s, double round_trip_s);
    void give_up(std::string problem);
    const std::optional<WriteResult>& result() const { return d_result; }

private:
    void begin(const Moment& moment) override;
    void open(std::vector<Bits> selects, std::function<void(Slot, std::optional<uint32_t>)> after);
    void count_tags();
    void look_for_another(int looks);
    void once_sure(std::function<void()> then);
    void note_crowd();

    std::vector<Bits> selects_for_our_tag() const;
    Bits epc_bank_now() const;
    void open_session();
    void read_back(uint32_t handle);
    void write_next(uint32_t handle);
    uint32_t password() const;
    uint32_t word(const Bits& words, uint32_t address) const;
    void finish(std::string problem);

    const WriteRequest d_request;
    const ReaderSettings d_settings;
    const uint32_t d_bank, d_first;
    std::optional<WriteResult> d_result;
    double d_now_s, d_progress_s;
    std::string d_obstacle = "no tag answers";

    Bits d_heard;            ///< the latest reply to ACK
    Bits d_epc_reply, d_tid; ///< of our tag, before anything was written
    int d_lone_counts = 0, d_crowded_counts = 0, d_refusals = 0, d_writes = 0;
    Bits d_wanted, d_was, d_now; ///< the words from `d_first` on
    std::set<uint32_t> d_unsure;
    std::map<uint32_t, int> d_tries;
};

} // namespace rfprint
