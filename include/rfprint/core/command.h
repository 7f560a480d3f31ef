// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/codec.h>
#include <rfprint/core/link.h>

#include <optional>
#include <string_view>

namespace rfprint
{

constexpr bool can_be_epc(ReplyKind kind)
{
    return kind == ReplyKind::epc || kind == ReplyKind::any;
}

struct CommandType {
    std::string_view name; ///< "Query", "ACK", ...; "unknown" if no layout fits; "" for no bits
    ReplyKind reply;
    bool crc_ok; ///< true too for commands that carry no CRC
};

CommandType classify_command(BitView bits);

/// Passes over the windows that cannot give an EPC. Give it every command, in order.
class EpcFilter
{
public:
    bool wants(BitView command_bits);

private:
    bool d_selecting = false; ///< a Query's RN16 may stand for an EPC
};

/// The link that a Query sets, or nothing if this is no valid Query.
std::optional<Link> query_link(BitView bits, double trcal_s);

/// The lengths in bits, shortest first, that a reply to this command can have.
std::vector<int> reply_lengths(BitView command_bits);

} // namespace rfprint
