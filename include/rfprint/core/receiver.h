// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/band.h>
#include <rfprint/core/decoder.h>
#include <rfprint/core/parting.h>
#include <rfprint/core/snr.h>

#include <map>

namespace rfprint
{

/// One exchange after every stage. The spans are valid only while it is being handled.
struct DecodedExchange {
    Exchange exchange;
    Channel channel;
    ReplyOutcome reply;
    Quality quality; ///< if the reply is decoded
    Samples window;
    std::span<const float> baseband;
    Source source{};
};

/// The three stages after the gate, for one window at a time.
class WindowReader
{
public:
    explicit WindowReader(Projection projection, Effort effort = Effort::thorough)
        : d_demodulator(projection), d_decoder(effort),
          d_is_coherent(projection == Projection::coherent)
    {
    }

    DecodedExchange read(const Exchange& exchange, Samples window);
    ReplyOutcome decode(const Exchange& exchange, Samples window);
    std::optional<ReplyPreview> preview(const Exchange& exchange, Samples window, int bits);

private:
    std::span<float> baseband_for(Samples window);

    Demodulator d_demodulator;
    Decoder d_decoder;
    Parter d_parter;
    bool d_is_coherent;
    std::vector<float> d_baseband;
};

struct Tally {
    int64_t commands = 0, epcs = 0;
    int64_t queries = 0, rn16s = 0,
            acks = 0;                        ///< to tell where rounds stop, while none gives an EPC
    std::map<std::string, int64_t> failures; ///< by reason
};

/// The whole chain without a scheduler, for recordings.
class Receiver
{
public:
    using Handler = std::function<void(const DecodedExchange&)>;

    /// With `epcs_only`, windows that cannot hold an EPC are passed over once one has been read;
    /// until then they are needed to say why none is.
    Receiver(double sample_rate, Projection projection, bool epcs_only, Handler handler);

    void push(Samples samples) { d_gate.push(samples); }
    void flush() { d_gate.flush(); }
    void set_frequency(double hz) { d_gate.set_frequency(hz); }

    const Tally& tally() const { return d_tally; }
    bool heard_carrier() const { return d_gate.heard_carrier(); }

private:
    void handle(const Source& source, const Exchange& exchange, Samples window);

    BandGate d_gate;
    Projection d_projection;
    bool d_epcs_only;
    std::map<int, WindowReader> d_readers; ///< by `Source::reader`, as is the next
    std::map<int, EpcFilter> d_filters;
    Handler d_handler;
    Tally d_tally;
};

} // namespace rfprint
