#include <rfprint/core/command.h>

#include <algorithm>

namespace rfprint
{
namespace
{

enum class Check { none, crc5, crc16 };

/// A command is its code, `before` bits, perhaps a pointer and a counted field, and `after` bits.
struct Layout {
    std::string_view name;
    uint32_t code;
    size_t code_bits, before;
    bool pointer;
    size_t bits_per_count, after;
    Check check;
    ReplyKind reply;
};

constexpr Layout layouts[] = {
    {"QueryRep", 0b00, 2, 2, false, 0, 0, Check::none, ReplyKind::rn16},
    {"ACK", 0b01, 2, 16, false, 0, 0, Check::none, ReplyKind::epc},
    {"Query", 0b1000, 4, 13, false, 0, 5, Check::crc5, ReplyKind::rn16},
    {"QueryAdjust", 0b1001, 4, 5, false, 0, 0, Check::none, ReplyKind::rn16},
    {"Select", 0b1010, 4, 8, true, 1, 17, Check::crc16, ReplyKind::none},
    {"NAK", 0xC0, 8, 0, false, 0, 0, Check::none, ReplyKind::none},
    {"Req_RN", 0xC1, 8, 0, false, 0, 32, Check::crc16, ReplyKind::handle},
    {"Read", 0xC2, 8, 2, true, 0, 40, Check::crc16, ReplyKind::memory},
    {"Write", 0xC3, 8, 2, true, 0, 48, Check::crc16, ReplyKind::delayed},
    {"Kill", 0xC4, 8, 19, false, 0, 32, Check::crc16, ReplyKind::delayed},
    {"Lock", 0xC5, 8, 20, false, 0, 32, Check::crc16, ReplyKind::delayed},
    {"Access", 0xC6, 8, 16, false, 0, 32, Check::crc16, ReplyKind::handle},
    {"BlockWrite", 0xC7, 8, 2, true, 16, 32, Check::crc16, ReplyKind::delayed},
    {"BlockErase", 0xC8, 8, 2, true, 0, 40, Check::crc16, ReplyKind::delayed},
};

constexpr int handle_reply_bits = 32;
constexpr int success_reply_bits = 33;
constexpr int error_reply_bits = 41;
constexpr int longest_epc_words = 31;
constexpr int longest_read_words = 255;

bool fits(const Layout& layout, BitView bits)
{
    if (bits.size() < layout.code_bits || to_number(bits.first(layout.code_bits)) != layout.code)
        return false;
    size_t length = layout.code_bits + layout.before;
    // A pointer is a chain of bytes, each of whose first bits says that another follows.
    for (bool more = layout.pointer; more; length += 8) {
        if (length >= bits.size())
            return false;
        more = bits[length];
    }
    if (layout.bits_per_count) {
        if (length + 8 > bits.size())
            return false;
        length += 8 + layout.bits_per_count * to_number(bits.subspan(length, 8));
    }
    return length + layout.after == bits.size();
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
    for (const Layout& layout : layouts)
        if (fits(layout, bits))
            return {layout.name, layout.reply,
                    layout.check == Check::none ||
                        (layout.check == Check::crc5 ? crc5_ok(bits) : !crc16_syndrome(bits))};
    return {bits.empty() ? "" : "unknown", ReplyKind::any, true};
}

std::optional<Link> query_link(BitView bits, double trcal_s)
{
    const CommandType type = classify_command(bits);
    if (type.name != "Query" || !type.crc_ok || trcal_s <= 0)
        return std::nullopt;
    const double blf_hz = (bits[4] ? 64.0 / 3 : 8.0) / trcal_s;
    if (blf_hz < slowest_blf_hz / 2 || blf_hz > 2 * fastest_blf_hz)
        return std::nullopt;
    return Link{blf_hz, 1 << to_number(bits.subspan(5, 2)), bits[7] != 0};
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
        if (const int words = to_number(command_bits.last(40).first(8)))
            return {error_reply_bits, success_reply_bits + 16 * words};
        lengths = word_steps(success_reply_bits, longest_read_words); // 0 asks for the whole bank
        lengths.front() = error_reply_bits;
    }
    return lengths;
}

} // namespace rfprint
