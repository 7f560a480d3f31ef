// SPDX-License-Identifier: GPL-3.0-or-later
#include "reply_fit.h"
#include "core/simd.h"

#include <cmath>
#include <numbers>

namespace rfprint
{

double ReplyFit::start() const
{
    const LineCode& code = *track.code;
    // The filter has settled by the end of the preamble; its first guesses are rough.
    const int settled = code.preamble_cells().size();
    return track.starts[settled] - chip() * (settled * code.chips_per_cell() +
                                             code.first_cell_chip() + code.skipped_chips());
}

void ReplyFit::assume(Bits other)
{
    bits = std::move(other);
    signs = track.code->encode(bits);
    const float* values = track.values.data();
    float sum = 0, squares = 0, count = 0;
#pragma omp simd reduction(+ : sum, squares, count)
    for (int k = 0; k < cells(); ++k) {
        const float agreed = values[k] * signs[k];
        sum += agreed;
        squares += square(agreed);
        count += square<float>(signs[k]);
    }
    level = sum / count;
    scatter = std::max(squares / count - square(level), 1e-5f * square(level));
    energy = sum > 0 ? square(sum) / (count * cell_samples()) : 0;
}

ReplyFit read_track(Track track, std::span<const int> lengths)
{
    const LineCode& code = *track.code;
    ReplyFit fit{std::move(track)};
    const std::vector<float>& values = fit.track.values;
    const int shortest = code.cells_for(lengths.front());
    if (fit.track.cells() < shortest)
        return fit;

    const auto magnitude = [&](int from, int to) {
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int k = from; k < to; ++k)
            sum += std::abs(values[k]);
        return sum;
    };
    // Near the limit, noise alone has a mean magnitude of a third of the reply's or less. This lies
    // about midway.
    const float between_signal_and_noise = 0.6f * magnitude(0, shortest) / shortest;
    int bits = lengths.front(), counted = shortest;
    float surplus = 0;
    for (int length : lengths.subspan(1)) {
        const int cells = code.cells_for(length);
        if (cells > fit.track.cells())
            break;
        surplus += magnitude(counted, cells) - between_signal_and_noise * (cells - counted);
        counted = cells;
        if (surplus > 0) {
            bits = length;
            surplus = 0;
        }
    }
    fit.assume(code.decide(values, bits));
    return fit;
}

double evidence(const Integral& integral, const ReplyFit& fit)
{
    // Three looks at the noise for each cell: in its value, in quadrature, and in its mean.
    // The mean is taken against the last cell's, since the carrier may wander.
    const Track& track = fit.track;
    double residual = fit.scatter * fit.cells();
    float before = integral.at(track.starts[0]), last_mean = 0;
    for (int k = 0; k < fit.cells(); ++k) {
        const float after = integral.at(track.starts[k + 1]);
        const float mean = after - before;
        residual += fit.signs[k] ? square(track.quadratures[k]) + square(mean - last_mean) / 2
                                 : square(track.values[k]);
        before = after;
        last_mean = fit.signs[k] ? mean : last_mean;
    }
    const double explained = fit.energy * fit.cell_samples();
    return 1.5 * fit.cells() * std::log1p(explained / residual) -
           fit.bits.size() * std::numbers::ln2;
}

bool shows_preamble(const ReplyFit& fit)
{
    const auto known = fit.track.code->preamble_cells();
    float surplus = 0;
    for (size_t k = 0; k < known.size(); ++k)
        if (known[k] < 0)
            // A reversed cell gives the whole level if it is there, and minus that for a tone.
            surplus += -fit.track.values[k] - 0.4f * fit.level;
    return surplus > 0;
}

double misfit(const ReplyFit& fit)
{
    return fit.scatter / square(fit.level);
}

} // namespace rfprint
