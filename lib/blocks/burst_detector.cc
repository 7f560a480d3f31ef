// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/burst_detector.h>

#include "stream_sink.h"

namespace rfprint::blocks
{
namespace
{

class burst_detector_impl : public burst_detector, public stream_sink
{
public:
    burst_detector_impl(double sample_rate, int64_t kept_samples)
        : gr::block("burst_detector", one_stream(), no_streams()), stream_sink(sample_rate),
          d_detector(kept_samples, [this](const Burst& burst, Samples window) {
              Metadata metadata;
              metadata.write(burst);
              metadata.set("sample_rate", d_rate);
              d_out.send(metadata.with(to_pmt(window)));
          })
    {
        if (!(sample_rate > 0))
            throw std::invalid_argument("the sample rate must be above 0");
    }

private:
    void push(Samples samples) override { d_detector.push(samples); }
    void flush() override { d_detector.flush(); }
    void retuned(double hz) override { d_detector.set_frequency(hz); }

    BurstDetector d_detector;
    Outlet d_out{*this, "out"};
};

} // namespace

burst_detector::sptr burst_detector::make(double sample_rate, int64_t kept_samples)
{
    return gnuradio::make_block_sptr<burst_detector_impl>(sample_rate, kept_samples);
}

} // namespace rfprint::blocks
