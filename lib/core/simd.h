// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

// For fused loops that VOLK has no kernel for. One that is written for vectors of any width goes
// through `vectorised`. One that is written for Float8, or left to the compiler, is marked
// RFPRINT_VECTORISED: it is compiled twice, and the loader picks by processor.
#if defined(__x86_64__) && !defined(RFPRINT_SANITIZE)
#if __GNUC__ >= 12
#define RFPRINT_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define RFPRINT_VECTORISED __attribute__((target_clones("avx2", "default")))
#endif
#else
#define RFPRINT_VECTORISED
#endif
/// For helpers of such loops, which must take on their caller's instruction set.
#define RFPRINT_INLINE [[gnu::always_inline]] inline

namespace rfprint
{

template <class T, size_t bytes>
using Vector [[gnu::vector_size(bytes)]] = T;

using Float4 = Vector<float, 16>;
using Float8 = Vector<float, 32>;
using Float16 = Vector<float, 64>;
using Int8 = Vector<int, 32>;

template <class V>
using IntsLike = decltype(Vector<float, sizeof(V)>{} < 0);
template <class V>
using DoublesLike = Vector<double, sizeof(V)>;
template <class V>
constexpr size_t lanes = sizeof(V) / sizeof(V{}[0]);
/// A buffer with this many floats to spare can be read or written in whole vectors.
constexpr size_t most_lanes = lanes<Float16>;

/// 128, 256 or 512: what the processor runs well, or less if RFPRINT_VECTOR_BITS says so.
int widest_vector_bits();

template <class Kernel>
[[gnu::noinline, gnu::flatten]] auto with_baseline(const Kernel& kernel)
{
    return Kernel(kernel).template operator()<Float4>();
}

#ifdef __x86_64__
#define RFPRINT_AVX2 "avx2,fma,bmi,bmi2"
#define RFPRINT_AVX512 RFPRINT_AVX2 ",avx512f,avx512vl,avx512dq,avx512bw"

template <class Kernel>
[[gnu::target(RFPRINT_AVX2), gnu::flatten]] auto with_avx2(const Kernel& kernel)
{
    return Kernel(kernel).template operator()<Float8>();
}

template <class Kernel>
[[gnu::target(RFPRINT_AVX512), gnu::flatten]] auto with_avx512(const Kernel& kernel)
{
    return Kernel(kernel).template operator()<Float16>();
}
#endif

/// Calls `kernel<V>()`, where V is the widest vector of floats that the processor has, with all
/// that it calls inlined and compiled to match. Capture by value: any store may change a reference.
template <class Kernel>
auto vectorised(const Kernel& kernel)
{
#ifdef __x86_64__
    static const int bits = widest_vector_bits();
    if (bits == 512)
        return with_avx512(kernel);
    if (bits == 256)
        return with_avx2(kernel);
#endif
    return with_baseline(kernel);
}

template <class V>
RFPRINT_INLINE V load(const void* from)
{
    V value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class V>
RFPRINT_INLINE void store(void* to, const V& value)
{
    std::memcpy(to, &value, sizeof value);
}

template <class V, size_t... lane>
RFPRINT_INLINE constexpr V each_lane(auto&& value_of, std::index_sequence<lane...>)
{
    return V{static_cast<std::remove_reference_t<decltype(V{}[0])>>(value_of(int{lane}))...};
}

/// Lane k holds `value_of(k)`.
template <class V>
RFPRINT_INLINE constexpr V each_lane(auto&& value_of)
{
    return each_lane<V>(value_of, std::make_index_sequence<lanes<V>>());
}

/// 0, 1, 2 and so on.
template <class V>
RFPRINT_INLINE V counting()
{
    constexpr V numbers = each_lane<V>([](int lane) { return lane; });
    return numbers;
}

/// Lane k is lane `source_of(k) + shift` of `a` and `b` laid end to end.
template <int shift = 0, class V, class Source>
RFPRINT_INLINE V pick(const V& a, const V& b, Source /*source_of*/)
{
    constexpr auto sources =
        each_lane<decltype(a < b)>([](int lane) { return Source()(lane) + shift; });
    return __builtin_shuffle(a, b, sources);
}

/// GCC builds a plain `V{} + value` lane by lane where V is wider than the default processor's.
template <class V>
RFPRINT_INLINE V in_all_lanes(std::remove_reference_t<decltype(V{}[0])> value)
{
    V first{};
    first[0] = value;
    return __builtin_shuffle(first, decltype(first < first){});
}

/// `values` moved up by `count` lanes, with the last lanes of `before` in front.
template <int count, class V>
RFPRINT_INLINE V delayed(const V& before, const V& values)
{
    return pick(before, values, [](int lane) { return lanes<V> + lane - count; });
}

RFPRINT_INLINE Float4 fold(const Float8& values)
{
    return Float4{values[0], values[1], values[2], values[3]} +
           Float4{values[4], values[5], values[6], values[7]};
}

/// Each lane changes places with the one this far from it.
template <int distance, class V>
RFPRINT_INLINE V swapped(const V& values)
{
    return pick(values, values, [](int lane) { return lane ^ distance; });
}

template <class V, int distance = lanes<V> / 2>
RFPRINT_INLINE auto total(const V& values)
{
    if constexpr (distance == 0)
        return values[0];
    else
        return total<V, distance / 2>(values + swapped<distance>(values));
}

template <class V>
RFPRINT_INLINE V larger(const V& a, const V& b)
{
    return a > b ? a : b;
}

template <class V>
RFPRINT_INLINE V smaller(const V& a, const V& b)
{
    return a < b ? a : b;
}

/// NaN becomes `low`.
template <class V>
RFPRINT_INLINE V clamped(const V& values, float low, float high)
{
    return smaller(larger(values, V{} + low), V{} + high);
}

template <class V>
RFPRINT_INLINE V magnitudes(const V& values)
{
    return reinterpret_cast<V>(reinterpret_cast<IntsLike<V>>(values) & INT32_MAX);
}

/// Zero in place of all but the first `count` lanes.
template <class V>
RFPRINT_INLINE V first_lanes(const V& values, int count)
{
    return counting<IntsLike<V>>() < in_all_lanes<IntsLike<V>>(count) ? values : V{};
}

template <class V, int distance = lanes<V> / 2>
RFPRINT_INLINE float highest(const V& values)
{
    if constexpr (distance == 0)
        return values[0];
    else
        return highest<V, distance / 2>(larger(values, swapped<distance>(values)));
}

/// Every second run of `run` lanes of `a` and `b`, from run number `first` on.
template <int first, int run = 1, class V>
RFPRINT_INLINE V alternate(const V& a, const V& b)
{
    return pick<first * run>(a, b, [](int lane) { return 2 * lane - lane % run; });
}

/// The sums of neighbouring runs of `run` lanes: those of `a`, then those of `b`.
template <int run = 1, class V>
RFPRINT_INLINE V pair_sums(const V& a, const V& b)
{
    if constexpr (sizeof(V) == 32 && run < 4) {
        // AVX2 moves values between its halves slowly, so that is done once, at the end.
        const auto first = [](int lane) {
            return lane / 4 * 4 + lane % 4 / 2 * 8 + lane % 2 * (3 - run);
        };
        using Long4 = Vector<int64_t, 32>;
        return reinterpret_cast<V>(
            __builtin_shuffle(reinterpret_cast<Long4>(pick(a, b, first) + pick<run>(a, b, first)),
                              Long4{0, 2, 1, 3}));
    } else {
        return alternate<0, run>(a, b) + alternate<1, run>(a, b);
    }
}

/// Sums `count` vectors, from `vector_of(first)` on, over that many neighbouring runs of lanes.
/// With as many vectors as runs, that gives the total of each.
template <int count, int run = 1>
RFPRINT_INLINE auto run_sums(auto&& vector_of, int first = 0)
{
    if constexpr (count == 1)
        return vector_of(first);
    else {
        const auto earlier = run_sums<count / 2, run>(vector_of, first);
        return pair_sums<run>(earlier, run_sums<count / 2, run>(vector_of, first + count / 2));
    }
}

/// Visits each value once, a vector at a time. Lanes to spare hold zero, and pairs stay pairs.
template <class V>
RFPRINT_INLINE void for_each_vector(std::span<const float> values, auto&& visit)
{
    size_t done = 0;
    for (; done + lanes<V> <= values.size(); done += lanes<V>)
        visit(load<V>(&values[done]));
    const int rest = values.size() - done;
    if (done > 0) {
        const V last = load<V>(&values[values.size() - lanes<V>]);
        visit(counting<IntsLike<V>>() >= in_all_lanes<IntsLike<V>>(lanes<V> - rest) ? last : V{});
    } else {
        float few[lanes<V>] = {};
        std::ranges::copy(values, few);
        visit(load<V>(few));
    }
}

/// Bit k says whether lane k of a comparison holds.
template <class Ints>
RFPRINT_INLINE uint64_t true_lanes(const Ints& comparison)
{
    return total(comparison & (1 << counting<Ints>()));
}

#ifdef __x86_64__
[[gnu::target(RFPRINT_AVX2)]] inline uint64_t true_lanes(const Int8& comparison)
{
    return __builtin_ia32_movmskps256(reinterpret_cast<Float8>(comparison));
}

[[gnu::target(RFPRINT_AVX512)]] inline uint64_t true_lanes(const IntsLike<Float16>& comparison)
{
    return __builtin_ia32_cvtd2mask512(comparison);
}
#endif

/// The first position from `from` on whose value passes `test`, or at least `end` if none before
/// that does. `test` takes a float or a vector.
template <class V>
RFPRINT_INLINE size_t first_where(std::span<const float> values, size_t from, size_t end,
                                  auto&& test)
{
    // Several vectors at once, since a loop that ends at random costs more than they do.
    constexpr size_t step = 3 * lanes<V>;
    for (; from < end && from + step <= values.size(); from += step) {
        uint64_t passed = 0;
        for (size_t k = 0; k < step; k += lanes<V>)
            passed |= true_lanes(test(load<V>(&values[from + k]))) << k;
        if (passed)
            return from + std::countr_zero(passed);
    }
    while (from < end && !test(values[from]))
        ++from;
    return from;
}

RFPRINT_INLINE void prefetch(std::span<const std::byte> bytes)
{
    constexpr size_t cache_line = 64;
    for (size_t at = 0; at < bytes.size(); at += cache_line)
        __builtin_prefetch(bytes.data() + at);
}

template <class T>
RFPRINT_INLINE constexpr T square(const T& value)
{
    return value * value;
}

} // namespace rfprint
