// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/gen2/bit_answers.h"

#include <set>

namespace rfprint
{

/// Words of memory that are wanted of each tag, beside its EPC.
struct MemoryRange {
    uint32_t bank, first, words;
};

/// What one tag holds: its EPC bank from the stored CRC on, and then each range.
using TagMemory = std::vector<Bits>;

/// Tags that are not known yet and that some Selects set apart, with what they have answered. It is
/// asked bit by bit until it proves to be one tag, or is split where its tags differ.
struct SearchGroup {
    std::vector<Bits> selects; ///< assert SL in these tags alone
    BitAnswers answers;
    std::set<BitQuestion> in_flight;
    bool awake = false; ///< it answered when last asked
    bool busy = false;  ///< a call or a confirmation is on the air
    bool done = false;
    bool weak = false; ///< too much so for the brisk link
    int silences = 0, failures = 0;
    double answered_s = 0; ///< when it last did, or was made

    /// Nothing while all that is left to ask is on the air.
    std::optional<BitQuestion> next_question(std::span<const MemoryRange> ranges) const;
    /// Once every bit has an answer. The CRC has not been checked.
    std::optional<TagMemory> candidate(std::span<const MemoryRange> ranges) const;
};

} // namespace rfprint
