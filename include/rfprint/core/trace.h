// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/receiver.h>

namespace rfprint
{

/// The readable form of a decoded reply's bits.
template <class Visit>
void payload_fields(const ReplyOutcome& reply, Visit&& visit)
{
    if (reply.type == reply_type::epc) {
        const EpcParts parts =
            split_epc_reply(reply.named_epc.empty() ? reply.bits : reply.named_epc);
        visit("epc", to_hex(parts.epc));
        visit("pc", to_hex(parts.pc));
        if (!parts.xpc.empty())
            visit("xpc", to_hex(parts.xpc));
        visit("crc", to_hex(parts.crc));
    }
    if (reply.probed)
        visit("probed", to_hex(split_epc_reply(reply.named_epc).epc));
    if (!reply.named_tid.empty())
        visit("tid", to_hex(reply.named_tid));
    if (!reply.asked.empty())
        visit("asked", reply.asked);
    if (!reply.parted.empty()) {
        std::string text;
        for (const Bits& rn16 : reply.parted)
            text.append(text.empty() ? "" : " ").append(to_hex(rn16));
        visit("parted", text);
    }
    if (reply.bits.size() == 16) {
        visit("rn16", to_hex(reply.bits));
    } else if (reply.type == reply_type::other) {
        const gen2::AccessReply parts = gen2::parse_access_reply(reply.bits);
        if (parts.error)
            visit("error_code", to_hex(to_bits(*parts.error, 8)));
        if (!parts.data.empty())
            visit("data", to_hex(parts.data));
        visit("handle", to_hex(to_bits(parts.handle, 16)));
    }
}

/// Appends JSON lines for one exchange: its EPC, or with `all` its command and whatever followed.
void append_trace(const DecodedExchange& read, bool all, std::string& lines);

} // namespace rfprint
