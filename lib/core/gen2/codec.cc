// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/codec.h>

#include <algorithm>

namespace rfprint::gen2
{

void FieldWriter::pointer(uint32_t value)
{
    for (int shift = 28; shift >= 0; shift -= 7)
        if (value >> shift || shift == 0)
            number(shift > 0, 1), number(value >> shift, 7);
}

Bits FieldWriter::finish(Check check)
{
    return check == Check::crc16  ? with_crc16(std::move(d_bits))
           : check == Check::crc5 ? with_crc5(std::move(d_bits))
                                  : std::move(d_bits);
}

void FieldReader::pointer(uint32_t& value)
{
    // No tag has an address past 32 bits, so a longer one stays at the highest.
    uint64_t sum = 0;
    for (bool more = true; more;) {
        more = to_number(take(1));
        sum = std::min<uint64_t>(sum << 7 | to_number(take(7)), UINT32_MAX);
    }
    value = sum;
}

bool passes(Check check, BitView bits)
{
    return check == Check::none || (check == Check::crc5 ? crc5_ok(bits) : !crc16_syndrome(bits));
}

Bits handle_reply(uint32_t handle)
{
    FieldWriter reply;
    reply.number(handle, 16);
    return reply.finish(Check::crc16);
}

Bits data_reply(BitView data, uint32_t handle)
{
    FieldWriter reply;
    reply.number(0, 1), reply.bits(data, data.size()), reply.number(handle, 16);
    return reply.finish(Check::crc16);
}

Bits error_reply(uint32_t error, uint32_t handle)
{
    FieldWriter reply;
    reply.number(1, 1), reply.number(error, 8), reply.number(handle, 16);
    return reply.finish(Check::crc16);
}

AccessReply parse_access_reply(BitView bits)
{
    // All but the bare handle start with a header bit, which is 1 before an error code.
    const size_t header = bits.size() > 32;
    const BitView body = bits.subspan(header, bits.size() - 32 - header);
    const uint32_t handle = to_number(bits.last(32).first(16));
    return header && bits[0] ? AccessReply{to_number(body), {}, handle}
                             : AccessReply{std::nullopt, body, handle};
}

Bits stored_frame(BitView bank)
{
    if (bank.size() < epc_address)
        return {};
    const size_t end = epc_address + 16 * epc_words(bank.subspan(pc_address));
    if (bank.size() < end)
        return {};
    Bits frame(bank.begin(), bank.begin() + end);
    std::rotate(frame.begin(), frame.begin() + pc_address, frame.end());
    return frame;
}

} // namespace rfprint::gen2
