// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "spectrum.h"

namespace rfprint
{

/// A line in the spectrum that is not a stronger one's sideband or image.
struct Peak {
    double hz;
    float power;
    bool steady; ///< a plain carrier, so that `hz` is exact; else perhaps one that is modulated
};

/// Finds carriers in short runs of a stream, and measures the radio's DC spike.
class CarrierFinder
{
public:
    explicit CarrierFinder(double sample_rate);

    /// The samples that one look takes.
    int64_t length() const { return d_spectrum.size(); }
    /// And those that `only_centre` takes: nearly a turn at `centre_hz()`.
    int64_t glance_length() const { return length() / 4; }
    /// A carrier nearer to the centre than this cannot be told from the spike.
    double centre_hz() const { return (Spectrum::lobe + 0.5) * d_bin_hz; }
    /// The distance between two frequencies, in a spectrum that wraps round.
    double apart_hz(double a, double b) const;

    /// Whether nearly all the power is at the centre. Far quicker than a look.
    bool only_centre(const Sample* samples) const;
    /// Strongest first, and valid until the next look.
    std::span<const Peak> look(const Sample* samples);

    Sample spike() const { return Sample(d_spike); }

private:
    void list_maxima();
    bool is_masked(int bin) const;
    Peak describe(int bin) const;
    bool centre_is_carrier() const;
    void measure_spike();

    const double d_rate;
    Spectrum d_spectrum;
    const double d_bin_hz;
    std::vector<int> d_maxima; ///< bins, strongest first
    std::vector<Peak> d_peaks;
    std::complex<double> d_spike;
    double d_spike_weight = 0;
};

} // namespace rfprint
