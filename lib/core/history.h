// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

#include <algorithm>

namespace rfprint
{

/// The recent part of a stream, by stream offset. Samples are read where the caller has them, and
/// copied only if they are still needed once the caller takes them away.
class History
{
public:
    int64_t end() const { return d_lent_from + d_lent.size(); }

    /// `samples` must stay valid until `keep_from`.
    void lend(Samples samples)
    {
        d_lent_from = end();
        d_lent = samples;
    }

    bool is_lent(int64_t offset) const { return offset >= d_lent_from; }

    /// Valid until the next call.
    Samples get(int64_t from, int64_t to)
    {
        if (is_lent(from))
            return d_lent.subspan(from - d_lent_from, to - from);
        copy_until(to);
        return {reinterpret_cast<const Sample*>(d_kept.data()) + (from - d_kept_from),
                static_cast<size_t>(to - from)};
    }

    void keep_from(int64_t from)
    {
        // Moving what is kept must cost little beside what is dropped.
        if (const int64_t unneeded = 2 * (from - d_kept_from); 2 * unneeded >= std::ssize(d_kept)) {
            d_kept.erase(d_kept.begin(), d_kept.begin() + std::min(unneeded, std::ssize(d_kept)));
            d_kept_from = from;
        }
        copy_until(end());
        lend({});
    }

private:
    void copy_until(int64_t to)
    {
        const int64_t have = d_kept_from + d_kept.size() / 2;
        const float* parts = reinterpret_cast<const float*>(d_lent.data());
        if (to > have)
            d_kept.insert(d_kept.end(), parts + 2 * (have - d_lent_from),
                          parts + 2 * (to - d_lent_from));
    }

    std::vector<float> d_kept; ///< as floats, which a vector copies with memmove
    Samples d_lent;
    int64_t d_kept_from = 0, d_lent_from = 0;
};

} // namespace rfprint
