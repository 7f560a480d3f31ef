// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <stdexcept>

namespace rfprint
{

inline void require(bool condition, const char* message)
{
    if (!condition)
        throw std::invalid_argument(message);
}

inline bool within(double value, double low, double high)
{
    return value >= low && value <= high; // false for NaN
}

} // namespace rfprint
