// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/band.h>

#include "carrier_finder.h"
#include "core/history.h"
#include "core/kernels.h"
#include "core/simd.h"
#include "downconverter.h"
#include "lane.h"

#include <cmath>
#include <limits>
#include <list>

// The stream is taken a frame at a time. The finder looks at each frame before the gates are given
// the one before it, so a channel is open before its carrier comes on.

namespace rfprint
{
namespace
{

/// Shorter than the 1.5 ms that Gen2 leaves between a carrier's coming on and the first command.
constexpr double frame_s = 1e-3;
/// Below this, there is no room for a carrier beside the centre.
constexpr double lowest_wide_rate = 240e3;
/// A steady carrier this near to a channel is that channel's, and so is a modulated one this near.
constexpr double same_steady_hz = 40e3, same_modulated_hz = 120e3;
/// A channel is closed once its carrier has been missed in this many frames.
constexpr int64_t frames_missed = 3;
/// While a carrier at the centre drowns all else, the band is still searched this often.
constexpr int64_t frames_per_full_look = 32;
/// Bounds the cost of a frame in which no look falls between two commands.
constexpr int most_looks_per_frame = 8;
/// A glance takes about a quarter of the time that a fetch from memory does.
constexpr int64_t frames_prefetched = 4;
/// The stream is taken for a single channel again after this long without a command beside the
/// centre. A hopping reader stays at most 0.4 s on one channel.
constexpr double wide_for_s = 1;
/// A gate sums a microsecond at a time, and so hears carriers this far off.
constexpr double gate_width_hz = 1e6;
/// A command with less of the carrier's power than this has leaked in from another channel.
constexpr float leaked_share = 1e-3;

/// How much of a window comes before its carrier leaves. The gate misses a hop to the next channel
/// with no gap, since the level stays; but a sum over two turns of the new carrier falls.
size_t before_hop(Samples window, double sample_rate)
{
    // Channels lie at least 250 kHz apart under most plans, which is two turns in 8 us.
    const size_t block = std::max(8e-6 * sample_rate, 1.0);
    std::vector<Sample> sums(window.size() / block);
    sum_blocks(window.data(), block, sums);
    for (size_t k = 1; k < sums.size(); ++k)
        // 10 dB down, which no tag's reply can cause.
        if (std::norm(sums[k]) < 0.1f * std::norm(sums[0]))
            return (k - 1) * block;
    return window.size();
}

} // namespace

class BandGate::Impl
{
public:
    Impl(double sample_rate, Handler handler)
        : d_rate(sample_rate), d_handler(std::move(handler)), d_finder(sample_rate),
          d_frame(std::max<int64_t>(sample_rate * frame_s, 2 * d_finder.length())),
          d_margin(Downconverter::longest_reach(sample_rate) + d_frame / 8)
    {
        open_centre();
    }

    void push(Samples samples)
    {
        d_lent_from = d_history.end();
        d_history.lend(samples);
        while (d_looked + d_frame <= d_history.end()) {
            d_looked += d_frame;
            prefetch_glance(d_looked + frames_prefetched * d_frame);
            find_carriers(d_looked - d_frame, d_looked);
            advance(d_looked - d_frame);
        }
        // Alone, the centre is given long runs, which spares its gate the copying of open windows.
        feed_centre(d_done);
        d_history.keep_from(std::max(std::min(d_done, d_looked) - d_margin, d_origin));
        d_lent_from = d_history.end();
    }

    void flush()
    {
        const int64_t end = d_history.end();
        find_carriers(std::max({d_origin, end - d_frame, d_looked - d_frame / 8}), end);
        advance(end);
        feed_centre(end);
        for (FollowedChannel& channel : d_channels)
            close(*channel.lane);
        d_channels.clear();
        close_centre();
        d_origin = d_looked = end;
        if (!d_wide)
            open_centre();
    }

