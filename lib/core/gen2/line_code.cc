// SPDX-License-Identifier: GPL-3.0-or-later
#include "line_code.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace rfprint
{
namespace
{

/// A Miller state is the last bit and the sign of its second half.
struct MillerState {
    int bit, sign;

    static MillerState of(int index) { return {index >> 1, index & 1 ? 1 : -1}; }
    int index() const { return bit << 1 | (sign > 0); }
    /// The phase flips between two zeros, and in the middle of a one.
    int first_half(int next) const { return bit == 0 && next == 0 ? -sign : sign; }
    MillerState after(int next) const
    {
        return {next, next ? -first_half(next) : first_half(next)};
    }
};

constexpr MillerState after_miller_preamble{1, 1};

/// Viterbi's algorithm over the data and the dummy 1.
class MillerTrellis
{
public:
    MillerTrellis(std::span<const float> halves, int bits) : d_steps(bits + 1)
    {
        constexpr float impossible = -1e30f;
        std::array<float, 4> scores;
        scores.fill(impossible);
        scores[after_miller_preamble.index()] = 0;
        for (int k = 0; k <= bits; ++k) {
            std::array<float, 4> next;
            for (int to = 0; to < 4; ++to) {
                const auto [bit, sign] = MillerState::of(to);
                const float gain = sign * (halves[2 * k + 1] + (bit ? -1 : 1) * halves[2 * k]);
                const float zero = scores[predecessor(to, 0)], one = scores[predecessor(to, 1)];
                d_steps[k][to] = one - zero;
                next[to] = std::max(zero, one) + gain;
            }
            const float best = *std::max_element(next.begin(), next.end());
            for (int to = 0; to < 4; ++to)
                scores[to] = next[to] - best;
        }
        d_final_margin = std::abs(scores[3] - scores[2]);
        d_path.resize(bits + 1);
        d_path[bits] = scores[3] > scores[2] ? 3 : 2;
        for (int k = bits; k > 0; --k)
            d_path[k - 1] = survivor(k, d_path[k]);
    }

    Bits bits() const
    {
        Bits bits(d_path.size() - 1);
        for (size_t k = 0; k < bits.size(); ++k)
            bits[k] = d_path[k] >> 1;
        return bits;
    }

    /// By how much the path beat the one that merges into it just after bit k.
    float margin(size_t k) const
    {
        return k + 1 == d_path.size() ? d_final_margin : std::abs(d_steps[k + 1][d_path[k + 1]]);
    }

    Detour detour(int k) const
    {
        Detour detour{margin(k), k, k, {}};
        const bool last = k + 1 == std::ssize(d_path);
        int state = last ? d_path[k] ^ 1 : predecessor(d_path[k + 1], !(d_path[k] >> 1));
        for (; k >= 0 && state != d_path[k]; state = survivor(k--, state)) {
            if ((state ^ d_path[k]) >> 1)
                detour.flipped_bits.push_back(k);
            detour.first = k;
        }
        return detour;
    }

private:
    static int predecessor(int to, int previous_bit)
    {
        const MillerState target = MillerState::of(to), guess{previous_bit, 1};
        return MillerState{previous_bit, guess.after(target.bit).sign * target.sign}.index();
    }
    int survivor(int k, int state) const { return predecessor(state, d_steps[k][state] > 0); }

    std::vector<std::array<float, 4>> d_steps; ///< lead of the predecessor whose bit is 1
    std::vector<int> d_path;
    float d_final_margin;
};

} // namespace

WeightedEdges::WeightedEdges(std::span<const int8_t> chips)
{
    for (int k = 0; k <= std::ssize(chips); ++k)
        if (const int weight = (k ? chips[k - 1] : 0) - (k < std::ssize(chips) ? chips[k] : 0))
            chip_numbers[count] = k, weights[count++] = weight;
}

LineCode::LineCode(int miller, bool pilot) : d_miller(miller)
{
    if (miller == 1) {
        for (int k = 0; pilot && k < 12; ++k)
            d_preamble_chips.insert(d_preamble_chips.end(), {1, -1});
        for (int chip : {1, 1, -1, 1, -1, -1, 1, -1, -1, -1, 1, 1})
            d_preamble_chips.push_back(chip);
        for (size_t k = 1; k + 1 < d_preamble_chips.size(); k += 2)
            d_preamble_cells.push_back((d_preamble_chips[k] - d_preamble_chips[k + 1]) / 2);
        d_preamble_cells.push_back(1); // the data always starts low
        d_preamble_edges = WeightedEdges(d_preamble_chips);
        return;
    }
    d_skipped_chips = pilot ? 12 * 2 * miller : 0;
    d_preamble_cells.assign(8, 1);
    MillerState state{1, 1};
    for (int bit : {0, 1, 0, 1, 1, 1}) {
        d_preamble_cells.push_back(state.first_half(bit));
        state = state.after(bit);
        d_preamble_cells.push_back(state.sign);
    }
    for (int sign : d_preamble_cells)
        for (int chip = 0; chip < miller; ++chip)
            d_preamble_chips.push_back(chip % 2 ? -sign : sign);
    d_preamble_edges = WeightedEdges(d_preamble_chips);
}

Bits LineCode::decide(std::span<const float> cells, int bits) const
{
    const auto data = cells.subspan(d_preamble_cells.size());
    if (d_miller > 1)
        return MillerTrellis(data, bits).bits();
    // FM0's cells are independent, so their signs are the likeliest sequence. A 1 changes the sign.
    Bits decided(bits);
    decided[0] = data[0] < 0;
    for (int k = 1; k < bits; ++k)
        decided[k] = (data[k] < 0) != (data[k - 1] < 0);
    return decided;
}

Decision LineCode::decide_with_detours(std::span<const float> cells, int bits, size_t detours) const
{
    const auto data = cells.subspan(d_preamble_cells.size());
    const auto collect = [&](Bits decided, int count, auto&& margin, auto&& detour) {
        Decision decision{std::move(decided), std::vector<float>(count), {}};
        std::vector<int> order(count);
        for (int k = 0; k < count; ++k)
            decision.margins[order[k] = k] = margin(k);
        const auto kept = order.begin() + std::min<size_t>(detours, count);
        std::partial_sort(order.begin(), kept, order.end(),
                          [&](int a, int b) { return decision.margins[a] < decision.margins[b]; });
        std::transform(order.begin(), kept, std::back_inserter(decision.cheapest), detour);
        return decision;
    };
    if (d_miller > 1) {
        const MillerTrellis trellis(data, bits);
        return collect(
            trellis.bits(), bits + 1, [&](int k) { return trellis.margin(k); },
            [&](int k) { return trellis.detour(k); });
    }
    const auto margin = [&](int k) { return 2 * std::abs(data[k]); };
    return collect(decide(cells, bits), bits, margin, [&](int k) {
        return Detour{margin(k), k, k, k + 1 < bits ? std::vector{k, k + 1} : std::vector{k}};
    });
}

std::vector<int8_t> LineCode::encode(BitView bits) const
{
    std::vector<int8_t> signs(cells_for(bits.size()));
    int8_t* next = std::copy(d_preamble_cells.begin(), d_preamble_cells.end(), signs.data());
    if (d_miller == 1) {
        int low = 0;
        for (uint8_t bit : bits)
            *next++ = 1 - 2 * (low ^= bit);
        return signs;
    }
    MillerState state = after_miller_preamble;
    for (size_t k = 0; k <= bits.size(); ++k) {
        const int bit = k < bits.size() ? bits[k] : 1;
        *next++ = state.first_half(bit);
        state = state.after(bit);
        *next++ = state.sign;
    }
    return signs;
}

std::vector<int8_t> LineCode::chips(BitView bits) const
{
    std::vector<int8_t> all;
    for (int k = 0; k < d_skipped_chips; ++k)
        all.push_back(k % 2 ? -1 : 1);
    all.insert(all.end(), d_preamble_chips.begin(), d_preamble_chips.end());
    const std::vector<int8_t> signs = encode(bits);
    if (d_miller == 1)
        all.push_back(-1); // the second half of the preamble's last cell
    for (size_t cell = d_preamble_cells.size(); cell < signs.size(); ++cell)
        for (int k = 0; k < chips_per_cell(); ++k)
            all.push_back(k % 2 ? -signs[cell] : signs[cell]);
    if (d_miller == 1)
        all.push_back(all.back()); // the dummy 1
    return all;
}

const LineCode& line_code(int miller, bool pilot)
{
    static const LineCode codes[4][2] = {{{1, false}, {1, true}},
                                         {{2, false}, {2, true}},
                                         {{4, false}, {4, true}},
                                         {{8, false}, {8, true}}};
    return codes[std::countr_zero(static_cast<unsigned>(miller))][pilot];
}

} // namespace rfprint
