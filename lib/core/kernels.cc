// SPDX-License-Identifier: GPL-3.0-or-later
#include "kernels.h"
#include "simd.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace rfprint
{
namespace
{

/// The powers of eight samples, or of the sums of eight pairs.
template <size_t block>
RFPRINT_INLINE Float8 powers(const Sample* samples)
{
    const auto four = [&](int k)
                          __attribute__((always_inline)) { return load<Float8>(samples + 4 * k); };
    if constexpr (block == 1)
        return pair_sums(square(four(0)), square(four(1)));
    constexpr Int8 firsts{0, 1, 8, 9, 4, 5, 12, 13}, seconds{2, 3, 10, 11, 6, 7, 14, 15};
    const Float8 a = square(__builtin_shuffle(four(0), four(1), firsts) +
                            __builtin_shuffle(four(0), four(1), seconds));
    const Float8 b = square(__builtin_shuffle(four(2), four(3), firsts) +
                            __builtin_shuffle(four(2), four(3), seconds));
    const Float8 sums = __builtin_shuffle(a, b, Int8{0, 2, 8, 10, 4, 6, 12, 14}) +
                        __builtin_shuffle(a, b, Int8{1, 3, 9, 11, 5, 7, 13, 15});
    return __builtin_shuffle(sums, Int8{0, 4, 1, 5, 2, 6, 3, 7});
}

template <size_t block>
RFPRINT_INLINE bool envelope_of(const Sample* samples, float* envelope, size_t count)
{
    Float8 check{};
    const auto eight = [&](const Sample* from, float* to) __attribute__((always_inline)) {
        Float8 values = powers<block>(from);
        check += values;
#pragma omp simd
        for (int lane = 0; lane < 8; ++lane)
            to[lane] = std::sqrt(values[lane]);
    };
    size_t k = 0;
    for (; k + 8 <= count; k += 8) {
        // A mapped file comes straight from memory, whose latency would set the pace.
        for (size_t line = 0; line < block; ++line)
            __builtin_prefetch(reinterpret_cast<const char*>(samples + k * block) + 4096 +
                               64 * line);
        eight(samples + k * block, envelope + k);
    }
    // The last few go the same way, so that rounding does not depend on where a stream is cut.
    if (k < count) {
        std::array<Sample, 8 * block> padded{};
        std::array<float, 8> rest;
        std::copy(samples + k * block, samples + count * block, padded.begin());
        eight(padded.data(), rest.data());
        std::copy_n(rest.begin(), count - k, envelope + k);
    }
    return std::isfinite(total(check));
}

template <size_t block>
RFPRINT_INLINE void sum_whole_vectors(const Sample* samples, size_t length, std::span<Sample> sums)
{
    length = block ? block : length;
    for (Sample& sum : sums) {
        Float8 lanes = load<Float8>(samples);
        for (size_t i = 4; i < length; i += 4)
            lanes += load<Float8>(samples + i);
        const Float4 pairs = fold(lanes);
        sum = {pairs[0] + pairs[2], pairs[1] + pairs[3]};
        samples += length;
    }
}

} // namespace

RFPRINT_VECTORISED void sum_blocks(const Sample* samples, size_t block, std::span<Sample> sums)
{
    if (block == 12) // half a chip at 40 kHz and 2 MS/s
        return sum_whole_vectors<12>(samples, block, sums);
    if (block % 4 == 0)
        return sum_whole_vectors<0>(samples, block, sums);
    for (Sample& sum : sums) {
        Float4 pairs{};
        for (size_t i = 0; i + 2 <= block; i += 2)
            pairs += load<Float4>(samples + i);
        sum =
            Sample(pairs[0] + pairs[2], pairs[1] + pairs[3]) + (block % 2 ? samples[block - 1] : 0);
        samples += block;
    }
}

RFPRINT_VECTORISED bool block_envelope(const Sample* samples, size_t block,
                                       std::span<float> envelope)
{
    if (block == 1)
        return envelope_of<1>(samples, envelope.data(), envelope.size());
    if (block == 2)
        return envelope_of<2>(samples, envelope.data(), envelope.size());
    bool finite = true;
    std::array<Sample, 256> sums;
    for (size_t done = 0; done < envelope.size(); done += sums.size()) {
        const size_t count = std::min(sums.size(), envelope.size() - done);
        sum_blocks(samples + done * block, block, {sums.data(), count});
        finite &= envelope_of<1>(sums.data(), &envelope[done], count);
    }
    return finite;
}

RFPRINT_VECTORISED void running_sum(std::span<const float> values, float* sums)
{
    const Float8 zero{};
    Float8 carry{};
    size_t i = 0;
    for (; i + 8 <= values.size(); i += 8) {
        Float8 lanes = load<Float8>(&values[i]);
        lanes += reinterpret_cast<Float8>(__builtin_shuffle(reinterpret_cast<Int8>(lanes), Int8{},
                                                            Int8{11, 0, 1, 2, 15, 4, 5, 6}));
        lanes += __builtin_shuffle(lanes, zero, Int8{8, 9, 0, 1, 12, 13, 4, 5});
        lanes += __builtin_shuffle(lanes, zero, Int8{8, 9, 10, 11, 3, 3, 3, 3});
        store(sums + i, lanes + carry);
        carry += __builtin_shuffle(lanes, Int8{7, 7, 7, 7, 7, 7, 7, 7});
    }
    for (float sum = carry[0]; i < values.size(); ++i)
        sums[i] = sum += values[i];
}

} // namespace rfprint
