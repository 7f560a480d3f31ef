// SPDX-License-Identifier: GPL-3.0-or-later
#include "mask_inventory.h"
#include "questions.h"

#include <algorithm>
#include <utility>

namespace rfprint
{
namespace
{

using namespace gen2;
using Outcome = BitAnswers::Outcome;

/// After this many unanswered questions in a row, a group is only called now and then.
constexpr int most_silences = 6;
/// A group whose answers keep failing the CRC must not hold up the others.
constexpr int most_failures = 4;
/// Queries in one call, so that one misheard command or lost reply is not taken for absence.
constexpr int calls = 4;
/// The brisk link has 4 dB less, and an RN16 is sure from about 8.
constexpr double least_brisk_snr_db = 12;
/// How long a silent group's answers, and a silent tag, are remembered.
constexpr double group_memory_s = 3, tag_memory_s = 5;
/// SL lasts, but a tag may have missed a Select, or just arrived.
constexpr double selection_life_s = 1;
/// Known tags are read this often while others are being searched for.
constexpr double visit_period_s = 0.3;
/// Reads in one round of visits, where there is nothing else to do.
constexpr int reads_per_round = 32;
/// A bank that is asked for whole is taken to end here.
constexpr uint32_t most_words = longest_read_words;

void append(Steps& steps, const std::vector<Bits>& commands, const Signalling& signalling)
{
    for (const Bits& command : commands)
        steps.push_back({command, signalling});
}

/// Deasserts SL in the tags whose bank starts with this.
Bits exclusion(uint32_t bank, BitView start)
{
    return encode(Select{Select::sl, Select::clear_else_keep, bank, 0,
                         start.first(std::min<size_t>(start.size(), longest_mask_bits))});
}

Outcome outcome_of(std::span<const Answer> question)
{
    return BitAnswers::outcome(is_answered(question[1].reply), is_answered(question[2].reply));
}

} // namespace

MaskInventory::MaskInventory(const ReaderSettings& settings, InventoryLog log)
    : d_settings(settings), d_log(std::move(log)), d_reading(Signalling::of(settings)),
      d_asking(brisk_signalling(settings))
{
    d_ranges.push_back({tid_bank, 0, static_cast<uint32_t>(settings.tid_words)});
    // Select cannot see the reserved bank.
    if (!settings.bank.empty() && bank_named(settings.bank) != reserved_bank)
        d_ranges.push_back({bank_named(settings.bank), static_cast<uint32_t>(settings.address),
                            settings.words ? settings.words : most_words});
}

Steps MaskInventory::next(const Moment& moment)
{
    d_now_s = moment.now_s;
    if (d_queue.empty())
        plan();
    return take_if_it_fits(d_queue, moment, d_settings.dwell_s);
}

bool MaskInventory::is_searching() const
{
    return std::ranges::any_of(d_groups,
                               [](const Group& group) { return group->awake && !group->done; });
}

void MaskInventory::restart()
{
    d_selected = nullptr;
}

void MaskInventory::queue(Steps steps, Verdicts then)
{
    const auto answers = std::make_shared<std::vector<Answer>>();
    for (Step& step : steps)
        step.then = [answers, count = steps.size(), then,
                     own = std::move(step.then)](const Answer& answer) {
            answers->push_back(answer);
            const bool whole = std::ranges::all_of(*answers, &Answer::heard);
            if (own && whole)
                own(answer);
            if (then && answers->size() == count)
                then(whole ? std::span(*answers) : std::span<Answer>());
        };
    d_queue.push_back(std::move(steps));
}

void MaskInventory::plan()
{
    std::erase_if(d_known, [&](const auto& tag) {
        return !tag->present && d_now_s - tag->answered_s > tag_memory_s;
    });
    std::erase_if(d_groups, [&](const Group& group) {
        return group->done || (!group->awake && d_now_s - group->answered_s > group_memory_s);
    });
    const bool visits_due = !d_known.empty() && d_now_s - d_visited_s > visit_period_s;
    if (!visits_due)
        for (const Group& group : std::vector(d_groups))
            if (group->awake && !group->busy && advance(group))
                return;

    const bool searching = is_searching();
    if (searching && !visits_due && !d_known.empty())
        return; // the answers that are on their way will bring more to ask
    d_visited_s = d_now_s;
    const int present =
        std::ranges::count_if(d_known, [](const auto& tag) { return tag->present; });
    for (const auto& tag : d_known)
        visit(tag, searching || !tag->present
                       ? 1
                       : std::clamp(reads_per_round / present, 2, reads_per_round / 2));
    if (!searching &&
        std::ranges::none_of(d_groups, [](const Group& group) { return group->answers.empty(); }))
        // At the start a tag is likely there, and asking at once saves a round trip.
        start_searches(!std::exchange(d_has_searched, true));
    for (const Group& group : d_groups)
        if (!group->awake && !group->busy)
            call(group);
}

/// One group for the tags with unknown EPCs, and one for each known EPC with an unknown TID.
void MaskInventory::start_searches(bool at_once)
{
    if (d_known.size() >= most_tags)
        return;
    const auto start = [&](std::vector<Bits> selects) {
        d_groups.push_back(std::make_shared<SearchGroup>(
            SearchGroup{.selects = std::move(selects), .answered_s = d_now_s}));
    };
    std::map<std::string, std::vector<Bits>> namesakes;
    for (const auto& tag : d_known) {
        const Bits &epc = tag->memory[0], &tid = tag->memory[1];
        std::vector<Bits>& selects =
            namesakes.try_emplace(to_hex(epc), selects_for(Select::sl, true, epc_bank, 0, epc))
                .first->second;
        selects.push_back(exclusion(tid_bank, tid));
    }
    const Bits prefix = from_hex(d_settings.select_epc);
    std::vector<Bits> strangers =
        selects_for(Select::sl, true, epc_bank, prefix.empty() ? 0 : epc_address, prefix);
    for (auto& [epc, selects] : namesakes) {
        strangers.push_back(exclusion(epc_bank, from_hex(epc)));
        if (d_settings.tid_words)
            start(std::move(selects));
    }
    start(std::move(strangers));
    d_groups.back()->awake = at_once;
}

/// Queues the group's next step, if it has one.
bool MaskInventory::advance(const Group& group)
{
    if (const std::optional<BitQuestion> question = group->next_question(d_ranges)) {
        ask(group, *question);
        return true;
    }
    if (!group->in_flight.empty())
        return false;
    const std::optional<TagMemory> memory = group->candidate(d_ranges);
    const Bits frame = memory ? stored_frame(memory->front()) : Bits();
    if (frame.empty() || crc16_syndrome(frame)) {
        fail(*group, memory ? std::optional<uint32_t>(epc_bank) : std::nullopt);
        return !group->done && advance(group);
    }
    confirm(group, *memory);
    return true;
}

void MaskInventory::fail(SearchGroup& group, std::optional<uint32_t> bank)
{
    if (bank)
        group.answers.forget(*bank);
    else
        group.answers = {};
    group.done = ++group.failures >= most_failures;
}

void MaskInventory::select(const Group& group)
{
    if (d_selected == group && d_now_s - d_selected_s < selection_life_s)
        return;
    d_selected = group;
    d_selected_s = d_now_s;
    for (const Bits& command : group->selects)
        queue({{command, d_asking}});
}

/// Asks whether anyone is there, on the link that the user chose.
void MaskInventory::call(const Group& group)
{
    d_selected = nullptr;
    select(group);
    Steps steps(calls, query_step(d_reading, Query::selected, false));
    steps.insert(steps.begin(), reset_step(d_asking));
    group->busy = true;
    queue(std::move(steps), [this, group](std::span<const Answer> answers) {
        group->busy = false;
        group->silences = 0;
        group->awake =
            std::ranges::any_of(answers, [](const Answer& one) { return is_answered(one.reply); });
        if (!answers.empty() && answers.back().reply.decoded())
            group->weak |= answers.back().quality.snr_db < least_brisk_snr_db;
        group->done = !group->awake && group->answers.empty();
        if (group->awake)
            group->answered_s = d_now_s;
        else if (!answers.empty())
            d_log.slot(Slot::empty);
    });
}

void MaskInventory::ask(const Group& group, const BitQuestion& question)
{
    select(group);
    group->in_flight.insert(question);
    queue(question_steps(question, link_for(*group), Query::selected),
          [this, group, question](std::span<const Answer> answers) {
              group->in_flight.erase(question);
              if (!answers.empty() && !group->done)
                  take(group, question, outcome_of(answers));
          });
}

void MaskInventory::take(const Group& group, const BitQuestion& question, Outcome outcome)
{
    if (outcome == Outcome::silence) {
        if (++group->silences == most_silences) {
            group->awake = false;
            // It may be a tag that answers calls, and nothing on the brisk link.
            group->weak |= group->answers.empty() && ++group->failures > 1;
        }
        return;
    }
    group->answered_s = d_now_s;
    group->awake = true;
    // A tag that has just woken is at A, whatever the question was.
    if (std::exchange(group->silences, 0) > 0)
        return;
    const bool repeated = group->answers.of(question) == Outcome::both;
    group->answers.note(question, outcome);
    // One conflict may be noise, and splitting on it would lose all that has been learned.
    if (outcome == Outcome::both && (repeated || group->answers.conflicts() > 1))
        split(*group, question);
}

void MaskInventory::split(SearchGroup& group, const BitQuestion& question)
{
    group.done = true;
    const Bits mask{question.value};
    for (uint32_t action : {Select::keep_else_clear, Select::clear_else_keep}) {
        SearchGroup part{
            .selects = group.selects, .awake = true, .weak = group.weak, .answered_s = d_now_s};
        part.selects.push_back(
            encode(Select{Select::sl, action, question.bank, question.address, mask}));
        // A tree this deep is being grown by noise.
        if (d_groups.size() < 2 * most_tags && part.selects.size() < most_tags + 64)
            d_groups.push_back(std::make_shared<SearchGroup>(std::move(part)));
    }
}

/// Each mask sends the tag to B, to A and to B again. No fade or missed Select can do that to a
/// tag that does not match. A bank that ended early is asked about its end again too.
void MaskInventory::confirm(const Group& group, const TagMemory& memory)
{
    select(group);
    struct AnswerCount {
        size_t waiting = 0;
        bool unclear = false;
        std::set<uint32_t> refuted;
    };
    const auto tally = std::make_shared<AnswerCount>();
    const auto conclude = [this, group, memory, tally] {
        group->busy = false;
        for (uint32_t bank : tally->refuted)
            fail(*group, bank);
        if (!tally->refuted.empty())
            return;
        if (tally->unclear) {
            group->awake = false; // to be called, and confirmed again
            return;
        }
        group->done = true;
        if (std::ranges::none_of(d_known, [&](const auto& tag) { return tag->memory == memory; })) {
            d_known.push_back(std::make_shared<KnownTag>(KnownTag{memory, d_now_s}));
            d_log.found(read_from(memory, {.reply = {.time_s = d_now_s}}));
        }
        d_visited_s = -visit_period_s;
        // Among several tags one may have been drowned out, so the search is not over yet.
        if (d_known.size() > 1 && !is_searching())
            start_searches(true);
    };
    const auto expect = [&](const Select& select, Outcome wanted) {
        ++tally->waiting;
        queue(question_steps(select, link_for(*group), Query::selected),
              [=, bank = select.bank](std::span<const Answer> answers) {
                  const Outcome outcome = answers.empty() ? Outcome::silence : outcome_of(answers);
                  tally->unclear |= outcome == Outcome::silence;
                  if (outcome != wanted && outcome != Outcome::silence)
                      tally->refuted.insert(bank);
                  if (--tally->waiting == 0)
                      conclude();
              });
    };
    group->busy = true;
    for (size_t k = 0; k < memory.size(); ++k) {
        const MemoryRange range = k ? d_ranges[k - 1] : MemoryRange{epc_bank};
        uint32_t pointer = 16 * range.first;
        for (BitView rest = memory[k]; !rest.empty();) {
            const BitView mask = rest.first(std::min<size_t>(rest.size(), longest_mask_bits));
            for (bool to_b : {true, false, true})
                expect({0, to_b ? Select::clear_else_set : Select::set_else_clear, range.bank,
                        pointer, mask},
                       to_b ? Outcome::differs : Outcome::holds);
            pointer += mask.size();
            rest = rest.subspan(mask.size());
        }
        if (memory[k].size() < 16 * range.words)
            for (const Bits& mask : {Bits{0}, Bits{1}})
                for (bool to_b : {true, false})
                    expect({0, to_b ? Select::set_else_clear : Select::clear_else_set, range.bank,
                            pointer, mask},
                           to_b ? Outcome::differs : Outcome::holds);
    }
}

void MaskInventory::visit(const std::shared_ptr<KnownTag>& tag, int reads)
{
    // A tag that missed a Select could answer in this one's name, so each thing is said twice.
    Steps steps(2, reset_step(d_asking));
    append(steps, selects_for(0, false, epc_bank, 0, tag->memory[0]), d_asking);
    for (int times = 0; times < 2 && !tag->memory[1].empty(); ++times)
        append(steps, selects_for(0, false, tid_bank, 0, tag->memory[1], true), d_asking);
    Step query = query_step(d_reading, Query::all, true);
    query.then = [this, tag](const Answer& answer) {
        const ReplyOutcome& reply = answer.reply;
        d_log.slot(reply.decoded()      ? Slot::read
                   : is_answered(reply) ? Slot::collided
                                        : Slot::empty);
        if ((tag->present = is_answered(reply)))
            tag->answered_s = d_now_s;
        if (reply.decoded())
            d_log.read(read_from(tag->memory, answer));
    };
    steps.insert(steps.end(), reads, query);
    queue(std::move(steps));
}

TagRead MaskInventory::read_from(const TagMemory& memory, const Answer& answer) const
{
    TagRead read = read_of(stored_frame(memory[0]), answer);
    read.tid = to_hex(memory[1]);
    if (memory.size() > 2)
        read.data = to_hex(memory[2]);
    if (!d_settings.bank.empty() && read.data.empty())
        read.problem = memory.size() > 2
                           ? describe_error(memory_overrun)
                           : "the reserved bank can be read only where the loop allows an ACK";
    return read;
}

} // namespace rfprint
