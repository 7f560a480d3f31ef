// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/bits.h>

#include <optional>
#include <string_view>

namespace rfprint
{

/// What a command asks of a tag.
enum class ReplyKind {
    none,
    rn16,
    epc,
    handle,  ///< a random number or the handle, under a CRC
    memory,  ///< the answer to Read
    delayed, ///< sent once memory is written, up to 20 ms later
    any,     ///< the command was missed or not understood
};

/// Gen2's commands and replies. Each command states its fields once, in `layout`, which both
/// `encode` and `parse` follow. Views in a parsed command point into the bits that it came from.
namespace gen2
{

enum Bank : uint32_t { reserved_bank, epc_bank, tid_bank, user_bank };
constexpr std::string_view bank_names[] = {"reserved", "epc", "tid", "user"};
/// Bit addresses in the EPC bank, which starts with the stored CRC.
constexpr uint32_t pc_address = 16, epc_address = 32;
/// Word address in the reserved bank.
constexpr uint32_t access_password_address = 2;
constexpr int longest_epc_words = 31, longest_read_words = 255, longest_mask_bits = 255;
constexpr double longest_write_s = 20e-3;

enum class Check { none, crc5, crc16 };

struct Format {
    std::string_view name;
    uint32_t code;
    int code_bits;
    Check check;
    ReplyKind reply;
};

struct Query {
    static constexpr Format format{"Query", 0b1000, 4, Check::crc5, ReplyKind::rn16};
    enum Sel : uint32_t { all = 0, unselected = 2, selected = 3 };
    uint32_t long_ratio = 0; ///< the divide ratio is 64/3, not 8
    uint32_t log2_miller = 0, pilot = 0, sel = all, session = 0;
    uint32_t target = 0; ///< the inventoried flag that answers: 0 is A
    uint32_t q = 0;

    static void layout(auto& self, auto& io)
    {
        io.number(self.long_ratio, 1), io.number(self.log2_miller, 2), io.number(self.pilot, 1);
        io.number(self.sel, 2), io.number(self.session, 2), io.number(self.target, 1);
        io.number(self.q, 4);
    }
};

struct QueryRep {
    static constexpr Format format{"QueryRep", 0b00, 2, Check::none, ReplyKind::rn16};
    uint32_t session = 0;

    static void layout(auto& self, auto& io) { io.number(self.session, 2); }
};

struct QueryAdjust {
    static constexpr Format format{"QueryAdjust", 0b1001, 4, Check::none, ReplyKind::rn16};
    enum Change : uint32_t { same = 0b000, down = 0b011, up = 0b110 };
    uint32_t session = 0, change = same;

    static void layout(auto& self, auto& io)
    {
        io.number(self.session, 2), io.number(self.change, 3);
    }
};

struct Ack {
    static constexpr Format format{"ACK", 0b01, 2, Check::none, ReplyKind::epc};
    uint32_t rn16 = 0;

    static void layout(auto& self, auto& io) { io.number(self.rn16, 16); }
};

struct Nak {
    static constexpr Format format{"NAK", 0xC0, 8, Check::none, ReplyKind::none};

    static void layout(auto&, auto&) {}
};

struct Select {
    static constexpr Format format{"Select", 0b1010, 4, Check::crc16, ReplyKind::none};
    static constexpr uint32_t sl = 4; ///< targets 0 to 3 are the sessions' inventoried flags
    /// What tags that match do, and then the others. To set is to assert SL, or to go to A.
    enum Action : uint32_t {
        set_else_clear,
        set_else_keep,
        keep_else_clear,
        flip_else_keep,
        clear_else_set,
        clear_else_keep,
        keep_else_set,
        keep_else_flip,
    };
    uint32_t target = sl, action = set_else_clear, bank = epc_bank;
    uint32_t pointer = 0; ///< in bits
    BitView mask;
    uint32_t truncate = 0;

    static void layout(auto& self, auto& io)
    {
        io.number(self.target, 3), io.number(self.action, 3), io.number(self.bank, 2);
        io.pointer(self.pointer), io.counted(self.mask, 8, 1), io.number(self.truncate, 1);
    }
};

struct ReqRn {
    static constexpr Format format{"Req_RN", 0xC1, 8, Check::crc16, ReplyKind::handle};
    uint32_t handle = 0; ///< or the RN16, to get one

