// SPDX-License-Identifier: GPL-3.0-or-later
#include "kernels.h"
#include "simd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

namespace rfprint
{
namespace
{

/// A mapped file comes straight from memory, whose latency would set the pace. A page ahead hides
/// it.
constexpr size_t prefetch_bytes = 4096;

/// The powers of a vector's worth of samples, or of the sums of as many pairs.
template <int block, class V>
RFPRINT_INLINE V powers(const Sample* samples)
{
    const auto parts = [&](int k) { return load<V>(samples + k * lanes<V> / 2); };
    return pair_sums(square(run_sums<block, 2>(parts)), square(run_sums<block, 2>(parts, block)));
}

template <int block>
bool envelope_of(const Sample* samples, float* envelope, size_t count)
{
    return vectorised([=]<class V>() {
        V check{};
        const auto put = [&](const Sample* from, float* to) {
            const V values = powers<block, V>(from);
            check += values;
#pragma omp simd simdlen(lanes<V>)
            for (size_t lane = 0; lane < lanes<V>; ++lane)
                to[lane] = std::sqrt(values[lane]);
        };
        size_t k = 0;
        for (; k + lanes<V> <= count; k += lanes<V>) {
            prefetch({reinterpret_cast<const std::byte*>(samples + k * block) + prefetch_bytes,
                      2 * block * sizeof(V)});
            put(samples + k * block, envelope + k);
        }
        // The last few go the same way, so that rounding does not depend on where a stream is cut.
        if (k < count) {
            std::array<Sample, lanes<V> * block> padded{};
            std::array<float, lanes<V>> rest;
            std::copy(samples + k * block, samples + count * block, padded.begin());
            put(padded.data(), rest.data());
            std::copy_n(rest.begin(), count - k, envelope + k);
        }
        return std::isfinite(total(check));
    });
}

/// Each block is summed down to four samples, and then four blocks are finished together.
/// `fixed_block` is 0 unless the block's length is known when compiling.
template <size_t fixed_block>
RFPRINT_INLINE void sum_whole_vectors(const Sample* samples, size_t block, std::span<Sample> sums)
{
    block = fixed_block ? fixed_block : block;
    const auto partial_sum = [&](size_t k) __attribute__((always_inline)) {
        Float8 sum = load<Float8>(samples + k * block);
        for (size_t i = 4; i < block; i += 4)
            sum += load<Float8>(samples + k * block + i);
        return sum;
    };
    const auto finished = [](const Float8& a, const Float8& b, const Float8& c,
                             const Float8& d) __attribute__((always_inline)) {
        const auto halves = [](const Float8& x, const Float8& y) __attribute__((always_inline)) {
            return __builtin_shuffle(x, y, Int8{0, 1, 2, 3, 8, 9, 10, 11}) +
                   __builtin_shuffle(x, y, Int8{4, 5, 6, 7, 12, 13, 14, 15});
        };
        const Float8 x = halves(a, c), y = halves(b, d);
        return __builtin_shuffle(x, y, Int8{0, 1, 8, 9, 4, 5, 12, 13}) +
               __builtin_shuffle(x, y, Int8{2, 3, 10, 11, 6, 7, 14, 15});
    };
    size_t k = 0;
    for (; k + 4 <= sums.size(); k += 4)
        store(&sums[k],
              finished(partial_sum(k), partial_sum(k + 1), partial_sum(k + 2), partial_sum(k + 3)));
    for (; k < sums.size(); ++k) {
        const Float4 pairs = fold(partial_sum(k));
        sums[k] = {pairs[0] + pairs[2], pairs[1] + pairs[3]};
    }
}

/// Lane k becomes the sum of lanes 0 to k.
template <int distance = 1, class V>
RFPRINT_INLINE V sums_so_far(const V& values)
{
    if constexpr (distance == lanes<V>) {
        return values;
    } else if constexpr (lanes<V> == 8) {
        // Within each half first, which AVX2 does faster.
        V sums =
            values + reinterpret_cast<V>(__builtin_shuffle(reinterpret_cast<Int8>(values), Int8{},
                                                           Int8{11, 0, 1, 2, 15, 4, 5, 6}));
        sums += __builtin_shuffle(sums, V{}, Int8{8, 9, 0, 1, 12, 13, 4, 5});
        return sums + __builtin_shuffle(sums, V{}, Int8{8, 9, 10, 11, 3, 3, 3, 3});
    } else {
        return sums_so_far<2 * distance>(values + delayed<distance>(V{}, values));
    }
}

} // namespace

int widest_vector_bits()
{
    int bits = 128;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))
        // The processors before those with VBMI2 lower their clock for 512 bits.
        bits = __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512vl") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")
                   ? 512
                   : 256;
#endif
    const char* limit = std::getenv("RFPRINT_VECTOR_BITS");
    while (limit && bits > std::max(std::atoi(limit), 128))
        bits /= 2;
    return bits;
}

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

bool block_envelope(const Sample* samples, size_t block, std::span<float> envelope)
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

void running_sum(std::span<const float> values, float* sums)
{
    vectorised([=]<class V>() {
        V carry{};
        size_t i = 0;
        for (; i + lanes<V> <= values.size(); i += lanes<V>) {
            const V own = sums_so_far(load<V>(&values[i]));
            store(sums + i, own + carry);
            carry += pick(own, own, [](int) { return lanes<V> - 1; });
        }
        for (float sum = carry[0]; i < values.size(); ++i)
            sums[i] = sum += values[i];
    });
}

float largest_magnitude(std::span<const float> values)
{
    return vectorised([=]<class V>() {
        V peaks{};
        for_each_vector<V>(values, [&](const V& some) { peaks = larger(magnitudes(some), peaks); });
        return highest(peaks);
    });
}

} // namespace rfprint
