// SPDX-License-Identifier: GPL-3.0-or-later
#include "trend.h"
#include "core/simd.h"

#include <algorithm>

namespace rfprint
{

RFPRINT_VECTORISED std::vector<double>
smooth_trend(std::span<const double> values, std::span<const double> weights, int highest_degree)
{
    // Forsythe's recurrence gives polynomials that are orthogonal under the weights, so that each
    // coefficient is one dot product and can be shrunk by itself.
    const size_t count = values.size();
    std::vector<double> residual(values.begin(), values.end()), trend(count);
    std::vector<double> term(count, 1.0), previous(count);
    double previous_norm = 1;
    for (int degree = 0; degree <= highest_degree; ++degree) {
        double norm = 0, centre = 0, projection = 0, scatter = 0;
#pragma omp simd reduction(+ : norm, centre, projection, scatter)
        for (int k = 0; k < static_cast<int>(count); ++k) {
            const double weighted = weights[k] * term[k];
            norm += weighted * term[k];
            centre += weighted * term[k] * k;
            projection += weighted * residual[k];
            scatter += weights[k] * square(residual[k]);
        }
        if (!(norm > 0))
            break;
        const double explained = square(projection) / norm;
        const double chance = (scatter - explained) / count *
                              (degree < 2   ? 0
                               : degree < 3 ? 1.5
                                            : 5);
        const double kept = explained > chance ? (1 - chance / explained) * projection / norm : 0;
        const double middle = centre / norm, back = degree ? norm / previous_norm * count : 0;
        const double scale = 1.0 / count;
        for (int k = 0; k < static_cast<int>(count); ++k) {
            trend[k] += kept * term[k];
            residual[k] -= kept * term[k];
            previous[k] = ((k - middle) * term[k] - back * previous[k]) * scale;
        }
        term.swap(previous);
        previous_norm = norm;
    }
    return trend;
}

} // namespace rfprint
