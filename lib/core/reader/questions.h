// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/gen2/bit_answers.h"
#include "step.h"

namespace rfprint
{

/// For questions, of which there are hundreds: Tari 12.5 us and 100 kHz, unless the settings are
/// quicker still or the sample rate forbids it.
Signalling brisk_signalling(const ReaderSettings& settings);

/// A Query of one slot for the tags at A, or at B, in session 0.
Step query_step(const Signalling& signalling, gen2::Query::Sel among, bool at_b);
/// Sends every tag to A in session 0.
Step reset_step(const Signalling& signalling);
/// This Select, and then a Query for each side of it.
Steps question_steps(const gen2::Select& select, const Signalling& signalling,
                     gen2::Query::Sel among);
Steps question_steps(const BitQuestion& question, const Signalling& signalling,
                     gen2::Query::Sel among);

} // namespace rfprint
