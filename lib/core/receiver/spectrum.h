// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

namespace rfprint
{

/// The power spectrum of short runs of samples, under Blackman's window. A tone of amplitude 1 has
/// power 1 at its peak.
class Spectrum
{
public:
    /// A tone spreads this many bins to either side.
    static constexpr int lobe = 3;

    /// `size` is a power of two, from 64 up.
    explicit Spectrum(size_t size);

    /// Of the first `size()` samples.
    void measure(const Sample* samples);

    int size() const { return d_power.size(); }
    std::span<const float> powers() const { return d_power; }
    /// Bins wrap round, so negative ones may be asked for.
    float operator[](int bin) const { return d_power[bin & (size() - 1)]; }
    /// The complex amplitude at 0 Hz.
    Sample centre() const { return d_centre; }

private:
    std::vector<float> d_window, d_twiddles, d_work, d_power;
    std::vector<int> d_order;
    Sample d_centre;
};

} // namespace rfprint
