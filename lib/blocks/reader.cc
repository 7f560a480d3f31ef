// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/reader.h>

#include "heard_stream.h"
#include "pdu_block.h"
#include "radio_tags.h"

#include <gnuradio/buffer.h>
#include <gnuradio/buffer_reader.h>

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>

namespace rfprint::blocks
{
namespace
{

/// Some drivers keep the last samples back until more come, and none but UHD's knows `tx_eob`.
constexpr double closing_silence_s = 5e-3;
/// The outputs hold a second: the longest lead, and what a judging side may fall behind.
constexpr double fewest_buffered = 1 << 20, most_buffered = 1 << 23;

/// Text as bytes, since it differs from one to the next.
template <class Record>
pmt::pmt_t to_message(const Record& record)
{
    Metadata metadata;
    Record::fields(record, [&]<class T>(const char* key, const T& value) {
        if constexpr (std::is_same_v<T, std::string>)
            metadata.set(key, key == std::string_view("bank") ? to_pmt(value) : text_to_pmt(value));
        else
            metadata.set(key, value);
    });
    return metadata.dict();
}

/// Sets the record's fields that the dict has. A misspelt key must not pass unnoticed: it could be
/// the one that says which tag to write.
template <class Record>
Record from_message(const pmt::pmt_t& dict, Record record,
                    const std::set<std::string_view>& allowed = {})
{
    size_t used = 1; // "op"
    Record::fields(record, [&]<class T>(const char* key, T& field) {
        const pmt::pmt_t value = pmt::dict_ref(dict, symbol(key), pmt::PMT_NIL);
        if constexpr (std::is_same_v<T, std::string> || std::is_integral_v<T>) {
            if (pmt::is_null(value) || !(allowed.empty() || allowed.contains(key)))
                return;
            ++used;
            if constexpr (std::is_same_v<T, std::string>)
                if (pmt::is_u8vector(value)) {
                    field.assign(elements<uint8_t>(value).begin(), elements<uint8_t>(value).end());
                    return;
                }
            field = from_pmt<T>(value);
        }
    });
    if (used != pmt::length(dict))
        throw std::invalid_argument("the request has a key that is not known");
    return record;
}

class reader_impl : public reader
{
public:
    reader_impl(const ReaderSettings& settings, bool may_wait)
        : gr::block("reader", one_stream(), gr::io_signature::make(1, 2, sizeof(Sample))),
          d_settings(settings), d_status_period(settings.sample_rate), d_tags(settings.sample_rate),
          d_heard(*this, 1, settings.sample_rate, may_wait),
          d_reader(settings, {[this](double hz) { send_tune(hz); },
                              [this](const TagRead& read) {
                                  message_port_pub(symbol("reads"), to_message(read));
                              },
                              [this](const WriteResult& result) { send_result(result); }})
    {
        // These ports never wait for a subscriber: the radio would run dry.
        for (const char* port : {"command", "tune", "reads", "status", "results"})
            message_port_register_out(pmt::intern(port));
        message_port_register_in(symbol("request"));
        set_msg_handler(symbol("request"),
                        [this](const pmt::pmt_t& message) { take_request(message); });
        set_tag_propagation_policy(TPP_DONT);
        set_min_output_buffer(0, std::clamp(settings.sample_rate, fewest_buffered, most_buffered));
        if (!may_wait)
            set_min_output_buffer(
                1, std::clamp(2 * settings.sample_rate, fewest_buffered, most_buffered));
    }

    void configure(const ReaderSettings& settings) override
    {
        const std::lock_guard lock(d_mutex);
        d_reader.configure(settings);
        d_settings = settings;
    }

    ReaderSettings settings() const override
    {
        const std::lock_guard lock(d_mutex);
        return d_settings;
    }

    void write(const WriteRequest& request) override
    {
        const std::lock_guard lock(d_mutex);
        d_reader.write(request);
    }

    void cancel_write() override
    {
        const std::lock_guard lock(d_mutex);
        d_reader.cancel_write();
    }

    void ask_for_priority() override { d_wants_priority = true; }

    double dropped_s() const override
    {
        const std::lock_guard lock(d_mutex);
        return d_heard.dropped_s();
    }

    ReaderStatus status() const override
    {
        const std::lock_guard lock(d_mutex);
        return d_reader.status();
    }

    void shut_down() override
    {
        cancel_write();
        d_shutting_down = true;
        std::unique_lock lock(d_mutex);
        // If no samples are flowing, nothing is being sent either.
        d_burst_ended.wait_for(lock, std::chrono::seconds(1), [this] { return d_stopped; });
    }

    bool stop() override
    {
        const std::lock_guard lock(d_mutex);
        d_stopped = true;
        d_burst_ended.notify_all();
        return true;
    }

    void forecast(int, gr_vector_int& required) override
    {
        required[0] = d_transmit.empty() && d_started && !d_shutting_down;
    }

