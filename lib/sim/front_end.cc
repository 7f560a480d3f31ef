#include "front_end.h"

#include <algorithm>
#include <numbers>

namespace rfprint::sim
{
namespace
{

constexpr size_t noise_pool = 1 << 15;

} // namespace

FrontEnd::FrontEnd(Random& random) : d_noise(2 * noise_pool + 2 * most_samples)
{
    std::normal_distribution<float> normal;
    for (float& value : d_noise)
        value = normal(random);
}

void FrontEnd::process(std::span<Sample> samples, const FrontEndSpec& spec, Random& random)
{
    // Two stretches of a pool of normal numbers, mixed at a random angle, are normal and as good
    // as fresh, at a tenth of the cost.
    const float* a = &d_noise[random() % noise_pool];
    const float* b = &d_noise[noise_pool + random() % noise_pool];
    const Sample mix =
        std::polar<float>(spec.noise_rms / std::numbers::sqrt2,
                          2 * std::numbers::pi * std::generate_canonical<double, 32>(random));
    const float gain = spec.gain;
    float* parts = reinterpret_cast<float*>(samples.data());
    for (size_t i = 0; i < 2 * samples.size(); ++i)
        parts[i] = std::min(
            std::max(gain * (parts[i] + mix.real() * a[i] + mix.imag() * b[i]), -1.0f), 1.0f);
}

} // namespace rfprint::sim
