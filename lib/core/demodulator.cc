#include <rfprint/core/demodulator.h>

#include "kernels.h"
#include "simd.h"

#include <volk/volk.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace rfprint
{
namespace
{

// The carrier is followed over about eight chips at a time. Gen2's codes put next to nothing there.
constexpr size_t chips_per_segment = 8;
constexpr double largest_untreated_turn_rad = 0.05;

/// a * conj(b), without the library's checks for infinities.
Sample times_conjugate(Sample a, Sample b)
{
    return {a.real() * b.real() + a.imag() * b.imag(), a.imag() * b.real() - a.real() * b.imag()};
}

float power(Sample z)
{
    return square(z.real()) + square(z.imag());
}

Sample direction(Sample z)
{
    const float length = std::sqrt(power(z));
    return length > 0 ? z / length : Sample(1);
}

/// About half a chip, in whole vectors where there are samples to spare.
size_t block_for(double chip)
{
    return chip >= 16 ? 4 * std::lround(chip / 8) : std::max(1L, std::lround(chip / 2));
}

/// The carrier's turn per sample.
double carrier_turn(std::span<const Sample> blocks, size_t block)
{
    Sample product;
    volk_32fc_x2_conjugate_dot_prod_32fc(&product, &blocks[1], &blocks[0], blocks.size() - 1);
    return std::isfinite(power(direction(product))) ? std::arg(product) / block : 0;
}

void derotate(Samples window, double turn, std::vector<Sample>& result)
{
    result.resize(window.size());
    const Sample step(std::polar(1.0, -turn));
    Sample phase(1);
#if VOLK_VERSION >= 030100
    volk_32fc_s32fc_x2_rotator2_32fc(result.data(), window.data(), &step, &phase, window.size());
#else
    volk_32fc_s32fc_x2_rotator_32fc(result.data(), window.data(), step, &phase, window.size());
#endif
}

/// The sum of squares points along the tag's line, at twice its angle. Each term's weight is capped
/// so that a spike counts for little.
RFPRINT_VECTORISED Sample doubled_axis(std::span<const Sample> band)
{
    const float* parts = reinterpret_cast<const float*>(band.data());
    float level = 0, re = 0, im = 0;
#pragma omp simd reduction(+ : level)
    for (size_t k = 0; k < 2 * band.size(); ++k)
        level += std::abs(parts[k]);
    const float cap = 4 * square(level / band.size()) + 1e-30f;
#pragma omp simd reduction(+ : re, im)
    for (size_t k = 0; k < band.size(); ++k) {
        const float x = parts[2 * k], y = parts[2 * k + 1], weight = 1 / (cap + x * x + y * y);
        re += (x * x - y * y) * weight;
        im += 2 * x * y * weight;
    }
    return {re, im};
}

/// Mean power along and across `axis`.
RFPRINT_VECTORISED Sample split_power(std::span<const Sample> band, Sample axis)
{
    const float* parts = reinterpret_cast<const float*>(band.data());
    const float c = axis.real(), s = axis.imag();
    float along = 0, across = 0;
#pragma omp simd reduction(+ : along, across)
    for (size_t k = 0; k < band.size(); ++k) {
        along += square(parts[2 * k] * c + parts[2 * k + 1] * s);
        across += square(parts[2 * k + 1] * c - parts[2 * k] * s);
    }
    return Sample(along, across) / static_cast<float>(std::max<size_t>(band.size(), 1));
}

RFPRINT_VECTORISED void project(const Sample* samples, int count, Sample axis, float level,
                                float slope, float* __restrict baseband)
{
    const float* __restrict parts = reinterpret_cast<const float*>(samples);
    const float c = axis.real(), s = axis.imag();
    for (int i = 0; i < count; ++i)
        baseband[i] = parts[2 * i] * c + parts[2 * i + 1] * s - (level + slope * i);
}

/// The carrier as straight lines between smoothed means of whole segments.
class CarrierTrack
{
public:
    CarrierTrack(std::span<const Sample> blocks, size_t block, size_t blocks_per_segment)
        : d_segment(block * blocks_per_segment), d_knots(blocks.size() / blocks_per_segment)
    {
        std::vector<Sample> sums(d_knots.size());
        sum_blocks(blocks.data(), blocks_per_segment, sums);
        for (size_t k = 0; k < sums.size(); ++k) {
            const bool inner = k > 0 && k + 1 < sums.size();
            d_knots[k] = inner ? (sums[k - 1] + sums[k + 1]) * 0.25f + sums[k] * 0.5f : sums[k];
            d_knots[k] /= d_segment;
            d_level += std::sqrt(power(d_knots[k])) / sums.size();
        }
    }

    float level() const { return d_level; }
    Sample first() const { return d_knots.front(); }

    /// Calls visit(from, to, carrier at `from`, its change per sample, its direction) for each line.
    template <class Visit>
    void each_line(size_t samples, Visit&& visit) const
    {
        for (size_t k = 0; k + 1 < d_knots.size(); ++k) {
            const size_t knot = k * d_segment + d_segment / 2;
            const size_t from = k == 0 ? 0 : knot;
            const size_t to = k + 2 == d_knots.size() ? samples : knot + d_segment;
            const Sample slope = (d_knots[k + 1] - d_knots[k]) / static_cast<float>(d_segment);
            const float past_knot = from - (k * d_segment + (d_segment - 1) / 2.0);
            visit(from, to, d_knots[k] + slope * past_knot, slope,
                  direction(d_knots[k] + d_knots[k + 1]));
        }
    }

private:
    size_t d_segment;
    std::vector<Sample> d_knots;
    float d_level = 0;
};

/// One chip less the next, every half chip, in the carrier's frame. White noise of variance 1 per
/// sample comes out with variance 1.
void band_pass(std::span<const Sample> blocks, size_t block, const CarrierTrack& carrier,
               std::vector<Sample>& band)
{
    band.resize(blocks.size() - 3);
    const float scale = 1 / (carrier.level() * std::sqrt(4.0f * block));
    carrier.each_line(band.size() * block, [&](size_t from, size_t to, Sample, Sample slope,
                                               Sample heading) {
        const Sample ramp = slope * (4.0f * block * block), turn = heading * scale;
        for (size_t k = from / block; k < std::min(to / block, band.size()); ++k)
            band[k] = times_conjugate(
                (blocks[k] + blocks[k + 1]) - (blocks[k + 2] + blocks[k + 3]) + ramp, turn);
    });
}

/// White noise is measured well even in a short stretch, from one sample to the next.
double white_noise_power(Samples quiet, float level)
{
    if (quiet.size() < 2)
        return 0;
    float sum = 0;
    for (size_t i = 1; i < quiet.size(); ++i)
        sum += power((quiet[i] - quiet[i - 1]) / level);
    return sum / (4 * (quiet.size() - 1));
}

} // namespace

Channel Demodulator::demodulate(const Exchange& exchange, Samples window, std::span<float> baseband)
{
    const Link link = exchange.link.known() ? exchange.link : Link{slowest_blf_hz};
    const double chip = link.chip_s() * exchange.sample_rate;
    size_t block = block_for(chip);
    const size_t blocks_per_segment = std::max(4L, std::lround(chips_per_segment * chip / block));
    const auto blank = [&] {
        std::fill(baseband.begin(), baseband.end(), 0.0f);
        return Channel{};
    };
    if (window.size() < 2 * block * blocks_per_segment)
        return blank();

    if (d_projection == Projection::magnitude) {
        volk_32fc_magnitude_32f(baseband.data(), window.data(), window.size());
        d_copy.assign(baseband.begin(), baseband.end());
        window = d_copy;
    }
    const auto sum_in_blocks = [&] {
        d_blocks.resize(window.size() / block);
        sum_blocks(window.data(), block, d_blocks);
    };
    sum_in_blocks();
    Channel channel;
    const double turn = d_projection == Projection::coherent ? carrier_turn(d_blocks, block) : 0;
    if (std::abs(turn) * window.size() > largest_untreated_turn_rad) {
        derotate(window, turn, d_copy);
        window = d_copy;
        sum_in_blocks();
        channel.carrier_offset_hz = turn * exchange.sample_rate / (2 * std::numbers::pi);
    }
    const CarrierTrack carrier(d_blocks, block, blocks_per_segment);
    if (!std::isnormal(carrier.level()))
        return blank();

    band_pass(d_blocks, block, carrier, d_band);
    Sample doubled = doubled_axis(d_band);
    // With no Query heard, the tag is in whichever band is most line-like.
    for (double faster = chip / 2; !exchange.link.known() && faster >= std::max(1.0, chip / 16);
         faster /= 2) {
        block = block_for(faster);
        sum_in_blocks();
        band_pass(d_blocks, block, carrier, d_band);
        doubled += doubled_axis(d_band) * static_cast<float>(faster / chip);
    }
    const Sample axis = std::polar(1.0f, std::arg(doubled) / 2);

    carrier.each_line(window.size(), [&](size_t from, size_t to, Sample start, Sample slope,
                                         Sample heading) {
        const Sample along = times_conjugate(axis, std::conj(heading)) / carrier.level();
        project(&window[from], to - from, along, times_conjugate(start, along).real(),
                times_conjugate(slope, along).real(), &baseband[from]);
    });

    const double earliest_reply_s =
        exchange.command_end_s +
        link.reply_delay_s(exchange.rtcal_s) * (0.9 - link.clock_tolerance());
    const size_t quiet = std::clamp<double>(exchange.position_at(earliest_reply_s), 0, window.size());
    const size_t quiet_blocks = std::max<size_t>(quiet / block, 3) - 3;
    const Sample whole = split_power(d_band, axis);
    const Sample before = split_power(std::span(d_band).first(quiet_blocks), axis);
    const size_t probe = std::min<size_t>(quiet, 96);
    channel.carrier_level = carrier.level();
    channel.axis_rad = std::arg(axis) + std::arg(carrier.first());
    channel.on_axis_power = whole.real();
    channel.off_axis_power = whole.imag();
    channel.quiet_power =
        std::max<double>({before.real(), before.imag(),
                          white_noise_power(window.subspan(quiet - probe, probe), carrier.level())});
    return channel;
}

} // namespace rfprint
