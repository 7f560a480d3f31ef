// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/envelope.h>

#include "core/kernels.h"

#include <volk/volk.h>

#include <numeric>
#include <stdexcept>

namespace rfprint
{

std::vector<float> magnitudes(Samples samples)
{
    std::vector<float> result(samples.size());
    volk_32fc_magnitude_32f(result.data(), samples.data(), samples.size());
    return result;
}

size_t change_point(std::span<const float> values)
{
    const double count = values.size(),
                 mean = std::reduce(values.begin(), values.end(), 0.0) / count;
    double excess = 0, best = -1;
    size_t best_at = 0;
    for (size_t at = 1; at < values.size(); ++at) {
        excess += values[at - 1] - mean;
        if (const double spread = at * (count - at); excess * excess > best * spread) {
            best = excess * excess / spread;
            best_at = at;
        }
    }
    return best_at;
}

std::vector<Sample> mix_down(Samples samples, double radians_per_sample, size_t decimation)
{
    if (decimation < 1)
        throw std::invalid_argument("the decimation must be 1 or more");
    // Each run starts from an exact phase, so that no error builds up.
    constexpr size_t run = 64;
    Sample steps[run];
    const std::complex<double> step = std::polar(1.0, -radians_per_sample);
    std::complex<double> turn = 1.0 / decimation, start = 1;
    for (size_t k = 0; k < run; ++k, turn *= step)
        steps[k] = Sample(turn);
    const std::complex<double> stride = std::polar(1.0, -radians_per_sample * run);

    std::vector<Sample> mixed(samples.size());
    for (size_t done = 0; done < samples.size(); done += run, start *= stride) {
        const Sample phase(start);
        const size_t count = std::min(run, samples.size() - done);
        for (size_t k = 0; k < count; ++k)
            mixed[done + k] = {steps[k].real() * phase.real() - steps[k].imag() * phase.imag(),
                               steps[k].real() * phase.imag() + steps[k].imag() * phase.real()};
    }
    volk_32fc_x2_multiply_32fc(mixed.data(), mixed.data(), samples.data(), samples.size());
    if (decimation == 1)
        return mixed;
    std::vector<Sample> means(samples.size() / decimation);
    sum_blocks(mixed.data(), decimation, means);
    return means;
}

} // namespace rfprint
