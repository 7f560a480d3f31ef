// SPDX-License-Identifier: GPL-3.0-or-later
#include "tag.h"

#include <algorithm>
#include <utility>

namespace rfprint::sim
{
namespace
{

using namespace gen2;

// Each is inside what Gen2 allows, and near the end that is worse for a reader.
constexpr double waking_s = 1.5e-3;
constexpr double s1_lasts_s = 0.6, flags_outlast_power_s = 2.1;
constexpr double writing_s = 7e-3;

uint32_t random_word(Random& random)
{
    return random() & 0xFFFF;
}

Bits words_from(const std::string& hex, const char* what)
{
    if (hex.size() % 4)
        throw std::invalid_argument(std::string(what) + " is made of words of four hex digits");
    return from_hex(hex);
}

} // namespace

TagLogic::TagLogic(const TagSpec& spec) : d_locked(spec.locked)
{
    const Bits epc = words_from(spec.epc, "an EPC");
    if (epc.size() > 16 * longest_epc_words)
        throw std::invalid_argument("an EPC has at most 31 words");
    d_banks[reserved_bank] = to_bits(0, 32); // the kill password
    append_number(d_banks[reserved_bank], spec.password, 32);
    Bits& bank = d_banks[epc_bank] = to_bits(epc.size() / 16 << 11, 32);
    bank.insert(bank.end(), epc.begin(), epc.end());
    bank.resize(std::max<size_t>(
        bank.size(), epc_address + std::clamp(spec.epc_bits, 0, 16 * longest_epc_words)));
    d_banks[tid_bank] = from_hex(spec.tid);
    d_banks[user_bank] = words_from(spec.user, "user memory");
}

void TagLogic::note_reply_end(double seconds, double blf_hz)
{
    d_deadline_s = seconds + longest_t2_cycles / blf_hz;
}

void TagLogic::set_powered(bool powered, double now_s)
{
    if (powered == std::exchange(d_powered, powered))
        return;
    const double lasted_s = now_s - std::exchange(d_power_changed_s, now_s);
    d_state = State::ready;
    if (!powered)
        return;
    d_flags[0] = true;
    if (lasted_s > flags_outlast_power_s)
        d_flags = {true, d_flags[1], true, true, false};
    // The stored CRC is worked out now, and not after a write.
    const Bits reply = epc_reply();
    std::ranges::copy(BitView(reply).last(16), d_banks[epc_bank].begin());
}

TagReply TagLogic::answer(const Exchange& command, Random& random)
{
    const BitView bits = command.command_bits;
    const double now_s = command.command_start_s;
    if (!d_powered || now_s < d_power_changed_s + waking_s)
        return {};
    if ((d_state == State::reply || d_state == State::acknowledged) && now_s > d_deadline_s)
        d_state = State::arbitrate;
    if (const CommandType type = classify_command(bits);
        !type.crc_ok || type.reply == ReplyKind::any)
        return {};

    if (const auto asked = parse<Query>(bits))
        return {query(*asked, now_s, random)};
    if (const auto asked = parse<Select>(bits))
        select(*asked, now_s);
    if (const auto asked = parse<QueryRep>(bits)) {
        if (!joins_next_slot(asked->session, now_s))
            return {};
        d_slot = (d_slot - 1) & 0x7FFF;
        return {reply_if_due(random)};
    }
    if (const auto asked = parse<QueryAdjust>(bits)) {
        if (!joins_next_slot(asked->session, now_s))
            return {};
        d_q += (asked->change == QueryAdjust::up && d_q < 15) -
               (asked->change == QueryAdjust::down && d_q > 0);
        return {draw_slot(random)};
    }
    return d_state >= State::reply ? access(bits, random) : TagReply();
}

void TagLogic::set_flag(unsigned target, bool set, double now_s)
{
    d_flags[target] = set;
    if (target == 1 && !set)
        d_s1_cleared_s = now_s;
}

void TagLogic::select(const Select& command, double now_s)
{
    if (command.target > Select::sl || command.bank == reserved_bank)
        return;
    d_state = State::ready;
    const BitView bank = d_banks[command.bank];
    const bool matches =
        command.pointer < bank.size() && command.pointer + command.mask.size() <= bank.size() &&
        std::ranges::equal(command.mask, bank.subspan(command.pointer, command.mask.size()));
    // For each action in turn: set, clear, keep or flip.
    const char effect = (matches ? "sskfcckk" : "ckcksksf")[command.action];
    if (effect != 'k')
        set_flag(command.target, effect == 'f' ? !d_flags[command.target] : effect == 's', now_s);
}

Bits TagLogic::query(const Query& command, double now_s, Random& random)
{
    d_flags[1] |= now_s - d_s1_cleared_s > s1_lasts_s;
    if (singulated() && command.session == d_session)
        set_flag(d_session, !d_flags[d_session], now_s);
    d_session = command.session;
    d_q = command.q;
    d_state = State::ready;
    const bool wanted =
        command.sel < Query::unselected || d_flags[Select::sl] == (command.sel == Query::selected);
    return wanted && d_flags[d_session] != command.target ? draw_slot(random) : Bits();
}

bool TagLogic::joins_next_slot(unsigned session, double now_s)
{
    if (session != d_session)
        return false;
    if (singulated()) {
        set_flag(d_session, !d_flags[d_session], now_s);
        d_state = State::ready;
    }
    return d_state != State::ready;
}

Bits TagLogic::draw_slot(Random& random)
{
    d_slot = random() % (1u << d_q);
    return reply_if_due(random);
}

Bits TagLogic::reply_if_due(Random& random)
{
    d_state = d_slot == 0 ? State::reply : State::arbitrate;
    return d_slot == 0 ? to_bits(d_rn16 = random_word(random), 16) : Bits();
}

TagReply TagLogic::access(BitView bits, Random& random)
{
    const std::optional<uint32_t> cover = std::exchange(d_cover, std::nullopt);
    if (const auto ack = parse<Ack>(bits); ack && ack->rn16 == d_rn16) {
        d_state = std::max(d_state, State::acknowledged);
        return {epc_reply()};
    }
    if (const auto asked = parse<ReqRn>(bits); asked && singulated()) {
        if (asked->handle != d_rn16)
            return {};
        d_cover = random_word(random);
        if (d_state == State::acknowledged) {
            d_state = password() ? State::open : State::secured;
            d_rn16 = *d_cover;
            d_high_half.reset();
        }
        return {handle_reply(*d_cover)};
    }
    if (d_state >= State::open) {
        if (const auto asked = parse<gen2::Read>(bits))
            return {asked->handle == d_rn16 ? read(*asked) : Bits()};
        if (const auto asked = parse<Access>(bits))
            return {asked->handle == d_rn16 && cover ? check_password(asked->covered ^ *cover)
                                                     : Bits()};
        if (const auto asked = parse<Write>(bits))
            return {asked->handle == d_rn16 && cover
                        ? write(asked->bank, asked->address, asked->covered ^ *cover)
                        : Bits(),
                    writing_s};
    }
    d_state = State::arbitrate;
    return {};
}

Bits TagLogic::check_password(uint32_t half)
{
    if (!d_high_half) {
        d_high_half = half;
        return handle_reply(d_rn16);
    }
    const bool right = (*std::exchange(d_high_half, std::nullopt) << 16 | half) == password();
    d_state = right ? State::secured : State::arbitrate;
    return right ? handle_reply(d_rn16) : Bits();
}

Bits TagLogic::read(const gen2::Read& command) const
{
    const BitView bank = d_banks[command.bank];
    const size_t from = 16ul * command.address,
                 to = command.words ? from + 16 * command.words : bank.size();
    if (from >= to || to > bank.size())
        return error_reply(memory_overrun, d_rn16);
    if (command.bank == reserved_bank && d_locked && d_state != State::secured)
        return error_reply(memory_locked, d_rn16);
    return data_reply(bank.subspan(from, to - from), d_rn16);
}

Bits TagLogic::write(uint32_t bank, uint32_t address, uint32_t word)
{
    const bool is_pc = bank == epc_bank && 16ul * address == pc_address;
    const size_t end =
        is_pc ? epc_address + 16 * epc_words(to_bits(word, 16)) : 16ul * address + 16;
    if (end > d_banks[bank].size())
        return error_reply(memory_overrun, d_rn16);
    if (bank == tid_bank || (d_locked && d_state != State::secured))
        return error_reply(memory_locked, d_rn16);
    std::ranges::copy(to_bits(word, 16), d_banks[bank].begin() + 16 * address);
    return data_reply({}, d_rn16);
}

uint32_t TagLogic::password() const
{
    return to_number(BitView(d_banks[reserved_bank]).subspan(16 * access_password_address));
}

Bits TagLogic::epc_reply() const
{
    Bits frame = stored_frame(d_banks[epc_bank]);
    frame.resize(frame.size() - 16);
    return with_crc16(std::move(frame));
}

} // namespace rfprint::sim
