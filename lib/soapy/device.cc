// SPDX-License-Identifier: GPL-3.0-or-later
// The simulated bench as a SoapySDR device, which keeps the wall clock's time. It serves gr-soapy
// directly, and gr-uhd through UHD's bridge. docs/drivers.md lists its arguments.

#include "scene_file.h"

#include <rfprint/sim/radio.h>

#include <SoapySDR/Device.hpp>
#include <SoapySDR/Formats.h>
#include <SoapySDR/Registry.hpp>

#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <thread>

namespace rfprint::sim
{
namespace
{

using Clock = std::chrono::steady_clock;
using SoapySDR::Kwargs;

/// How often the scene's file is looked at: sooner than a tag can be read after a change.
constexpr double scene_period_s = 4e-3;
constexpr size_t largest_read = 4096;
/// Left on, as a radio starts, DC removal follows the carrier this fast, and IQ tracking makes it
/// jump by this factor, so often.
constexpr double dc_corner_hz = 2e3, iq_jump = 0.7, iq_jump_period_s = 1.3e-3;

double number(const Kwargs& arguments, const char* key, double otherwise, double lowest,
              double highest)
{
    const auto found = arguments.find(key);
    const double value = found == arguments.end() ? otherwise : std::stod(found->second);
    if (!(value >= lowest && value <= highest))
        throw std::invalid_argument(std::string(key) + " is out of range");
    return value;
}

class BenchDevice : public SoapySDR::Device
{
public:
    explicit BenchDevice(const Kwargs& arguments)
        : d_scene(arguments.contains("scene") ? arguments.at("scene") : ""),
          d_slow(number(arguments, "slow", 1, 1, 1e3)),
          d_retune_s(1e-6 * number(arguments, "retune_us", 4000, 0, 1e6)),
          d_seed(number(arguments, "seed", 0, 0, 1e15)),
          d_spec{1e-6 * number(arguments, "transport_us", 100, 0, 1e6),
                 static_cast<int64_t>(number(arguments, "frame", 64, 1, largest_read)),
                 1e-3 * number(arguments, "buffer_ms", 100, 1, 1e4)}
    {
        d_ends[SOAPY_SDR_TX] = {number(arguments, "tx_gain", 85, -200, 200),
                                number(arguments, "tx_gain_most", 89.75, 0, 200)};
        d_ends[SOAPY_SDR_RX] = {number(arguments, "rx_gain", 25, -200, 200), 76};
        Air trial(d_rate, 0);
        SceneFile(d_scene).update(trial);
    }

    std::string getDriverKey() const override { return "rfprint"; }
    std::string getHardwareKey() const override { return "simulated bench"; }
    size_t getNumChannels(int) const override { return 1; }
    bool getFullDuplex(int, size_t) const override { return true; }
    std::vector<std::string> listAntennas(int, size_t) const override { return {"TX/RX", "RX2"}; }

    bool hasDCOffsetMode(int direction, size_t) const override { return direction == SOAPY_SDR_RX; }
    void setDCOffsetMode(int, size_t, bool automatic) override { d_removes_dc = automatic; }
    bool getDCOffsetMode(int, size_t) const override { return d_removes_dc; }
    bool hasIQBalanceMode(int direction, size_t) const override
    {
        return direction == SOAPY_SDR_RX;
    }
    void setIQBalanceMode(int, size_t, bool automatic) override { d_tracks_iq = automatic; }
    bool getIQBalanceMode(int, size_t) const override { return d_tracks_iq; }

    std::vector<std::string> listGains(int, size_t) const override { return {"PGA"}; }
    SoapySDR::Range getGainRange(int direction, size_t, const std::string&) const override
    {
        return {0, d_ends[direction].most_gain_db, 0.25};
    }
    double getGain(int direction, size_t, const std::string&) const override
    {
        return d_ends[direction].gain_db;
    }
    void setGain(int direction, size_t, const std::string&, double gain_db) override
    {
        const std::lock_guard lock(d_mutex);
        d_ends[direction].gain_db = std::clamp(gain_db, 0.0, d_ends[direction].most_gain_db);
        send_controls();
    }

