// SPDX-License-Identifier: GPL-3.0-or-later
#include "silicon.h"
#include "conversation.h"
#include "questions.h"

#include <algorithm>
#include <utility>

namespace rfprint
{
namespace
{

using namespace gen2;

/// A part takes about 45 ms, so that a hop or a hiccup costs little.
constexpr size_t parts_per_round = 4;
constexpr double subject_memory_s = 2;
/// Nothing in a part waits for an answer, so it is sent well ahead, and rides out a busy host.
constexpr double slack_s = 0.02;

struct Sweep {
    double ratio, shortest_trcal_s, longest_trcal_s;
    int points;
};
/// The first spans about fourteen steps of a 1.92 MHz divider. The second ends where a BLF would
/// need more than 2 MS/s, and more power than a read does.
constexpr Sweep sweeps[] = {{8, 84e-6, 200e-6, 64}, {64.0 / 3, 135e-6, 210e-6, 28}};
/// TRcal is then 2.8 RTcal, which is legal and makes for a short Query.
constexpr double taris_per_trcal = 8.4;

constexpr Signalling link_with(double tari_s, double trcal_s, double ratio, int miller = 1)
{
    return {tari_s, 2 * tari_s, {ratio / trcal_s, miller}, ratio};
}

/// The fewest among which one misheard answer is outvoted.
constexpr int repeats = 3;
constexpr Signalling single_links[] = {
    link_with(12.5e-6, 80e-6, 8, 4),    // T1 on Miller
    link_with(25e-6, 140e-6, 64.0 / 3), // T1 where RTcal sets it
    link_with(6.25e-6, 52e-6, 8),       // the shortest Tari
    link_with(25e-6, 224e-6, 8),        // the longest TRcal, which asks for less than 40 kHz
    link_with(12.5e-6, 119e-6, 8),      // TRcal just over 3 RTcal
    link_with(25e-6, 79e-6, 8),         // and just under 1.1
};

/// The first bit past each size that is common.
constexpr BitQuestion bank_ends[] = {
    {epc_bank, 128}, {epc_bank, 160}, {epc_bank, 288}, {tid_bank, 96},  {tid_bank, 128},
    {tid_bank, 192}, {user_bank, 0},  {user_bank, 32}, {user_bank, 64}, {user_bank, 128},
};

/// A tag goes to A if the bit is 0 or if it is 1, and so to B only if there is no such bit.
Steps existence_steps(const BitQuestion& bit, const Signalling& signalling)
{
    Steps steps = question_steps(bit, signalling, Query::selected);
    const Bits one{1};
    steps.insert(
        steps.begin() + 1,
        {encode(Select{0, Select::set_else_keep, bit.bank, bit.address, one}), signalling});
    return steps;
}

} // namespace

std::vector<Steps> silicon_round(const ReaderSettings& settings, Shuffler& random)
{
    std::vector<Signalling> links;
    for (const auto& [ratio, shortest_s, longest_s, points] : sweeps)
        for (int k = 0; k < points; ++k) {
            const double place = (k + std::generate_canonical<double, 32>(random)) / points;
            const double trcal_s = shortest_s + place * (longest_s - shortest_s);
            links.push_back(link_with(trcal_s / taris_per_trcal, trcal_s, ratio));
        }
    for (const Signalling& link : single_links)
        links.insert(links.end(), repeats, link);
    std::erase_if(links, [&](const Signalling& link) { return !link.suits(settings.sample_rate); });

    // Each part has its own share of everything, so any four in a row make a whole round.
    const auto share = [&](const auto& all, size_t part) {
        std::vector<std::ranges::range_value_t<decltype(all)>> some;
        for (size_t k = part; k < std::size(all); k += parts_per_round)
            some.push_back(all[k]);
        std::ranges::shuffle(some, random);
        return some;
    };
    const Signalling brisk = brisk_signalling(settings);
    std::vector<Steps> parts(parts_per_round, Steps{reset_step(brisk)});
    for (size_t part = 0; part < parts_per_round; ++part) {
        for (const Signalling& link : share(links, part))
            parts[part].push_back(query_step(link, Query::selected, false));
        for (const BitQuestion& end : share(bank_ends, part))
            std::ranges::move(existence_steps(end, brisk), std::back_inserter(parts[part]));
        parts[part].push_back(reset_step(brisk));
    }
    return parts;
}

SiliconProbing::SiliconProbing(const ReaderSettings& settings)
    : d_settings(settings), d_random(settings.seed ? settings.seed : std::random_device()())
{
}

void SiliconProbing::note(const TagRead& read)
{
    // With no TID, nothing says which design it should be.
    if (read.tid.empty())
        return;
    std::erase_if(d_subjects,
                  [&](const Subject& one) { return read.time_s - one.read_s > subject_memory_s; });
    Bits bank = with_crc16(from_hex(read.pc + read.epc));
    std::rotate(bank.begin(), bank.end() - pc_address, bank.end());
    const Bits tid = from_hex(read.tid);
    auto subject = std::ranges::find_if(
        d_subjects, [&](const Subject& one) { return one.epc_bank == bank && one.tid == tid; });
    if (subject == d_subjects.end())
        subject = d_subjects.insert(subject, {bank, tid});
    subject->read_s = read.time_s;
    subject->due = true;
}

void SiliconProbing::begin(bool whole_rounds)
{
    const Signalling brisk = brisk_signalling(d_settings);
    for (Subject& subject : d_subjects) {
        if (!std::exchange(subject.due, false))
            continue;
        if (subject.parts.empty())
            subject.parts = silicon_round(d_settings, d_random);
        do {
            Steps& steps = d_queue.emplace_back();
            for (const auto& selects :
                 {selects_for(Select::sl, true, epc_bank, 0, subject.epc_bank),
                  selects_for(Select::sl, true, tid_bank, 0, subject.tid, true)})
                for (const Bits& select : selects)
                    steps.push_back({select, brisk});
            std::ranges::move(subject.parts.back(), std::back_inserter(steps));
            subject.parts.pop_back();
            for (Step& step : std::span(steps).first(steps.size() - 1))
                step.slack_s = slack_s;
        } while (whole_rounds && !subject.parts.empty());
    }
}

Steps SiliconProbing::next(const Moment& moment)
{
    return take_if_it_fits(d_queue, moment, d_settings.dwell_s);
}

} // namespace rfprint
