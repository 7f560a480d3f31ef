#include <rfprint/core/traits.h>

#include "core/gen2/line_code.h"
#include "core/simd.h"
#include "integral.h"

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

/// The slope at an edge after a Gaussian blur of width `scale`, such that an ideal unit step
/// gives 1.
double blurred_slope(std::span<const float> baseband, double position, double scale)
{
    const long first = std::max<long>(0, std::ceil(position - 0.5 - 4 * scale));
    const long last = std::min<long>(baseband.size() - 1, position - 0.5 + 4 * scale);
    const double step = 1 / scale, shrink = std::exp(-square(step));
    double offset = (first + 0.5 - position) * step, sum = 0, weights = 0, level = 0;
    double bell = std::exp(-square(offset) / 2), ratio = std::exp(-(offset + step / 2) * step);
    for (long i = first; i <= last; ++i, offset += step, bell *= ratio, ratio *= shrink) {
        sum += offset * bell * baseband[i];
        weights += offset * bell;
        level += baseband[i];
    }
    return (sum - weights * level / std::max(last - first + 1, 1L)) * step;
}

} // namespace

Traits measure_traits(const Exchange& exchange, const Reply& reply, std::span<const float> baseband)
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
    const double fit_variance = 4 * variance / edges.size();

    const double fine = std::min(std::max(0.9, 0.04 * chip), 0.25 * chip);
    const double coarse = std::min(2.5 * fine, 0.25 * chip);
    std::array<double, 2> sharpness{}, settled{}, count{};
    for (const Edge& edge : edges) {
        const double position = fit.at(edge), per_step = edge.direction / step;
        sharpness[edge.direction > 0] += blurred_slope(baseband, position, fine) * per_step;
        count[edge.direction > 0] += 1;
        settled[edge.direction > 0] += blurred_slope(baseband, position, coarse) * per_step;
    }
    // The fit's own error blurs the edges a little more, the weaker the reply.
    const auto unblurred = [&](double value, double scale) {
        return value * (1 + fit_variance * square(value / scale) / 2);
    };

    const double ns_per_sample = 1e9 / exchange.sample_rate;
    Traits traits{std::numeric_limits<double>::quiet_NaN(),
                  -2e6 * fit.bend * chips / fit.period,
                  std::numeric_limits<double>::quiet_NaN(),
                  -2 * fit.skew * ns_per_sample,
                  unblurred(sharpness[1] / count[1], fine),
                  unblurred(sharpness[0] / count[0], fine),
                  unblurred(settled[1] / count[1], coarse) - 1,
                  unblurred(settled[0] / count[0], coarse) - 1,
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
