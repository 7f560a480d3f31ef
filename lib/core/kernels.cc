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

/// For blocks of a multiple of four samples. `fixed_block` is 0 unless their length is known when
/// compiling.
template <size_t fixed_block>
void sum_whole_vectors(const Sample* samples, size_t any_block, std::span<Sample> sums)
{
    vectorised([=]<class V>() {
        const size_t block = fixed_block ? fixed_block : any_block;
        constexpr size_t step = lanes<V> / 2; // samples
        size_t k = 0;
        if constexpr (fixed_block == 12 && step == 8) {
            // Two blocks are three vectors, of which the middle one has half of each.
            const auto two_blocks = [&](int pair) {
                const Sample* first = samples + (k + 2 * pair) * block;
                const V a = load<V>(first), b = load<V>(first + step),
                        c = load<V>(first + 2 * step);
                return pair_sums<step>(a, c) + b;
            };
            for (; k + step <= sums.size(); k += step)
                store(&sums[k], run_sums<4, 2>(two_blocks));
        }
        // Each block is summed down to one short vector, and then several are finished together.
        using Short = Vector<float, std::min<size_t>(sizeof(V), 32)>;
        constexpr size_t together = lanes<Short> / 2;
        const auto partial_sum = [&](int offset) {
            const Sample* first = samples + std::min(k + offset, sums.size() - 1) * block;
            Short sum = load<Short>(first);
            for (size_t i = together; i < block; i += together)
                sum += load<Short>(first + i);
            return sum;
        };
        for (; k + together <= sums.size(); k += together)
            store(&sums[k], run_sums<together, 2>(partial_sum));
        if (k < sums.size()) {
            Sample last[together];
            store(last, run_sums<together, 2>(partial_sum));
            std::copy_n(last, sums.size() - k, &sums[k]);
        }
    });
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
        // Summing pairs first halves the steps that wait for each other.
        for (; lanes<V> == 16 && i + 2 * lanes<V> <= values.size(); i += 2 * lanes<V>) {
            const V a = load<V>(&values[i]), b = load<V>(&values[i + lanes<V>]);
            const V seconds = alternate<1>(a, b), own = sums_so_far(alternate<0>(a, b) + seconds);
            const V odd = own + carry, even = odd - seconds;
            const auto in_turn = [](int lane) { return lane / 2 + lane % 2 * lanes<V>; };
            store(sums + i, pick(even, odd, in_turn));
            store(sums + i + lanes<V>, pick<lanes<V> / 2>(even, odd, in_turn));
            carry += pick(own, own, [](int) { return lanes<V> - 1; });
        }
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
