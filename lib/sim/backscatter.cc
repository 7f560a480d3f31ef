// SPDX-License-Identifier: GPL-3.0-or-later
#include "backscatter.h"
#include "core/gen2/line_code.h"

#include <cmath>
#include <numbers>
#include <numeric>
#include <stdexcept>

namespace rfprint::sim
{
namespace
{

/// Adds to `changes` the sample-to-sample differences of one edge's response,
/// 1 - exp(-t / tau) + overshoot * (t / peak) * exp(1 - t / peak), integrated over each sample.
void add_edge(std::vector<float>& changes, double position, double sign, double tau,
              double overshoot, double peak)
{
    // After 12 time constants, under a thousandth of the edge is left.
    const size_t first = position,
                 end = std::min<size_t>(changes.size(), first + 3 + 12 * std::max(tau, peak));
    double t = first + 1 - position, settle = std::exp(-t / tau), ring = std::exp(-t / peak);
    const double settle_step = std::exp(-1 / tau), ring_step = std::exp(-1 / peak);
    double last_area = 0, last_level = 0;
    for (size_t i = first; i < end; ++i, t += 1, settle *= settle_step, ring *= ring_step) {
        const double area =
            t - tau * (1 - settle) + overshoot * std::numbers::e * (peak - (t + peak) * ring);
        const double level = i + 1 < end ? area - last_area : 1;
        changes[i] += sign * (level - last_level);
        last_area = area;
        last_level = level;
    }
}

/// The BLF at which the chip answers, over the one asked for.
double divided_speed(const Chip& tag, const Exchange& command, Random& random)
{
    const double speed = 1 + 1e-6 * tag.clock_ppm, blf_hz = command.link.blf_hz;
    if (tag.oscillator_hz == 0)
        return speed;
    // TRcal is at least 1.1 RTcal, which tells the two divide ratios apart.
    const double ratio = 8 / blf_hz > 1.08 * command.rtcal_s ? 8 : 64.0 / 3;
    const double ticks = tag.oscillator_hz * speed / (2 * blf_hz); // in half a cycle
    // The oscillator runs free, so the count of one TRcal can come out one higher.
    const double count =
        std::floor(2 * ratio * ticks + std::generate_canonical<double, 32>(random));
    // Where whole ticks would break Gen2's tolerance, a chip has to use parts of one.
    const double worst = std::max(tag.divider_rounding, 1 - tag.divider_rounding);
    double grain = 1;
    while (worst * grain * 2 * blf_hz / tag.oscillator_hz > command.link.clock_tolerance())
        grain /= 2;
    const double grains = std::floor(count / (2 * ratio * grain) + tag.divider_rounding);
    return ticks / (grain * std::max(grains, 1.0));
}

} // namespace

void validate(const Chip& chip)
{
    if (!(std::abs(chip.clock_ppm) < 3e5 && std::abs(chip.drift_ppm) < 1e5 &&
          std::abs(chip.delay_us) < 1e3 && chip.rise_ns > 0 && chip.fall_ns > 0 &&
          chip.overshoot_ns > 0 && chip.divider_rounding >= 0 && chip.divider_rounding <= 1 &&
          (chip.oscillator_hz == 0 || (chip.oscillator_hz >= 1e6 && chip.oscillator_hz <= 1e8))))
        throw std::invalid_argument("a tag's timing is out of range");
}

Backscatter backscatter(const Chip& tag, const Exchange& command, BitView bits, Random& random)
{
    std::normal_distribution<double> normal;
    const Link& link = command.link;
    const double rate = command.sample_rate, per_ns = 1e-9 * rate;
    const double speed = divided_speed(tag, command, random);
    const double start_s = command.command_end_s +
                           link.reply_delay_s(command.rtcal_s) / (tag.t1_follows_blf ? speed : 1) +
                           1e-6 * (tag.delay_us + tag.delay_jitter_us * normal(random));
    const std::vector<int8_t> chips = line_code(link.miller, link.pilot).chips(bits);
    const double chip = link.chip_s() * rate / speed, margin = 4 + 20e-6 * rate;

    Backscatter result{static_cast<int64_t>(start_s * rate - margin),
                       std::vector<float>(1.1 * chips.size() * chip + 3 * margin)};
    double position = start_s * rate - result.first;
    for (size_t k = 0; k <= chips.size(); ++k) {
        const bool was = k > 0 && chips[k - 1] > 0, is = k < chips.size() && chips[k] > 0;
        const double skew = tag.asymmetry_ns * per_ns / 2;
        if (is != was)
            add_edge(result.state, std::max(position + (is ? -skew : skew), 0.0), is ? 1 : -1,
                     (is ? tag.rise_ns : tag.fall_ns) * per_ns,
                     is ? tag.rise_overshoot : tag.fall_overshoot, tag.overshoot_ns * per_ns);
        if (k < chips.size())
            position += chip / (1 + 1e-6 * tag.drift_ppm * (1.0 * k / chips.size() - 0.5)) +
                        tag.jitter_ns * per_ns * normal(random);
    }
    result.state.resize(std::min<size_t>(result.state.size(), position + margin));
    std::partial_sum(result.state.begin(), result.state.end(), result.state.begin());
    result.end_s = (result.first + position) / rate;
    result.blf_hz = link.blf_hz * speed;
    return result;
}

} // namespace rfprint::sim
