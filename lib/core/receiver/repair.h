// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include "core/gen2/line_code.h"

#include <optional>

namespace rfprint
{

/// How many detours `checked_bits` can use.
constexpr size_t repair_detours = 12;

/// The length in bits that the PC at the start of a reply to ACK gives for the whole.
int announced_length(BitView bits);

/// Whether the CRC holds and, in a reply to ACK, the PC gives the frame's own length.
bool frame_ok(BitView bits, bool has_pc);

/// The likeliest frame that passes those checks, among as many as can be tried safely.
/// `nats_per_cost` turns a detour's cost into a log-likelihood ratio.
std::optional<Bits> checked_bits(const Decision& decision, float nats_per_cost, bool has_pc);

} // namespace rfprint