    void set_frequency(double hz)
    {
        if (hz == d_frequency)
            return;
        advance(d_history.end());
        feed_centre(d_done);
        d_frequency = hz;
        if (d_centre)
            d_centre->set_frequency(hz);
        for (FollowedChannel& channel : d_channels)
            tell_frequency(channel);
    }

    bool heard_carrier() const
    {
        return d_heard_carrier || (d_centre && d_centre->heard_carrier()) ||
               std::ranges::any_of(d_channels, [](auto& one) { return one.lane->heard_carrier(); });
    }

private:
    struct FollowedChannel {
        double hz;
        float power;
        Downconverter converter;
        int64_t first_seen, last_seen; ///< in frames
        bool from_the_start;           ///< of the stream, so that a reply may be under way
        std::unique_ptr<Lane> lane{};
        int reader = -1; ///< until it has an exchange
    };

    void find_carriers(int64_t from, int64_t to)
    {
        if (d_rate < lowest_wide_rate)
            return;
        ++d_frames;
        const int64_t length = d_finder.length();
        const int64_t step = std::max(length, d_frame / most_looks_per_frame);
        if (!d_wide && d_channels.empty() && d_frames % frames_per_full_look != 1 &&
            only_centre(from, to, step))
            return;
        // A new carrier's frequency shows only between commands, which may take a few tries.
        for (bool unsettled = true; unsettled && to - length >= from; to -= step) {
            unsettled = false;
            for (const Peak& peak : d_finder.look(d_history.get(to - length, to).data()))
                unsettled |= !place(peak);
        }
    }

    /// The finder is the first to touch the samples, which in a mapped file come from memory.
    void prefetch_glance(int64_t to)
    {
        const int64_t from = to - d_finder.glance_length();
        if (d_history.is_lent(from) && to <= d_history.end())
            prefetch(std::as_bytes(d_history.get(from, to)));
    }

    /// Whether a carrier at the centre drowns all else somewhere in these samples.
    bool only_centre(int64_t from, int64_t to, int64_t step)
    {
        for (const int64_t length = d_finder.glance_length(); to - length >= from; to -= step)
            if (d_finder.only_centre(d_history.get(to - length, to).data()))
                return true;
        return false;
    }

    /// Returns false if the peak is nobody's, and too unsteady to open a channel on.
    bool place(const Peak& peak)
    {
        const double near_hz = peak.steady ? same_steady_hz : same_modulated_hz;
        for (FollowedChannel& channel : d_channels)
            if (d_finder.apart_hz(channel.hz, peak.hz) < near_hz) {
                channel.last_seen = d_frames;
                channel.power = peak.steady ? peak.power : channel.power;
                return true;
            }
        if (std::abs(peak.hz) < d_finder.centre_hz() && !d_wide) {
            d_centre_seen = d_frames;
            return true;
        }
        if (peak.steady && std::ssize(d_channels) < most_carriers)
            open_channel(peak);
        return peak.steady;
    }

    void advance(int64_t to)
    {
        if (to <= d_done)
            return;
        if (!d_channels.empty()) {
            feed_centre(d_done);
            feed_centre(to);
            for (FollowedChannel& channel : d_channels)
                feed(channel, to);
            std::erase_if(d_channels, [&](FollowedChannel& channel) {
                const bool gone = d_frames - channel.last_seen >= frames_missed;
                if (gone)
                    close(*channel.lane);
                return gone;
            });
        }
        d_done = to;
        choose_width();
    }

    /// The centre's gate hears every sample, so it gives way once a reader is found beside it.
    void choose_width()
    {
        const bool wide = d_last_off_centre && d_done - *d_last_off_centre < wide_for_s * d_rate;
        const auto at_centre = [&](const FollowedChannel& one) { return is_at_centre(one); };
        if (wide == d_wide || (!wide && std::ranges::any_of(d_channels, at_centre)))
            return;
        d_wide = wide;
        if (!wide)
            return open_centre();
        // Its open window was not cut by the end of anything.
        d_heard_carrier |= d_centre->heard_carrier();
        d_centre.reset();
    }

