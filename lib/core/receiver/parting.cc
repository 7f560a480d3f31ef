// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/parting.h>

#include "core/simd.h"
#include "reply_search.h"

#include <cmath>
#include <numbers>

namespace rfprint
{
namespace
{

/// The best of these directions leaves at most 2.5 % of the other tag's power.
constexpr int directions = 10;
/// Beyond this misfit, or with a cell this close to zero, a bit may be the other tag's.
constexpr double largest_misfit = 0.15;
constexpr float least_cell = 0.25;

bool is_one_tag(const ReplyFit& fit)
{
    for (int k = 0; k < fit.cells(); ++k)
        if (fit.signs[k] && fit.signs[k] * fit.track.values[k] < least_cell * fit.level)
            return false;
    return misfit(fit) < largest_misfit;
}

} // namespace

struct Parter::Parts {
    Demodulator demodulator;
    ReplySearch search{Effort::prompt};
    std::vector<float> along, across, mixed;
};

Parter::Parter() : d_parts(std::make_unique<Parts>()) {}
Parter::~Parter() = default;

void Parter::part(const Exchange& exchange, Samples window, ReplyOutcome& reply)
{
    if (reply.reason != reason::collision || !exchange.link.known() ||
        classify_command(exchange.command_bits).reply != ReplyKind::rn16)
        return;
    auto& [demodulator, search, along, across, mixed] = *d_parts;
    for (std::vector<float>* values : {&along, &across, &mixed})
        values->assign(window.size(), 0);
    const Channel channel = demodulator.demodulate(exchange, window, along, across);
    if (!(channel.off_axis_power > 0))
        return;
    // Stretched to equal power both ways, the parallelogram is a square, however thin it was.
    const double stretch = std::sqrt(channel.on_axis_power / channel.off_axis_power);

    std::vector<std::pair<double, Bits>> found;
    for (int k = 0; k < directions; ++k) {
        const double angle = std::numbers::pi * k / directions;
        const float a = std::cos(angle), b = std::sin(angle) * stretch;
        for (size_t i = 0; i < mixed.size(); ++i)
            mixed[i] = a * along[i] + b * across[i];
        Channel seen = channel;
        seen.quiet_power *= square(a) + square(b);
        SearchResult result = search.find(exchange, seen, mixed, exchange.link);
        if (result.accepted && is_one_tag(result.fit))
            found.emplace_back(misfit(result.fit), std::move(result.fit.bits));
    }
    std::ranges::sort(found, {}, [](const auto& one) { return one.first; });
    for (auto& [_, bits] : found)
        if (reply.parted.size() < 2 && std::ranges::count(reply.parted, bits) == 0)
            reply.parted.push_back(std::move(bits));
    reply.contested = !reply.parted.empty();
}

} // namespace rfprint
