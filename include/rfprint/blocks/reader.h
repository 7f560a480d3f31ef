// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/reader.h>

#include <gnuradio/block.h>

namespace rfprint::blocks
{

/// A Gen2 reader between a radio's source and its sink. A second output, if connected, passes on
/// what was received. docs/blocks.md describes the message ports.
class reader : virtual public gr::block
{
public:
    using sptr = std::shared_ptr<reader>;
    /// With `may_wait`, for a radio whose time can stop, the second output never drops a sample.
    static sptr make(const ReaderSettings& settings, bool may_wait = false);

    virtual void configure(const ReaderSettings& settings) = 0;
    virtual ReaderStatus status() const = 0;
    /// The result comes on `results`. Throws as `Reader::write` does.
    virtual void write(const WriteRequest& request) = 0;
    virtual void cancel_write() = 0;
    virtual ReaderSettings settings() const = 0;
    /// Before starting: asks for real-time scheduling for this block and the radio's two, which
    /// is granted only to a user who may have it. The source must be one that waits for its
    /// samples.
    virtual void ask_for_priority() = 0;
    /// How much the second output has dropped.
    virtual double dropped_s() const = 0;
    /// Ends the burst and the stream, which turns the carrier off, and waits until it has.
    virtual void shut_down() = 0;
};

} // namespace rfprint::blocks
