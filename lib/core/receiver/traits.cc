// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/traits.h>

#include "core/gen2/line_code.h"
#include "core/simd.h"
#include "integral.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>

namespace rfprint
{
namespace
{

struct Edge {
    double chip;      ///< counted from the middle of the reply
    double direction; ///< 1 into the active state, -1 out of it
    double position;
};

/// Edge positions as start + period * chip + bend * chip^2 + skew * direction.
struct ClockFit {
    double start, period, bend, skew;

    double at(const Edge& edge) const
    {
        return start + (period + bend * edge.chip) * edge.chip + skew * edge.direction;
    }
};

ClockFit fit_clock(std::span<const Edge> edges)
{
    std::array<std::array<double, 5>, 4> rows{};
    for (const Edge& edge : edges) {
        const std::array<double, 5> terms{1, edge.chip, square(edge.chip), edge.direction,
                                          edge.position};
        for (int i = 0; i < 4; ++i)
            for (int j = 0; j < 5; ++j)
                rows[i][j] += terms[i] * terms[j];
    }
    // The normal equations are positive definite, so elimination needs no pivoting.
    for (int pivot = 0; pivot < 4; ++pivot)
        for (int i = 0; i < 4; ++i)
            for (int j = 4; i != pivot && j >= pivot; --j)
                rows[i][j] -= rows[i][pivot] / rows[pivot][pivot] * rows[pivot][j];
    const auto solved = [&](int i) { return rows[i][4] / rows[i][i]; };
    return {solved(0), solved(1), solved(2), solved(3)};
}

/// Moves each edge to where the area under it puts it, between the two plateaus beside it. That is
/// linear in the samples, so noise adds no bias. Returns the mean height of a step.
double place_edges(const Integral& integral, double chip, std::span<Edge> edges)
{
    // The middle half of each neighbouring chip is its plateau.
    const double inner = 0.25 * chip, outer = 0.75 * chip;
    std::vector<double> areas(edges.size());
    double step = 0;
    for (size_t k = 0; k < edges.size(); ++k) {
        const auto at = [&](double offset) { return integral.at(edges[k].position + offset); };
        const double before = at(-inner) - at(-outer), after = at(outer) - at(inner);
        areas[k] = at(inner) - at(-inner) - (before + after) * inner / (outer - inner);
        step += edges[k].direction * (after - before) / ((outer - inner) * edges.size());
    }
    for (size_t k = 0; k < edges.size(); ++k)
        edges[k].position -= edges[k].direction * areas[k] / step;
    return step;
}

/// The slope after a Gaussian blur, such that an ideal unit step gives 1; and how much that grows
/// for each width of the blur by which the position is moved on.
struct Slope {
    double value, growth;
};

Slope blurred_slope(std::span<const float> baseband, double position, double scale)
{
    // The bell is cut at four widths, where it has fallen to 3 parts in 10,000.
    const long first = std::max<long>(0, std::ceil(position - 0.5 - 4 * scale));
    const long last = std::min<long>(baseband.size() - 1, position - 0.5 + 4 * scale);
    const double step = 1 / scale, shrink = std::exp(-square(step));
    double offset = (first + 0.5 - position) * step, level = 0;
    double bell = std::exp(-square(offset) / 2), ratio = std::exp(-(offset + step / 2) * step);
    Slope sum{}, weights{};
    for (long i = first; i <= last; ++i, offset += step, bell *= ratio, ratio *= shrink) {
        const Slope weight{offset * bell, (square(offset) - 1) * bell};
        sum = {sum.value + weight.value * baseband[i], sum.growth + weight.growth * baseband[i]};
        weights = {weights.value + weight.value, weights.growth + weight.growth};
        level += baseband[i];
    }
    level /= std::max(last - first + 1, 1L);
    return {(sum.value - weights.value * level) * step,
            (sum.growth - weights.growth * level) * step};
}

/// All the edges of one direction, as one.
struct MeanEdge {
    std::span<const float> baseband;
    std::vector<double> positions;
    double height;

    /// Also the variance of the mean growth.
    std::pair<Slope, double> slope(double scale, double shift = 0) const
    {
        const double count = positions.size();
        double value = 0, growth = 0, squares = 0;
        for (double position : positions) {
            const Slope one = blurred_slope(baseband, position + shift * scale, scale);
            value += one.value / (height * count);
            growth += one.growth / (height * count);
            squares += square(one.growth / height) / count;
        }
        return {{value, growth}, (squares - square(growth)) / std::max(count - 1, 1.0)};
    }

