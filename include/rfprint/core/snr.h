// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/demodulator.h>
#include <rfprint/core/reply.h>

namespace rfprint
{

struct Quality {
    double snr_db = 0;       ///< Eb/N0, against the decoded bits
    double band_snr_db = 0;  ///< lower where the noise is not white, and gathers in the tag's band
    double paper_snr_db = 0; ///< Wu et al., Eq. 5
    double rssi_db = 0;      ///< power of half the difference of the two states; 0 dB is full scale
    double phase_rad = 0;    ///< of that difference, at the start of the reply

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("snr_db", self.snr_db);
        visit("band_snr_db", self.band_snr_db);
        visit("paper_snr_db", self.paper_snr_db);
        visit("rssi_db", self.rssi_db);
        visit("phase_rad", self.phase_rad);
    }
};

/// `reply` must be decoded.
Quality estimate_quality(const Exchange& exchange, const Channel& channel,
                         const ReplyOutcome& reply, std::span<const float> baseband);

/// Eq. 5 with Eq. 3 corrected, for two clusters that part at zero. `high_is_one` says which one
/// is the tag's active state. Two clusters fit anything, so noise alone scores about 5.5 dB.
double paper_snr_db(std::span<const float> baseband, bool high_is_one);

} // namespace rfprint
