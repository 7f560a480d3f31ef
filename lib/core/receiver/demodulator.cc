// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/demodulator.h>

#include "carrier.h"

#include <volk/volk.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace rfprint
{
namespace
{

// The carrier is followed over about eight chips at a time. Gen2's codes put next to nothing there.
constexpr size_t chips_per_segment = 8;
/// Over a whole window. The carrier's track follows a turn this small by itself.
constexpr double largest_untreated_turn_rad = 0.05;
/// Neither noise nor a reply peaks this far above its mean power.
constexpr float spike_power_ratio = 30;
/// The pull of the real axis, beside a scatter in `doubled_axis` of a quarter per root of a value.
constexpr float lean = 2;
/// Samples, which give the power of white noise to about an eighth.
constexpr size_t longest_white_probe = 96;

/// About half a chip, in whole vectors where there are samples to spare.
size_t block_for(double chip)
{
    return chip >= 16 ? 4 * std::lround(chip / 8) : std::max(1L, std::lround(chip / 2));
}

size_t blocks_per_segment(double chip)
{
    return std::max(4L, std::lround(chips_per_segment * chip / block_for(chip)));
}

/// The link's chip, or without one the longest that could make a reply in this window.
double slowest_chip(const Exchange& exchange, size_t window_size)
{
    if (exchange.link.known())
        return exchange.link.chip_s() * exchange.sample_rate;
    // The shortest reply, an RN16 in FM0, has 46 chips.
    return std::min(Link{slowest_blf_hz}.chip_s() * exchange.sample_rate, window_size / 46.0);
}

Channel blank(std::span<float> baseband)
{
    std::fill(baseband.begin(), baseband.end(), 0.0f);
    return {};
}

/// Samples in a vector have their real parts in its even lanes.
template <class V>
RFPRINT_INLINE V in_pairs(float re, float im)
{
    return reinterpret_cast<V>(
        in_all_lanes<Vector<int64_t, sizeof(V)>>(std::bit_cast<int64_t>(std::array{re, im})));
}

template <class V>
RFPRINT_INLINE V turned_back(const V& parts, Sample b)
{
    return parts * b.real() + swapped<1>(parts) * in_pairs<V>(b.imag(), -b.imag());
}

std::span<const float> parts_of(Samples samples)
{
    return {reinterpret_cast<const float*>(samples.data()), 2 * samples.size()};
}

/// The sum of squares points along the tag's line, at twice its angle. Each term's weight is capped
/// so that a spike counts for little.
Sample doubled_axis(std::span<const Sample> band)
{
    return vectorised([=]<class V>() {
        V levels{}, re{}, im{};
        for_each_vector<V>(parts_of(band), [&](const V& parts) { levels += magnitudes(parts); });
        // The cap is about twice the amplitude of a typical value.
        const float cap = 4 * square(total(levels) / band.size()) + 1e-30f;
        // Real parts lie in the even lanes. Both lanes of a pair add to the product, doubling it.
        for_each_vector<V>(parts_of(band), [&](const V& parts) {
            const V weighted = parts / (cap + square(parts) + square(swapped<1>(parts)));
            re += weighted * parts;
            im += weighted * swapped<1>(parts);
        });
        return Sample(total(re * in_pairs<V>(1, -1)), total(im));
    });
}

/// Mean power along and across `axis`.
Sample split_power(std::span<const Sample> band, Sample axis)
{
    return vectorised([=]<class V>() {
        V powers{};
        for_each_vector<V>(parts_of(band),
                           [&](const V& parts) { powers += square(turned_back(parts, axis)); });
        return Sample(total(powers * in_pairs<V>(1, 0)), total(powers * in_pairs<V>(0, 1))) /
               static_cast<float>(std::max<size_t>(band.size(), 1));
    });
}

/// Returns the ratio of the result's peak power to its mean.
float project(Samples window, const CarrierTrack& carrier, Sample axis, float* baseband)
{
    const Sample scaled = axis * (1 / carrier.level());
    return vectorised([=, lines = carrier.lines()]<class V>() {
        V peak{}, energy{};
        for (const auto [from, to, start, slope, heading] : lines) {
            const Sample along = times_conjugate(scaled, std::conj(heading));
            const float level = times_conjugate(start, along).real(),
                        rise = times_conjugate(slope, along).real();
            const float c = along.real(), s = along.imag();
            V ramp = level + rise * counting<V>();
            const Sample* samples = window.data();
            size_t i = from;
            const auto next = [&] {
                const V a = load<V>(samples + i), b = load<V>(samples + i + lanes<V> / 2);
                const V values = alternate<1>(a, b) * s + (alternate<0>(a, b) * c - ramp);
                store(baseband + i, values);
                i += lanes<V>, ramp += lanes<V> * rise;
                return values;
            };
            const auto note = [&](const V& values) {
                peak = larger(peak, square(values));
                energy += square(values);
            };
            while (i + lanes<V> <= to)
                note(next());
            // What runs over into the next line is written again there.
            if (const int rest = to - i; i + lanes<V> <= window.size())
                note(first_lanes(next(), rest));
            for (; i < to; ++i)
                baseband[i] =
                    times_conjugate(samples[i], along).real() - (level + rise * (i - from));
        }
        return highest(peak) * window.size() / total(energy);
    });
}

/// One chip less the next, every half chip, in the carrier's frame. White noise of variance 1 per
/// sample comes out with variance 1.
void band_pass(std::span<const Sample> blocks, size_t block, const CarrierTrack& carrier,
               std::vector<Sample>& result)
{
    result.resize(blocks.size() - 3);
    const float scale = 1 / (carrier.level() * std::sqrt(4.0f * block));
    vectorised([=, band = std::span(result), lines = carrier.lines()]<class V>() {
        constexpr size_t step = lanes<V> / 2;
        size_t next = 0;
        for (const auto [from, to, start, slope, heading] : lines) {
            const Sample ramp = slope * (4.0f * block * block), turn = heading * scale;
            const size_t end = std::min(to / block, band.size());
            size_t k = std::exchange(next, end);
            // What runs over into the next line is written again there.
            for (; k < end && k + step <= band.size(); k += step) {
                const V chips = (load<V>(&blocks[k]) + load<V>(&blocks[k + 1])) -
                                (load<V>(&blocks[k + 2]) + load<V>(&blocks[k + 3]));
                store(&band[k], turned_back(chips + in_pairs<V>(ramp.real(), ramp.imag()), turn));
            }
            for (; k < end; ++k)
                band[k] = times_conjugate(
                    (blocks[k] + blocks[k + 1]) - (blocks[k + 2] + blocks[k + 3]) + ramp, turn);
        }
    });
}

void squeeze(std::span<Sample> band, float across)
{
    if (across != 1)
        for (Sample& value : band)
            value.imag(value.imag() * across);
}

/// How many of the window's samples come before the earliest reply.
size_t quiet_samples(const Exchange& exchange, size_t window_size)
{
    const Link link = exchange.link.known() ? exchange.link : Link{fastest_blf_hz};
    // A tenth earlier than Gen2 allows, for chips that answer early.
    const double earliest_reply_s = exchange.command_end_s + link.reply_delay_s(exchange.rtcal_s) *
                                                                 (0.9 - link.clock_tolerance());
    return std::clamp<double>(exchange.position_at(earliest_reply_s), 0, window_size);
}

/// White noise is measured well even in a short stretch, from one sample to the next.
double white_noise_power(Samples quiet, float level, Sample heading, float across)
{
    if (quiet.size() < 2)
        return 0;
    std::array<Sample, longest_white_probe> steps;
    for (size_t i = 1; i < quiet.size(); ++i)
        steps[i - 1] = quiet[i] - quiet[i - 1];
    const Sample powers = split_power({steps.data(), quiet.size() - 1}, heading * (1 / level));
    return (powers.real() + powers.imag() * square(across)) / 4;
}

} // namespace

Channel Demodulator::demodulate(const Exchange& exchange, Samples window, std::span<float> baseband,
                                std::span<float> off_axis)
{
    d_off_axis = off_axis;
    const double chip = slowest_chip(exchange, window.size());
    const size_t block = block_for(chip);
    if (window.size() < 2 * block * blocks_per_segment(chip))
        return blank(baseband);
    if (d_projection == Projection::magnitude) {
        volk_32fc_magnitude_32f(baseband.data(), window.data(), window.size());
        d_copy.assign(baseband.begin(), baseband.end());
        window = d_copy;
    }
    sum_in_blocks(window, block);
    double turn = d_projection == Projection::coherent ? carrier_turn(d_blocks, block) : 0;
    if (std::abs(turn) * window.size() > largest_untreated_turn_rad) {
        turn = refined_turn(d_blocks, block, turn);
        stop_carrier(window, d_blocks, block, turn, d_copy);
        sum_in_blocks(window = d_copy, block);
    } else {
        turn = 0;
    }
    Channel channel;
    if (d_noise.flatness() == 1)
        channel = separate(exchange, window, baseband, true);
    // This window may be the first to show the noise's shape.
    if (d_noise.flatness() > 1)
        channel = separate_straightened(exchange, window, baseband);
    channel.carrier_offset_hz = turn * exchange.sample_rate / (2 * std::numbers::pi);
    return channel;
}

void Demodulator::sum_in_blocks(Samples window, size_t block)
{
    d_blocks.resize(window.size() / block);
    sum_blocks(window.data(), block, d_blocks);
}

Channel Demodulator::separate_straightened(const Exchange& exchange, Samples window,
                                           std::span<float> baseband)
{
    const double chip = slowest_chip(exchange, window.size());
    const size_t block = block_for(chip);
    sum_in_blocks(window, block);
    const CarrierTrack carrier(d_blocks, block, blocks_per_segment(chip), window.size());
    d_straight.resize(window.size());
    straighten(carrier, window, d_straight);
    sum_in_blocks(d_straight, block);
    Channel channel = separate(exchange, d_straight, baseband, true);
    if (channel.carrier_level > 0)
        channel.axis_rad += std::arg(carrier.lines().front().start);
    return channel;
}

Channel Demodulator::separate(const Exchange& exchange, Samples window, std::span<float> baseband,
                              bool may_have_spikes)
{
    const double chip = slowest_chip(exchange, window.size());
    size_t block = block_for(chip);
    CarrierTrack carrier(d_blocks, block, blocks_per_segment(chip), window.size());
    if (d_noise.flatness() > 1)
        carrier.head_along_real_axis();
    // Before the first command, a carrier that is still coming on has no tag behind it.
    // 10 dB down, which no tag's reply can cause.
    const auto is_off = [&](const CarrierTrack::Line& line) {
        return power(line.start) < 0.1f * square(carrier.level());
    };
    const bool powering_up =
        exchange.command_bits.empty() && std::ranges::any_of(carrier.lines(), is_off);
    if (!std::isnormal(carrier.level()) || carrier.level() < 0 || powering_up)
        return blank(baseband);

    const size_t quiet = quiet_samples(exchange, window.size());
    const auto quiet_band = [&] {
        return Samples(d_band).first(std::max<size_t>(quiet / block, 3) - 3);
    };
    band_pass(d_blocks, block, carrier, d_band);
    if (exchange.link.known())
        d_noise.learn(exchange, block, quiet_band());
    // Squeezed across the carrier, the noise is round, and the tag's line is the best projection.
    const float across = 1 / std::sqrt(d_noise.flatness());
    squeeze(d_band, across);
    Sample doubled = doubled_axis(d_band);
    // With no Query heard, the tag may be in any band.
    // The fastest BLF is 16 times the slowest.
    for (double faster = chip / 2; !exchange.link.known() && faster >= std::max(1.0, chip / 16);
         faster /= 2) {
        sum_in_blocks(window, block = block_for(faster));
        band_pass(d_blocks, block, carrier, d_band);
        squeeze(d_band, across);
        doubled += doubled_axis(d_band) * static_cast<float>(faster / chip);
    }
    if (!std::isfinite(power(doubled)))
        return blank(baseband);
    // Squeezing puts most tags near the real axis, so a line that noise could have drawn leans
    // there.
    if (across < 1) {
        const Sample powers = split_power(d_band, std::polar(1.0f, std::arg(doubled) / 2));
        if (powers.real() > 0)
            doubled += lean * (1 - across) * std::sqrt(1.0f * d_band.size()) *
                       square(powers.imag() / powers.real());
    }
    const Sample axis = std::polar(1.0f, std::arg(doubled) / 2);
    // The gain leaves the tag at its true size.
    const Sample tag_line(axis.real(), axis.imag() / across);
    const float gain = across == 1 ? 1 : std::abs(tag_line);
    const Sample weights = Sample(axis.real(), axis.imag() * across) * gain;
    if (project(window, carrier, weights, baseband.data()) > spike_power_ratio && may_have_spikes) {
        if (window.data() != d_copy.data())
            d_copy.assign(window.begin(), window.end());
        blank_spikes(carrier, d_copy);
        sum_in_blocks(d_copy, block_for(chip));
        return separate(exchange, d_copy, baseband, false);
    }

    if (!d_off_axis.empty())
        project(window, carrier, Sample(-axis.imag(), axis.real() * across) * gain,
                d_off_axis.data());

    const size_t probe = std::min<size_t>(quiet, longest_white_probe);
    const Sample whole = split_power(d_band, axis) * square(gain);
    const Sample before = split_power(quiet_band(), axis) * square(gain);
    const double white = white_noise_power(window.subspan(quiet - probe, probe), carrier.level(),
                                           carrier.lines().front().heading, across);
    return {carrier.level(),
            0,
            std::arg(tag_line) + std::arg(carrier.lines().front().start),
            whole.real(),
            whole.imag(),
            std::max<double>({before.real(), before.imag(), white * square(gain)})};
}

} // namespace rfprint
