// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

#include <functional>
#include <memory>

namespace rfprint
{

/// Reads the reader's commands off the air and cuts out the window after each.
/// Its output depends on the samples alone, not on how they are split between calls.
class Gate
{
public:
    /// The window is valid only during the call.
    using Handler = std::function<void(const Exchange&, Samples window)>;

    using CommandHandler = std::function<void(const Exchange&)>;

    /// `on_command` hears of each command at once, while its window is still open.
    Gate(double sample_rate, Handler handler, CommandHandler on_command = {});
    ~Gate();

    /// NaN and infinite samples count as zero.
    void push(Samples samples);
    /// Closes the open window, at the end of a stream or at a gap in it.
    void flush();

    /// The radio's frequency, for the exchanges from here on.
    void set_frequency(double hz);
    /// The open window up to the stream offset `end`, if it began at `start`; else nothing.
    Samples open_window(int64_t start, int64_t end);

    /// Whether a steady carrier has been on the air at any time.
    bool heard_carrier() const;

private:
    class Impl;
    std::unique_ptr<Impl> d_impl;
};

} // namespace rfprint
