// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/cluster_decoder.h>
#include <rfprint/core/trace.h>

#include "pdu_block.h"

namespace rfprint::blocks
{
namespace
{

class cluster_decoder_impl : public cluster_decoder, public pdu_block
{
public:
    cluster_decoder_impl() : gr::block("cluster_decoder", no_streams(), no_streams()) {}

private:
    void handle(Metadata metadata, const pmt::pmt_t& vector) override
    {
        const auto exchange = metadata.read<Exchange>();
        validate(exchange);
        const auto channel = metadata.read<Channel>();
        ReplyOutcome reply =
            d_decoders[metadata.reader()].decode(exchange, channel, elements<float>(vector));
        if (reply.type == reply_type::none)
            return;
        // A magnitude has nothing off its axis, and the samples may have been left out on the way.
        if (reply.reason == reason::collision && channel.off_axis_power > 0 && metadata.has("iq"))
            d_parter.part(exchange, metadata.get<std::vector<Sample>>("iq"), reply);
        metadata.write_reply(reply);
        (reply.decoded() ? d_ok : d_fail).send(metadata.with(vector));
    }

    Parter d_parter;
    Outlet d_ok{*this, "ok"}, d_fail{*this, "fail"};
    std::vector<Decoder> d_decoders = std::vector<Decoder>(most_carriers);
};

} // namespace

cluster_decoder::sptr cluster_decoder::make()
{
    return gnuradio::make_block_sptr<cluster_decoder_impl>();
}

} // namespace rfprint::blocks
