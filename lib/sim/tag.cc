#include "tag.h"

#include <algorithm>

namespace rfprint::sim
{
namespace
{

constexpr int epc_bank = 1, tid_bank = 2;

Bits random_word(Random& random)
{
    Bits bits;
    append_number(bits, random(), 16);
    return bits;
}

uint32_t field(BitView bits, size_t from, size_t width)
{
    return to_number(bits.subspan(from, width));
}

} // namespace

TagLogic::TagLogic(const TagSpec& spec)
{
    const Bits epc = from_hex(spec.epc);
    if (epc.size() % 16 || epc.size() > 496)
        throw std::invalid_argument("an EPC is 0 to 31 words of four hex digits");
    Bits frame;
    append_number(frame, epc.size() / 16 << 11, 16);
    frame.insert(frame.end(), epc.begin(), epc.end());
    // The bank holds the CRC first.
    d_banks[epc_bank] = with_crc16(frame);
    std::rotate(d_banks[epc_bank].begin(), d_banks[epc_bank].end() - 16, d_banks[epc_bank].end());
    d_banks[tid_bank] = from_hex(spec.tid);
}

void TagLogic::note_reply_end(double seconds, double blf_hz)
{
    d_deadline_s = seconds + longest_t2_cycles / blf_hz;
}

void TagLogic::lose_power()
{
    d_state = State::ready;
    d_inventoried[0] = false; // the other sessions' flags persist
}

Bits TagLogic::answer(const Exchange& command, Random& random)
{
    const BitView bits = command.command_bits;
    const CommandType type = classify_command(bits);
    if ((d_state == State::reply || d_state == State::acknowledged) &&
        command.command_start_s > d_deadline_s)
        d_state = State::arbitrate;
    if (!type.crc_ok || type.reply == ReplyKind::any)
        return {};
    if (type.name == "Query")
        return query(bits, random);
    if (type.name == "Select")
        select(bits);
    if (d_state == State::ready)
        return {};
    if (type.reply == ReplyKind::rn16)
        return next_slot(bits, type.name == "QueryAdjust", random);
    if (d_state == State::arbitrate)
        return {};

    const auto addressed = [&](BitView number) { return std::ranges::equal(number, d_rn16); };
    if (type.name == "ACK" && addressed(bits.last(16))) {
        d_state = d_state == State::open ? State::open : State::acknowledged;
        return with_crc16(Bits(d_banks[epc_bank].begin() + 16, d_banks[epc_bank].end()));
    }
    if (type.name == "Req_RN" && singulated() && addressed(bits.subspan(8, 16))) {
        const Bits fresh = random_word(random);
        d_rn16 = d_state == State::open ? d_rn16 : fresh;
        d_state = State::open;
        return with_crc16(fresh);
    }
    if (type.name == "Read" && d_state == State::open)
        return addressed(bits.last(32).first(16)) ? read(bits) : Bits();
    d_state = State::arbitrate;
    return {};
}

Bits TagLogic::query(BitView bits, Random& random)
{
    const unsigned session = field(bits, 10, 2);
    if (singulated() && session == d_session)
        d_inventoried[session] = !d_inventoried[session];
    d_session = session;
    d_q = field(bits, 13, 4);
    d_state = State::ready;
    const bool wanted = (!bits[8] || d_selected == bits[9]) && d_inventoried[session] == bits[12];
    return wanted ? draw_slot(random) : Bits();
}

Bits TagLogic::next_slot(BitView bits, bool adjust, Random& random)
{
    if (field(bits, adjust ? 4 : 2, 2) != d_session)
        return {};
    if (singulated()) {
        d_inventoried[d_session] = !d_inventoried[d_session];
        d_state = State::ready;
        return {};
    }
    if (adjust) {
        const unsigned change = field(bits, 6, 3);
        d_q += (change == 0b110 && d_q < 15) - (change == 0b011 && d_q > 0);
        return draw_slot(random);
    }
    d_slot = (d_slot - 1) & 0x7FFF;
    return reply_if_due(random);
}

Bits TagLogic::draw_slot(Random& random)
{
    d_slot = random() % (1u << d_q);
    return reply_if_due(random);
}

Bits TagLogic::reply_if_due(Random& random)
{
    d_state = d_slot == 0 ? State::reply : State::arbitrate;
    return d_slot == 0 ? d_rn16 = random_word(random) : Bits();
}

// Pointers of one byte only, and of Select's actions only 000 on SL.
void TagLogic::select(BitView bits)
{
    d_state = State::ready;
    if (field(bits, 4, 6) != 0b100'000 || bits[12])
        return;
    const Bits& bank = d_banks[field(bits, 10, 2)];
    const size_t from = field(bits, 12, 8), length = field(bits, 20, 8);
    d_selected = from + length <= bank.size() &&
                 std::ranges::equal(bits.subspan(28, length), BitView(bank).subspan(from, length));
}

Bits TagLogic::read(BitView bits) const
{
    constexpr uint32_t memory_overrun = 0x03;
    const Bits& bank = d_banks[field(bits, 8, 2)];
    const size_t from = 16 * field(bits, 10, 8), words = to_number(bits.last(40).first(8));
    const size_t to = words ? from + 16 * words : bank.size();
    const bool error = from >= to || to > bank.size();
    Bits reply;
    append_number(reply, error, 1);
    if (error)
        append_number(reply, memory_overrun, 8);
    else
        reply.insert(reply.end(), bank.begin() + from, bank.begin() + to);
    reply.insert(reply.end(), d_rn16.begin(), d_rn16.end());
    return with_crc16(reply);
}

} // namespace rfprint::sim
