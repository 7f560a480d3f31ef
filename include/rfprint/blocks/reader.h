#pragma once

#include <rfprint/core/reader.h>

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// A Gen2 reader between a radio's source and its sink. `command` carries retunes for both, `reads`
/// a dict per tag read, and `status` the counters once a second.
class reader : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<reader>;
    static sptr make(const ReaderSettings& settings);

    virtual void configure(const ReaderSettings& settings) = 0;
    virtual ReaderStatus status() const = 0;
    /// Ends the burst and the stream, which turns the carrier off, and waits until it has.
    virtual void shut_down() = 0;
};

} // namespace rfprint::blocks
