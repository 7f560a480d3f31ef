// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/command.h>

#include <complex>

namespace rfprint
{

using Sample = std::complex<float>;
using Samples = std::span<const Sample>;

/// A reader command, and the window after it in which a tag may answer.
///
/// Here and in the other records, `fields` gives each member the key that it has in PDUs, in
/// Python dicts and in the store.
struct Exchange {
    double sample_rate = 0;
    int64_t start_offset = 0; ///< the window's first sample, counted from the stream's start
    Bits command_bits;        ///< empty for the window before the first command
    double command_start_s = 0;
    double command_end_s = 0;
    double rtcal_s = 0;
    Link link;
    std::string closed_by; ///< one of `closed_by::`
    bool clipped = false;
    double center_frequency = 0; ///< Hz; 0 if unknown
    /// The magnitude of the samples just before the window, which hold the command's last edge.
    std::vector<float> command_edge{};

    double seconds_at(double position) const { return (start_offset + position) / sample_rate; }
    double position_at(double seconds) const { return seconds * sample_rate - start_offset; }

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("sample_rate", self.sample_rate);
        visit("start_offset", self.start_offset);
        visit("command_bits", self.command_bits);
        visit("command_start_s", self.command_start_s);
        visit("command_end_s", self.command_end_s);
        visit("rtcal_s", self.rtcal_s);
        Link::fields(self.link, visit);
        visit("closed_by", self.closed_by);
        visit("clipped", self.clipped);
        visit("center_frequency", self.center_frequency);
        visit("command_edge", self.command_edge);
    }
};

/// What ended a reply window.
namespace closed_by
{
constexpr std::string_view command = "command";
constexpr std::string_view carrier_off = "carrier off";
constexpr std::string_view timeout = "timeout";
constexpr std::string_view end_of_stream = "end of stream";
} // namespace closed_by

/// Throws std::invalid_argument unless the gate could have produced these values.
void validate(const Exchange& exchange);
void validate_sample_rate(double sample_rate);

} // namespace rfprint
