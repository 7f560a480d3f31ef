// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/gate.h>

namespace rfprint
{

/// Where in the band an exchange was heard.
struct Source {
    /// Tells apart readers that are on the air at once. One that hops keeps its number.
    int reader = 0;
    double channel_offset_hz = 0; ///< from the stream's centre; 0 for a carrier close to that

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("reader", self.reader);
        visit("channel_offset_hz", self.channel_offset_hz);
    }
};

/// The most carriers that are followed at once, and so the most readers.
constexpr int most_carriers = 8;

/// A gate for every reader in the band. A carrier at the centre reaches its gate untouched. One
/// elsewhere is shifted there and decimated, and its exchanges have that lower sample rate.
/// The output depends on the samples alone, not on how they are split between calls, and comes up
/// to 2 ms of samples late.
class BandGate
{
public:
    /// The window is valid only during the call. Each reader's exchanges come in order.
    using Handler = std::function<void(const Source&, const Exchange&, Samples window)>;

    BandGate(double sample_rate, Handler handler);
    ~BandGate();

    void push(Samples samples);
    /// Closes the open windows, at the end of a stream or at a gap in it.
    void flush();
    /// The radio's frequency from here on. Exchanges have their carrier's offset added to it.
    void set_frequency(double hz);
    bool heard_carrier() const;

private:
    class Impl;
    std::unique_ptr<Impl> d_impl;
};

} // namespace rfprint