    int general_work(int room, gr_vector_int& available, gr_vector_const_void_star& inputs,
                     gr_vector_void_star& outputs) override
    {
        if (d_ending && d_transmit.empty())
            return all_taken() ? WORK_DONE : 0;
        if (!std::exchange(d_started, true)) {
            add_item_tag(0, 0, symbol("tx_sob"), pmt::PMT_T);
            if (d_wants_priority)
                raise_priority();
        }
        if (d_shutting_down && !std::exchange(d_ending, true)) {
            d_transmit.assign(closing_silence_s * d_status_period, 0);
            add_item_tag(0, nitems_written(0) + d_transmit.size() - 1, symbol("tx_eob"),
                         pmt::PMT_T);
        }
        d_heard.begin(outputs.size() > 1 ? static_cast<Sample*>(outputs[1]) : nullptr);
        if (d_transmit.empty())
            receive({static_cast<const Sample*>(inputs[0]),
                     std::min<size_t>(std::min(available[0], room), d_heard.most_per_call())});
        const int count = std::min<size_t>(room, d_transmit.size());
        std::copy_n(d_transmit.begin(), count, static_cast<Sample*>(outputs[0]));
        d_transmit.erase(d_transmit.begin(), d_transmit.begin() + count);
        produce(0, count);
        if (outputs.size() > 1)
            produce(1, d_heard.written());
        // After a call that produces nothing, the scheduler waits until no consumer is at work.
        detail()->d_produce_or |= available[0] > 0;
        return WORK_CALLED_PRODUCE;
    }

private:
    /// The lowest real-time levels are enough to go before every ordinary thread. The blocks on the
    /// second output share locks with this one, so they must not be left waiting either.
    void raise_priority()
    {
        const auto raise = [](const gr::block_detail& block, int above_lowest) {
            const sched_param level{sched_get_priority_min(SCHED_FIFO) + above_lowest};
            pthread_setschedparam(block.thread, SCHED_FIFO, &level);
        };
        raise(*detail()->input(0)->buffer()->link()->detail(), 1);
        raise(*detail(), 1);
        for (int port = 0; port < detail()->noutputs(); ++port)
            for (size_t k = 0; k < detail()->output(port)->nreaders(); ++k)
                raise(*detail()->output(port)->reader(k)->link()->detail(), port == 0);
    }

    /// Whether the sink has the end of the burst. Stopping sooner could leave it in the buffer.
    bool all_taken() const
    {
        const gr::buffer_sptr buffer = detail()->output(0);
        for (size_t k = 0; k < buffer->nreaders(); ++k)
            if (buffer->reader(k)->nitems_read() < buffer->nitems_written())
                return false;
        return true;
    }

    void receive(Samples samples)
    {
        const std::lock_guard lock(d_mutex);
        d_tags.walk(
            *this, samples,
            [&](Samples run) {
                d_heard.pass(run);
                d_reader.process(run, d_transmit);
            },
            [&](int64_t lost) {
                d_heard.note_loss(lost);
                d_reader.note_gap();
            },
            [](double) {});
        if ((nitems_read(0) + samples.size()) / d_status_period !=
            nitems_read(0) / d_status_period) {
            Metadata status;
            status.write(d_reader.status());
            message_port_pub(symbol("status"), status.dict());
        }
        consume_each(samples.size());
    }

    void send_tune(double hz)
    {
        const auto command = [](const char* key, const pmt::pmt_t& value) {
            return pmt::dict_add(pmt::make_dict(), symbol(key), value);
        };
        for (const char* port : {"tune", "command"})
            message_port_pub(symbol(port), command("freq", to_pmt(hz)));
        // gr-uhd does not tag its stream after a retune by message, unless that is asked for too.
        message_port_pub(symbol("command"), command("tag", pmt::PMT_T));
        d_heard.note_frequency(hz);
    }

    void send_result(const WriteResult& result)
    {
        message_port_pub(symbol("results"), to_message(result));
    }

    void take_request(const pmt::pmt_t& request)
    {
        try {
            const std::string op =
                from_pmt<std::string>(pmt::dict_ref(request, symbol("op"), symbol("")));
            if (op == "write")
                write(from_message(request, WriteRequest()));
            else if (op == "read")
                configure(from_message(
                    request, settings(),
                    {"select_epc", "tid_words", "bank", "address", "words", "password", "probe"}));
            else if (op == "cancel")
                cancel_write();
            else
                throw std::invalid_argument("op is read, write or cancel");
        } catch (const std::logic_error& error) {
            send_result({false, std::string("bad request: ") + error.what()});
        }
    }

    ReaderSettings d_settings;
    const uint64_t d_status_period;
    RadioTags d_tags;
    HeardStream d_heard;
    mutable std::mutex d_mutex;
    Reader d_reader;
    std::vector<Sample> d_transmit;
    std::atomic<bool> d_shutting_down = false;
    bool d_wants_priority = false, d_started = false, d_ending = false, d_stopped = false;
    std::condition_variable d_burst_ended;
};

} // namespace

reader::sptr reader::make(const ReaderSettings& settings, bool may_wait)
{
    validate(settings);
    return gnuradio::make_block_sptr<reader_impl>(settings, may_wait);
}

} // namespace rfprint::blocks
