// SPDX-License-Identifier: GPL-3.0-or-later
#include "downconverter.h"
#include "carrier.h"

#include <algorithm>
#include <limits>
#include <numbers>

namespace rfprint
{
namespace
{

constexpr double two_pi = 2 * std::numbers::pi;
/// Keeps five harmonics of a 250 kHz subcarrier, and gives the fastest chip two samples.
constexpr double lowest_output_rate = 3e6;
/// The fastest subcarrier, with its clock's error.
constexpr double widest_tag_hz = 800e3;
/// Nearer carriers than this hide each other.
constexpr double nearest_hz = 350e3;
/// Kaiser's figures for 70 dB, which puts a neighbour's carrier well under a tag: the window's
/// shape, and its length times the width of the transition.
constexpr double sharp_beta = 6.8, sharp_length = 4.3;
/// With no neighbour there is only noise to keep out, and 45 dB will do.
constexpr double short_beta = 4;
constexpr double pass_share = 0.4, stop_share = 0.85; ///< of the distance to a neighbour

/// Bessel's function I0, by its series.
double bessel(double x)
{
    double sum = 1, term = 1;
    // For arguments up to `sharp_beta`, later terms are lost in rounding.
    for (int k = 1; k < 20; ++k)
        sum += term *= square(x / (2 * k));
    return sum;
}

/// `taps` is a multiple of four. Four outputs at a time share the loads of the taps.
RFPRINT_VECTORISED void filter(const Sample* input, int64_t decimation, const float* real,
                               const float* imaginary, int taps, Sample less,
                               std::span<Sample> output)
{
    const Float8 flip{-1, 1, -1, 1, -1, 1, -1, 1};
    const Float8 constant{less.real(), less.imag(), less.real(), less.imag(),
                          less.real(), less.imag(), less.real(), less.imag()};
    const int64_t count = output.size();
    for (int64_t m = 0; m < count; m += 4) {
        const Sample* from[4];
        Float8 a[4]{}, b[4]{};
        for (int k = 0; k < 4; ++k)
            from[k] = input + std::min(m + k, count - 1) * decimation;
        for (int i = 0; i < taps; i += 4) {
            const Float8 re = load<Float8>(real + 2 * i), im = load<Float8>(imaginary + 2 * i);
#pragma GCC unroll 4
            for (int k = 0; k < 4; ++k) {
                const Float8 samples = load<Float8>(from[k] + i);
                a[k] += samples * re;
                b[k] += samples * im;
            }
        }
#pragma GCC unroll 4
        for (int k = 0; k < 4; ++k)
            a[k] += __builtin_shuffle(b[k], Int8{1, 0, 3, 2, 5, 4, 7, 6}) * flip;
        const auto halves = [](const Float8& x, const Float8& y) __attribute__((always_inline)) {
            return __builtin_shuffle(x, y, Int8{0, 1, 2, 3, 8, 9, 10, 11}) +
                   __builtin_shuffle(x, y, Int8{4, 5, 6, 7, 12, 13, 14, 15});
        };
        const Float8 even = halves(a[0], a[2]), odd = halves(a[1], a[3]);
        const Float8 sums = __builtin_shuffle(even, odd, Int8{0, 1, 8, 9, 4, 5, 12, 13}) +
                            __builtin_shuffle(even, odd, Int8{2, 3, 10, 11, 6, 7, 14, 15}) -
                            constant;
        float* to = reinterpret_cast<float*>(&output[m]);
        if (m + 4 <= count)
            store(to, sums);
        else
            std::memcpy(to, &sums, (count - m) * sizeof(Sample));
    }
}

} // namespace

Downconverter::Downconverter(double sample_rate, double offset_hz)
    : d_rate(sample_rate), d_cycles(offset_hz / sample_rate),
      d_decimation(std::max<int64_t>(1, sample_rate / lowest_output_rate))
{
    keep_out(std::numeric_limits<double>::infinity());
}

int64_t Downconverter::longest_reach(double sample_rate)
{
    return sharp_length * sample_rate / ((stop_share - pass_share) * nearest_hz) / 2 + 8;
}

void Downconverter::keep_out(double distance_hz)
{
    if (distance_hz == d_distance_hz)
        return;
    d_distance_hz = distance_hz;
    const double output_rate = d_rate / d_decimation;
    if (std::isinf(distance_hz))
        return design(output_rate / 2, 3 * d_decimation / 2, short_beta);
    distance_hz = std::max(distance_hz, nearest_hz);
    const double pass_hz = std::min(pass_share * distance_hz, widest_tag_hz),
                 stop_hz = std::min(stop_share * distance_hz,
                                    std::max(output_rate, lowest_output_rate) / 2);
    design((pass_hz + stop_hz) / 2, sharp_length * d_rate / (stop_hz - pass_hz) / 2, sharp_beta);
}

void Downconverter::design(double cutoff_hz, int64_t reach, double beta)
{
    const int length = d_decimation + 2 * reach, padded = (length + 3) / 4 * 4;
    // The taps that fill the last vector are zero, but their samples are read.
    const int lead = (padded - length + 1) / 2;
    d_reach = reach + lead;
    std::vector<double> shape(length);
    double sum = 0;
    for (int k = 0; k < length; ++k) {
        const double time = k - (length - 1) / 2.0, angle = two_pi * cutoff_hz / d_rate * time;
        sum += shape[k] = (time ? std::sin(angle) / angle : 1) *
                          bessel(beta * std::sqrt(1 - square(2 * time / length)));
    }
    d_real.assign(2 * padded, 0);
    d_imaginary.assign(2 * padded, 0);
    d_gain_at_centre = 0;
    for (int k = 0; k < length; ++k) {
        const Sample tap(shape[k] / sum * std::polar(1.0, -two_pi * d_cycles * (k - reach)));
        std::fill_n(&d_real[2 * (k + lead)], 2, tap.real());
        std::fill_n(&d_imaginary[2 * (k + lead)], 2, tap.imag());
        d_gain_at_centre += tap;
    }
}

void Downconverter::convert(Samples input, int64_t first, Sample spike,
                            std::span<Sample> output) const
{
    filter(input.data(), d_decimation, d_real.data(), d_imaginary.data(), d_real.size() / 2,
           spike * d_gain_at_centre, output);
    const double cycles = d_cycles * d_decimation;
    rotate(output, -two_pi * cycles, output, -two_pi * std::remainder(cycles * first, 1.0));
}

} // namespace rfprint
