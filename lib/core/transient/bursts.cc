// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/bursts.h>

#include "core/history.h"
#include "noise_floor.h"

#include <optional>
#include <stdexcept>
#include <utility>

namespace rfprint
{
namespace
{

// These count stretches. The floor is learned from enough of them to hold a pause between bursts. A
// burst must stay on for most of those that are looked ahead at, which a click does not, and ends
// only after a pause that is twice as long as power is averaged over.
constexpr int64_t learning = 4096, looked_ahead = 10, sustained = 6, hang = 8;
/// A burst that lasts longer than this may be noise that has risen.
constexpr int64_t longest_burst = 1 << 18;
constexpr int64_t size = Stretch::samples;

} // namespace

class BurstDetector::State
{
public:
    State(int64_t kept_samples, Sink sink) : d_kept(kept_samples), d_sink(std::move(sink)) {}

    void push(Samples samples)
    {
        d_history.lend(samples);
        measure();
        decide(false);
        const int64_t needed = d_open ? d_open->start_offset : offset(d_next) - lead_samples;
        d_history.keep_from(std::max(needed, d_origin));
        if (2 * (d_next - d_first) > std::ssize(d_stretches)) {
            d_stretches.erase(d_stretches.begin(), d_stretches.begin() + (d_next - d_first));
            d_first = d_next;
        }
    }

    void flush()
    {
        decide(true);
        send(d_history.end());
        d_origin = d_quiet_from = d_history.end();
        d_stretches.clear();
        d_first = d_next = 0;
        d_floor.reset();
        d_on_since.reset();
    }

    double frequency_hz = 0;

private:
    int64_t offset(int64_t stretch) const { return d_origin + stretch * size; }
    int64_t measured() const { return d_first + std::ssize(d_stretches); }

    std::span<const Stretch> ahead(int64_t count) const
    {
        return std::span(d_stretches)
            .subspan(d_next - d_first, std::min(count, measured() - d_next));
    }

    void measure()
    {
        while (const int64_t whole = (d_history.end() - offset(measured())) / size) {
            // Only the stretch that began in the last piece has to be copied.
            const int64_t from = offset(measured()), count = d_history.is_lent(from) ? whole : 1;
            d_stretches.resize(d_stretches.size() + count);
            measure_stretches(d_history.get(from, from + count * size).data(),
                              std::span(d_stretches).last(count));
        }
    }

    void decide(bool at_end)
    {
        for (; d_next + looked_ahead <= measured(); ++d_next) {
            if (!d_floor) {
                if (d_next + learning > measured() && !at_end)
                    return;
                d_floor = NoiseFloor::learn(ahead(learning));
                d_learned_at = d_next;
            }
            const double power = power_about(ahead(NoiseFloor::averaged), d_floor->dc);
            d_on_since ? while_on(power) : while_off(power);
        }
    }

    void while_off(double power)
    {
        const auto is_on = [&](const Stretch& one) {
            return one.power_about(d_floor->dc) > d_floor->off();
        };
        // 9 dB below the floor, that floor was a signal's or another gain's.
        if (d_floor->power == 0 || (power < d_floor->power / 8 && power > 0)) {
            if (d_next >= d_learned_at + learning / 2)
                d_floor.reset();
        } else if (power < d_floor->off()) {
            d_floor->follow(ahead(1)[0]);
        } else if (power > d_floor->on() &&
                   std::ranges::count_if(ahead(looked_ahead).subspan(2), is_on) >= sustained) {
            const int64_t trigger = offset(d_next + 2);
            const int64_t start = std::max(trigger - lead_samples, d_quiet_from);
            d_open = Burst{start, trigger - start, frequency_hz};
            d_on_since = d_last_on = d_next;
        }
    }

    void while_on(double power)
    {
        if (power > d_floor->off())
            d_last_on = d_next;
        if (d_open && offset(d_last_on) >= d_open->start_offset + d_open->trigger + d_kept)
            send(offset(d_last_on));
        if (d_next - d_last_on >= hang || d_next - *d_on_since > longest_burst) {
            send(offset(d_last_on + 1));
            d_quiet_from = offset(d_next);
            if (d_next - *d_on_since > longest_burst)
                d_floor.reset();
            d_on_since.reset();
        }
    }

    void send(int64_t end)
    {
        if (const auto burst = std::exchange(d_open, std::nullopt)) {
            const int64_t trigger = burst->start_offset + burst->trigger;
            if (end > trigger)
                d_sink(*burst, d_history.get(burst->start_offset, std::min(end, trigger + d_kept)));
        }
    }

    const int64_t d_kept;
    const Sink d_sink;
    History d_history;
    std::vector<Stretch> d_stretches;
    int64_t d_origin = 0, d_quiet_from = 0;                           // samples
    int64_t d_first = 0, d_next = 0, d_learned_at = 0, d_last_on = 0; // stretches from the origin
    std::optional<NoiseFloor> d_floor;
    std::optional<int64_t> d_on_since;
    std::optional<Burst> d_open;
};

BurstDetector::BurstDetector(int64_t kept_samples, Sink sink)
{
    if (kept_samples < 64 || kept_samples > 1 << 20)
        throw std::invalid_argument("a burst's window must be from 64 to 1,048,576 samples");
    d_state = std::make_unique<State>(kept_samples, std::move(sink));
}

BurstDetector::~BurstDetector() = default;

void BurstDetector::push(Samples samples)
{
    d_state->push(samples);
}

void BurstDetector::flush()
{
    d_state->flush();
}

void BurstDetector::set_frequency(double hz)
{
    d_state->frequency_hz = hz;
}

} // namespace rfprint
