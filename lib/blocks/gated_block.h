#pragma once

#include "pdu_block.h"
#include "radio_tags.h"

#include <rfprint/core/gate.h>

namespace rfprint::blocks
{

/// A block that passes its input stream through a gate.
class gated_block : virtual public gr::block
{
public:
    void forecast(int, gr_vector_int& required) override;
    int general_work(int, gr_vector_int& available, gr_vector_const_void_star& inputs,
                     gr_vector_void_star&) override;

protected:
    gated_block(double sample_rate, bool epcs_only);

    virtual void handle(const Exchange& exchange, Samples window) = 0;
    Metadata describe(const Exchange& exchange) const;

private:
    const double d_rate;
    RadioTags d_tags;
    Gate d_gate;
    double d_host_time_s = 0, d_newest_s = 0;
};

} // namespace rfprint::blocks
