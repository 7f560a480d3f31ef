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
    /// From a received sample to the transmitted one that answers it. The reader holds this by
    /// trimming or padding the carrier, and raises it if the radio keeps running dry.
    double latency_s = 250e-6;
    std::vector<double> channels_hz; ///< visited in order
    double dwell_s = 0;              ///< longest time on a channel; 0 for no limit
    double off_s = 0.01;             ///< without carrier before each dwell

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
    }
};

/// Throws std::invalid_argument, naming the setting, unless they are legal under Gen2.
void validate(const ReaderSettings& settings);

struct ReaderStatus {
    int64_t slots = 0, empty_slots = 0, collisions = 0, reads = 0;
    int64_t acks = 0, late_acks = 0; ///< late: heard on the air later than T2 allows
    int64_t missed_commands = 0, gaps = 0, latency_corrections = 0;
    int q = 0;
    double latency_us = 0, t2_limit_us = 0;
    double turnaround_p50_us = 0, turnaround_p99_us = 0; ///< on the air, from RN16 to ACK
    double processing_p50_us = 0, processing_p99_us = 0; ///< of the call that sent the ACK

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
    }
};

struct TagRead {
    std::string epc, tid; ///< hex; the TID is empty unless it was asked for and came
    double time_s, center_frequency;

    template <class Self, class Visit>
    static void fields(Self& self, Visit&& visit)
    {
        visit("epc", self.epc);
        visit("tid", self.tid);
        visit("time_s", self.time_s);
        visit("center_frequency", self.center_frequency);
    }
};

/// A Gen2 interrogator. It sends one sample for each that it receives, so no buffer can fill with
/// carrier, and it times everything by hearing its own commands.
class Reader
{
public:
    struct Handlers {
        std::function<void(double hz)> tune; ///< called while the carrier is off
        std::function<void(const TagRead&)> read;
    };

    Reader(const ReaderSettings& settings, Handlers handlers);
    ~Reader();

    /// Appends to `transmit`. The first call, which may bring no samples, adds the lead.
    void process(Samples received, std::vector<Sample>& transmit);
    /// Received samples were lost.
    void note_gap();
    /// Takes effect with the next round. The sample rate cannot change.
    void configure(const ReaderSettings& settings);
    ReaderStatus status() const;

private:
    class Impl;
    std::unique_ptr<Impl> d_impl;
};

} // namespace rfprint
