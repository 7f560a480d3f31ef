// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/tag_receiver.h>

#include "gated_block.h"

namespace rfprint::blocks
{
namespace
{

class tag_receiver_impl : public tag_receiver, public gated_block
{
public:
    tag_receiver_impl(double sample_rate, bool magnitude, bool epcs_only)
        : gr::block("tag_receiver", one_stream(), no_streams()),
          gated_block(sample_rate, epcs_only),
          d_projection(magnitude ? Projection::magnitude : Projection::coherent)
    {
    }

private:
    void handle(const Source& source, const Exchange& exchange, Samples window) override
    {
        DecodedExchange decoded =
            d_readers.try_emplace(source.reader, d_projection).first->second.read(exchange, window);
        decoded.source = source;
        StagePort& port = decoded.reply.decoded() ? d_ok : d_fail;
        if (decoded.reply.type != reply_type::none)
            send(port, std::move(decoded));
    }

    StagePort d_ok{*this, "ok", Stage::estimator}, d_fail{*this, "fail", Stage::decoder};
    const Projection d_projection;
    std::map<int, WindowReader> d_readers;
};

} // namespace

tag_receiver::sptr tag_receiver::make(double sample_rate, bool magnitude, bool epcs_only)
{
    return gnuradio::make_block_sptr<tag_receiver_impl>(sample_rate, magnitude, epcs_only);
}

} // namespace rfprint::blocks
