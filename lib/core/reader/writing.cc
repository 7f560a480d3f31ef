// SPDX-License-Identifier: GPL-3.0-or-later
#include "writing.h"
#include "inventory.h"

#include <algorithm>
#include <cmath>

namespace rfprint
{
namespace
{

using namespace gen2;

/// A tag is alone if it was so in this many counts running; each looks for another tag twice.
constexpr int counts_needed = 3, looks_per_count = 2;
/// A lost reply looks like a refusal or a failed Write, so neither is believed the first time.
constexpr int most_refusals = 3, most_tries_per_word = 4;
/// Without progress. It spans several FCC hops, so that one bad channel does not end a write.
constexpr double patience_s = 3;
/// A write should not be cut by a hiccup of the host, and can afford to wait.
constexpr double slack_s = 5e-3;
/// 96 bits of TID hold the serial number of common chips.
constexpr uint32_t tid_words = 6, pc_word = pc_address / 16;

/// The links to try, quickest first. A longer RN16 leaves its ACK more time.
std::vector<Signalling> links_for(const ReaderSettings& settings)
{
    std::vector<Signalling> links{Signalling::of(settings)};
    for (int miller : {2, 4, 8})
        links.push_back({25e-6, 50e-6, {slowest_blf_hz, miller}});
    return links;
}

std::string milliseconds(double seconds)
{
    const long tenths = std::lround(1e4 * seconds);
    return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " ms";
}

} // namespace

Writing::Writing(const WriteRequest& request, const ReaderSettings& settings, double now_s)
    : Conversation(Signalling::of(settings), slack_s), d_request(request), d_settings(settings),
      d_bank(request.epc.empty() ? bank_named(request.bank) : epc_bank),
      d_first(request.epc.empty() ? request.address : pc_word), d_now_s(now_s), d_progress_s(now_s),
      d_wanted(from_hex(request.epc.empty() ? request.data : "0000" + request.epc))
{
}

double Writing::longest_loop_s(const ReaderSettings& settings)
{
    return links_for(settings).back().longest_ack_loop_s();
}

void Writing::check_time(double now_s, double round_trip_s)
{
    d_now_s = now_s;
    if (now_s - d_progress_s < patience_s)
        return;
    const double longest_s = longest_loop_s(d_settings);
    give_up(round_trip_s <= longest_s || !d_epc_reply.empty()
                ? d_obstacle
                : "the loop's round trip is " + milliseconds(round_trip_s) +
                      ", and writing needs at most " + milliseconds(longest_s));
}

void Writing::give_up(std::string problem)
{
    if (!d_result)
        finish(std::move(problem));
}

void Writing::begin(const Moment& moment)
{
    const std::vector<Signalling> links = links_for(d_settings);
    const auto quickest = std::ranges::find_if(
        links, [&](const Signalling& link) { return link.longest_ack_loop_s() >= moment.loop_s; });
    d_signalling = quickest == links.end() ? links.back() : *quickest;
    if (!d_result)
        d_lone_counts < counts_needed ? count_tags() : open_session();
}

/// Takes the selected tag as far as its handle. Others of the selection stay at A in session 0.
void Writing::open(std::vector<Bits> selects,
                   std::function<void(Slot, std::optional<uint32_t>)> after)
{
    for (Bits& select : selects)
        tell(std::move(select));
    d_heard.clear();
    singulate(
        encode(d_signalling.query()), true,
        [this](const Answer& answer) {
            d_heard = answer.reply.repaired ? Bits() : answer.reply.bits;
        },
        std::move(after));
}

void Writing::count_tags()
{
    const Bits prefix = from_hex(d_request.select_epc);
    open(selects_for(0, true, epc_bank, prefix.empty() ? 0 : epc_address, prefix),
         [this](Slot outcome, std::optional<uint32_t> handle) {
             if (outcome == Slot::collided)
                 return once_sure([this] { note_crowd(); });
             if (outcome != Slot::empty)
                 d_obstacle = "a tag answers, but too weakly or too late to be read";
             if (!handle || d_heard.empty())
                 return;
             read_words({{tid_bank, 0, tid_words, *handle}},
                        [this](std::optional<AccessReply> reply) {
                            if (!reply)
                                return;
                            const Bits tid(reply->data.begin(), reply->data.end());
                            if (!d_epc_reply.empty() && (d_heard != d_epc_reply || tid != d_tid))
                                d_crowded_counts = counts_needed;
                            d_epc_reply = d_heard;
                            d_tid = tid;
                            d_crowded_counts < counts_needed ? look_for_another(looks_per_count)
                                                             : note_crowd();
                        });
         });
}

/// The Query sends the tag that was read to B, so whatever answers is another, even one that the
/// first had drowned out.
void Writing::look_for_another(int looks)
{
    if (looks == 0) {
        ++d_lone_counts;
        d_progress_s = d_lone_counts > d_crowded_counts ? d_now_s : d_progress_s;
        return;
    }
    ask(encode(d_signalling.query()), [this, looks](const Answer& answer) {
        answer.reply.reason == reason::no_reply ? look_for_another(looks - 1)
                                                : once_sure([this] { note_crowd(); });
    });
}

/// A carrier that drops during a reply looks like anything. The next command shows whether it did.
void Writing::once_sure(std::function<void()> then)
{
    ask(encode(Nak{}), [then](const Answer&) { then(); });
}

void Writing::note_crowd()
{
    d_lone_counts = 0;
    if (++d_crowded_counts < counts_needed)
        return;
    d_epc_reply.clear();
    d_tid.clear();
    give_up(
        d_request.select_epc.empty()
            ? "more than one tag is in the field; take the others away, or select one by its EPC"
            : "more than one tag matches the selection; take the others away");
}

/// By its TID, and by every word of its EPC bank that we are sure of.
std::vector<Bits> Writing::selects_for_our_tag() const
{
    std::vector<Bits> selects = selects_for(0, true, d_tid.empty() ? epc_bank : tid_bank, 0, d_tid);
    const Bits bank = epc_bank_now();
    // The PC's flags are the tag's own to change, so the masks start after it.
    for (uint32_t from = pc_word + 1, to = from; 16 * from < bank.size(); from = ++to) {
        while (16 * to < bank.size() && !(d_bank == epc_bank && d_unsure.contains(to)))
            ++to;
        if (to > from)
            std::ranges::move(selects_for(0, true, epc_bank, 16 * from,
                                          BitView(bank).subspan(16 * from, 16 * (to - from)), true),
                              std::back_inserter(selects));
    }
    return selects;
}

/// As far as we know it. The stored CRC is left as zeros.
Bits Writing::epc_bank_now() const
{
    const EpcParts parts = split_epc_reply(d_epc_reply);
    Bits bank(pc_address);
    for (BitView part : {parts.pc, parts.epc})
        bank.insert(bank.end(), part.begin(), part.end());
    if (d_bank == epc_bank && !d_now.empty() && 16 * d_first <= bank.size()) {
        bank.resize(std::max<size_t>(bank.size(), 16 * d_first + d_now.size()));
        std::ranges::copy(d_now, bank.begin() + 16 * d_first);
    }
    return bank;
}

void Writing::open_session()
{
    // Some tags work out their CRC only as they wake.
    if (d_writes > 0)
        tell({});
    d_obstacle = "the tag stopped answering";
    open(selects_for_our_tag(), [this](Slot, std::optional<uint32_t> handle) {
        if (!handle)
            return;
        unlock(password(), *handle, [this, handle](bool accepted) {
            if (accepted) {
                d_refusals = 0;
                return read_back(*handle);
            }
            once_sure([this] {
                if (++d_refusals >= most_refusals)
                    give_up("the tag did not accept the password");
            });
        });
    });
}

/// The password itself may be what is being written. A half that is in doubt is tried both ways.
uint32_t Writing::password() const
{
    uint32_t password = password_in(d_request.password);
    for (uint32_t half = 0; half < 2 && d_bank == reserved_bank && !d_now.empty(); ++half) {
        const uint32_t address = access_password_address + half, shift = 16 * (1 - half);
        if (address < d_first || 16 * (address - d_first) >= d_now.size())
            continue;
        const uint32_t value =
            word(d_unsure.contains(address) && d_refusals % 2 == 0 ? d_wanted : d_now, address);
        password = (password & ~(0xFFFFu << shift)) | value << shift;
    }
    return password;
}

uint32_t Writing::word(const Bits& words, uint32_t address) const
{
    return to_number(BitView(words).subspan(16 * (address - d_first), 16));
}

void Writing::read_back(uint32_t handle)
{
    const gen2::Read command{
        {d_bank, d_first, static_cast<uint32_t>(d_wanted.size() / 16), handle}};
    access(encode(command), handle, [this, handle](std::optional<AccessReply> reply) {
        if (!reply || d_result)
            return;
        if (reply->error)
            return give_up(describe_error(*reply->error));
        d_now.assign(reply->data.begin(), reply->data.end());
        d_unsure.clear();
        if (d_was.empty())
            d_was = d_now;
        if (!d_request.epc.empty()) {
            // The PC gets the new length, and keeps its flags.
            std::copy_n(d_now.begin(), 16, d_wanted.begin());
            std::ranges::copy(to_bits(d_wanted.size() / 16 - 1, 5), d_wanted.begin());
        }
        d_now == d_wanted ? finish("") : write_next(handle);
    });
}

void Writing::write_next(uint32_t handle)
{
    // From the last word back, so that a PC never announces words that are not there yet.
    uint32_t address = d_first + d_wanted.size() / 16;
    while (address > d_first && word(d_now, address - 1) == word(d_wanted, address - 1))
        --address;
    if (address-- == d_first)
        return read_back(handle);
    if (++d_tries[address] > most_tries_per_word)
        return give_up("word " + std::to_string(address) + " does not keep what is written to it");
    const auto make = [=, this](uint32_t covered) {
        ++d_writes;
        d_unsure.insert(address);
        return encode(Write{d_bank, address, covered, handle});
    };
    send_covered(word(d_wanted, address), handle, make,
                 [=, this](std::optional<AccessReply> reply) {
                     if (!reply || d_result)
                         return;
                     if (reply->error == memory_locked || reply->error == memory_overrun)
                         d_unsure.erase(address);
                     if (reply->error)
                         return give_up(describe_error(*reply->error));
                     d_unsure.erase(address);
                     std::ranges::copy(to_bits(word(d_wanted, address), 16),
                                       d_now.begin() + 16 * (address - d_first));
                     d_progress_s = d_now_s;
                     write_next(handle);
                 });
}

void Writing::finish(std::string problem)
{
    WriteResult result{problem.empty(), std::move(problem)};
    result.bank = d_request.epc.empty() ? d_request.bank : "epc";
    result.address = d_first;
    result.tid = to_hex(d_tid);
    result.data = to_hex(d_now);
    result.was = to_hex(d_was);
    if (!d_epc_reply.empty()) {
        const Bits bank = epc_bank_now();
        const BitView rest = BitView(bank).subspan(epc_address);
        result.epc = to_hex(rest.first(
            std::min<size_t>(rest.size(), 16 * epc_words(BitView(bank).subspan(pc_address)))));
        if (!d_request.epc.empty())
            result.was = to_hex(split_epc_reply(d_epc_reply).epc);
    }
    for (uint32_t address = d_first; 16 * (address - d_first) < d_now.size(); ++address)
        if (d_unsure.contains(address))
            result.unsure.push_back(address);
        else if (word(d_now, address) != word(d_was, address))
            result.changed.push_back(address);
    d_result = std::move(result);
    restart();
}

} // namespace rfprint
