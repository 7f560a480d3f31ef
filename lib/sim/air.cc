// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/gate.h>
#include <rfprint/sim/air.h>

#include "backscatter.h"
#include "front_end.h"
#include "tag.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <numbers>

namespace rfprint::sim
{
namespace
{

constexpr size_t step_samples = FrontEnd::most_samples;
/// The radio's own filters delay the signal. It also lets tags hear a command out before answering.
constexpr double pipeline_s = 15e-6;
/// Several times the longest pulse of a command, which a tag must ride out.
constexpr double brown_out_s = 60e-6;
constexpr size_t most_tags = 10'000;

bool accepts(const TagSpec& tag, const Exchange& command)
{
    const auto query = gen2::parse<gen2::Query>(command.command_bits);
    if (!query)
        return true;
    const double rtcals =
        (query->long_ratio ? 64.0 / 3 : 8) / command.link.blf_hz / command.rtcal_s;
    return command.rtcal_s >= 2.5 * tag.shortest_tari_s &&
           command.link.blf_hz >= tag.slowest_blf_hz && rtcals >= tag.fewest_rtcals &&
           rtcals <= tag.most_rtcals;
}

} // namespace

class Air::Impl
{
public:
    Impl(double sample_rate, uint64_t seed)
        : rate(sample_rate), d_random(seed),
          d_gate(
              rate, [](const Exchange&, Samples) {},
              [this](const Exchange& command) { hear(command); }),
          d_delay(std::ceil(pipeline_s * rate)), d_line(d_delay), d_front_end(d_random)
    {
    }

    void set_scene(const Conditions& conditions, const std::vector<TagSpec>& specs)
    {
        if (specs.size() > most_tags)
            throw std::invalid_argument("a scene holds at most 10,000 tags");
        std::map<int64_t, Tag> tags;
        for (const TagSpec& spec : specs) {
            validate(spec.chip);
            if (!(spec.mishearing >= 0 && spec.mishearing <= 1))
                throw std::invalid_argument("mishearing is a share, from 0 to 1");
            const auto known = d_tags.find(spec.id);
            tags.emplace(spec.id,
                         Tag{spec, known == d_tags.end() ? TagLogic(spec) : known->second.logic});
        }
        d_tags = std::move(tags);
        d_conditions = conditions;
        share_power();
    }

    void step(Samples transmitted, Sample* received)
    {
        watch_power(transmitted);
        d_gate.push(transmitted);
        d_line.insert(d_line.end(), transmitted.begin(), transmitted.end());
        const size_t count = transmitted.size();

        // The wander is a first-order process, followed in a straight line within the step.
        const double keep = std::exp(-2 * std::numbers::pi * d_conditions.wander_hz * count / rate);
        const Sample leak(d_conditions.leak), from = leak * (1.0f + d_wander);
        d_wander =
            d_wander * static_cast<float>(keep) +
            complex_normal() * static_cast<float>(d_conditions.wander * std::sqrt(1 - keep * keep));
        const Sample slope = (leak * (1.0f + d_wander) - from) / static_cast<float>(count);
        for (size_t i = 0; i < count; ++i)
            received[i] = from + slope * static_cast<float>(i);
        add_replies(received, count);
        for (size_t i = 0; i < count; ++i)
            received[i] = {
                received[i].real() * d_line[i].real() - received[i].imag() * d_line[i].imag(),
                received[i].real() * d_line[i].imag() + received[i].imag() * d_line[i].real()};
        add_spike(received, count);
        d_front_end.process({received, count}, d_conditions.front_end, d_random);
        d_line.erase(d_line.begin(), d_line.begin() + count);
        d_now += count;
    }

    const double rate;
    double frequency_hz = 0;
    std::mutex mutex;

private:
    struct Tag {
        TagSpec spec;
        TagLogic logic;
    };
    struct Reflection {
        Backscatter wave;
        Sample channel;
    };

    Sample complex_normal()
    {
        return Sample(d_normal(d_random), d_normal(d_random)) / std::numbers::sqrt2_v<float>;
    }

