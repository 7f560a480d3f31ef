// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/trace.h>

#include <charconv>
#include <cmath>

namespace rfprint
{
namespace
{

/// One JSON object. Its strings are this library's own words and digits, so none needs escaping.
class JsonLine
{
public:
    JsonLine(std::string& out, std::string_view type) : d_out(out)
    {
        d_out.append("{\"type\": \"").append(type).push_back('"');
    }
    ~JsonLine() { d_out += "}\n"; }

    void text(std::string_view key, std::string_view value)
    {
        begin(key).push_back('"');
        d_out.append(value).push_back('"');
    }
    void flag(std::string_view key, bool value) { begin(key) += value ? "true" : "false"; }
    void number(std::string_view key, double value, int decimals)
    {
        char digits[48];
        const auto [end, error] =
            std::to_chars(digits, std::end(digits), value, std::chars_format::fixed, decimals);
        const bool fits = error == std::errc() && std::isfinite(value);
        begin(key) += fits ? std::string_view(digits, end) : "null";
    }

private:
    std::string& begin(std::string_view key)
    {
        return d_out.append(", \"").append(key).append("\": ");
    }

    std::string& d_out;
};

void append_source(const Source& source, JsonLine& line)
{
    if (source.reader == 0 && source.channel_offset_hz == 0)
        return;
    line.number("reader", source.reader, 0);
    line.number("channel_offset_hz", source.channel_offset_hz, 0);
}

void append_command(const DecodedExchange& read, const CommandType& type, std::string& lines)
{
    const Exchange& exchange = read.exchange;
    JsonLine line(lines, "command");
    line.text("name", type.name);
    line.text("bits", to_text(exchange.command_bits));
    line.number("time_s", exchange.command_start_s, 7);
    line.flag("crc_ok", type.crc_ok);
    if (const auto ack = gen2::parse<gen2::Ack>(exchange.command_bits))
        line.text("rn16", to_hex(to_bits(ack->rn16, 16)));
    if (const auto query = gen2::parse<gen2::Query>(exchange.command_bits)) {
        line.number("link_blf_hz", exchange.link.blf_hz, 1);
        line.number("miller", exchange.link.miller, 0);
        line.flag("pilot", exchange.link.pilot);
        line.number("q", query->q, 0);
    }
    append_source(read.source, line);
}

} // namespace

void append_trace(const DecodedExchange& read, bool all, std::string& lines)
{
    const ReplyOutcome& reply = read.reply;
    if (!all && reply.type != reply_type::epc)
        return;
    const CommandType command = classify_command(read.exchange.command_bits);
    if (all && !command.name.empty())
        append_command(read, command, lines);
    if (!command.crc_ok && !reply.decoded()) {
        // Tags ignore such a command, so this explains the silence after it.
        JsonLine line(lines, reply_type::failure);
        line.text("reason", reason::bad_crc);
        line.number("time_s", read.exchange.command_start_s, 7);
        line.text("in", command.name);
        append_source(read.source, line);
        return;
    }
    if (reply.type == reply_type::none)
        return;

    JsonLine line(lines, reply.type);
    if (!reply.decoded())
        line.text("reason", reply.reason);
    payload_fields(reply,
                   [&](std::string_view key, const std::string& value) { line.text(key, value); });
    if (reply.type == reply_type::other)
        line.text("bits", to_text(reply.bits));
    line.number("time_s", reply.time_s, 7);
    if (reply.type != reply_type::epc)
        line.text("after", command.name);
    if (!reply.decoded())
        return append_source(read.source, line);
    line.number("blf_hz", reply.blf_hz, 1);
    line.number("miller", reply.cycles_per_bit, 0);
    Quality::fields(read.quality,
                    [&](std::string_view key, double value) { line.number(key, value, 3); });
    if (read.exchange.center_frequency > 0)
        line.number("center_frequency", read.exchange.center_frequency, 0);
    append_source(read.source, line);
    line.flag("repaired", reply.repaired);
}

} // namespace rfprint
