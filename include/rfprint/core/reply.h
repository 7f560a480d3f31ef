// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/bits.h>
#include <rfprint/core/link.h>

namespace rfprint
{

namespace reply_type
{
constexpr std::string_view epc = "epc";
constexpr std::string_view rn16 = "rn16";
constexpr std::string_view other = "reply";
constexpr std::string_view failure = "failure";
constexpr std::string_view none = "none"; ///< no reply was due
} // namespace reply_type

/// Why a reply that was due gave no result.
namespace reason
{
constexpr std::string_view no_carrier = "no carrier";
constexpr std::string_view clipping = "clipping";
constexpr std::string_view no_reply = "no reply";
constexpr std::string_view collision = "collision";
constexpr std::string_view late_ack = "late ACK";
constexpr std::string_view bad_crc = "bad CRC";
constexpr std::string_view interrupted = "interrupted by the reader";
constexpr std::string_view cut_off = "recording ends";
constexpr std::string_view too_weak = "too weak";
constexpr std::string_view undersampled = "sample rate too low";
constexpr std::string_view no_commands = "no Gen2 commands";
} // namespace reason

/// What the decoder made of a window.
struct ReplyOutcome {
    std::string type{reply_type::none};
    std::string reason;
    Bits bits;              ///< without preamble and dummy bit
    bool repaired = false;  ///< the CRC chose these bits over the likeliest ones
    bool contested = false; ///< another tag answered in the same slot
    double time_s = 0;
    double blf_hz = 0; ///< the tag's own clock, averaged over the reply
    int cycles_per_bit = 1;
    double amplitude = 0; ///< chip 1 lies at +amplitude in the baseband, chip 0 at -amplitude
    Bits chips;           ///< from the tracked part of the preamble on
    std::vector<float> chip_starts; ///< positions in the window; one more than there are chips
    /// For an RN16 from a tag that Selects alone had named: what it would answer to ACK, and its
    /// TID if that is known too. These travel as text only.
    Bits named_epc, named_tid;
    std::string asked;   ///< for one that answers a question on one bit of memory, the answer
    bool probed = false; ///< the named tag was being probed, and this is no ordinary read
    /// For a collision, the RN16s that could be parted, clearest first. They travel as text only.
    std::vector<Bits> parted;

    bool decoded() const { return !bits.empty(); }

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("type", self.type);
        visit("reason", self.reason);
        visit("bits", self.bits);
        visit("repaired", self.repaired);
        visit("contested", self.contested);
        visit("time_s", self.time_s);
        visit("blf_hz", self.blf_hz);
        visit("cycles_per_bit", self.cycles_per_bit);
        visit("amplitude", self.amplitude);
        visit("chips", self.chips);
        visit("chip_starts", self.chip_starts);
    }
};

/// The parts of a reply to ACK.
struct EpcParts {
    BitView pc, xpc, epc, crc;
};
EpcParts split_epc_reply(BitView bits);

/// Throws std::invalid_argument unless the reply's chips lie in order inside a window of this size.
void validate(const ReplyOutcome& reply, size_t window_size);

} // namespace rfprint
