#pragma once

#include <cstring>

// Fused loops that VOLK has no kernel for are compiled twice, and the loader picks by processor.
// ARM's baseline already has NEON. Without FMA, both versions round alike.
#if defined(__x86_64__) && !defined(RFPRINT_SANITIZE)
#define RFPRINT_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define RFPRINT_VECTORISED
#endif

namespace rfprint
{

using Float4 = float __attribute__((vector_size(16)));

inline Float4 load4(const float* from)
{
    Float4 value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

inline float total(Float4 lanes)
{
    return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
}

template <class T>
constexpr T square(T value)
{
    return value * value;
}

} // namespace rfprint
