// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/snr_estimator.h>
#include <rfprint/core/snr.h>

#include "pdu_block.h"

namespace rfprint::blocks
{
namespace
{

class snr_estimator_impl : public snr_estimator, public pdu_block
{
public:
    snr_estimator_impl() : gr::block("snr_estimator", no_streams(), no_streams()) {}

private:
    void handle(Metadata metadata, const pmt::pmt_t& vector) override
    {
        const auto baseband = elements<float>(vector);
        const auto reply = metadata.read<ReplyOutcome>();
        const auto exchange = metadata.read<Exchange>();
        validate(exchange);
        validate(reply, baseband.size());
        metadata.write(estimate_quality(exchange, metadata.read<Channel>(), reply, baseband));
        d_out.send(metadata.with(vector));
    }

    Outlet d_out{*this, "out"};
};

} // namespace

snr_estimator::sptr snr_estimator::make()
{
    return gnuradio::make_block_sptr<snr_estimator_impl>();
}

} // namespace rfprint::blocks
