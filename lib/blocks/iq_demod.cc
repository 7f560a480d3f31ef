// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/iq_demod.h>
#include <rfprint/core/demodulator.h>

#include "pdu_block.h"

namespace rfprint::blocks
{
namespace
{

class iq_demod_impl : public iq_demod, public pdu_block
{
public:
    explicit iq_demod_impl(bool magnitude)
        : gr::block("iq_demod", no_streams(), no_streams()),
          d_demodulators(most_carriers,
                         Demodulator(magnitude ? Projection::magnitude : Projection::coherent))
    {
    }

private:
    void handle(Metadata metadata, const pmt::pmt_t& vector) override
    {
        const auto exchange = metadata.read<Exchange>();
        validate(exchange);
        const Samples window = elements<Sample>(vector);
        const pmt::pmt_t baseband = pmt::make_f32vector(window.size(), 0);
        size_t size = 0;
        float* values = pmt::f32vector_writable_elements(baseband, size);
        metadata.write(
            d_demodulators[metadata.reader()].demodulate(exchange, window, {values, size}));
        metadata.set("iq", vector);
        d_out.send(metadata.with(baseband));
    }

    Outlet d_out{*this, "out"};
    std::vector<Demodulator> d_demodulators;
};

} // namespace

iq_demod::sptr iq_demod::make(bool magnitude)
{
    return gnuradio::make_block_sptr<iq_demod_impl>(magnitude);
}

} // namespace rfprint::blocks
