// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "random.h"

#include <rfprint/core/exchange.h>
#include <rfprint/sim/analogue.h>

#include <array>

namespace rfprint::sim
{

/// The station's receiver, from the antenna port to the samples.
class FrontEnd
{
public:
    static constexpr size_t most_samples = 128; ///< in one call

    explicit FrontEnd(Random& random);

    void process(std::span<Sample> samples, const FrontEndSpec& spec, Random& random);

private:
    /// A stretch of normal numbers, enough for one call.
    const float* noise(size_t half, Random& random) const;
    void mix_down(std::span<Sample> samples, const FrontEndSpec& spec, Random& random);
    void filter(std::span<Sample> samples, double corner);

    std::vector<float> d_noise;
    double d_phase = 0;
    std::array<std::array<std::complex<double>, 2>, 2> d_sections{};
};

} // namespace rfprint::sim
