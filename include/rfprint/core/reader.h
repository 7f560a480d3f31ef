// SPDX-License-Identifier: GPL-3.0-or-later
#pragma once

#include <rfprint/core/exchange.h>

#include <functional>
#include <memory>

namespace rfprint
{

struct ReaderSettings {
    double sample_rate = 2e6;
    double amplitude = 0.5; ///< of the carrier; 1 is full scale
    double tari_s = 24e-6;  ///< data-1 is twice as long
    double blf_hz = 40e3;
    int miller = 1;
    bool pilot = false;
    int session = 0;
    int first_q = 0, highest_q = 10;
    std::string select_epc; ///< hex; only tags whose EPC starts with it answer
    int tid_words = 0;      ///< read after each EPC
    /// The least time from a received sample to the transmitted one that answers it. The reader
    /// raises it while the radio keeps running dry.
    double latency_s = 250e-6;
    std::vector<double> channels_hz; ///< visited in order
    double dwell_s = 0;              ///< longest time on a channel; 0 for no limit
    double off_s = 0.01;             ///< without carrier before each dwell
    std::string way = "auto";        ///< or "ack" or "no-ack", whatever the loop's length
    std::string bank;                ///< to read from each tag: "reserved", "epc", "tid" or "user"
    int address = 0, words = 0;      ///< in that bank; no words means all from there on
    std::string password;            ///< eight hex digits, where that read needs them
    double tid_period_s = 0; ///< a lone tag that keeps answering has its TID read only so often
    bool probe = false;      ///< between reads, put the silicon probe to each tag that has a TID
    int64_t seed = 0;        ///< for that probe's order; 0 for one that cannot be foreseen

    bool operator==(const ReaderSettings&) const = default;

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("sample_rate", self.sample_rate);
        visit("amplitude", self.amplitude);
        visit("tari_s", self.tari_s);
        visit("blf_hz", self.blf_hz);
        visit("miller", self.miller);
        visit("pilot", self.pilot);
        visit("session", self.session);
        visit("first_q", self.first_q);
        visit("highest_q", self.highest_q);
        visit("select_epc", self.select_epc);
        visit("tid_words", self.tid_words);
        visit("latency_s", self.latency_s);
        visit("channels_hz", self.channels_hz);
        visit("dwell_s", self.dwell_s);
        visit("off_s", self.off_s);
        visit("way", self.way);
        visit("bank", self.bank);
        visit("address", self.address);
        visit("words", self.words);
        visit("password", self.password);
        visit("tid_period_s", self.tid_period_s);
        visit("probe", self.probe);
        visit("seed", self.seed);
    }
};

/// Throws std::invalid_argument, naming the setting, unless they are legal under Gen2.
void validate(const ReaderSettings& settings);
/// The same, for only those that shape the waveform.
void validate_link(const ReaderSettings& settings);

struct ReaderStatus {
    int64_t slots = 0, empty_slots = 0, collisions = 0, reads = 0;
    int64_t acks = 0, late_acks = 0; ///< late: heard on the air later than T2 allows
    int64_t missed_commands = 0, gaps = 0, latency_corrections = 0;
    int q = 0;
    double latency_us = 0, t2_limit_us = 0;
    double turnaround_p50_us = 0, turnaround_p99_us = 0; ///< on the air, from RN16 to ACK
    double processing_p50_us = 0, processing_p99_us = 0; ///< of the call that sent the ACK
    double round_trip_us =
        0;           ///< the least latency that the loop allows, or a bound on it; 0 until heard
    std::string way; ///< "direct", "streaming" or "no-ack"

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("slots", self.slots);
        visit("empty_slots", self.empty_slots);
        visit("collisions", self.collisions);
        visit("reads", self.reads);
        visit("acks", self.acks);
        visit("late_acks", self.late_acks);
        visit("missed_commands", self.missed_commands);
        visit("gaps", self.gaps);
        visit("latency_corrections", self.latency_corrections);
        visit("q", self.q);
        visit("latency_us", self.latency_us);
        visit("t2_limit_us", self.t2_limit_us);
        visit("turnaround_p50_us", self.turnaround_p50_us);
        visit("turnaround_p99_us", self.turnaround_p99_us);
        visit("processing_p50_us", self.processing_p50_us);
        visit("processing_p99_us", self.processing_p99_us);
        visit("round_trip_us", self.round_trip_us);
        visit("way", self.way);
    }
};

struct TagRead {
    std::string epc, tid; ///< hex; the TID is empty unless it was asked for and came
    double time_s, center_frequency;
    std::string pc;
    double snr_db, rssi_db, phase_rad;
    std::string data, problem; ///< the words of the bank that was asked for, or why there are none

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("epc", self.epc);
        visit("tid", self.tid);
        visit("time_s", self.time_s);
        visit("center_frequency", self.center_frequency);
        visit("pc", self.pc);
        visit("snr_db", self.snr_db);
        visit("rssi_db", self.rssi_db);
        visit("phase_rad", self.phase_rad);
        visit("data", self.data);
        visit("problem", self.problem);
    }
};

/// What to write to the one tag in the field, or the one that `select_epc` leaves. All is hex.
struct WriteRequest {
    std::string epc;        ///< a new EPC, with the length in the PC to match; or else:
    std::string bank, data; ///< words for this bank,
    int address = 0;        ///< from this word on
    std::string select_epc, password;

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("epc", self.epc);
        visit("bank", self.bank);
        visit("data", self.data);
        visit("address", self.address);
        visit("select_epc", self.select_epc);
        visit("password", self.password);
    }
};

void validate(const WriteRequest& request);

struct WriteResult {
    bool ok = false;     ///< the tag was read back, and holds what was asked for
    std::string problem; ///< otherwise
    std::string epc, tid;
    std::string was, data; ///< the EPC or the words before, and the words as last known
    std::string bank;
    int address = 0;
    std::vector<int> changed, unsure; ///< word addresses; a Write to an unsure one went unanswered

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("ok", self.ok);
        visit("problem", self.problem);
        visit("epc", self.epc);
        visit("tid", self.tid);
        visit("was", self.was);
        visit("data", self.data);
        visit("bank", self.bank);
        visit("address", self.address);
        visit("changed", self.changed);
        visit("unsure", self.unsure);
    }
};

/// The whole interrogation of one tag, to be sent without listening: every bit of an EPC of up to
/// `epc_words` and of the settings' TID words, the silicon probe, and then `reads` Queries on the
/// settings' link.
std::vector<Sample> probe_waveform(const ReaderSettings& settings, int epc_words, int reads);

/// A Gen2 interrogator. It sends one sample for each that it receives, so no buffer can fill with
/// carrier, and it times everything by hearing its own commands.
class Reader
{
public:
    struct Handlers {
        std::function<void(double hz)> tune; ///< called while the carrier is off
        std::function<void(const TagRead&)> read;
        std::function<void(const WriteResult&)> written;
    };

    Reader(const ReaderSettings& settings, Handlers handlers);
    ~Reader();

    /// Appends to `transmit`. The first call, which may bring no samples, adds the lead.
    void process(Samples received, std::vector<Sample>& transmit);
    /// Received samples were lost.
    void note_gap();
    /// Takes effect once what is on the air has been answered. The sample rate cannot change.
    void configure(const ReaderSettings& settings);
    /// Reading stops until `written` has been called. Throws std::invalid_argument for a bad
    /// request, or while another is in hand.
    void write(const WriteRequest& request);
    /// Ends a write where it is. `written` is called at once.
    void cancel_write();
    ReaderStatus status() const;

private:
    class Impl;
    std::unique_ptr<Impl> d_impl;
};

} // namespace rfprint
