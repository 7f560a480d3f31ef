// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "pdu_block.h"
#include "radio_tags.h"

namespace rfprint::blocks
{

/// A block that cuts PDUs out of its input stream.
class stream_sink : virtual public gr::block
{
public:
    bool start() override;
    bool stop() override;
    void forecast(int, gr_vector_int& required) override;
    int general_work(int, gr_vector_int& available, gr_vector_const_void_star& inputs,
                     gr_vector_void_star&) override;

protected:
    explicit stream_sink(double sample_rate);

    virtual void push(Samples samples) = 0;
    /// At a gap in the stream, and at its end.
    virtual void flush() = 0;
    virtual void retuned(double hz) = 0;
    /// All the samples that have arrived have been pushed.
    virtual void caught_up() {}

    /// With these, a later block can tell which samples were taken before some event.
    double host_time_s() const { return d_host_time_s; }
    double newest_sample_s() const { return d_newest_s; }

    const double d_rate;

private:
    RadioTags d_tags;
    double d_host_time_s = 0, d_newest_s = 0;
};

} // namespace rfprint::blocks