    /// Where the edge is steepest. Overshoot and a skewed filter both move that away from where
    /// its area puts it, and the slope there would depend on them in a way that no linear
    /// calibration could undo.
    double steepest(double scale) const
    {
        // A bell-shaped slope of height h bends by h^3 at its top. The limits are for noise.
        const auto bend = [](const Slope& at) { return std::pow(std::max(at.value, 0.4), 3); };
        const Slope first = slope(scale).first;
        const auto [near, noise] = slope(scale, std::clamp(first.growth / bend(first), -1.2, 1.2));
        // A noisy curve's top lies too high, by as much as its growth is uncertain.
        return near.value + std::clamp((square(near.growth) - noise) / (2 * bend(near)), -0.1, 0.1);
    }
};

} // namespace

Traits measure_traits(const Exchange& exchange, const ReplyOutcome& reply,
                      std::span<const float> baseband)
{
    const size_t chips = reply.chips.size();
    const double chip = (reply.chip_starts.back() - reply.chip_starts.front()) / chips;
    std::vector<Edge> edges;
    for (size_t k = 1; k < chips; ++k)
        if (reply.chips[k] != reply.chips[k - 1])
            edges.push_back({k - chips / 2.0, reply.chips[k] ? 1.0 : -1.0, reply.chip_starts[k]});
    Integral integral;
    integral.assign(baseband);

    // Each round centres the measuring windows on the last one's fit.
    double step = 0;
    ClockFit fit = fit_clock(edges);
    for (int round = 0; round < 3; ++round) {
        for (Edge& edge : edges)
            edge.position = fit.at(edge);
        step = place_edges(integral, chip, edges);
        fit = fit_clock(edges);
    }

    // Noise is independent between edges two apart, and the clock's wander is not.
    double variance = 0, covariance = 0;
    const auto residual = [&](size_t k) { return edges[k].position - fit.at(edges[k]); };
    for (size_t k = 2; k < edges.size(); ++k) {
        variance += square(residual(k)) / (edges.size() - 2);
        covariance += residual(k) * residual(k - 2) / (edges.size() - 2);
    }
    // Of a position on the fitted clock, which has four parameters.
    const double fit_variance = 4 * variance / edges.size();

    // Widths of blur, in samples. None is much under a sample, where it would matter where the
    // samples fall, and at four widths none reaches past the next edge. Stored traits depend on
    // these.
    const double fine = std::min(std::max(0.9, 0.04 * chip), 0.25 * chip);
    const double coarse = std::min(std::max(0.1 * chip, 1.6 * fine), 0.25 * chip);
    MeanEdge rise{baseband, {}, step}, fall{baseband, {}, -step};
    for (const Edge& edge : edges)
        (edge.direction > 0 ? rise : fall).positions.push_back(fit.at(edge));
    // The fit's own error blurs the edges a little more, the weaker the reply.
    const auto unblurred = [&](double value) {
        return value * (1 + fit_variance * square(value / coarse) / 2);
    };

    const double ns_per_sample = 1e9 / exchange.sample_rate;
    Traits traits{std::numeric_limits<double>::quiet_NaN(),
                  -2e6 * fit.bend * chips / fit.period,
                  std::numeric_limits<double>::quiet_NaN(),
                  -2 * fit.skew * ns_per_sample,
                  rise.steepest(fine),
                  fall.steepest(fine),
                  unblurred(rise.slope(coarse).first.value) - 1,
                  unblurred(fall.slope(coarse).first.value) - 1,
                  (covariance + fit_variance) * square(ns_per_sample)};
    if (const Link& link = exchange.link; link.known()) {
        const LineCode& code = line_code(link.miller, link.pilot);
        const double slowness = fit.period / (link.chip_s() * exchange.sample_rate);
        const Edge first{-(chips / 2.0 + code.first_cell_chip() + code.skipped_chips()), 0, 0};
        traits.clock_ppm = -1e6 * std::log(slowness);
        traits.delay_us = 1e6 * (exchange.seconds_at(fit.at(first)) - exchange.command_end_s -
                                 link.reply_delay_s(exchange.rtcal_s) * slowness);
    }
    return traits;
}

} // namespace rfprint
