// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/snr_estimator.h>
#include <rfprint/core/snr.h>

#include "stage.h"

namespace rfprint::blocks
{
namespace
{

class snr_estimator_impl : public snr_estimator, public stage_block
{
public:
    snr_estimator_impl()
        : gr::block("snr_estimator", no_streams(), no_streams()), stage_block(Stage::estimator)
    {
    }

private:
    void process(Parcel& parcel, Courier& courier) override
    {
        auto& [exchange, channel, reply, quality, window, baseband, source] = parcel.decoded;
        validate(reply, baseband.size());
        quality = estimate_quality(exchange, channel, reply, baseband);
        courier.send(d_out, parcel);
    }

    StagePort d_out{*this, "out", stage};
};

} // namespace

snr_estimator::sptr snr_estimator::make()
{
    return gnuradio::make_block_sptr<snr_estimator_impl>();
}

} // namespace rfprint::blocks