    static void layout(auto& self, auto& io) { io.number(self.handle, 16); }
};

/// Addresses from here on are in words.
struct WordRange {
    uint32_t bank = 0, address = 0;
    uint32_t words = 0; ///< 0 runs to the end of the bank
    uint32_t handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.number(self.bank, 2), io.pointer(self.address), io.number(self.words, 8);
        io.number(self.handle, 16);
    }
};

struct Read : WordRange {
    static constexpr Format format{"Read", 0xC2, 8, Check::crc16, ReplyKind::memory};
};

struct BlockErase : WordRange {
    static constexpr Format format{"BlockErase", 0xC8, 8, Check::crc16, ReplyKind::delayed};
};

/// Here and in Kill and Access, `covered` is a word XOR the RN16 that was asked for just before.
struct Write {
    static constexpr Format format{"Write", 0xC3, 8, Check::crc16, ReplyKind::delayed};
    uint32_t bank = 0, address = 0, covered = 0, handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.number(self.bank, 2), io.pointer(self.address), io.number(self.covered, 16);
        io.number(self.handle, 16);
    }
};

struct Kill {
    static constexpr Format format{"Kill", 0xC4, 8, Check::crc16, ReplyKind::delayed};
    uint32_t covered = 0, handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.number(self.covered, 16), io.spare(3), io.number(self.handle, 16);
    }
};

struct Lock {
    static constexpr Format format{"Lock", 0xC5, 8, Check::crc16, ReplyKind::delayed};
    uint32_t mask = 0, action = 0, handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.number(self.mask, 10), io.number(self.action, 10), io.number(self.handle, 16);
    }
};

struct Access {
    static constexpr Format format{"Access", 0xC6, 8, Check::crc16, ReplyKind::handle};
    uint32_t covered = 0, handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.number(self.covered, 16), io.number(self.handle, 16);
    }
};

struct BlockWrite {
    static constexpr Format format{"BlockWrite", 0xC7, 8, Check::crc16, ReplyKind::delayed};
    uint32_t bank = 0, address = 0;
    BitView data;
    uint32_t handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.number(self.bank, 2), io.pointer(self.address), io.counted(self.data, 8, 16);
        io.number(self.handle, 16);
    }
};

/// Its reply is delayed when it locks.
struct BlockPermalock {
    static constexpr Format format{"BlockPermalock", 0xC9, 8, Check::crc16, ReplyKind::memory};
    uint32_t locks = 0, bank = 0, block = 0, range = 0;
    BitView mask;
    uint32_t handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.spare(8), io.number(self.locks, 1), io.number(self.bank, 2), io.pointer(self.block);
        io.number(self.range, 8), io.bits(self.mask, self.locks * 16 * self.range);
        io.number(self.handle, 16);
    }
};

/// Its reply depends on the cryptographic suite, and is not decoded.
struct Authenticate {
    static constexpr Format format{"Authenticate", 0xD5, 8, Check::crc16, ReplyKind::none};
    uint32_t sends_reply = 0, includes_length = 0, suite = 0;
    BitView message;
    uint32_t handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.spare(2), io.number(self.sends_reply, 1), io.number(self.includes_length, 1);
        io.number(self.suite, 8), io.counted(self.message, 12, 1), io.number(self.handle, 16);
    }
};

struct Challenge {
    static constexpr Format format{"Challenge", 0xD4, 8, Check::crc16, ReplyKind::none};
    uint32_t includes_length = 0, immediate = 0, suite = 0;
    BitView message;

    static void layout(auto& self, auto& io)
    {
        io.spare(2), io.number(self.includes_length, 1), io.number(self.immediate, 1);
        io.number(self.suite, 8), io.counted(self.message, 12, 1);
    }
};

struct ReadBuffer {
    static constexpr Format format{"ReadBuffer", 0xD2, 8, Check::crc16, ReplyKind::memory};
    uint32_t address = 0, bit_count = 0, handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.spare(2), io.number(self.address, 12), io.number(self.bit_count, 12);
        io.number(self.handle, 16);
    }
};

