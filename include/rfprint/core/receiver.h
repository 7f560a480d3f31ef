#pragma once

#include <rfprint/core/decoder.h>
#include <rfprint/core/gate.h>
#include <rfprint/core/snr.h>

#include <map>

namespace rfprint
{

/// One exchange after every stage. The spans are valid only while it is being handled.
struct Read {
    Exchange exchange;
    Channel channel;
    Reply reply;
    Quality quality; ///< if the reply is decoded
    Samples window;
    std::span<const float> baseband;
};

/// The three stages after the gate, for one window at a time.
class WindowReader
{
public:
    explicit WindowReader(Projection projection, Effort effort = Effort::thorough)
        : d_demodulator(projection), d_decoder(effort)
    {
    }

    Read read(const Exchange& exchange, Samples window);
    Reply decode(const Exchange& exchange, Samples window);
    std::optional<Glimpse> glimpse(const Exchange& exchange, Samples window, int bits);

private:
    std::span<float> baseband_for(Samples window);

    Demodulator d_demodulator;
    Decoder d_decoder;
    std::vector<float> d_baseband;
};

struct Tally {
    int64_t commands = 0, epcs = 0;
    std::map<std::string, int64_t> failures; ///< by reason
};

/// The whole chain without a scheduler, for recordings.
class Receiver
{
public:
    using Handler = std::function<void(const Read&)>;

    /// With `epcs_only`, windows that cannot hold an EPC are passed over once one has been read;
    /// until then they are needed to say why none is.
    Receiver(double sample_rate, Projection projection, bool epcs_only, Handler handler);

    void push(Samples samples) { d_gate.push(samples); }
    void flush() { d_gate.flush(); }
    void set_frequency(double hz) { d_gate.set_frequency(hz); }

    const Tally& tally() const { return d_tally; }
    bool heard_carrier() const { return d_gate.heard_carrier(); }

private:
    void handle(const Exchange& exchange, Samples window);

    Gate d_gate;
    WindowReader d_reader;
    bool d_epcs_only;
    EpcFilter d_filter;
    Handler d_handler;
    Tally d_tally;
};

} // namespace rfprint
