// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/reader.h>
#include <rfprint/core/snr.h>

#include <deque>

namespace rfprint
{

constexpr double delimiter_s = 12.5e-6;
/// Edges then take 0.24 Tari from 10 to 90 %; Gen2 allows 0.33.
constexpr double edge_taris = 0.4;
/// From the carrier's coming on to the first command. Gen2 version 3 asks for 2.5 ms.
constexpr double power_up_s = 2.6e-3;
/// Gen2's shortest T2 is 3 cycles of the tag's clock, which may be slow.
constexpr double shortest_t2_cycles = 4;
/// A command that cannot wait for the reply before it is aimed this far from that reply's end.
constexpr double latest_t2_cycles = longest_t2_cycles - 1;

/// How a command is sent, and how tags have been told to answer.
struct Signalling {
    double tari_s, data1_s;
    Link link;
    double chosen_ratio = 0; ///< the divide ratio, whatever Gen2's limits say

    static Signalling of(const ReaderSettings& settings);

    double rtcal_s() const { return tari_s + data1_s; }
    /// The divide ratio that puts TRcal inside Gen2's limits, or 0 if neither does.
    double divide_ratio() const;
    double trcal_s() const { return divide_ratio() / link.blf_hz; }
    bool suits(double sample_rate) const;
    /// A Query for this link, with everything else at zero.
    gen2::Query query() const;
    /// The longest loop through which an ACK can be streamed in time.
    double longest_ack_loop_s() const;
};

/// What came of a step.
struct Answer {
    bool heard = false; ///< the command was on the air, whole and when it was meant to be
    Bits command;       ///< as it went out
    ReplyOutcome reply;
    Quality quality; ///< of a decoded reply, but for an RN16 that waits for its ACK
    double channel_hz = 0;
};

/// One command, and what to do about its reply.
struct Step {
    Bits command; ///< empty to turn the carrier off for a moment, which resets the tags
    Signalling signalling;
    /// Called once, whatever happens.
    std::function<void(const Answer&)> then;
    /// For a tag that waits only T2. If its reply is still coming in when the next command has to
    /// leave, this is called, with the command as it went out, and that command is asked for.
    std::function<void(BitView sent)> hurry;
    /// The command ends in the 16 bits of the reply that it was hurried by, sent as they arrive.
    bool echoes = false;
    /// Extra lead until the next step, which then comes later, but rides out a busy host.
    double slack_s = 0;
    int longest_reply_bits = 0; ///< where that is less than the command allows
};

using Steps = std::vector<Step>;

double command_s(const Step& step);
/// From a command's end until the slowest tag must have ended its longest reply, and more may be
/// sent.
double reply_allowance_s(const Step& step);
double air_time_s(const Steps& steps);

struct Moment {
    double now_s;        ///< on the clock of the received samples
    double dwell_left_s; ///< until the carrier goes off
    double loop_s;       ///< from a sample on the air to the first that can answer it
    bool quiet;          ///< no step awaits its answer
};

/// The first steps of the queue, unless the dwell would cut them: session 0's flags do not outlast
/// a hop.
Steps take_if_it_fits(std::deque<Steps>& queue, const Moment& moment, double dwell_s);

/// A use of the air. The link driver runs its steps.
class Procedure
{
public:
    virtual ~Procedure() = default;

    /// Steps to send back to back, without waiting for their answers; or none for now.
    virtual Steps next(const Moment& moment) = 0;
    /// Tags may have lost power since the last step.
    virtual void restart() = 0;
};

} // namespace rfprint
