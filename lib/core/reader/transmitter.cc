// SPDX-License-Identifier: GPL-3.0-or-later
#include "transmitter.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rfprint
{
namespace
{

/// Gen2 allows 1 to 500 us.
constexpr double power_ramp_s = 50e-6;

} // namespace

void Transmitter::step(double position, double width, float from, float to)
{
    const double first = position - width / 2, turn = std::numbers::pi / width;
    if (const int64_t hold = std::ceil(first - 0.5); hold > end())
        d_queue.resize(hold - d_first, from);
    // The cosine by its recurrence: a command has hundreds of these samples, and an ACK is urgent.
    const double angle = (end() + 0.5 - first) * turn, twice = 2 * std::cos(turn);
    double now = std::cos(angle), before = std::cos(angle - turn);
    while (end() + 0.5 < first + width) {
        d_queue.push_back(to + (from - to) * (1 + now) / 2);
        const double next = twice * now - before;
        before = now;
        now = next;
    }
}

void Transmitter::set_carrier(float level)
{
    if (level != d_level)
        step(end() + power_ramp_s * d_rate / 2, power_ramp_s * d_rate, d_level, level);
    d_level = level;
}

void Transmitter::hold_until(int64_t position)
{
    if (position > end())
        d_queue.resize(position - d_first, d_level);
}

void Transmitter::add_symbol(double length, double low)
{
    d_rise += length;
    step(d_rise - low, edge_taris * d_tari, d_level, 0);
    step(d_rise, edge_taris * d_tari, 0, d_level);
}

void Transmitter::begin_command(BitView bits, const Signalling& signalling)
{
    d_tari = signalling.tari_s * d_rate;
    d_data1 = signalling.data1_s * d_rate;
    d_rise = end() + edge_taris * d_tari / 2;
    add_symbol(delimiter_s * d_rate, delimiter_s * d_rate);
    add_symbol(d_tari, d_tari / 2);
    add_symbol(d_tari + d_data1, d_tari / 2);
    if (gen2::fit<gen2::Query>(bits))
        add_symbol(signalling.trcal_s() * d_rate, d_tari / 2);
    for (uint8_t bit : bits)
        add_bit(bit);
}

void Transmitter::add_bit(bool bit)
{
    add_symbol(bit ? d_data1 : d_tari, d_tari / 2);
}

int64_t Transmitter::next_bit_due() const
{
    return d_rise + (1 - edge_taris) * d_tari / 2;
}

void Transmitter::send(std::vector<Sample>& transmit)
{
    transmit.insert(transmit.end(), d_queue.begin(), d_queue.end());
    d_first = end();
    d_queue.clear();
}

} // namespace rfprint