    bool is_at_centre(const FollowedChannel& channel) const
    {
        return std::abs(channel.hz) < d_finder.centre_hz();
    }

    /// Whether a lane at `own_hz` is the nearest to a carrier this far from it.
    bool is_nearest(double own_hz, double offset_hz) const
    {
        const double hz = std::remainder(own_hz + offset_hz, d_rate);
        const auto nearer = [&](double other_hz) {
            return other_hz != own_hz && d_finder.apart_hz(other_hz, hz) < std::abs(offset_hz);
        };
        return !(d_centre && nearer(0)) &&
               std::ranges::none_of(d_channels, nearer, &FollowedChannel::hz);
    }

    /// Two carriers on either side of the centre can average out to it.
    bool is_centres(double offset_hz) const
    {
        const auto is_heard = [](const FollowedChannel& one) {
            return std::abs(one.hz) < gate_width_hz;
        };
        return is_nearest(0, offset_hz) && (d_frames - d_centre_seen < frames_missed ||
                                            std::ranges::none_of(d_channels, is_heard));
    }

    void open_centre()
    {
        d_centre = std::make_unique<Lane>(
            d_rate, d_done, [this](double offset_hz, float) { return is_centres(offset_hz); },
            [this](const Exchange& exchange, Samples window) {
                if (!exchange.command_bits.empty())
                    d_last_at_centre = d_frames;
                if (!exchange.command_bits.empty() || d_channels.empty())
                    d_handler({}, exchange, window);
            });
        d_centre->set_frequency(d_frequency);
    }

    void feed_centre(int64_t to)
    {
        while (d_centre && d_centre->position() < to) {
            const int64_t from = d_centre->position();
            int64_t until = to;
            // Kept samples and lent ones go separately, unless the lane needs them in one piece.
            if (d_channels.empty() && !d_history.is_lent(from))
                until = std::min(to, std::max(d_lent_from, d_centre->has_begun()
                                                               ? from
                                                               : from + d_centre->lead_length()));
            d_centre->push(d_history.get(from, until));
        }
    }

    void close_centre()
    {
        if (d_centre)
            close(*d_centre);
        d_centre.reset();
    }

    void close(Lane& lane)
    {
        lane.flush();
        d_heard_carrier |= lane.heard_carrier();
    }

    void open_channel(const Peak& peak)
    {
        feed_centre(d_done);
        d_channels.push_back(
            {peak.hz, peak.power, {d_rate, peak.hz}, d_frames, d_frames, d_done == d_origin});
        FollowedChannel& channel = d_channels.back();
        const int64_t decimation = channel.converter.decimation();
        const int64_t first = std::max(d_done, d_origin + Downconverter::longest_reach(d_rate));
        channel.lane = std::make_unique<Lane>(
            d_rate / decimation, (first + decimation - 1) / decimation,
            [this, &channel](double offset_hz, float power) {
                return std::abs(offset_hz) < same_modulated_hz &&
                       power > leaked_share * channel.power && is_nearest(channel.hz, offset_hz);
            },
            [this, &channel](const Exchange& exchange, Samples window) {
                pass_on(channel, exchange, window);
            });
        tell_frequency(channel);
    }

    /// The offset as it is reported. The error of its measure is a few tens of hertz.
    double reported_hz(const FollowedChannel& channel) const
    {
        // To the kilohertz, so that one channel always has one number.
        return is_at_centre(channel) ? 0 : 1e3 * std::round(channel.hz / 1e3);
    }

    void tell_frequency(FollowedChannel& channel) const
    {
        channel.lane->set_frequency(d_frequency > 0 ? d_frequency + reported_hz(channel) : 0);
    }

