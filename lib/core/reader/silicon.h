// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "step.h"

#include <deque>
#include <random>

namespace rfprint
{

using Shuffler = std::mt19937_64;

/// One round of what tells a chip's design, in a fresh order and at fresh values of TRcal: Queries
/// across the links and at the edges of Gen2's timing, and questions on where each bank ends. It
/// comes in parts, each for the tags with SL asserted. It needs no ACK, and changes no memory.
/// tags/measurements/silicon.py reads the answers.
std::vector<Steps> silicon_round(const ReaderSettings& settings, Shuffler& random);

/// Puts that round to each tag that it is told of, again and again.
class SiliconProbing
{
public:
    explicit SiliconProbing(const ReaderSettings& settings);

    /// The tag is due for more.
    void note(const TagRead& read);
    /// Queues one part for each tag that is due, or all that is left of its round.
    void begin(bool whole_rounds);
    bool is_busy() const { return !d_queue.empty(); }
    Steps next(const Moment& moment);

private:
    struct Subject {
        Bits epc_bank, tid;
        std::vector<Steps> parts;
        double read_s = 0;
        bool due = false;
    };

    const ReaderSettings d_settings;
    Shuffler d_random;
    std::vector<Subject> d_subjects;
    std::deque<Steps> d_queue;
};

} // namespace rfprint
