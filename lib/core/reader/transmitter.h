#pragma once

#include <rfprint/core/reader.h>

namespace rfprint
{

/// Turns commands into an envelope with shaped edges, and fills the time between with carrier.
class Transmitter
{
public:
    explicit Transmitter(double sample_rate) : d_rate(sample_rate) {}

    /// Samples queued and not yet sent.
    size_t queued() const { return d_queue.size() - d_next; }

    /// Ramps the carrier to this level.
    void set_carrier(float level);
    void queue_carrier(size_t samples) { d_queue.insert(d_queue.end(), samples, d_level); }
    /// Returns the position, counted from the next sample to be sent, of the command's last edge.
    double queue_command(BitView bits, const ReaderSettings& settings);
    /// Drops what is queued.
    void cancel() { d_next = d_queue.size(); }

    void send(size_t count, std::vector<Sample>& transmit);

private:
    /// A raised-cosine step centred on `position` in the queue.
    void step(double position, double width, float from, float to);

    double d_rate;
    float d_level = 0;
    std::vector<float> d_queue;
    size_t d_next = 0;
};

} // namespace rfprint
