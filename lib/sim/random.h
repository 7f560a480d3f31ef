#pragma once

#include <random>

namespace rfprint::sim
{

using Random = std::mt19937_64;

} // namespace rfprint::sim
