// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/command.h>

#include <algorithm>

namespace rfprint
{
namespace
{

using namespace gen2;

/// A handle and a CRC; with a header bit in front; and with an error code of eight bits too.
constexpr int handle_reply_bits = 32;
constexpr int success_reply_bits = 33;
constexpr int error_reply_bits = 41;

template <class... Commands>
const Format* format_among(BitView bits)
{
    const Format* format = nullptr;
    (void)(... || (fit<Commands>(bits) && (format = &Commands::format)));
    return format;
}

/// How many bits of data the command asks for; 0 for all that there are.
int bits_asked(BitView command)
{
    if (const auto lock = fit<BlockPermalock>(command))
        return 16 * lock->range;
    if (const auto buffer = fit<ReadBuffer>(command))
        return buffer->bit_count;
    return 16 * fit<Read>(command)->words;
}

std::vector<int> word_steps(int shortest, int most_words)
{
    std::vector<int> lengths(most_words + 1);
    for (int words = 0; words <= most_words; ++words)
        lengths[words] = shortest + 16 * words;
    return lengths;
}

} // namespace

CommandType classify_command(BitView bits)
{
    const Format* format =
        format_among<Query, Ack, QueryRep, QueryAdjust, Select, Nak, ReqRn, Read, Write, Kill, Lock,
                     Access, BlockWrite, BlockErase, BlockPermalock, Authenticate, Challenge,
                     ReadBuffer, Untraceable>(bits);
    if (!format)
        return {bits.empty() ? "" : "unknown", ReplyKind::any, true};
    const bool locks = format == &BlockPermalock::format && fit<BlockPermalock>(bits)->locks;
    return {format->name, locks ? ReplyKind::delayed : format->reply, passes(format->check, bits)};
}

bool EpcFilter::wants(BitView command_bits)
{
    const auto select = fit<Select>(command_bits);
    const bool was_selecting = d_selecting;
    d_selecting =
        (select && select->target == 0) || (d_selecting && (select || fit<Query>(command_bits)));
    return d_selecting || was_selecting || can_be_epc(classify_command(command_bits).reply);
}

std::optional<Link> query_link(BitView bits, double trcal_s)
{
    const auto query = parse<Query>(bits);
    if (!query || trcal_s <= 0)
        return std::nullopt;
    const double blf_hz = (query->long_ratio ? 64.0 / 3 : 8.0) / trcal_s;
    if (blf_hz < slowest_blf_hz / 2 || blf_hz > 2 * fastest_blf_hz)
        return std::nullopt;
    return Link{blf_hz, 1 << query->log2_miller, query->pilot != 0};
}

std::vector<int> reply_lengths(BitView command_bits)
{
    std::vector<int> lengths;
    switch (classify_command(command_bits).reply) {
    case ReplyKind::none:
        return {};
    case ReplyKind::rn16:
        return {16};
    case ReplyKind::handle:
        return {handle_reply_bits};
    case ReplyKind::delayed: // the first of two Kill commands is answered with the bare handle
        return {handle_reply_bits, success_reply_bits, error_reply_bits};
    case ReplyKind::epc:
        return word_steps(32, longest_epc_words);
    case ReplyKind::any:
        return word_steps(16, longest_epc_words + 1);
    case ReplyKind::memory:
        if (const int asked = bits_asked(command_bits))
            return {std::min(error_reply_bits, success_reply_bits + asked),
                    std::max(error_reply_bits, success_reply_bits + asked)};
        lengths = word_steps(success_reply_bits, longest_read_words); // 0 asks for the whole bank
        lengths.front() = error_reply_bits;
    }
    return lengths;
}

} // namespace rfprint
