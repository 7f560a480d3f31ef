// SPDX-License-Identifier: GPL-3.0-or-later
#include "spectrum.h"
#include "core/simd.h"

#include <cmath>
#include <numbers>

// The samples are laid out in rows of eight. The transform runs down all eight columns at once,
// and then along each row, so that every step works on whole vectors.

namespace rfprint
{
namespace
{

constexpr double two_pi = 2 * std::numbers::pi;

struct Row {
    Float8 re, im;
};

RFPRINT_INLINE Row get(const float* rows, int k)
{
    return {load<Float8>(rows + 16 * k), load<Float8>(rows + 16 * k + 8)};
}

RFPRINT_INLINE void put(float* rows, int k, const Row& row)
{
    store(rows + 16 * k, row.re);
    store(rows + 16 * k + 8, row.im);
}

template <class Factor>
RFPRINT_INLINE Row times(const Row& row, const Factor& re, const Factor& im)
{
    return {row.re * re - row.im * im, row.re * im + row.im * re};
}

/// Lanes that `signs` marks -1 get their partner less themselves, and the others the sum.
RFPRINT_INLINE Row butterflies(const Row& row, const Int8& partners, const Float8& signs)
{
    return {__builtin_shuffle(row.re, partners) + row.re * signs,
            __builtin_shuffle(row.im, partners) + row.im * signs};
}

int reversed(int value, int count)
{
    int result = 0;
    for (; count > 1; count /= 2, value /= 2)
        result = 2 * result + value % 2;
    return result;
}

/// Leaves the powers in the first half of each row, in bit-reversed order, and returns bin 0.
RFPRINT_VECTORISED Sample transform(const Sample* samples, const float* window,
                                    const float* twiddles, float* rows, int count)
{
    for (int k = 0; k < count; ++k) {
        const Float8 a = load<Float8>(samples + 8 * k), b = load<Float8>(samples + 8 * k + 4),
                     weights = load<Float8>(window + 8 * k);
        put(rows, k,
            {__builtin_shuffle(a, b, Int8{0, 2, 4, 6, 8, 10, 12, 14}) * weights,
             __builtin_shuffle(a, b, Int8{1, 3, 5, 7, 9, 11, 13, 15}) * weights});
    }
    const float* turns = twiddles + 16 * count;
    for (int half = count / 2, stride = 2; half > 0; half /= 2, stride *= 2)
        for (int k = 0; k < half; ++k) {
            const float re = turns[k * stride], im = turns[k * stride + 1];
            for (int at = k; at < count; at += 2 * half) {
                const Row a = get(rows, at), b = get(rows, at + half);
                put(rows, at, {a.re + b.re, a.im + b.im});
                put(rows, at + half, times(Row{a.re - b.re, a.im - b.im}, re, im));
            }
        }
    const Sample centre(total(get(rows, 0).re), total(get(rows, 0).im));
    constexpr float r = std::numbers::sqrt2 / 2;
    for (int k = 0; k < count; ++k) {
        const Row turn = get(twiddles, k);
        Row row = times(get(rows, k), turn.re, turn.im);
        row = butterflies(row, Int8{4, 5, 6, 7, 0, 1, 2, 3}, Float8{1, 1, 1, 1, -1, -1, -1, -1});
        row = times(row, Float8{1, 1, 1, 1, 1, r, 0, -r}, Float8{0, 0, 0, 0, 0, -r, -1, -r});
        row = butterflies(row, Int8{2, 3, 0, 1, 6, 7, 4, 5}, Float8{1, 1, -1, -1, 1, 1, -1, -1});
        row = times(row, Float8{1, 1, 1, 0, 1, 1, 1, 0}, Float8{0, 0, 0, -1, 0, 0, 0, -1});
        row = butterflies(row, Int8{1, 0, 3, 2, 5, 4, 7, 6}, Float8{1, -1, 1, -1, 1, -1, 1, -1});
        store(rows + 16 * k, square(row.re) + square(row.im));
    }
    return centre;
}

} // namespace

Spectrum::Spectrum(size_t size)
    : d_window(size), d_twiddles(2 * size), d_work(2 * size), d_power(size), d_order(size)
{
    const int count = size / 8;
    for (int k = 0; k < this->size(); ++k) {
        const double angle = two_pi * (k + 0.5) / size;
        d_window[k] = (0.42 - 0.5 * std::cos(angle) + 0.08 * std::cos(2 * angle)) / (0.42 * size);
        const int row = k / 8, lane = k % 8, low = reversed(row, count);
        d_twiddles[16 * row + lane] = std::cos(two_pi * low * lane / size);
        d_twiddles[16 * row + lane + 8] = -std::sin(two_pi * low * lane / size);
        d_order[low + count * reversed(lane, 8)] = 16 * row + lane;
    }
    for (int k = 0; k < count / 2; ++k) {
        d_twiddles.push_back(std::cos(two_pi * k / count));
        d_twiddles.push_back(-std::sin(two_pi * k / count));
    }
}

void Spectrum::measure(const Sample* samples)
{
    d_centre = transform(samples, d_window.data(), d_twiddles.data(), d_work.data(), size() / 8);
    for (int bin = 0; bin < size(); ++bin)
        d_power[bin] = d_work[d_order[bin]];
}

} // namespace rfprint
