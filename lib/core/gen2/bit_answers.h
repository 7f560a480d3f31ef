// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/reply.h>

#include <rfprint/core/codec.h>

#include <array>
#include <map>

namespace rfprint
{

/// A question on one bit of memory is a Select that sends the tags which hold `value` there to A in
/// session 0 and all others to B, and then a Query for each. A tag that is there always answers one
/// of the two, so silence says nothing about the bit.
struct BitQuestion {
    uint32_t bank, address;
    bool value;

    auto operator<=>(const BitQuestion&) const = default;
};

/// Whether some tag answered in a slot, alone or not.
bool is_answered(const ReplyOutcome& reply);

/// Puts memory together from the answers to such questions.
class BitAnswers
{
public:
    enum class Outcome { silence, holds, differs, both };

    static Outcome outcome(bool at_a, bool at_b) { return static_cast<Outcome>(at_a + 2 * at_b); }

    /// A later answer replaces an earlier one.
    void note(const BitQuestion& question, Outcome outcome) { d_outcomes[question] = outcome; }
    Outcome of(const BitQuestion& question) const;
    void forget(uint32_t bank);
    bool empty() const { return d_outcomes.empty(); }
    /// How many bits were answered both ways at once, as by different tags.
    int conflicts() const;
    /// How many of a bank's first words were asked about.
    uint32_t words_asked(uint32_t bank) const;

    std::optional<bool> bit(uint32_t bank, uint32_t address) const;
    /// Whether the tag is known to have no such word: its first bit is neither 0 nor 1.
    bool lacks(uint32_t bank, uint32_t word) const;
    /// Up to `count` words, or as many as the bank has. Nothing while any of them is in doubt, or
    /// with `twice`, has not been asked for both ways.
    std::optional<Bits> words(uint32_t bank, uint32_t first, uint32_t count,
                              bool twice = false) const;
    /// The words of the EPC bank that the PC says are in use, once it is known.
    std::optional<uint32_t> epc_bank_words() const;

private:
    std::map<BitQuestion, Outcome> d_outcomes;
};

} // namespace rfprint
