#pragma once

#include "random.h"

#include <rfprint/core/exchange.h>
#include <rfprint/sim/analogue.h>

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
    std::vector<float> d_noise;
};

} // namespace rfprint::sim
