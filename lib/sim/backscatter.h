#pragma once

#include "tag.h"

namespace rfprint::sim
{

/// A reply's reflection, from 0 (idle) to 1 (active), as its mean over each sample.
struct Backscatter {
    int64_t first; ///< stream offset
    std::vector<float> state;
    double end_s, blf_hz;
};

Backscatter backscatter(const TagSpec& tag, const Exchange& command, BitView bits, Random& random);

} // namespace rfprint::sim
