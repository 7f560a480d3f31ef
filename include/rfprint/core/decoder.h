#pragma once

#include <rfprint/core/demodulator.h>
#include <rfprint/core/reply.h>

#include <memory>

namespace rfprint
{

/// Finds a reply's two levels, clock and bits in the baseband, or the reason that there is none.
/// Give it exchanges in order: it remembers an inferred link, and how the last slot ended.
class Decoder
{
public:
    Decoder();
    ~Decoder();

    Reply decode(const Exchange& exchange, const Channel& channel, std::span<const float> baseband);

private:
    class Impl;
    std::unique_ptr<Impl> d_impl;
};

} // namespace rfprint
