// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "pdu.h"

#include <rfprint/core/exchange.h>

#include <gnuradio/block.h>
#include <gnuradio/block_detail.h>

#include <algorithm>
#include <optional>

namespace rfprint::blocks
{

/// Reads UHD's stream tags. There is none for an overflow: it shows as an `rx_time` that disagrees
/// with the count of samples.
class RadioTags
{
public:
    explicit RadioTags(double sample_rate) : d_rate(sample_rate) {}

    /// Hands over the block's next input samples in runs, with what happened between them.
    template <class OnSamples, class OnGap, class OnFrequency>
    void walk(gr::block& block, Samples samples, OnSamples&& on_samples, OnGap&& on_gap,
              OnFrequency&& on_frequency)
    {
        const uint64_t first = block.nitems_read(0);
        block.detail()->get_tags_in_range(d_tags, 0, first, first + samples.size(),
                                          block.unique_id());
        size_t done = 0;
        for (const gr::tag_t& tag : d_tags) {
            const int64_t gap = tag.key == symbol("rx_time") ? samples_lost(tag) : 0;
            const bool tuned = tag.key == symbol("rx_freq") && pmt::is_real(tag.value);
            if (!gap && !tuned)
                continue;
            on_samples(samples.subspan(done, tag.offset - first - done));
            done = tag.offset - first;
            gap ? on_gap(gap) : on_frequency(pmt::to_double(tag.value));
        }
        on_samples(samples.subspan(done));
    }

private:
    /// A clock that jumps back counts as the least loss that would be noticed.
    int64_t samples_lost(const gr::tag_t& tag)
    {
        if (!pmt::is_tuple(tag.value) || pmt::length(tag.value) != 2)
            return 0;
        const pmt::pmt_t whole = pmt::tuple_ref(tag.value, 0), part = pmt::tuple_ref(tag.value, 1);
        if (!pmt::is_uint64(whole) || !pmt::is_real(part))
            return 0;
        const long double origin =
            pmt::to_uint64(whole) +
            (pmt::to_double(part) - static_cast<long double>(tag.offset) / d_rate);
        const double jump = d_origin ? (origin - *d_origin) * d_rate : 0;
        d_origin = origin;
        // A sample or two may be the rounding of a time tag.
        return std::abs(jump) > 2 ? std::llround(std::clamp(jump, 3.0, 1e15)) : 0;
    }

    const double d_rate;
    std::vector<gr::tag_t> d_tags;
    std::optional<long double> d_origin;
};

} // namespace rfprint::blocks
