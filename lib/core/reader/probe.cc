// SPDX-License-Identifier: GPL-3.0-or-later
#include "core/require.h"
#include "questions.h"
#include "silicon.h"
#include "transmitter.h"

#include <algorithm>

namespace rfprint
{
namespace
{

/// A receiver with its own oscillator and gain control needs some carrier to settle on.
constexpr double lead_s = 10e-3, dark_s = 2e-3;
/// 2 GB of complex floats.
constexpr double most_samples = 250e6;

Steps probe_steps(const ReaderSettings& settings, uint32_t epc_words, int reads)
{
    const Signalling brisk = brisk_signalling(settings);
    Steps steps;
    const auto ask = [&](uint32_t bank, uint32_t words, bool value) {
        for (uint32_t address = 0; address < 16 * words; ++address)
            std::ranges::move(
                question_steps(BitQuestion{bank, address, value}, brisk, gen2::Query::all),
                std::back_inserter(steps));
    };
    // The TID has no CRC. Its two askings lie apart, so that one disturbance cannot spoil both.
    ask(gen2::tid_bank, settings.tid_words, true);
    ask(gen2::epc_bank, gen2::epc_address / 16 + epc_words, true);
    ask(gen2::tid_bank, settings.tid_words, false);
    Shuffler random(settings.seed ? settings.seed : std::random_device()());
    steps.push_back({gen2::encode(gen2::Select{}), brisk}); // asserts SL in every tag
    for (Steps& part : silicon_round(settings, random))
        std::ranges::move(part, std::back_inserter(steps));
    steps.insert(steps.end(), reads, query_step(Signalling::of(settings), gen2::Query::all, false));
    return steps;
}

} // namespace

std::vector<Sample> probe_waveform(const ReaderSettings& settings, int epc_words, int reads)
{
    validate_link(settings);
    require(within(epc_words, 0, gen2::longest_epc_words), "an EPC has 0 to 31 words");
    require(within(reads, 1, 10'000), "a probe has 1 to 10,000 reads");
    const Steps steps = probe_steps(settings, epc_words, reads);
    const double rate = settings.sample_rate;
    require(air_time_s(steps) * rate <= most_samples,
            "the probe would take over 2 GB; lower the sample rate or the reads");

    Transmitter transmitter(rate);
    // The dark at each end resets the tag when the file is played in a loop.
    transmitter.hold_until(dark_s * rate);
    transmitter.set_carrier(settings.amplitude);
    transmitter.hold_until(transmitter.end() + lead_s * rate);
    for (const Step& step : steps) {
        transmitter.begin_command(step.command, step.signalling);
        transmitter.hold_until(transmitter.last_edge() + reply_allowance_s(step) * rate);
    }
    transmitter.set_carrier(0);
    transmitter.hold_until(transmitter.end() + dark_s * rate);
    std::vector<Sample> samples;
    transmitter.send(samples);
    return samples;
}

} // namespace rfprint