    std::vector<std::string> listFrequencies(int, size_t) const override { return {"RF"}; }
    SoapySDR::RangeList getFrequencyRange(int, size_t, const std::string&) const override
    {
        return {{70e6, 6e9}};
    }
    double getFrequency(int direction, size_t, const std::string&) const override
    {
        return d_ends[direction].hz;
    }
    void setFrequency(int direction, size_t, const std::string&, double hz, const Kwargs&) override
    {
        std::this_thread::sleep_for(std::chrono::duration<double>(d_retune_s * d_slow));
        const std::lock_guard lock(d_mutex);
        d_ends[direction].hz = hz;
        send_controls();
    }

    SoapySDR::RangeList getSampleRateRange(int, size_t) const override { return {{200e3, 25e6}}; }
    double getSampleRate(int, size_t) const override { return d_rate; }
    void setSampleRate(int, size_t, double rate) override { d_rate = d_radio ? d_rate : rate; }

    bool hasHardwareTime(const std::string&) const override { return true; }
    long long getHardwareTime(const std::string&) const override { return 1e9 * now_s(); }

    std::vector<std::string> getStreamFormats(int, size_t) const override
    {
        return {SOAPY_SDR_CF32};
    }
    size_t getStreamMTU(SoapySDR::Stream*) const override { return largest_read; }
    SoapySDR::Stream* setupStream(int direction, const std::string& format,
                                  const std::vector<size_t>&, const Kwargs&) override
    {
        if (format != SOAPY_SDR_CF32)
            throw std::invalid_argument("the simulated bench streams CF32 only");
        const std::lock_guard lock(d_mutex);
        if (!d_radio) {
            d_air = std::make_shared<Air>(d_rate, d_seed);
            d_scene.update(*d_air);
            d_radio.emplace(d_air, d_spec);
            d_origin_s = now_s();
            send_controls();
        }
        return reinterpret_cast<SoapySDR::Stream*>(&d_ends[direction]);
    }
    void closeStream(SoapySDR::Stream*) override {}

    int activateStream(SoapySDR::Stream* stream, int flags, long long time_ns, size_t) override
    {
        const std::lock_guard lock(d_mutex);
        End& end = *reinterpret_cast<End*>(stream);
        end.from_s = flags & SOAPY_SDR_HAS_TIME ? 1e-9 * time_ns : now_s();
        end.is_late = end.from_s < now_s() - 1e-3;
        end.active = true;
        return 0;
    }
    int deactivateStream(SoapySDR::Stream* stream, int, long long) override
    {
        const std::lock_guard lock(d_mutex);
        reinterpret_cast<End*>(stream)->active = false;
        return 0;
    }

    int writeStream(SoapySDR::Stream*, const void* const* buffers, size_t count, int&, long long,
                    long) override
    {
        const double arrived_s = now_s();
        const std::lock_guard lock(d_mutex);
        d_radio->transmit(position_at(arrived_s), {static_cast<const Sample*>(buffers[0]), count});
        return count;
    }

    int readStreamStatus(SoapySDR::Stream*, size_t&, int&, long long&, long timeout_us) override
    {
        std::this_thread::sleep_for(std::chrono::microseconds(timeout_us));
        return SOAPY_SDR_TIMEOUT;
    }

