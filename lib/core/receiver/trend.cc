// SPDX-License-Identifier: GPL-3.0-or-later
#include "trend.h"
#include "core/simd.h"

#include <algorithm>

namespace rfprint
{
namespace
{

/// How many times what chance gives a term must explain before any of it is kept. Every clock has
/// a phase and a rate, most drift, and few do more.
double hurdle(int degree)
{
    return degree < 2 ? 0 : degree == 2 ? 1.5 : 5;
}

} // namespace

std::vector<double> smooth_trend(std::span<const double> values, std::span<const double> weights,
                                 int highest_degree)
{
    // Forsythe's recurrence gives polynomials that are orthogonal under the weights, so that each
    // coefficient is one dot product and can be shrunk by itself.
    const size_t count = values.size(), padded = (count + most_lanes / 2 - 1) & -(most_lanes / 2);
    std::vector<double> trend(4 * padded);
    double *const residual = trend.data(), *const weight = residual + padded,
                  *const terms = weight + padded, *const earlier_terms = terms + padded;
    std::ranges::copy(values, residual);
    std::ranges::copy(weights, weight);
    std::fill_n(earlier_terms, count, -1.0 * count);
    vectorised([=]<class V>() {
        using Doubles = DoublesLike<V>;
        double kept = 0, middle = 0, back = 1, previous_norm = 1;
        const double scale = 1.0 / count;
        // Each pass takes out the last degree's term, and measures the next.
        for (int degree = 0; degree <= highest_degree + 1; ++degree) {
            Doubles norms{}, centres{}, projections{}, scatters{}, places = counting<Doubles>();
            for (size_t k = 0; k < count; k += lanes<Doubles>, places += lanes<Doubles>) {
                const Doubles last = load<Doubles>(terms + k), w = load<Doubles>(weight + k);
                const Doubles rest = load<Doubles>(residual + k) - kept * last;
                const Doubles term =
                    ((places - middle) * last - back * load<Doubles>(earlier_terms + k)) * scale;
                store(residual + k, rest), store(earlier_terms + k, last), store(terms + k, term);
                norms += w * term * term;
                centres += w * term * term * places;
                projections += w * term * rest;
                scatters += w * rest * rest;
            }
            const double norm = total(norms), projection = total(projections);
            if (!(norm > 0))
                break;
            const double explained = square(projection) / norm;
            const double chance = (total(scatters) - explained) * scale * hurdle(degree);
            kept = explained > chance ? (1 - chance / explained) * projection / norm : 0;
            middle = total(centres) / norm;
            back = degree ? norm / previous_norm * count : 0;
            previous_norm = norm;
        }
    });
    for (size_t k = 0; k < count; ++k)
        trend[k] = values[k] - residual[k];
    trend.resize(count);
    return trend;
}

} // namespace rfprint
