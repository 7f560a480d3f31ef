// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/cluster_decoder.h>
#include <rfprint/core/trace.h>

#include "stage.h"

namespace rfprint::blocks
{
namespace
{

class cluster_decoder_impl : public cluster_decoder, public stage_block
{
public:
    cluster_decoder_impl()
        : gr::block("cluster_decoder", no_streams(), no_streams()), stage_block(Stage::decoder)
    {
    }

private:
    void process(Parcel& parcel, Courier& courier) override
    {
        auto& [exchange, channel, reply, quality, window, baseband, source] = parcel.decoded;
        reply = d_decoders[source.reader].decode(exchange, channel, baseband);
        if (reply.type == reply_type::none)
            return;
        // A magnitude has nothing off its axis.
        if (channel.off_axis_power > 0 && !window.empty())
            d_parter.part(exchange, window, reply);
        courier.send(reply.decoded() ? d_ok : d_fail, parcel);
    }

    Parter d_parter;
    StagePort d_ok{*this, "ok", stage}, d_fail{*this, "fail", stage};
    std::vector<Decoder> d_decoders = std::vector<Decoder>(most_carriers);
};

} // namespace

cluster_decoder::sptr cluster_decoder::make()
{
    return gnuradio::make_block_sptr<cluster_decoder_impl>();
}

} // namespace rfprint::blocks