    /// At a hop, both carriers can show in one frame.
    static bool on_air_together(const FollowedChannel& a, const FollowedChannel& b)
    {
        return std::min(a.last_seen, b.last_seen) > std::max(a.first_seen, b.first_seen);
    }

    void feed(FollowedChannel& channel, int64_t to)
    {
        double nearest_hz = std::numeric_limits<double>::infinity();
        for (const FollowedChannel& other : d_channels)
            if (&other != &channel && on_air_together(channel, other))
                nearest_hz = std::min(nearest_hz, d_finder.apart_hz(other.hz, channel.hz));
        Downconverter& converter = channel.converter;
        converter.keep_out(nearest_hz);
        const int64_t step = converter.decimation(), reach = converter.reach(),
                      first = channel.lane->position(),
                      end = std::min(to, d_history.end() - reach) / step;
        if (end <= first)
            return;
        d_converted.resize(end - first);
        converter.convert(d_history.get(first * step - reach, end * step + reach), first,
                          d_finder.spike(), d_converted);
        channel.lane->push(d_converted);
    }

    void pass_on(FollowedChannel& channel, const Exchange& exchange, Samples window)
    {
        const bool commanded = !exchange.command_bits.empty();
        if (!commanded && !channel.from_the_start)
            return;
        if (commanded && !is_at_centre(channel)) {
            // Noise can make up a command of no known kind.
            if (const CommandType type = classify_command(exchange.command_bits);
                type.crc_ok && type.reply != ReplyKind::any)
                d_last_off_centre = d_done;
        }
        if (commanded && channel.reader < 0)
            channel.reader = free_reader(channel);
        const Source source{std::max(channel.reader, 0), reported_hz(channel)};
        const size_t length =
            channel.last_seen < d_frames ? before_hop(window, exchange.sample_rate) : window.size();
        if (length == window.size())
            return d_handler(source, exchange, window);
        Exchange ended = exchange;
        ended.closed_by = closed_by::carrier_off;
        d_handler(source, ended, window.first(length));
    }

    /// The lowest number that no other carrier on the air has.
    int free_reader(const FollowedChannel& channel) const
    {
        int reader = d_centre && d_last_at_centre > channel.first_seen + 1;
        const auto has_it = [&](const FollowedChannel& other) {
            return other.reader == reader &&
                   (on_air_together(channel, other) || other.last_seen == d_frames);
        };
        while (reader + 1 < most_carriers && std::ranges::any_of(d_channels, has_it))
            ++reader;
        return reader;
    }

    const double d_rate;
    const Handler d_handler;
    CarrierFinder d_finder;
    const int64_t d_frame, d_margin; ///< samples; the margin is what a filter may look back on
    double d_frequency = 0;

    History d_history;
    int64_t d_lent_from = 0;
    std::vector<Sample> d_converted;
    /// Stream offsets: of the last gap, and how far the finder and the gates have come.
    int64_t d_origin = 0, d_looked = 0, d_done = 0;
    int64_t d_frames = 0, d_centre_seen = -frames_missed, d_last_at_centre = 0;

    std::unique_ptr<Lane> d_centre; ///< unless `d_wide`
    std::list<FollowedChannel>
        d_channels; ///< oldest first, so that a hopping reader stays in order
    std::optional<int64_t> d_last_off_centre;
    bool d_wide = false, d_heard_carrier = false;
};

BandGate::BandGate(double sample_rate, Handler handler)
{
    validate_sample_rate(sample_rate);
    d_impl = std::make_unique<Impl>(sample_rate, std::move(handler));
}

BandGate::~BandGate() = default;

void BandGate::push(Samples samples)
{
    d_impl->push(samples);
}

void BandGate::flush()
{
    d_impl->flush();
}

void BandGate::set_frequency(double hz)
{
    d_impl->set_frequency(hz);
}

bool BandGate::heard_carrier() const
{
    return d_impl->heard_carrier();
}

} // namespace rfprint
