// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/blocks/bench.h>

#include "pdu_block.h"

#include <thread>
#include <utility>

namespace rfprint::blocks
{
namespace
{

using namespace std::chrono_literals;

/// Longer than a busy host keeps a thread waiting, and short enough for stopping to feel prompt.
constexpr auto stall = 200ms;
/// The silence that goes on the air each time that nothing was sent: enough for tags to lose power.
constexpr double underflow_s = 100e-6;
/// A reader that is measuring a long loop keeps running dry, and each time must not cost a `stall`.
constexpr auto brief_stall = 2ms;
constexpr double dry_spell_s = 3e-3;

/// The number under `key` in one of UHD's command dicts, or 0.
double command_value(const pmt::pmt_t& command, const char* key)
{
    if (!pmt::is_dict(command))
        return 0;
    const pmt::pmt_t value = pmt::dict_ref(command, symbol(key), pmt::PMT_NIL);
    return pmt::is_real(value) ? pmt::to_double(value) : 0;
}

/// The half of the bench that both blocks have.
class bench_block : virtual public gr::block
{
protected:
    explicit bench_block(std::shared_ptr<SimulatedRadio> radio) : d_radio(std::move(radio))
    {
        message_port_register_in(symbol("command"));
        set_msg_handler(symbol("command"), [this](const pmt::pmt_t& command) {
            if (const double hz = command_value(command, "freq"))
                d_radio->tune(hz);
        });
    }

    const std::shared_ptr<SimulatedRadio> d_radio;
};

class bench_sink_impl : public bench_sink, public bench_block
{
public:
    explicit bench_sink_impl(std::shared_ptr<SimulatedRadio> radio)
        : gr::block("bench_sink", one_stream(), no_streams()), bench_block(std::move(radio))
    {
    }

    int general_work(int, gr_vector_int& available, gr_vector_const_void_star& inputs,
                     gr_vector_void_star&) override
    {
        d_radio->transmit(
            {static_cast<const Sample*>(inputs[0]), static_cast<size_t>(available[0])});
        consume_each(available[0]);
        return 0;
    }
};

class bench_source_impl : public bench_source, public bench_block
{
public:
    explicit bench_source_impl(std::shared_ptr<SimulatedRadio> radio)
        : gr::block("bench_source", no_streams(), one_stream()), bench_block(std::move(radio))
    {
    }

    int general_work(int room, gr_vector_int&, gr_vector_const_void_star&,
                     gr_vector_void_star& outputs) override
    {
        const auto [count, first, hz] =
            d_radio->receive({static_cast<Sample*>(outputs[0]), static_cast<size_t>(room)});
        if (count > 0 && (first != d_expected || hz != d_frequency_hz)) {
            const double rate = d_radio->sample_rate(), seconds = first / rate;
            const auto tag = [&](const char* key, const pmt::pmt_t& value) {
                add_item_tag(0, nitems_written(0), symbol(key), value);
            };
            tag("rx_time", time_to_pmt(seconds));
            tag("rx_rate", to_pmt(rate));
            tag("rx_freq", to_pmt(d_frequency_hz = hz));
        }
        d_expected = count > 0 ? first + count : d_expected;
        return count;
    }

private:
    int64_t d_expected = -1;
    double d_frequency_hz = 0;
};

} // namespace

SimulatedRadio::SimulatedRadio(std::shared_ptr<sim::Air> air, double transport_s, bool real_time)
    : d_air(std::move(air)), d_transport(std::clamp(transport_s, 0.0, 1.0) * sample_rate()),
      d_real_time(real_time)
{
}

void SimulatedRadio::transmit(Samples samples)
{
    {
        const std::lock_guard lock(d_mutex);
        d_queue.insert(d_queue.end(), samples.begin(), samples.end());
    }
    d_sent.notify_one();
}

SimulatedRadio::Reception SimulatedRadio::receive(std::span<Sample> samples)
{
    if (d_real_time)
        std::this_thread::sleep_until(d_next_due);
    std::unique_lock lock(d_mutex);
    if (!d_sent.wait_for(lock, d_clock < d_dry_until ? brief_stall : stall,
                         [&] { return d_queue.size() > d_transport; })) {
        d_queue.resize(d_transport + std::ceil(underflow_s * sample_rate()));
        d_dry_until = d_clock + dry_spell_s * sample_rate();
    }
    if (d_to_lose > 0) {
        // The transmitter is paced by what is received, so it runs dry meanwhile.
        d_queue.resize(d_queue.size() + d_to_lose);
        std::vector<Sample> lost(d_to_lose);
        d_air->process(Samples(d_queue).first(d_to_lose), lost);
        d_queue.erase(d_queue.begin(), d_queue.begin() + d_to_lose);
        d_clock += std::exchange(d_to_lose, 0);
    }
    const size_t count = std::min(samples.size(), d_queue.size() - d_transport);
    d_air->process(Samples(d_queue).first(count), samples);
    d_queue.erase(d_queue.begin(), d_queue.begin() + count);
    // A stream that has fallen behind catches up by at most this much, as from a radio's buffer.
    d_next_due = std::max(d_next_due, std::chrono::steady_clock::now() - 20ms) +
                 std::chrono::nanoseconds(std::llround(1e9 * count / sample_rate()));
    d_clock += count;
    return {count, d_clock - static_cast<int64_t>(count), d_frequency_hz};
}

void SimulatedRadio::tune(double hz)
{
    const std::lock_guard lock(d_mutex);
    d_air->tune(d_frequency_hz = hz);
}

void SimulatedRadio::overflow(double seconds)
{
    const std::lock_guard lock(d_mutex);
    d_to_lose += std::clamp(seconds, 0.0, 1.0) * sample_rate();
}

void SimulatedRadio::underflow(double seconds)
{
    transmit(std::vector<Sample>(std::clamp(seconds, 0.0, 1.0) * sample_rate()));
}

bench_sink::sptr bench_sink::make(std::shared_ptr<SimulatedRadio> radio)
{
    return gnuradio::make_block_sptr<bench_sink_impl>(std::move(radio));
}

bench_source::sptr bench_source::make(std::shared_ptr<SimulatedRadio> radio)
{
    return gnuradio::make_block_sptr<bench_source_impl>(std::move(radio));
}

} // namespace rfprint::blocks
