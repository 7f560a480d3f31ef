// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/features.h>
#include <rfprint/core/traits.h>

#include "pdu_block.h"

namespace rfprint::blocks
{
namespace
{

class features_impl : public features, public pdu_block
{
public:
    features_impl() : gr::block("features", no_streams(), no_streams()) {}

private:
    void handle(Metadata metadata, const pmt::pmt_t& vector) override
    {
        if (metadata.get<std::string>("type") == reply_type::epc) {
            const auto baseband = elements<float>(vector);
            const auto reply = metadata.read<ReplyOutcome>();
            const auto exchange = metadata.read<Exchange>();
            validate(exchange);
            validate(reply, baseband.size());
            metadata.write(measure_traits(exchange, reply, baseband));
        }
        d_out.send(metadata.with(vector));
    }

    Outlet d_out{*this, "out"};
};

} // namespace

features::sptr features::make()
{
    return gnuradio::make_block_sptr<features_impl>();
}

} // namespace rfprint::blocks
