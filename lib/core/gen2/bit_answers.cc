// SPDX-License-Identifier: GPL-3.0-or-later
#include "bit_answers.h"

#include <algorithm>

namespace rfprint
{

bool is_answered(const ReplyOutcome& reply)
{
    return reply.decoded() || reply.reason == reason::collision;
}

BitAnswers::Outcome BitAnswers::of(const BitQuestion& question) const
{
    const auto found = d_outcomes.find(question);
    return found == d_outcomes.end() ? Outcome::silence : found->second;
}

void BitAnswers::forget(uint32_t bank)
{
    std::erase_if(d_outcomes, [bank](const auto& entry) { return entry.first.bank == bank; });
}

int BitAnswers::conflicts() const
{
    return std::ranges::count_if(d_outcomes,
                                 [](const auto& entry) { return entry.second == Outcome::both; });
}

uint32_t BitAnswers::words_asked(uint32_t bank) const
{
    const auto after = d_outcomes.lower_bound({bank + 1, 0, false});
    return after != d_outcomes.begin() && std::prev(after)->first.bank == bank
               ? std::prev(after)->first.address / 16 + 1
               : 0;
}

std::optional<bool> BitAnswers::bit(uint32_t bank, uint32_t address) const
{
    const Outcome zero = of({bank, address, false}), one = of({bank, address, true});
    const bool is_one = one == Outcome::holds || zero == Outcome::differs;
    const bool is_zero = zero == Outcome::holds || one == Outcome::differs;
    if (is_one == is_zero || zero == Outcome::both || one == Outcome::both)
        return std::nullopt;
    return is_one;
}

bool BitAnswers::lacks(uint32_t bank, uint32_t word) const
{
    return of({bank, 16 * word, false}) == Outcome::differs &&
           of({bank, 16 * word, true}) == Outcome::differs;
}

std::optional<Bits> BitAnswers::words(uint32_t bank, uint32_t first, uint32_t count,
                                      bool twice) const
{
    Bits bits;
    for (uint32_t word = first; word < first + count && !lacks(bank, word); ++word) {
        // Memory that is not there differs from everything, so some bit has to be held.
        bool exists = bank == gen2::epc_bank;
        for (uint32_t address = 16 * word; address < 16 * word + 16; ++address) {
            const std::optional<bool> value = bit(bank, address);
            const bool held = value && of({bank, address, *value}) == Outcome::holds;
            if (!value || (twice && !(held && of({bank, address, !*value}) == Outcome::differs)))
                return std::nullopt;
            exists |= held;
            bits.push_back(*value);
        }
        if (!exists)
            return std::nullopt;
    }
    return bits;
}

std::optional<uint32_t> BitAnswers::epc_bank_words() const
{
    Bits length;
    for (uint32_t address = gen2::pc_address; address < gen2::pc_address + 5; ++address) {
        const std::optional<bool> value = bit(gen2::epc_bank, address);
        if (!value)
            return std::nullopt;
        length.push_back(*value);
    }
    return gen2::epc_address / 16 + gen2::epc_words(length);
}

} // namespace rfprint
