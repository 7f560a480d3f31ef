// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "reading.h"

#include <rfprint/core/decoder.h>

namespace rfprint
{

struct Finding {
    Reading reading;
    Link link;
    bool faint = false;    ///< more like a reply than noise is, short of proof
    bool present = false;  ///< the reading is of a reply, not of noise
    bool accepted = false; ///< and its bits passed what checks they have
    bool repaired = false;
};

/// Looks for the reply in one window: first where Gen2 says it is and the quickest way, then, only
/// if that fails, with more hypotheses, a refined clock and a repair under the CRC.
class ReplySearch
{
public:
    explicit ReplySearch(Effort effort) : d_effort(effort) {}

    /// `link` is unknown if it has to be inferred.
    Finding find(const Exchange& exchange, const Channel& channel, std::span<const float> baseband,
                 const Link& link);
    std::optional<Glimpse> glimpse(const Exchange& exchange, const Channel& channel,
                                   std::span<const float> baseband, int bits);

private:
    struct Job;

    Reading attempt(const Job& job, const LineCode& code, const Preamble& preamble) const;
    Reading best_attempt(const Job& job, const LineCode& code, const SearchArea& area,
                         size_t tries) const;
    Finding conclude(const Job& job, Reading reading, const Link& link) const;
    Finding find_on_link(const Job& job, const Link& link);
    Finding infer_link(const Job& job);

    Effort d_effort;
    Integral d_integral;
};

/// Below this, chips cannot be told apart.
constexpr double fewest_samples_per_chip = 1.15;

} // namespace rfprint
