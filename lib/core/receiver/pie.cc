// SPDX-License-Identifier: GPL-3.0-or-later
#include "pie.h"
#include "core/simd.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

namespace rfprint
{
namespace
{

constexpr float dip_ratio = 0.85f; // so commands as shallow as 20 % are heard
/// Gen2's pulses fall to a fifth of the carrier or less, and so does a carrier that goes off.
constexpr float carrier_off_ratio = 0.3f;
constexpr double carrier_off_us = 50;         // no tag holds one state this long
constexpr size_t longest_command_bits = 4200; // BlockWrite of 255 words
constexpr size_t fewest_sure_bits = 18;       // an ACK
/// Of the depth of the reader's own commands, which does not halve from one to the next.
constexpr float shallowest_share = 0.55f;

float mean(std::span<const float> values)
{
    return std::accumulate(values.begin(), values.end(), 0.0f) / values.size();
}

/// Follows the envelope from one crossing of the middle level to the next.
template <class V, bool smoothed>
class EdgeReader
{
public:
    EdgeReader(std::span<const float> envelope, size_t position, float low, float high, int reach)
        : d_envelope(envelope), d_position(position), d_low(low), d_high(high), d_reach(reach)
    {
    }

    bool starved() const { return d_starved; }

    /// The next edge in this direction, if it comes before `limit`.
    template <bool rising>
    std::optional<double> next(double limit)
    {
        const float middle = (d_low + d_high) / 2;
        // Hysteresis of a tenth of the depth, so that noise on an edge makes no second one.
        const float past = middle + (rising ? 0.1f : -0.1f) * (d_high - d_low);
        const auto beyond = [](auto value, float level) {
            return rising ? value > level : value < level;
        };
        // `settled` reads a few samples past an edge.
        const size_t available = d_envelope.size() - std::min(d_envelope.size(), margin);
        const size_t wanted = static_cast<size_t>(limit) + 3, end = std::min(wanted, available);
        size_t k = d_position;
        if constexpr (!smoothed)
            k = first_where<V>(d_envelope, k, end, [&](auto value) { return beyond(value, past); });
        else
            while (k < end && !beyond(at(k), past))
                ++k;
        if (k >= end) {
            d_starved |= wanted > available;
            return std::nullopt;
        }
        const size_t previous = std::exchange(d_position, k);
        while (k > previous + 1 && beyond(at(k - 1), middle))
            --k;
        const float before = at(k - 1), after = at(k);
        const float part = after != before ? (middle - before) / (after - before) : 0.5f;
        const double edge = k - 0.5 + smaller(larger(part, 0.0f), 1.0f);
        return edge <= limit ? std::optional(edge) : std::nullopt;
    }

    /// A rising edge placed by the area under it, which unlike a crossing does not depend on where
    /// the samples fall.
    double settled(double edge, double pulse) const
    {
        const size_t half = std::clamp<size_t>(pulse / 2, 1, margin - 1);
        const size_t centre = std::lround(edge);
        const float level = mean(d_envelope.subspan(centre - half, 2 * half));
        const double offset = 2.0 * half * ((d_low + d_high) / 2 - level) / (d_high - d_low);
        return std::clamp(centre + offset, edge - 1, edge + 1);
    }

private:
    static constexpr size_t margin = 4;

    float at(size_t k) const
    {
        return smoothed ? mean(d_envelope.subspan(k - d_reach, 2 * d_reach + 1)) : d_envelope[k];
    }

