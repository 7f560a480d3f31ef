#pragma once

#include <rfprint/core/receiver.h>

namespace rfprint
{

/// The readable form of a decoded reply's bits.
template <class Visit>
void payload_fields(const Reply& reply, Visit&& visit)
{
    if (reply.type == reply_type::epc) {
        const EpcParts parts = split_epc_reply(reply.bits);
        visit("epc", to_hex(parts.epc));
        visit("pc", to_hex(parts.pc));
        if (!parts.xpc.empty())
            visit("xpc", to_hex(parts.xpc));
        visit("crc", to_hex(parts.crc));
    } else if (reply.type == reply_type::rn16) {
        visit("rn16", to_hex(reply.bits));
    } else if (reply.decoded()) {
        // An odd length means a header bit, which is 1 before an error code.
        const BitView bits = reply.bits;
        const size_t header = bits.size() % 2;
        if (const BitView body = bits.subspan(header, bits.size() - 32 - header); !body.empty())
            visit(header && bits[0] ? "error_code" : "data", to_hex(body));
        visit("handle", to_hex(bits.last(32).first(16)));
    }
}

/// Appends JSON lines for one exchange: its EPC, or with `all` its command and whatever followed.
void append_trace(const Read& read, bool all, std::string& lines);

} // namespace rfprint
