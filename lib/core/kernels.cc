#include "kernels.h"
#include "simd.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace rfprint
{
namespace
{

using Float8 = float __attribute__((vector_size(32)));
using Int8 = int __attribute__((vector_size(32)));

template <size_t block>
[[gnu::always_inline]] inline float envelope_of(const float* __restrict parts,
                                                float* __restrict envelope, size_t count)
{
    float check = 0;
#pragma omp simd reduction(+ : check)
    for (size_t k = 0; k < count; ++k) {
        float re = parts[2 * block * k], im = parts[2 * block * k + 1];
        if constexpr (block == 2) {
            re += parts[4 * k + 2];
            im += parts[4 * k + 3];
        }
        envelope[k] = std::sqrt(re * re + im * im);
        check += envelope[k];
    }
    return check;
}

} // namespace

RFPRINT_VECTORISED void sum_blocks(const Sample* samples, size_t block, std::span<Sample> sums)
{
    const float* parts = reinterpret_cast<const float*>(samples);
    for (Sample& sum : sums) {
        Float4 pairs{};
        size_t i = 0;
        for (; i + 4 <= block; i += 4)
            pairs += load4(parts + 2 * i) + load4(parts + 2 * i + 4);
        sum = {pairs[0] + pairs[2], pairs[1] + pairs[3]};
        for (; i < block; ++i)
            sum += Sample(parts[2 * i], parts[2 * i + 1]);
        parts += 2 * block;
    }
}

RFPRINT_VECTORISED bool block_envelope(const Sample* samples, size_t block,
                                       std::span<float> envelope)
{
    const float* parts = reinterpret_cast<const float*>(samples);
    if (block == 1)
        return std::isfinite(envelope_of<1>(parts, envelope.data(), envelope.size()));
    if (block == 2)
        return std::isfinite(envelope_of<2>(parts, envelope.data(), envelope.size()));
    float check = 0;
    std::array<Sample, 256> sums;
    for (size_t done = 0; done < envelope.size(); done += sums.size()) {
        const size_t count = std::min(sums.size(), envelope.size() - done);
        sum_blocks(samples + done * block, block, {sums.data(), count});
        check += envelope_of<1>(reinterpret_cast<float*>(sums.data()), &envelope[done], count);
    }
    return std::isfinite(check);
}

RFPRINT_VECTORISED void running_sum(std::span<const float> values, float* sums)
{
    const Float8 zero{};
    Float8 carry{};
    size_t i = 0;
    for (; i + 8 <= values.size(); i += 8) {
        Float8 lanes;
        std::memcpy(&lanes, &values[i], sizeof lanes);
        lanes += __builtin_shuffle(lanes, zero, Int8{8, 0, 1, 2, 12, 4, 5, 6});
        lanes += __builtin_shuffle(lanes, zero, Int8{8, 9, 0, 1, 12, 13, 4, 5});
        lanes += __builtin_shuffle(lanes, zero, Int8{8, 9, 10, 11, 3, 3, 3, 3});
        const Float8 result = lanes + carry;
        carry += __builtin_shuffle(lanes, Int8{7, 7, 7, 7, 7, 7, 7, 7});
        std::memcpy(sums + i, &result, sizeof result);
    }
    for (float sum = carry[0]; i < values.size(); ++i)
        sums[i] = sum += values[i];
}

} // namespace rfprint