    std::span<const float> d_envelope;
    size_t d_position;
    float d_low, d_high;
    int d_reach;
    bool d_starved = false;
};

/// Reads delimiter, data-0, RTcal, perhaps TRcal, and the bits. Bounds are Gen2's, widened for
/// filters, shaped pulses and the envelope's resolution.
bool read_frame(auto& edges, double search_from, double per_us, Dip& dip)
{
    // The delimiter lasts 12.5 us; 7 to 17 are taken. Each bound has a sample or so of slack.
    const auto start = edges.template next<false>(search_from + 16 * per_us + 4);
    const auto delimiter_end =
        start ? edges.template next<true>(*start + 17 * per_us + 1) : std::nullopt;
    if (!delimiter_end || *delimiter_end - *start < 7 * per_us - 1)
        return false;

    double rise = *delimiter_end, pulse = 0;
    // A symbol runs from one rising edge to the next. Returns its length, or 0 if none comes.
    const auto symbol = [&](double longest, double widest_pulse) -> double {
        const auto fall = edges.template next<false>(rise + longest);
        const auto next = fall ? edges.template next<true>(*fall + widest_pulse) : std::nullopt;
        if (!next || *next - rise > longest)
            return 0;
        pulse = *next - *fall;
        const double length = *next - rise;
        rise = *next;
        return length;
    };

    dip.start = *start;
    // Tari is 6.25 to 25 us, and a pulse at most 0.525 of it.
    dip.tari = symbol(29 * per_us + 1, 18 * per_us + 1);
    if (dip.tari < 5 * per_us - 0.5)
        return false;
    const double widest_pulse = 0.75 * dip.tari + 1;
    // RTcal is 2.5 to 3 Tari, and TRcal at most 3 RTcal; each gets a tenth of slack.
    dip.rtcal = symbol(3.3 * dip.tari + 3, widest_pulse);
    if (dip.rtcal < 2.25 * dip.tari)
        return false;
    const double rtcal_end = edges.settled(rise, pulse);
    // A data-1 is at most two thirds of RTcal, and TRcal at least 1.1 of it.
    const double longest_bit = 0.76 * dip.rtcal + 0.5;

    double length = symbol(3.3 * dip.rtcal, widest_pulse);
    if (length > longest_bit) {
        dip.trcal = edges.settled(rise, pulse) - rtcal_end;
        length = symbol(longest_bit, widest_pulse);
    }
    dip.bits.reserve(32);
    for (; length > 0; length = symbol(longest_bit, widest_pulse)) {
        if (length < 0.6 * dip.tari || dip.bits.size() == longest_command_bits)
            return false;
        dip.bits.push_back(length > dip.rtcal / 2);
    }
    dip.end = edges.settled(rise, pulse);
    // QueryRep is the shortest command.
    return dip.bits.size() >= 4;
}

/// `find_dip` for a stride of four, a vector of positions at a time. It stops short of the last few
/// positions, and its bar is a little high so that rounding cannot hide a dip from the exact test.
size_t skip_steady(std::span<const float> envelope, size_t position)
{
    return vectorised([=]<class V>() {
        constexpr size_t stride = 4, step = stride * lanes<V>;
        size_t from = position;
        if (from + stride + step > envelope.size())
            return from;
        V before{};
        for (size_t k = 0; k < 4; ++k)
            before[lanes<V> - 1 - k] = total(load<Float4>(&envelope[from - k * stride]));
        for (; from + stride + step <= envelope.size(); from += step) {
            const V sums = run_sums<stride>(
                [&](int k) { return load<V>(&envelope[from + stride + k * lanes<V>]); });
            const V earlier = delayed<4>(before, sums) + delayed<3>(before, sums);
            if (const uint64_t dips =
                    true_lanes(delayed<1>(before, sums) + sums < 1.001f * dip_ratio * earlier))
                return from + stride * std::countr_zero(dips);
            before = sums;
        }
        return from;
    });
}

} // namespace

// A delimiter lasts 12.5 us, so it covers two whole strides wherever it starts.
PieSlicer::PieSlicer(double envelope_rate)
    : d_per_us(envelope_rate * 1e-6), d_stride(std::max<size_t>(1, 4.1 * d_per_us))
{
}

size_t PieSlicer::find_dip(std::span<const float> envelope, size_t from) const
{
    const auto pair = [&](size_t at) {
        return std::accumulate(&envelope[at], &envelope[at] + 2 * d_stride, 0.0f);
    };
    for (; can_examine(from, envelope.size()); from += d_stride) {
        if (d_stride == 4)
            if (from = skip_steady(envelope, from); !can_examine(from, envelope.size()))
                break;
        if (pair(from) < dip_ratio * pair(from - 3 * d_stride))
            break;
    }
    return from;
}

Dip PieSlicer::examine(std::span<const float> envelope, size_t position, bool final)
{
    const size_t off_length = std::max<size_t>(carrier_off_us * d_per_us, 8 * d_stride);
    if (position + off_length > envelope.size())
        return {final ? Dip::Kind::nothing : Dip::Kind::undecided};

    // Plain carrier: it ends two strides back, before the fall can have begun.
    const auto before = envelope.subspan(position - 7 * d_stride, 5 * d_stride);
    const float high = mean(before);
    // The dip was noticed up to a stride before the carrier fell, or to three if it falls slowly.
    float low = high;
    for (size_t k = position; k <= position + 3 * d_stride; ++k)
        low = std::min(low, mean(envelope.subspan(k, d_stride + d_stride / 2)));
    if (!(low < dip_ratio * high))
        return {};

    const auto after = envelope.subspan(position + 2 * d_stride, off_length - 2 * d_stride);
    if (std::all_of(after.begin(), after.end(),
                    [&](float level) { return level < carrier_off_ratio * high; }))
        return {Dip::Kind::carrier_off, static_cast<double>(position - 2 * d_stride)};

    // The sharp reading is right for short pulses, a smoothed one for a noisy carrier.
    float roughness = 0;
    for (size_t k = 1; k < before.size(); ++k)
        roughness += std::abs(before[k] - before[k - 1]) / (before.size() - 1);
    const float contrast = (high - low) / roughness;
    // With less, noise crosses the middle level all the time, and no command could be read.
    if (contrast < 2.5f || d_per_us < lowest_sample_rate * 1e-6)
        return {};
    struct Setting {
        int reach;
        float high;
    };
    // A strong tag that is still answering lifts the level before the command.
    const int reach = contrast < 16 ? std::min<int>(2 * d_per_us, 2) : 0;
    const float floor = *std::min_element(before.begin(), before.end());
    const Setting settings[] = {
        {0, high}, {reach / 2, high}, {reach, high}, {0, std::max(floor, (low + high) / 2)}};
    Dip best;
    for (const Setting& setting : settings) {
        if (&setting != settings && setting.reach == (&setting - 1)->reach &&
            setting.high == (&setting - 1)->high)
            continue;
        const size_t from = position - 2 * d_stride;
        Dip dip{Dip::Kind::command};
        const auto read = [&]<class V, bool smoothed>() {
            EdgeReader<V, smoothed> edges(envelope, from, low, setting.high, setting.reach);
            const bool whole = read_frame(edges, from, d_per_us, dip);
            return std::pair(whole, edges.starved());
        };
        const auto [whole, starved] =
            setting.reach
                ? read.operator()<Float4, true>()
                : vectorised([&]<class V>() { return read.template operator()<V, false>(); });
        if (starved && !final)
            return {Dip::Kind::undecided};
        if (!whole)
            continue;
        const CommandType type = classify_command(dip.bits);
        const bool valid = type.reply != ReplyKind::any && type.crc_ok;
        const float depth = 1 - low / high;
        if (valid && dip.bits.size() >= fewest_sure_bits)
            d_depth = depth;
        // A strong tag in noise can pass for a command, but a far shallower one than the reader's.
        if (depth < shallowest_share * d_depth)
            continue;
        if (valid)
            return dip;
        if (dip.end > best.end)
            best = std::move(dip);
    }
    return best;
}

} // namespace rfprint
