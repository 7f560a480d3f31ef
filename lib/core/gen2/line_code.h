// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/bits.h>
#include <rfprint/core/link.h>

#include <array>

namespace rfprint
{

/// A way to leave the likeliest bit sequence and rejoin it.
struct Detour {
    float cost;      ///< loss of correlation, in units of the cell values
    int first, last; ///< detours whose spans are apart can be taken together
    std::vector<int> flipped_bits;
};

struct Decision {
    Bits bits;
    std::vector<float> margins;   ///< the cost of every detour
    std::vector<Detour> cheapest; ///< in order of cost
};

/// Correlating with chips is a weighted sum of the signal's integral at their edges.
struct WeightedEdges {
    /// Miller-8's preamble is the longest row of chips that is searched for.
    static constexpr size_t most = 161;

    WeightedEdges() = default;
    explicit WeightedEdges(std::span<const int8_t> chips);

    int count = 0;
    std::array<float, most> chip_numbers, weights;
};

/// FM0 and Miller, both seen as a row of cells. A cell is a burst of alternating chips whose sign
/// carries the data: half a bit in Miller, and in FM0 the two chips around a bit boundary, which
/// always differ. Cells have no DC, and one tracker serves every code.
class LineCode
{
public:
    LineCode(int miller, bool pilot);

    int miller() const { return d_miller; }
    int chips_per_cell() const { return d_miller == 1 ? 2 : d_miller; }
    /// FM0's first cell starts one chip into the preamble.
    int first_cell_chip() const { return d_miller == 1 ? 1 : 0; }
    /// Miller's long pilot adds little to the search but time, so it is passed over.
    int skipped_chips() const { return d_skipped_chips; }

    std::span<const int8_t> preamble_chips() const { return d_preamble_chips; }
    const WeightedEdges& preamble_edges() const { return d_preamble_edges; }
    /// 0 stands for FM0's violation.
    std::span<const int8_t> preamble_cells() const { return d_preamble_cells; }

    /// The cells from the preamble's first to the last that bears on a reply of this length.
    int cells_for(int bits) const
    {
        return d_preamble_cells.size() + (d_miller == 1 ? bits : 2 * bits + 2);
    }
    /// Every chip sent, from the first of the pilot to the end of the dummy bit.
    int chips_for(int bits) const
    {
        return d_skipped_chips + d_preamble_chips.size() + 2 * d_miller * (bits + 1);
    }

    /// The maximum-likelihood bits, from values of at least `cells_for(bits)` cells.
    Bits decide(std::span<const float> cells, int bits) const;
    /// The same, with the runners-up.
    Decision decide_with_detours(std::span<const float> cells, int bits, size_t detours) const;
    /// The sign of each of those cells.
    std::vector<int8_t> encode(BitView bits) const;
    /// Every chip that a tag sends for these bits.
    std::vector<int8_t> chips(BitView bits) const;

private:
    int d_miller, d_skipped_chips = 0;
    std::vector<int8_t> d_preamble_chips, d_preamble_cells;
    WeightedEdges d_preamble_edges;
};

/// The shared instance for these settings.
const LineCode& line_code(int miller, bool pilot);

} // namespace rfprint
