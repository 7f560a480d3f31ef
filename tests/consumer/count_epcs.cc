// SPDX-License-Identifier: GPL-3.0-or-later
// Counts the EPCs in 2 MS/s of complex floats on standard input, and fails if there are none.
#include <rfprint/blocks/tag_receiver.h>
#include <rfprint/core/receiver.h>

#include <cstdio>

int main()
{
    rfprint::Receiver receiver(2e6, rfprint::Projection::coherent, true,
                               [](const rfprint::DecodedExchange&) {});
    std::vector<rfprint::Sample> samples(1 << 16);
    while (const size_t count =
               std::fread(samples.data(), sizeof samples[0], samples.size(), stdin))
        receiver.push({samples.data(), count});
    receiver.flush();
    const auto block = rfprint::blocks::tag_receiver::make(2e6);
    std::printf("%lld EPCs; the block is %s\n", (long long)receiver.tally().epcs,
                block->name().c_str());
    return receiver.tally().epcs == 0;
}
