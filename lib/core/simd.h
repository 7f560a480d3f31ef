// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <cstring>

// Fused loops that VOLK has no kernel for are compiled twice, and the loader picks by processor.
// ARM's baseline already has NEON.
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

using Float4 = float __attribute__((vector_size(16)));
using Float8 = float __attribute__((vector_size(32)));
using Int8 = int __attribute__((vector_size(32)));

template <class Vector>
RFPRINT_INLINE Vector load(const void* from)
{
    Vector value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

RFPRINT_INLINE void store(float* to, const Float8& value)
{
    std::memcpy(to, &value, sizeof value);
}

RFPRINT_INLINE Float4 fold(const Float8& lanes)
{
    return Float4{lanes[0], lanes[1], lanes[2], lanes[3]} +
           Float4{lanes[4], lanes[5], lanes[6], lanes[7]};
}

RFPRINT_INLINE float total(const Float4& lanes)
{
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

RFPRINT_INLINE float total(const Float8& lanes)
{
    return total(fold(lanes));
}

/// The sums of neighbouring lanes: those of `a`, then those of `b`.
RFPRINT_INLINE Float8 pair_sums(const Float8& a, const Float8& b)
{
    const Float8 sums = __builtin_shuffle(a, b, Int8{0, 2, 8, 10, 4, 6, 12, 14}) +
                        __builtin_shuffle(a, b, Int8{1, 3, 9, 11, 5, 7, 13, 15});
    using Long4 = long long __attribute__((vector_size(32)));
    return reinterpret_cast<Float8>(
        __builtin_shuffle(reinterpret_cast<Long4>(sums), Long4{0, 2, 1, 3}));
}

template <class T>
RFPRINT_INLINE constexpr T square(const T& value)
{
    return value * value;
}

} // namespace rfprint
