// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

namespace rfprint
{

constexpr double slowest_blf_hz = 40e3;
constexpr double fastest_blf_hz = 640e3;
/// Below this, a command's pulses fall between samples.
constexpr double lowest_sample_rate = 150e3;
/// The widest clock error searched: Gen2's 22 %, drift within a reply, and a margin.
constexpr double widest_clock_error = 0.27;

/// T2: a tag waits this many cycles of the BLF for the next command.
constexpr double longest_t2_cycles = 20;

constexpr bool valid_miller(int cycles)
{
    return cycles == 1 || cycles == 2 || cycles == 4 || cycles == 8;
}

/// How a Query tells tags to answer.
struct Link {
    double blf_hz = 0; ///< nominal backscatter link frequency; 0 until a Query is heard
    int miller = 1;    ///< subcarrier cycles per bit; 1 is FM0
    bool pilot = false;

    bool known() const { return blf_hz > 0; }
    /// A chip is half a subcarrier cycle: the shortest time between two edges.
    double chip_s() const { return 0.5 / blf_hz; }
    double bit_s() const { return miller / blf_hz; }
    int preamble_bits() const { return (miller == 1 ? 6 : 10) + (pilot ? 12 : 0); }
    /// From the start of the preamble to the end of the dummy bit.
    double reply_s(int bits) const { return (preamble_bits() + bits + 1) * bit_s(); }
    /// The fraction by which Gen2 lets a tag's clock differ from `blf_hz`.
    double clock_tolerance() const;
    /// Nominal T1, from the end of a command to the start of its reply.
    double reply_delay_s(double rtcal_s) const;

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("link_blf_hz", self.blf_hz);
        visit("miller", self.miller);
        visit("pilot", self.pilot);
    }
};

} // namespace rfprint
