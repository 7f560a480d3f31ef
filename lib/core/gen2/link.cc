// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/link.h>

#include <algorithm>

namespace rfprint
{

double Link::clock_tolerance() const
{
    // The upper envelope of the standard's table, since TRcal is only measured.
    return blf_hz > 315e3 ? 0.22 : blf_hz > 157e3 ? 0.15 : blf_hz > 93e3 ? 0.07 : 0.04;
}

double Link::reply_delay_s(double rtcal_s) const
{
    // Gen2's T1: RTcal or ten cycles of the BLF, whichever is longer.
    return std::max(rtcal_s, 10 / blf_hz);
}

} // namespace rfprint