    void watch_power(Samples transmitted)
    {
        // A tag's supply is slow, so every fourth sample will do. It is dark at 10 dB down, and
        // follows changes of over a tenth.
        for (size_t i = 0; i < transmitted.size(); i += 4) {
            const float power = std::norm(transmitted[i]);
            d_dark = power > 0.1f * d_carrier_power ? 0 : d_dark + 4;
            // The peak decays slowly, so that it is the carrier's between commands and inside them.
            d_carrier_power = std::max(power, d_carrier_power * 0.999f);
            if (d_dark > brown_out_s * rate && d_supply > 0) {
                d_reflections.clear();
                d_supply = 0;
                share_power();
            }
        }
        if (d_dark == 0 && std::abs(d_carrier_power - d_supply) > 0.1f * d_supply) {
            d_supply = d_carrier_power;
            share_power();
        }
    }

    void share_power()
    {
        for (auto& [id, tag] : d_tags)
            tag.logic.set_powered(d_supply > tag.spec.wake_amplitude * tag.spec.wake_amplitude,
                                  d_now / rate);
    }

    void hear(const Exchange& command)
    {
        for (auto& [id, tag] : d_tags) {
            if (std::bernoulli_distribution(tag.spec.mishearing)(d_random) ||
                !accepts(tag.spec, command))
                continue;
            const auto [bits, writing_s] = tag.logic.answer(command, d_random);
            if (bits.empty() || !command.link.known())
                continue;
            Exchange cue = command;
            cue.command_end_s += writing_s;
            cue.link.pilot |= writing_s > 0;
            cue.command_end_s += 1e-6 * tag.spec.miller_delay_us * (cue.link.miller > 1);
            if (tag.spec.replayed_blf_hz > 0)
                cue.link = {tag.spec.replayed_blf_hz};
            const double detuning_hz = frequency_hz ? frequency_hz - d_conditions.frequency_hz : 0;
            const auto turn =
                std::polar(1.0, -2 * std::numbers::pi * detuning_hz * tag.spec.round_trip_s);
            d_reflections.push_back(
                {backscatter(tag.spec.chip, cue, bits, d_random), Sample(tag.spec.channel * turn)});
            tag.logic.note_reply_end(d_reflections.back().wave.end_s,
                                     d_reflections.back().wave.blf_hz);
        }
    }

    void add_replies(Sample* path, int64_t count)
    {
        const int64_t now = d_now - d_delay;
        for (const auto& [wave, channel] : d_reflections) {
            const int64_t shift = now - wave.first,
                          end = std::min(count, std::ssize(wave.state) - shift);
            for (int64_t i = std::max<int64_t>(0, -shift); i < end; ++i)
                path[i] += channel * wave.state[i + shift];
        }
        std::erase_if(d_reflections, [&](const Reflection& done) {
            return done.wave.first + std::ssize(done.wave.state) <= now + count;
        });
    }

    void add_spike(Sample* received, size_t count)
    {
        if (std::generate_canonical<double, 32>(d_random) >=
            d_conditions.spikes_per_s * count / rate)
            return;
        Sample spike = complex_normal() *
                       static_cast<float>(d_conditions.spike_size * std::abs(d_conditions.leak) *
                                          std::sqrt(d_carrier_power));
        for (size_t i = d_random() % count; i < count; ++i, spike *= 0.8f)
            received[i] += spike;
    }

    Random d_random;
    std::normal_distribution<float> d_normal;
    Gate d_gate;
    const int64_t d_delay;
    std::vector<Sample> d_line;
    FrontEnd d_front_end;
    Conditions d_conditions;
    std::map<int64_t, Tag> d_tags;
    std::vector<Reflection> d_reflections;
    Sample d_wander;
    int64_t d_now = 0, d_dark = 0;
    float d_carrier_power = 0;
    float d_supply = 0; ///< the carrier's power as the tags last felt it
};

Air::Air(double sample_rate, uint64_t seed) : d_impl(std::make_unique<Impl>(sample_rate, seed)) {}
Air::~Air() = default;

void Air::set_scene(const Conditions& conditions, const std::vector<TagSpec>& tags)
{
    const std::lock_guard lock(d_impl->mutex);
    d_impl->set_scene(conditions, tags);
}

void Air::tune(double frequency_hz)
{
    const std::lock_guard lock(d_impl->mutex);
    d_impl->frequency_hz = frequency_hz;
}

void Air::process(Samples transmitted, std::span<Sample> received)
{
    const std::lock_guard lock(d_impl->mutex);
    for (size_t done = 0; done < transmitted.size(); done += step_samples)
        d_impl->step(transmitted.subspan(done, std::min(step_samples, transmitted.size() - done)),
                     &received[done]);
}

double Air::sample_rate() const
{
    return d_impl->rate;
}

} // namespace rfprint::sim
