// SPDX-License-Identifier: GPL-3.0-or-later
#include "repair.h"

#include <algorithm>
#include <cmath>

namespace rfprint
{
namespace
{

// Each wrong candidate passes the CRC once in 2^15 tries (FM0's errors come in pairs, which wastes
// the parity factor). A try gains the candidate's probability and risks that of all the untried
// ones, so the search stops where the one falls below this share of the other. At the worst SNR
// that makes 3.5 wrong tries a reply. The floor keeps hopeless replies, and noise, from being
// tried.
constexpr double least_odds = 0.09;
constexpr double probability_floor = 0.001;

/// The PC begins with the EPC's length in words.
constexpr int length_bits = 5;

uint32_t syndrome_of(BitView bits, bool has_pc)
{
    const uint32_t words = (bits.size() - 32) / 16;
    return crc16_syndrome(bits) | (has_pc ? (to_number(bits.first(length_bits)) ^ words) << 16 : 0);
}

struct Candidate {
    double probability;
    uint32_t detours, syndrome;
};

bool overlaps(const Detour& detour, std::span<const Detour> all, uint32_t taken)
{
    for (size_t i = 0; i < all.size(); ++i)
        if (taken >> i & 1 && all[i].first <= detour.last && detour.first <= all[i].last)
            return true;
    return false;
}

} // namespace

int announced_length(BitView bits)
{
    return 32 + 16 * to_number(bits.first(length_bits));
}

bool frame_ok(BitView bits, bool has_pc)
{
    return syndrome_of(bits, has_pc) == 0;
}

std::optional<Bits> checked_bits(const Decision& decision, float nats_per_cost, bool has_pc)
{
    double likeliest = 1;
    for (float margin : decision.margins)
        // Beyond this, a detour takes under a hundred-thousandth of the probability.
        if (margin * nats_per_cost < 12)
            likeliest /= 1 + std::exp(-margin * nats_per_cost);
    if (!(likeliest >= probability_floor))
        return std::nullopt;

    const std::vector<uint16_t> flip_syndromes = crc16_flip_syndromes(decision.bits.size());
    std::vector<Candidate> candidates{{likeliest, 0, syndrome_of(decision.bits, has_pc)}};
    for (size_t i = 0; i < decision.cheapest.size(); ++i) {
        const Detour& detour = decision.cheapest[i];
        uint32_t change = 0;
        for (int bit : detour.flipped_bits)
            change ^= flip_syndromes[bit] |
                      (has_pc && bit < length_bits ? 1u << (16 + length_bits - 1 - bit) : 0);
        const double odds = std::exp(-detour.cost * nats_per_cost);
        for (size_t known = candidates.size(), k = 0; k < known; ++k) {
            const Candidate base = candidates[k];
            if (base.probability * odds >= probability_floor &&
                !overlaps(detour, decision.cheapest, base.detours))
                candidates.push_back(
                    {base.probability * odds, base.detours | 1u << i, base.syndrome ^ change});
        }
    }
    std::sort(candidates.begin(), candidates.end(),
              [](const Candidate& a, const Candidate& b) { return a.probability > b.probability; });

    double untried = 1;
    for (const Candidate& candidate : candidates) {
        untried -= candidate.probability;
        if (candidate.probability < least_odds * untried)
            break;
        if (candidate.syndrome)
            continue;
        Bits bits = decision.bits;
        for (size_t i = 0; i < decision.cheapest.size(); ++i)
            if (candidate.detours >> i & 1)
                for (int bit : decision.cheapest[i].flipped_bits)
                    bits[bit] ^= 1;
        return bits;
    }
    return std::nullopt;
}

} // namespace rfprint
