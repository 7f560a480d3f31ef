#include <rfprint/blocks/reader.h>

#include "pdu_block.h"
#include "radio_tags.h"

#include <gnuradio/buffer.h>
#include <gnuradio/buffer_reader.h>

#include <atomic>
#include <condition_variable>
#include <mutex>

namespace rfprint::blocks
{
namespace
{

class reader_impl : public reader
{
public:
    explicit reader_impl(const ReaderSettings& settings)
        : gr::block("reader", one_stream(), one_stream()), d_status_period(settings.sample_rate),
          d_tags(settings.sample_rate),
          d_reader(settings, {[this](double hz) { send_tune(hz); },
                              [this](const TagRead& read) { send_read(read); }})
    {
        // These ports never wait for a subscriber: the radio would run dry.
        for (const char* port : {"command", "reads", "status"})
            message_port_register_out(pmt::intern(port));
        set_tag_propagation_policy(TPP_DONT);
    }

    void configure(const ReaderSettings& settings) override
    {
        const std::lock_guard lock(d_mutex);
        d_reader.configure(settings);
    }

    ReaderStatus status() const override
    {
        const std::lock_guard lock(d_mutex);
        return d_reader.status();
    }

    void shut_down() override
    {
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
        required[0] = d_transmit.empty() && nitems_written(0) > 0;
    }

    int general_work(int room, gr_vector_int& available, gr_vector_const_void_star& inputs,
                     gr_vector_void_star& outputs) override
    {
        Sample* out = static_cast<Sample*>(outputs[0]);
        if (d_ended)
            return all_taken() ? WORK_DONE : 0;
        if (d_shutting_down) {
            out[0] = 0;
            add_item_tag(0, nitems_written(0), symbol("tx_eob"), pmt::PMT_T);
            d_ended = true;
            d_transmit.assign(1, 0); // earns the call that ends the stream
            return 1;
        }
        if (nitems_written(0) == 0)
            add_item_tag(0, 0, symbol("tx_sob"), pmt::PMT_T);
        if (d_transmit.empty())
            receive({static_cast<const Sample*>(inputs[0]), static_cast<size_t>(available[0])});
        const int count = std::min<size_t>(room, d_transmit.size());
        std::copy_n(d_transmit.begin(), count, out);
        d_transmit.erase(d_transmit.begin(), d_transmit.begin() + count);
        return count;
    }

private:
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
            *this, samples, [&](Samples run) { d_reader.process(run, d_transmit); },
            [&] { d_reader.note_gap(); }, [](double) {});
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
        // A retune by message does not tag the stream unless that is asked for too.
        for (const auto& [key, value] :
             {std::pair("freq", to_pmt(hz)), std::pair("tag", pmt::PMT_T)})
            message_port_pub(symbol("command"),
                             pmt::dict_add(pmt::make_dict(), symbol(key), value));
    }

    void send_read(const TagRead& read)
    {
        Metadata metadata;
        TagRead::fields(read, [&]<class T>(const char* key, const T& value) {
            if constexpr (std::is_same_v<T, std::string>)
                metadata.set(key, text_to_pmt(value));
            else
                metadata.set(key, value);
        });
        message_port_pub(symbol("reads"), metadata.dict());
    }

    const uint64_t d_status_period;
    RadioTags d_tags;
    mutable std::mutex d_mutex;
    Reader d_reader;
    std::vector<Sample> d_transmit;
    std::atomic<bool> d_shutting_down = false;
    bool d_ended = false, d_stopped = false;
    std::condition_variable d_burst_ended;
};

} // namespace

reader::sptr reader::make(const ReaderSettings& settings)
{
    validate(settings);
    return gnuradio::make_block_sptr<reader_impl>(settings);
}

} // namespace rfprint::blocks
