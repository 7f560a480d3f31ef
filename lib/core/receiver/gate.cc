// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/core/gate.h>

#include "core/history.h"
#include "core/kernels.h"
#include "pie.h"

#include <volk/volk.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace rfprint
{
namespace
{

constexpr size_t piece_length = 8192; // of envelope: several commands, yet still in the cache
constexpr int64_t edge_margin = 8;    // samples, over which a receive filter rings

/// How long after a command its longest reply can still be on the air.
double longest_window_s(const Exchange& exchange)
{
    const std::vector<int> lengths = reply_lengths(exchange.command_bits);
    if (lengths.empty())
        return 0;
    Link link = exchange.link.known() ? exchange.link : Link{slowest_blf_hz, 8};
    link.pilot = true;
    const bool delayed = classify_command(exchange.command_bits).reply == ReplyKind::delayed;
    const double nominal_s = 2 * link.reply_delay_s(exchange.rtcal_s) +
                             (link.preamble_bits() + lengths.back() + 1) * link.bit_s();
    return nominal_s / (1 - widest_clock_error) + (delayed ? gen2::longest_write_s : 0);
}

// A clipped carrier keeps hitting one value, though noise shows in the delimiter below it.
bool is_noisy(Samples delimiter)
{
    size_t changes = 0;
    for (size_t i = 1; i < delimiter.size(); ++i)
        changes += delimiter[i] != delimiter[i - 1];
    // An eighth may repeat, as a converter's steps make a few do by chance.
    return 8 * changes >= 7 * (delimiter.size() - 1);
}

bool hits_a_rail(Samples carrier)
{
    const auto in = [&](auto part) {
        float rail = 0;
        size_t hits = 0;
        for (Sample sample : carrier)
            rail = std::max(rail, std::abs(part(sample)));
        for (Sample sample : carrier)
            hits += std::abs(part(sample)) == rail;
        // Over half of them at the very same extreme, and enough that it is not chance.
        return rail > 0 && hits >= 4 && 2 * hits > carrier.size();
    };
    return in([](Sample sample) { return sample.real(); }) ||
           in([](Sample sample) { return sample.imag(); });
}

} // namespace

class Gate::Impl
{
public:
    Impl(double sample_rate, Handler handler, CommandHandler on_command)
        // A microsecond to an envelope sample still gives the shortest pulse, 2 us, two of them.
        : d_rate(sample_rate), d_block(std::max<size_t>(1, sample_rate * 1e-6)),
          d_slicer(sample_rate / d_block), d_handler(std::move(handler)),
          d_on_command(std::move(on_command))
    {
        restart();
    }

    void push(Samples samples)
    {
        d_history.lend(samples);
        while (extend_envelope())
            scan(false);
        d_history.keep_from(std::min(d_open ? d_edge_offset : d_history.end(),
                                     std::min(offset_of(needed_position()), offset_of(d_size))));
    }

    void flush()
    {
        scan(true);
        close(offset_of(d_size), closed_by::end_of_stream);
        restart();
    }

    Samples open_window(int64_t start, int64_t end)
    {
        end = std::min(end, offset_of(d_size));
        return d_open && d_open->start_offset == start && end > start
                   ? finite_samples(start, end, d_mended)
                   : Samples();
    }

    void set_frequency(double hz) { d_frequency = hz; }
    bool heard_carrier() const { return d_heard_carrier; }

private:
    /// A stream may begin between a command and its reply, so a window is open from the start.
    void restart()
    {
        d_last_dip = d_origin = d_history.end();
        d_dropped = d_size = 0;
        d_position = d_slicer.history();
        Exchange lead{d_rate, d_origin};
        lead.command_start_s = lead.command_end_s = d_origin / d_rate;
        open(std::move(lead));
    }

    std::span<const float> envelope() const { return {d_envelope.data(), d_size}; }
    size_t needed_position() const { return d_position - d_slicer.history(); }

    /// Adds a piece to the envelope, if there are samples for it.
    bool extend_envelope()
    {
        if (const size_t unneeded = std::min(needed_position(), d_size); unneeded > d_size / 2) {
            std::copy(&d_envelope[0] + unneeded, &d_envelope[0] + d_size, d_envelope.begin());
            d_dropped += unneeded;
            d_size -= unneeded;
            d_position -= unneeded;
        }
        const int64_t from = offset_of(d_size);
        // A block that began in the last push is taken alone, as it has to be copied.
        const size_t count = std::min<size_t>((d_history.end() - from) / d_block,
                                              d_history.is_lent(from) ? piece_length : 1);
        if (count == 0)
            return false;
        d_envelope.resize(std::max(d_envelope.size(), d_size + count));
        const std::span fresh(&d_envelope[d_size], count);
        d_size += count;
        if (!block_envelope(d_history.get(from, offset_of(d_size)).data(), d_block, fresh)) {
            // A hole would look like a pulse, so the last level is held.
            for (size_t k = d_size - count; k < d_size; ++k)
                if (!std::isfinite(d_envelope[k]))
                    d_envelope[k] = k ? d_envelope[k - 1] : 0;
            d_last_not_finite = offset_of(d_size);
        }
        return true;
    }

    /// Samples whose power is not a finite number become zero.
    Samples finite_samples(int64_t from, int64_t to, std::vector<Sample>& copy)
    {
        const Samples samples = d_history.get(from, to);
        if (from >= d_last_not_finite)
            return samples;
        copy.resize(samples.size());
        std::replace_copy_if(
            samples.begin(), samples.end(), copy.begin(),
            [](Sample sample) { return !std::isfinite(std::norm(sample)); }, Sample());
        return copy;
    }

    int64_t offset_of(double position) const
    {
        return d_origin + d_dropped * d_block + std::llround(position * d_block);
    }
    double seconds(double length) const { return length * d_block / d_rate; }

    void scan(bool final)
    {
        for (;;) {
            d_position = d_slicer.find_dip(envelope(), d_position);
            note_steady_carrier();
            if (d_open && offset_of(1.0 * d_position - 2.0 * d_slicer.history()) > d_deadline)
                close(d_deadline, closed_by::timeout);
            if (!d_slicer.can_examine(d_position, d_size))
                return;
            Dip dip = d_slicer.examine(envelope(), d_position, final);
            if (dip.kind == Dip::Kind::undecided)
                return;
            d_last_dip = offset_of(d_position);
            const size_t stride = d_slicer.stride();
            if (dip.kind == Dip::Kind::carrier_off)
                close(offset_of(dip.start), closed_by::carrier_off);
            if (dip.kind == Dip::Kind::command) {
                d_position += static_cast<size_t>(dip.end - d_position) / stride * stride;
                begin_exchange(std::move(dip));
            }
            d_position += stride;
        }
    }

    /// Noise dips all the time; a carrier goes a millisecond without.
    void note_steady_carrier()
    {
        if (!d_heard_carrier && d_position < d_size)
            // At low rates a millisecond is too few samples to rule noise out.
            d_heard_carrier = offset_of(d_position) - d_last_dip > std::max(1e-3 * d_rate, 500.0) &&
                              d_envelope[d_position - 1] > 0;
    }

    void begin_exchange(Dip command)
    {
        // The carrier's edges dwarf a tag, so windows keep clear of them.
        // Gen2's edges take up to a third of a Tari, and a filter rings on after them. A reply may
        // end three cycles before the command, though.
        double guard_s = 0.6 * seconds(command.tari);
        if (d_link.known())
            guard_s = std::min(guard_s, 4 * d_link.chip_s());
        close(offset_of(command.start) - std::llround(guard_s * d_rate) - 1, closed_by::command);

        d_heard_carrier = true;
        d_link = query_link(command.bits, seconds(command.trcal)).value_or(d_link);
        const int64_t start = offset_of(command.start);
        // The middle of the delimiter's 12.5 us, clear of both edges.
        d_noisy_delimiter = is_noisy(
            d_history.get(start + std::lround(3e-6 * d_rate), start + std::lround(10e-6 * d_rate)));
        const double first_s = offset_of(0) / d_rate;
        // The last edge has settled by then, and the earliest reply, at about 0.8 RTcal, is still
        // to come.
        open({d_rate, offset_of(command.end + 0.35 * command.rtcal), std::move(command.bits),
              first_s + seconds(command.start), first_s + seconds(command.end),
              seconds(command.rtcal), d_link});
        // From the middle of the last pulse, which lasts at most half a Tari.
        d_edge_offset = std::min(offset_of(command.end - 0.25 * command.tari) - edge_margin,
                                 d_open->start_offset);
        d_edge_offset = std::max(d_edge_offset, start);
        if (d_on_command)
            d_on_command(*d_open);
    }

    void open(Exchange exchange)
    {
        d_edge_offset = exchange.start_offset;
        d_deadline = exchange.start_offset + std::llround(longest_window_s(exchange) * d_rate);
        exchange.center_frequency = d_frequency;
        d_open = std::move(exchange);
    }

    void close(int64_t end, std::string_view cause)
    {
        if (!d_open)
            return;
        Exchange exchange = *std::exchange(d_open, std::nullopt);
        exchange.closed_by = end > d_deadline ? closed_by::timeout : cause;
        const int64_t length = std::min(end, d_deadline) - exchange.start_offset;
        Samples window;
        if (length > 0) {
            const Samples all =
                finite_samples(d_edge_offset, exchange.start_offset + length, d_mended);
            window = all.last(length);
            exchange.command_edge.resize(all.size() - length);
            volk_32fc_magnitude_32f(exchange.command_edge.data(), all.data(), all.size() - length);
        }
        if (exchange.command_bits.empty() && window.empty())
            return;
        // The first samples come before any reply.
        exchange.clipped =
            d_noisy_delimiter && hits_a_rail(window.first(std::min<size_t>(window.size(), 32)));
        d_handler(exchange, window);
    }

    const double d_rate;
    const size_t d_block; ///< samples per envelope sample
    PieSlicer d_slicer;
    const Handler d_handler;
    const CommandHandler d_on_command;
    double d_frequency = 0;

    History d_history;
    std::vector<Sample> d_mended;
    int64_t d_last_not_finite = 0;

    int64_t d_origin = 0; ///< the stream offset at which the envelope began
    std::vector<float> d_envelope;
    size_t d_dropped = 0, d_size = 0;
    size_t d_position = 0; ///< in the envelope: where the search for a dip goes on

    Link d_link;
    std::optional<Exchange> d_open;
    int64_t d_edge_offset = 0, d_deadline = 0, d_last_dip = 0;
    bool d_heard_carrier = false, d_noisy_delimiter = false;
};

Gate::Gate(double sample_rate, Handler handler, CommandHandler on_command)
{
    validate_sample_rate(sample_rate);
    d_impl = std::make_unique<Impl>(sample_rate, std::move(handler), std::move(on_command));
}

Gate::~Gate() = default;

void Gate::push(Samples samples)
{
    d_impl->push(samples);
}

void Gate::flush()
{
    d_impl->flush();
}

void Gate::set_frequency(double hz)
{
    d_impl->set_frequency(hz);
}

Samples Gate::open_window(int64_t start, int64_t end)
{
    return d_impl->open_window(start, end);
}

bool Gate::heard_carrier() const
{
    return d_impl->heard_carrier();
}

} // namespace rfprint
