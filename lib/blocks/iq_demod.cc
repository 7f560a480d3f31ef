// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/iq_demod.h>
#include <rfprint/core/demodulator.h>

#include "stage.h"

namespace rfprint::blocks
{
namespace
{

class iq_demod_impl : public iq_demod, public stage_block
{
public:
    explicit iq_demod_impl(bool magnitude)
        : gr::block("iq_demod", no_streams(), no_streams()), stage_block(Stage::demodulator),
          d_demodulators(most_carriers,
                         Demodulator(magnitude ? Projection::magnitude : Projection::coherent))
    {
    }

private:
    void process(Parcel& parcel, Courier& courier) override
    {
        DecodedExchange& decoded = parcel.decoded;
        d_baseband.resize(std::max(d_baseband.size(), decoded.window.size()));
        const std::span baseband(d_baseband.data(), decoded.window.size());
        decoded.channel = d_demodulators[decoded.source.reader].demodulate(
            decoded.exchange, decoded.window, baseband);
        decoded.baseband = baseband;
        parcel.baseband.reset();
        courier.send(d_out, parcel);
    }

    StagePort d_out{*this, "out", stage};
    std::vector<float> d_baseband;
    std::vector<Demodulator> d_demodulators;
};

} // namespace

iq_demod::sptr iq_demod::make(bool magnitude)
{
    return gnuradio::make_block_sptr<iq_demod_impl>(magnitude);
}

} // namespace rfprint::blocks
