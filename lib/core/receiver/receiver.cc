// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/receiver.h>

namespace rfprint
{

std::span<float> WindowReader::baseband_for(Samples window)
{
    d_baseband.resize(std::max(d_baseband.size(), window.size()));
    return {d_baseband.data(), window.size()};
}

ReplyOutcome WindowReader::decode(const Exchange& exchange, Samples window)
{
    const std::span baseband = baseband_for(window);
    ReplyOutcome reply =
        d_decoder.decode(exchange, d_demodulator.demodulate(exchange, window, baseband), baseband);
    if (d_is_coherent)
        d_parter.part(exchange, window, reply);
    return reply;
}

std::optional<ReplyPreview> WindowReader::preview(const Exchange& exchange, Samples window,
                                                  int bits)
{
    const std::span baseband = baseband_for(window);
    return d_decoder.preview(exchange, d_demodulator.demodulate(exchange, window, baseband),
                             baseband, bits);
}

DecodedExchange WindowReader::read(const Exchange& exchange, Samples window)
{
    const std::span baseband = baseband_for(window);
    DecodedExchange read{
        exchange, d_demodulator.demodulate(exchange, window, baseband), {}, {}, window, baseband};
    read.reply = d_decoder.decode(exchange, read.channel, baseband);
    if (d_is_coherent)
        d_parter.part(exchange, window, read.reply);
    if (read.reply.decoded())
        read.quality = estimate_quality(exchange, read.channel, read.reply, baseband);
    return read;
}

Receiver::Receiver(double sample_rate, Projection projection, bool epcs_only, Handler handler)
    : d_gate(sample_rate, [this](const Source& source, const Exchange& exchange,
                                 Samples window) { handle(source, exchange, window); }),
      d_projection(projection), d_epcs_only(epcs_only), d_handler(std::move(handler))
{
}

void Receiver::handle(const Source& source, const Exchange& exchange, Samples window)
{
    d_tally.commands += !exchange.command_bits.empty();
    if (d_epcs_only && !d_filters[source.reader].wants(exchange.command_bits) && d_tally.epcs > 0)
        return;
    DecodedExchange read =
        d_readers.try_emplace(source.reader, d_projection).first->second.read(exchange, window);
    read.source = source;
    if (d_tally.epcs == 0) {
        const CommandType command = classify_command(exchange.command_bits);
        d_tally.queries += command.name == "Query" && command.crc_ok;
        d_tally.rn16s += read.reply.type == reply_type::rn16;
        d_tally.acks += command.reply == ReplyKind::epc;
    }
    d_tally.epcs += read.reply.type == reply_type::epc;
    if (read.reply.type == reply_type::failure)
        ++d_tally.failures[read.reply.reason];
    d_handler(read);
}

} // namespace rfprint