struct Untraceable {
    static constexpr Format format{"Untraceable", 0xE200, 16, Check::crc16, ReplyKind::delayed};
    uint32_t u = 0, epc = 0, tid = 0, user = 0, range = 0, handle = 0;

    static void layout(auto& self, auto& io)
    {
        io.spare(2), io.number(self.u, 1), io.number(self.epc, 6), io.number(self.tid, 2);
        io.number(self.user, 1), io.number(self.range, 2), io.number(self.handle, 16);
    }
};

class FieldWriter
{
public:
    void number(uint32_t value, int width) { append_number(d_bits, value, width); }
    void spare(int width) { number(0, width); }
    /// A chain of bytes, each of whose first bits says that another follows.
    void pointer(uint32_t value);
    void bits(BitView values, size_t) { d_bits.insert(d_bits.end(), values.begin(), values.end()); }
    /// A count of `width` bits, and that many units.
    void counted(BitView values, int width, size_t unit)
    {
        number(values.size() / unit, width), bits(values, 0);
    }
    Bits finish(Check check);

private:
    Bits d_bits;
};

class FieldReader
{
public:
    explicit FieldReader(BitView bits) : d_rest(bits) {}

    void number(uint32_t& value, int width) { value = to_number(take(width)); }
    void spare(int width) { take(width); }
    void pointer(uint32_t& value);
    void bits(BitView& values, size_t count) { values = take(count); }
    void counted(BitView& values, int width, size_t unit)
    {
        values = take(unit * to_number(take(width)));
    }
    /// Whether every field was there, and only the check is left.
    bool ends_with(Check check) const
    {
        return !d_short && d_rest.size() == (check == Check::none   ? 0u
                                             : check == Check::crc5 ? 5u
                                                                    : 16u);
    }

private:
    BitView take(size_t count)
    {
        if (d_short |= count > d_rest.size())
            return {};
        const BitView taken = d_rest.first(count);
        d_rest = d_rest.subspan(count);
        return taken;
    }

    BitView d_rest;
    bool d_short = false;
};

bool passes(Check check, BitView bits);

template <class Command>
Bits encode(const Command& command)
{
    FieldWriter writer;
    writer.number(Command::format.code, Command::format.code_bits);
    Command::layout(command, writer);
    return writer.finish(Command::format.check);
}

/// Nothing unless the bits have this command's code and length. The CRC is not looked at.
template <class Command>
std::optional<Command> fit(BitView bits)
{
    constexpr size_t code_bits = Command::format.code_bits;
    if (bits.size() < code_bits || to_number(bits.first(code_bits)) != Command::format.code)
        return std::nullopt;
    FieldReader reader(bits.subspan(code_bits));
    Command command;
    Command::layout(command, reader);
    return reader.ends_with(Command::format.check) ? std::optional(command) : std::nullopt;
}

/// Nothing unless the bits are this command, with a good CRC.
template <class Command>
std::optional<Command> parse(BitView bits)
{
    const std::optional<Command> command = fit<Command>(bits);
    return command && passes(Command::format.check, bits) ? command : std::nullopt;
}

enum Error : uint32_t { memory_overrun = 0x03, memory_locked = 0x04, low_power = 0x0B };

/// A reply to any command after ACK.
struct AccessReply {
    std::optional<uint32_t> error;
    BitView data;
    uint32_t handle = 0; ///< or the fresh RN16 that a Req_RN asked for
};

Bits handle_reply(uint32_t handle);
/// With no data, it reports a successful write.
Bits data_reply(BitView data, uint32_t handle);
Bits error_reply(uint32_t error, uint32_t handle);
/// Takes 32 bits or more.
AccessReply parse_access_reply(BitView bits);

/// The EPC's length in words, from a PC's first five bits.
inline uint32_t epc_words(BitView pc)
{
    return to_number(pc.first(5));
}
/// The reply to ACK that the start of this EPC bank stands for, with the stored CRC. Empty if the
/// bits end before the EPC does.
Bits stored_frame(BitView bank);

} // namespace gen2
} // namespace rfprint
