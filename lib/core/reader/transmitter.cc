#include "transmitter.h"
#include "inventory.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace rfprint
{
namespace
{

constexpr double delimiter_s = 12.5e-6;
constexpr double power_ramp_s = 50e-6;
/// Edges then take 0.24 Tari from 10 to 90 %; Gen2 allows 0.33.
constexpr double edge_taris = 0.4;

} // namespace

void Transmitter::step(double position, double width, float from, float to)
{
    const double first = position - width / 2, turn = std::numbers::pi / width;
    if (const double hold = std::ceil(first - 0.5); hold > d_queue.size())
        d_queue.resize(hold, from);
    // The cosine by its recurrence: a command has hundreds of these samples, and an ACK is urgent.
    const double angle = (d_queue.size() + 0.5 - first) * turn, twice = 2 * std::cos(turn);
    double now = std::cos(angle), before = std::cos(angle - turn);
    while (d_queue.size() + 0.5 < first + width) {
        d_queue.push_back(to + (from - to) * (1 + now) / 2);
        const double next = twice * now - before;
        before = now;
        now = next;
    }
}

void Transmitter::set_carrier(float level)
{
    if (level != d_level)
        step(d_queue.size() + power_ramp_s * d_rate / 2, power_ramp_s * d_rate, d_level, level);
    d_level = level;
}

double Transmitter::queue_command(BitView bits, const ReaderSettings& settings)
{
    const double tari = settings.tari_s * d_rate, width = edge_taris * tari;
    double rise = d_queue.size() + width / 2;
    const auto symbol = [&](double length, double low) {
        rise += length;
        step(rise - low, width, d_level, 0);
        step(rise, width, 0, d_level);
    };
    symbol(delimiter_s * d_rate, delimiter_s * d_rate);
    symbol(tari, tari / 2);
    symbol(3 * tari, tari / 2);
    if (classify_command(bits).name == "Query")
        symbol(divide_ratio(settings) / settings.blf_hz * d_rate, tari / 2);
    for (uint8_t bit : bits)
        symbol(bit ? 2 * tari : tari, tari / 2);
    return rise - d_next;
}

void Transmitter::send(size_t count, std::vector<Sample>& transmit)
{
    const size_t shaped = std::min(count, queued());
    transmit.insert(transmit.end(), d_queue.begin() + d_next, d_queue.begin() + d_next + shaped);
    transmit.insert(transmit.end(), count - shaped, d_level);
    if ((d_next += shaped) == d_queue.size()) {
        d_queue.clear();
        d_next = 0;
    }
}

} // namespace rfprint
