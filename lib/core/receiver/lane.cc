// SPDX-License-Identifier: GPL-3.0-or-later
#include "lane.h"
#include "carrier.h"

#include <algorithm>
#include <limits>
#include <numbers>

namespace rfprint
{
namespace
{

/// The gate needs this much carrier before a command.
constexpr double lead_s = 64e-6;
constexpr double delimiter_s = 12.5e-6;
/// Over this, a carrier's frequency shows to a few kilohertz.
constexpr double judged_s = 16e-6;

} // namespace

Lane::Lane(double sample_rate, int64_t first, Claim claim, Gate::Handler handler)
    : d_rate(sample_rate), d_first(first), d_claim(std::move(claim)), d_handler(std::move(handler)),
      d_gate(
          sample_rate,
          [this](const Exchange& exchange, Samples window) { pass_on(exchange, window); },
          [this](const Exchange& exchange) { judge(exchange); }),
      d_position(first), d_shift(first)
{
}

int64_t Lane::lead_length() const
{
    // At low rates the gate's need is a number of samples, not a time.
    return std::max(lead_s * d_rate, 24.0);
}

void Lane::push(Samples samples)
{
    if (!has_begun() && std::ssize(samples) >= lead_length())
        make_up_lead(samples.first(lead_length()));
    d_pushing = samples;
    d_gate.push(samples);
    d_pushing = {};
    d_position += samples.size();
}

/// A recording that was triggered by a command has no carrier before it, so the gate is given some.
void Lane::make_up_lead(Samples first_samples)
{
    // One of these blocks lies wholly inside any delimiter, and has under half the carrier's power.
    const size_t block = std::max(delimiter_s / 3 * d_rate, 1.0);
    std::vector<Sample> sums(first_samples.size() / block);
    sum_blocks(first_samples.data(), block, sums);
    const auto [low, high] = std::ranges::minmax(sums, {}, power);
    if (!(power(low) < 0.5f * power(high)))
        return;
    d_shift -= first_samples.size();
    d_gate.push(std::vector(first_samples.size(), high / static_cast<float>(block)));
}

/// The gate tells of a command while the plain carrier after it is being pushed.
void Lane::judge(const Exchange& exchange)
{
    const int64_t size = d_pushing.size(), length = std::max(judged_s * d_rate, 8.0);
    if (size == 0) // the stream ends on this command, which is taken to be like the last
        return;
    if (size < length) {
        d_own = d_claim(0, std::numeric_limits<float>::infinity());
        return;
    }
    const int64_t after = exchange.command_end_s * d_rate + d_shift - d_position;
    const Samples carrier = d_pushing.subspan(std::clamp<int64_t>(after, 0, size - length), length);
    Sample turn;
    for (int64_t i = 1; i < length; ++i)
        turn += times_conjugate(carrier[i], carrier[i - 1]);
    d_own = d_claim(std::arg(turn) * d_rate / (2 * std::numbers::pi), std::abs(turn) / length);
}

void Lane::pass_on(const Exchange& exchange, Samples window)
{
    if (!d_own && !exchange.command_bits.empty())
        return;
    if (d_shift == 0)
        return d_handler(exchange, window);
    Exchange moved = exchange;
    moved.start_offset += d_shift;
    for (double* time : {&moved.command_start_s, &moved.command_end_s})
        *time = std::max(*time + d_shift / d_rate, d_first / d_rate);
    if (const int64_t made_up = d_first - moved.start_offset; made_up > 0) {
        if (made_up >= std::ssize(window))
            return;
        window = window.subspan(made_up);
        moved.start_offset = d_first;
    }
    d_handler(moved, window);
}

} // namespace rfprint
