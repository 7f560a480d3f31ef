// SPDX-License-Identifier: GPL-3.0-or-later
// Seeded fuzzing of the command and reply parsers, for a build with sanitizers.
// Usage: rfprint-fuzz [SEED] [ROUNDS]

#include <rfprint/core/bursts.h>
#include <rfprint/core/reader.h>
#include <rfprint/core/trace.h>
#include <rfprint/core/traits.h>
#include <rfprint/sim/air.h>

#include <algorithm>
#include <cstdio>
#include <random>

using namespace rfprint;

namespace
{

std::mt19937_64 random_bits;

size_t below(size_t limit)
{
    return random_bits() % std::max<size_t>(limit, 1);
}

double between(double low, double high)
{
    return std::uniform_real_distribution(low, high)(random_bits);
}

template <class T>
T one_of(std::initializer_list<T> choices)
{
    return choices.begin()[below(choices.size())];
}

void parse_random_commands()
{
    for (int k = 0; k < 500; ++k) {
        Bits bits;
        append_number(
            bits,
            one_of<uint32_t>({0x80, 0x90, 0xA0, 0x40}) + (k % 2 ? 0x40 + below(9) : below(16)), 8);
        for (size_t length = below(k % 16 ? 80 : 5000); length-- > 0;)
            bits.push_back(below(2));
        bits.resize(below(8) ? bits.size() : below(8));
        classify_command(bits);
        reply_lengths(bits);
        query_link(bits, between(0, 1e-3));
    }
}

/// Real traffic, with the reader itself listening to a stream that is damaged now and then.
std::vector<Sample> traffic(double rate)
{
    const bool fast = rate >= 2e6 && below(2);
    ReaderSettings settings{
        rate, 0.5, fast ? 12.5e-6 : 24e-6, fast ? 160e3 : 40e3, 1 << below(4), below(2) == 1};
    settings.tid_words = below(4);
    settings.select_epc = below(4) ? "" : "A";
    settings.latency_s = 70e-6;
    settings.channels_hz = {915e6};
    settings.off_s = 1e-3;
    settings.way = below(16) ? one_of({"auto", "ack"}) : "no-ack";
    settings.probe = below(12) == 0;
    settings.seed = 1 + below(1000);
    // A probe follows a read, and without ACKs a read takes a question for each bit.
    const double seconds = settings.way == "no-ack" ? 0.12 : settings.probe ? 0.06 : 0.03;
    std::vector<sim::TagSpec> tags(1 + below(2));
    for (sim::TagSpec& tag : tags) {
        tag = {static_cast<int64_t>(below(1000)), std::string(4 * below(below(4) ? 7 : 32), 'A'),
               "E2001234"};
        tag.chip.clock_ppm = between(-5e4, 5e4);
        tag.chip.drift_ppm = between(-3e4, 3e4);
        tag.channel = std::polar(std::exp(between(-5, -0.5)), between(0, 7));
    }
    sim::Air air(rate, random_bits());
    sim::Conditions conditions{0.5};
    conditions.front_end.noise_rms = std::exp(between(-8, -3.5));
    air.set_scene(conditions, tags);
    Reader reader(settings, {[](double) {}, [](const TagRead&) {}});
    std::vector<Sample> sent, all(rate * seconds);
    for (size_t done = 0; done + 32 <= all.size(); done += 32) {
        const std::span received(&all[done], 32);
        sent.resize(std::max<size_t>(sent.size(), 32));
        air.process(Samples(sent).first(32), received);
        sent.erase(sent.begin(), sent.begin() + 32);
        if (below(2000) == 0)
            reader.note_gap();
        reader.process(received.first(below(1000) ? 32 : below(32)), sent);
    }
    return all;
}

void damage(std::vector<Sample>& samples)
{
    for (size_t faults = below(12); faults-- > 0 && samples.size() > 10;) {
        const auto first = samples.begin() + below(samples.size());
        const auto last =
            first + below(std::min<size_t>(samples.end() - first, one_of({3, 60, 5000})));
        const float wild = one_of({0.0f, -1.0f, 1e-25f, 30.0f, 1e17f, 3e38f, NAN, INFINITY});
        switch (below(6)) {
        case 0:
            samples.erase(first, last);
            break;
        case 1:
            std::fill(first, last, wild);
            break;
        case 2:
            std::for_each(first, last, [&](Sample& sample) { sample *= wild; });
            break;
        case 3:
            std::reverse(first, last);
            break;
        case 4:
            std::rotate(samples.begin(), first, samples.end());
            break;
        default:
            std::for_each(first, last, [](Sample& sample) {
                sample += Sample(between(-0.2, 0.2), between(-0.2, 0.2));
            });
        }
    }
}

long detect_bursts(std::vector<Sample> samples)
{
    for (size_t done = 0, count; done < samples.size(); done += count) {
        count = std::min(below(one_of({300, 5000})), samples.size() - done);
        const float gain = one_of({0.0f, 0.01f, 0.01f, 1.0f, 1e30f});
        for (Sample& sample : std::span(samples).subspan(done, count))
            sample *= gain;
    }
    long bursts = 0;
    BurstDetector detector(64 + below(3000), [&](const Burst& burst, Samples window) {
        bursts += std::vector(window.begin(), window.end()).size() > size_t(burst.trigger);
    });
    for (int pass = 0; pass < 3; ++pass)
        for (size_t done = 0, count; done < samples.size(); done += count) {
            count = std::min(below(one_of({40, 9000})), samples.size() - done);
            detector.push(std::vector(samples.begin() + done, samples.begin() + done + count));
            if (below(300) == 0)
                detector.flush();
        }
    detector.flush();
    return bursts;
}

} // namespace

int main(int argc, char** argv)
{
    const long seed = argc > 1 ? std::atol(argv[1]) : 0,
               rounds = argc > 2 ? std::atol(argv[2]) : 200;
    long commands = 0, epcs = 0, bursts = 0, asked = 0, probed = 0;
    for (long round = 0; round < rounds; ++round) {
        random_bits.seed(seed * 1'000'000 + round);
        parse_random_commands();
        const double rate = one_of({3e5, 1e6, 2e6, 2e6, 3.3e6});
        std::vector<Sample> samples = traffic(rate);
        damage(samples);
        std::string lines;
        Receiver receiver(below(5) ? rate : rate * std::exp(between(-3, 3)),
                          one_of({Projection::coherent, Projection::magnitude}), false,
                          [&](const DecodedExchange& read) {
                              append_trace(read, true, lines);
                              asked += !read.reply.asked.empty();
                              probed += read.reply.probed;
                              // Whatever one stage gives, the next one's checks must take.
                              validate(read.exchange);
                              if (read.reply.decoded()) {
                                  validate(read.reply, read.baseband.size());
                                  measure_traits(read.exchange, read.reply, read.baseband);
                              }
                          });
        for (size_t done = 0, count; done < samples.size(); done += count) {
            count = std::min(below(one_of({40, 9000})), samples.size() - done);
            // A copy of its own, so that any look back into a piece that has gone is caught.
            receiver.push(std::vector(samples.begin() + done, samples.begin() + done + count));
            if (below(300) == 0)
                receiver.flush();
        }
        receiver.flush();
        bursts += detect_bursts(samples);
        commands += receiver.tally().commands;
        epcs += receiver.tally().epcs;
    }
    std::printf("fuzzed %ld rounds: %ld commands, %ld EPCs, %ld answers on one bit, %ld probed "
                "replies and %ld bursts were found\n",
                rounds, commands, epcs, asked, probed, bursts);
    return std::min({epcs, asked, probed, bursts}) == 0; // then some code was never reached
}
