// SPDX-License-Identifier: GPL-3.0-or-later
#include "conversation.h"
#include "core/require.h"

#include <algorithm>

namespace rfprint
{
namespace
{

/// Far past any tag's memory, and short enough for a pointer in bits.
constexpr int highest_address = 1 << 20;
/// They are read back in one reply, which on the slowest link takes a third of an FCC dwell.
constexpr int longest_write_words = 32;

void validate_selection(const std::string& epc)
{
    require(from_hex(epc).size() <= gen2::longest_mask_bits,
            "the EPC to select has at most 63 digits");
}

} // namespace

uint32_t bank_named(const std::string& name)
{
    const auto found = std::ranges::find(gen2::bank_names, name);
    require(found != std::end(gen2::bank_names), "the bank is reserved, epc, tid or user");
    return found - std::begin(gen2::bank_names);
}

uint32_t password_in(const std::string& hex)
{
    require(hex.empty() || hex.size() == 8, "a password has eight hex digits");
    return to_number(from_hex(hex));
}

void validate_link(const ReaderSettings& settings)
{
    validate_sample_rate(settings.sample_rate);
    require(within(settings.amplitude, 0.001, 1), "amplitude must be from 0.001 to 1");
    require(within(settings.tari_s, 6.25e-6, 25e-6), "Tari must be from 6.25 to 25 us");
    require(within(settings.blf_hz, slowest_blf_hz, fastest_blf_hz),
            "the BLF must be from 40 to 640 kHz");
    require(valid_miller(settings.miller), "miller must be 1, 2, 4 or 8");
    const Signalling signalling = Signalling::of(settings);
    require(signalling.divide_ratio() > 0,
            "this BLF needs another Tari: TRcal must be 1.1 to 3 RTcal");
    require(signalling.suits(settings.sample_rate),
            "the sample rate is too low for this BLF and Tari");
    require(within(settings.tid_words, 0, 32), "tid_words must be from 0 to 32");
}

void validate(const ReaderSettings& settings)
{
    validate_link(settings);
    require(within(settings.session, 0, 3), "session must be from 0 to 3");
    require(within(settings.highest_q, 0, 15) && within(settings.first_q, 0, settings.highest_q),
            "Q must be from 0 to 15, and the first no more than the highest");
    validate_selection(settings.select_epc);
    require(within(settings.latency_s, 10e-6, 0.2), "the latency must be from 10 us to 200 ms");
    require(!settings.channels_hz.empty() &&
                std::ranges::all_of(settings.channels_hz,
                                    [](double hz) { return within(hz, 1e6, 1e10); }),
            "the reader needs channels between 1 MHz and 10 GHz: choose a region");
    require(settings.dwell_s == 0 || within(settings.dwell_s, 0.05, 1e6),
            "a dwell lasts at least 50 ms");
    require(within(settings.off_s, 1e-3, 60), "the carrier is off for 1 ms to 60 s between dwells");
    require(settings.way == "auto" || settings.way == "ack" || settings.way == "no-ack",
            "the way is auto, ack or no-ack");
    if (!settings.bank.empty())
        bank_named(settings.bank);
    require(within(settings.address, 0, highest_address),
            "the address must be from 0 to 1,048,576");
    require(within(settings.words, 0, gen2::longest_read_words),
            "at most 255 words are read at once");
    password_in(settings.password);
    require(within(settings.tid_period_s, 0, 60), "tid_period_s must be from 0 to 60");
}

void validate(const WriteRequest& request)
{
    require(request.epc.empty() != request.data.empty(), "give either an EPC or data to write");
    const size_t bits = from_hex(request.epc + request.data).size();
    require(bits % 16 == 0, "what is written is made of words of four hex digits");
    if (request.data.empty()) {
        require(bits <= 16 * gen2::longest_epc_words, "an EPC has at most 31 words");
        require(request.bank.empty() && request.address == 0, "an EPC takes no bank or address");
    } else {
        const uint32_t bank = bank_named(request.bank);
        require(bank != gen2::tid_bank, "the TID is locked at manufacture");
        require(bank != gen2::epc_bank || request.address > 0,
                "word 0 of the EPC bank is the CRC, which the tag works out itself");
        require(within(request.address, 0, highest_address),
                "the address must be from 0 to 1,048,576");
        require(bits <= 16 * longest_write_words, "at most 32 words are written at once");
    }
    validate_selection(request.select_epc);
    password_in(request.password);
}

} // namespace rfprint