    int readStream(SoapySDR::Stream*, void* const* buffers, size_t room, int& flags,
                   long long& time_ns, long timeout_us) override
    {
        // A frame lasts less than the 50 us by which Linux may otherwise lengthen a sleep.
        [[maybe_unused]] static thread_local const int sharp = prctl(PR_SET_TIMERSLACK, 1);
        std::unique_lock lock(d_mutex);
        const End& end = d_ends[SOAPY_SDR_RX];
        // As on a USRP, a start time that has passed starts nothing.
        const bool streaming = end.active && !end.is_late;
        if (streaming && now_s() >= end.from_s)
            d_radio->skip_to(position_at(end.from_s));
        const double due_s = std::max(end.from_s, d_origin_s + d_radio->next_frame_at() / d_rate);
        const auto due = d_began + std::chrono::duration<double>(due_s * d_slow);
        const auto limit = Clock::now() + std::chrono::microseconds(timeout_us);
        lock.unlock();
        if (!streaming || due > limit) {
            std::this_thread::sleep_until(limit);
            return SOAPY_SDR_TIMEOUT;
        }
        std::this_thread::sleep_until(due);
        lock.lock();
        d_radio->skip_to(position_at(end.from_s));
        if (now_s() > d_scene_read_s + scene_period_s) {
            d_scene.update(*d_air);
            d_scene_read_s = now_s();
        }
        const std::span samples(static_cast<Sample*>(buffers[0]), std::min(room, largest_read));
        const auto [count, first, follows_loss] = d_radio->receive(position_at(now_s()), samples);
        if (follows_loss)
            return SOAPY_SDR_OVERFLOW;
        mistreat(samples.first(count), first);
        flags = SOAPY_SDR_HAS_TIME;
        time_ns = std::llround(1e9 * (d_origin_s + first / d_rate));
        return count;
    }

private:
    struct End {
        double nominal_gain_db; ///< at which the scene's levels hold
        double most_gain_db, gain_db = 0, hz = 0, from_s = 0;
        bool active = false, is_late = false;

        float gain() const { return std::pow(10, (gain_db - nominal_gain_db) / 20); }
    };

    double now_s() const
    {
        return std::chrono::duration<double>(Clock::now() - d_began).count() / d_slow;
    }
    int64_t position_at(double seconds) const { return std::ceil((seconds - d_origin_s) * d_rate); }

    void send_controls()
    {
        const End &out = d_ends[SOAPY_SDR_TX], &in = d_ends[SOAPY_SDR_RX];
        if (d_radio)
            d_radio->set_controls(position_at(now_s()), {out.hz, in.hz, out.gain(), in.gain()});
    }

    void mistreat(std::span<Sample> samples, int64_t first)
    {
        if (!d_removes_dc && !d_tracks_iq)
            return;
        for (Sample& sample : samples) {
            if (d_tracks_iq && std::lround(first++ / d_rate / iq_jump_period_s) % 2)
                sample *= iq_jump;
            if (d_removes_dc)
                sample -= d_dc +=
                    (sample - d_dc) * static_cast<float>(2 * M_PI * dc_corner_hz / d_rate);
        }
    }

    SceneFile d_scene;
    const double d_slow, d_retune_s;
    const uint64_t d_seed;
    const TimedRadio::Spec d_spec;
    const Clock::time_point d_began = Clock::now();
    std::mutex d_mutex;
    std::array<End, 2> d_ends{};
    double d_rate = 2e6, d_origin_s = 0, d_scene_read_s = 0;
    bool d_removes_dc = true, d_tracks_iq = true;
    Sample d_dc;
    std::shared_ptr<Air> d_air;
    std::optional<TimedRadio> d_radio;
};

/// It is found only when asked for by name.
SoapySDR::KwargsList find(const Kwargs& arguments)
{
    const auto driver = arguments.find("driver");
    return driver != arguments.end() && driver->second == "rfprint"
               ? SoapySDR::KwargsList{arguments}
               : SoapySDR::KwargsList();
}

const SoapySDR::Registry registry(
    "rfprint", find,
    [](const Kwargs& arguments) -> SoapySDR::Device* { return new BenchDevice(arguments); },
    SOAPY_SDR_ABI_VERSION);

} // namespace
} // namespace rfprint::sim
