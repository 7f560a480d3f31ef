// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <random>

namespace rfprint::sim
{

using Random = std::mt19937_64;

} // namespace rfprint::sim
