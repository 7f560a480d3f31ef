// SPDX-License-Identifier: GPL-3.0-or-later
#include "search_group.h"

namespace rfprint
{
namespace
{

/// Until the PC is known: the stored CRC, the PC and a 96-bit EPC.
constexpr uint32_t usual_epc_bank_words = 8;

} // namespace

std::optional<BitQuestion> SearchGroup::next_question(std::span<const MemoryRange> ranges) const
{
    using enum BitAnswers::Outcome;
    const auto is_open = [&](const BitQuestion& question) {
        const BitAnswers::Outcome outcome = answers.of(question);
        return (outcome == silence || outcome == both) && !in_flight.contains(question);
    };
    // The stored CRC comes first, and almost always differs between tags, so groups split early.
    const uint32_t epc_bits = 16 * answers.epc_bank_words().value_or(usual_epc_bank_words);
    for (uint32_t address = 0; address < epc_bits; ++address)
        if (const BitQuestion question{gen2::epc_bank, address, true}; is_open(question))
            return question;
    for (const auto& [bank, first, words] : ranges)
        for (uint32_t word = first; word < first + words && !answers.lacks(bank, word); ++word) {
            // A word of zeros and no word at all differ only when asked the other way.
            if (const BitQuestion question{bank, 16 * word, false}; is_open(question))
                return question;
            for (uint32_t address = 16 * word; address < 16 * word + 16; ++address)
                if (const BitQuestion question{bank, address, true}; is_open(question))
                    return question;
        }
    return std::nullopt;
}

std::optional<TagMemory> SearchGroup::candidate(std::span<const MemoryRange> ranges) const
{
    TagMemory memory;
    const auto add = [&](const MemoryRange& range) {
        const std::optional<Bits> bits = answers.words(range.bank, range.first, range.words);
        memory.push_back(bits.value_or(Bits()));
        return bits.has_value();
    };
    const std::optional<uint32_t> epc_words = answers.epc_bank_words();
    bool whole = epc_words && add({gen2::epc_bank, 0, *epc_words});
    for (const MemoryRange& range : ranges)
        whole = whole && add(range);
    return whole ? std::optional(memory) : std::nullopt;
}

} // namespace rfprint
