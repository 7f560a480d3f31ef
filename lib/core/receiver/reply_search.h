// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "reply_fit.h"

#include <rfprint/core/decoder.h>

namespace rfprint
{

struct SearchResult {
    ReplyFit fit;
    Link link;
    bool faint = false;    ///< more like a reply than noise is, short of proof
    bool present = false;  ///< the fit is of a reply, not of noise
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
    SearchResult find(const Exchange& exchange, const Channel& channel,
                      std::span<const float> baseband, const Link& link);
    std::optional<ReplyPreview> preview(const Exchange& exchange, const Channel& channel,
                                        std::span<const float> baseband, int bits);

private:
    struct Job;

    ReplyFit attempt(const Job& job, const LineCode& code, const Preamble& preamble) const;
    ReplyFit best_attempt(const Job& job, const LineCode& code, const SearchArea& area,
                          size_t tries) const;
    SearchResult conclude(const Job& job, ReplyFit fit, const Link& link) const;
    SearchResult find_on_link(const Job& job, const Link& link);
    SearchResult infer_link(const Job& job);

    Effort d_effort;
    Integral d_integral;
};

/// Below this, chips cannot be told apart.
constexpr double fewest_samples_per_chip = 1.15;

} // namespace rfprint
