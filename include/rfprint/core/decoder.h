// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/demodulator.h>
#include <rfprint/core/reply.h>

#include <memory>
#include <optional>

namespace rfprint
{

enum class Effort {
    thorough,
    prompt, ///< one hypothesis only, for a reader that has to answer within T2
};

/// What the preamble and first bits of a reply tell of the rest.
struct ReplyPreview {
    double time_s, blf_hz;
    Bits bits;
    bool sure = false; ///< that it is a reply, and not noise
};

/// Finds a reply's two levels, clock and bits in the baseband, or the reason that there is none.
/// Give it exchanges in order: it remembers an inferred link, how the last slot ended, and what
/// Selects have asked.
class Decoder
{
public:
    explicit Decoder(Effort effort = Effort::thorough);
    ~Decoder();

    ReplyOutcome decode(const Exchange& exchange, const Channel& channel,
                        std::span<const float> baseband);
    /// From this many bits. Nothing if they have not all arrived. The link must be known.
    std::optional<ReplyPreview> preview(const Exchange& exchange, const Channel& channel,
                                        std::span<const float> baseband, int bits);

private:
    class Impl;
    std::unique_ptr<Impl> d_impl;
};

} // namespace rfprint
