// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "inventory.h"
#include "search_group.h"

#include <deque>

namespace rfprint
{

/// An inventory by Select and Query alone, in which nothing has to be answered in time.
///
/// Unknown tags are asked for their memory bit by bit, and what they say is confirmed by whole
/// masks. Known tags are visited in turn: masks leave one tag to answer, and each RN16 is a read.
/// Steps are sent without waiting, so the loop's length costs only a few round trips for each tag.
class MaskInventory : public Procedure
{
public:
    static constexpr size_t most_tags = 256;

    MaskInventory(const ReaderSettings& settings, InventoryLog log);

    Steps next(const Moment& moment) override;
    void restart() override;
    /// Whether other Selects may come now.
    bool is_at_rest() const { return d_queue.empty() && !is_searching(); }

private:
    struct KnownTag {
        TagMemory memory;
        double answered_s;
        bool present = true;
    };
    using Group = std::shared_ptr<SearchGroup>;
    using Verdicts = std::function<void(std::span<const Answer>)>;

    void plan();
    bool is_searching() const;
    void start_searches(bool at_once);
    bool advance(const Group& group);
    const Signalling& link_for(const SearchGroup& group) const
    {
        return group.weak ? d_reading : d_asking;
    }
    void select(const Group& group);
    void call(const Group& group);
    void ask(const Group& group, const BitQuestion& question);
    void take(const Group& group, const BitQuestion& question, BitAnswers::Outcome outcome);
    void split(SearchGroup& group, const BitQuestion& question);
    void confirm(const Group& group, const TagMemory& memory);
    void fail(SearchGroup& group, std::optional<uint32_t> bank);
    void visit(const std::shared_ptr<KnownTag>& tag, int reads);
    TagRead read_from(const TagMemory& memory, const Answer& answer) const;
    /// `then` gets every step's answer, or none if any command was lost.
    void queue(Steps steps, Verdicts then = {});

    const ReaderSettings d_settings;
    const InventoryLog d_log;
    const Signalling d_reading, d_asking;
    std::vector<MemoryRange> d_ranges;
    std::deque<Steps> d_queue;
    std::vector<Group> d_groups;
    Group d_selected;
    std::vector<std::shared_ptr<KnownTag>> d_known;
    double d_now_s = 0, d_selected_s = 0, d_visited_s = 0;
    bool d_has_searched = false;
};

} // namespace rfprint
