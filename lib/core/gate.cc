#include <rfprint/core/gate.h>

#include "kernels.h"
#include "pie.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace rfprint
{
namespace
{

constexpr size_t piece_samples = 8192; // worked on while still in the cache
constexpr double longest_write_s = 20e-3;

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
    return nominal_s / (1 - widest_clock_error) + (delayed ? longest_write_s : 0);
}

/// A clipped carrier keeps hitting one value, though noise shows in the delimiter below it.
bool is_clipped(Samples carrier, Samples delimiter)
{
    const auto hits_a_rail = [&](auto part) {
        float rail = 0;
        size_t hits = 0, changes = 0;
        for (Sample sample : carrier)
            rail = std::max(rail, std::abs(part(sample)));
        for (Sample sample : carrier)
            hits += std::abs(part(sample)) == rail;
        for (size_t i = 1; i < delimiter.size(); ++i)
            changes += part(delimiter[i]) != part(delimiter[i - 1]);
        return rail > 0 && hits >= 4 && 3 * hits > carrier.size() && 4 * changes > 3 * delimiter.size();
    };
    return hits_a_rail([](Sample sample) { return sample.real(); }) ||
           hits_a_rail([](Sample sample) { return sample.imag(); });
}

} // namespace

class Gate::Impl
{
public:
    Impl(double sample_rate, Handler handler)
        : d_rate(sample_rate), d_block(std::max<size_t>(1, sample_rate * 1e-6)),
          d_slicer(sample_rate / d_block), d_handler(std::move(handler))
    {
        restart();
    }

    void push(Samples piece)
    {
        drop_old_samples();
        d_samples.insert(d_samples.end(), piece.begin(), piece.end());
        extend_envelope();
        scan(false);
    }

    void flush()
    {
        scan(true);
        close(d_first + d_envelope.size() * d_block, closed_by::end_of_stream);
        d_first += d_samples.size();
        d_samples.clear();
        d_envelope.clear();
        restart();
    }

    bool heard_carrier() const { return d_heard_carrier; }

private:
    /// A stream may begin between a command and its reply, so a window is open from the start.
    void restart()
    {
        d_position = d_slicer.history() / d_slicer.stride() * d_slicer.stride();
        d_last_dip = d_first;
        Exchange lead{d_rate, d_first};
        lead.command_start_s = lead.command_end_s = d_first / d_rate;
        open(std::move(lead));
    }

    void drop_old_samples()
    {
        size_t unneeded = std::min(d_position - std::min(d_position, d_slicer.history()),
                                   d_envelope.size());
        if (d_open)
            unneeded = std::min<size_t>(unneeded, (d_open->start_offset - d_first) / d_block);
        // Moving what is kept must cost little beside what is dropped.
        if (unneeded * d_block < piece_samples || unneeded < 4 * (d_envelope.size() - unneeded))
            return;
        d_samples.erase(d_samples.begin(), d_samples.begin() + unneeded * d_block);
        d_envelope.erase(d_envelope.begin(), d_envelope.begin() + unneeded);
        d_first += unneeded * d_block;
        d_position -= unneeded;
    }

    void extend_envelope()
    {
        const size_t known = d_envelope.size();
        d_envelope.resize(d_samples.size() / d_block);
        const auto fresh = std::span(d_envelope).subspan(known);
        Sample* samples = d_samples.data() + known * d_block;
        if (block_envelope(samples, d_block, fresh))
            return;
        for (size_t k = 0; k < fresh.size(); ++k)
            if (!std::isfinite(fresh[k])) {
                fresh[k] = 0;
                std::fill_n(samples + k * d_block, d_block, Sample());
            }
    }

    int64_t offset_of(double position) const { return d_first + std::llround(position * d_block); }
    double seconds(double length) const { return length * d_block / d_rate; }

    void scan(bool final)
    {
        for (;;) {
            d_position = d_slicer.find_dip(d_envelope, d_position);
            note_steady_carrier();
            if (d_open && offset_of(1.0 * d_position - 2.0 * d_slicer.history()) > d_deadline)
                close(d_deadline, closed_by::timeout);
            if (!d_slicer.can_examine(d_position, d_envelope.size()))
                return;
            Dip dip = d_slicer.examine(d_envelope, d_position, final);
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
        if (!d_heard_carrier && d_position < d_envelope.size())
            d_heard_carrier = offset_of(d_position) - d_last_dip > std::max(1e-3 * d_rate, 500.0) &&
                              d_envelope[d_position - 1] > 0;
    }

    void begin_exchange(Dip command)
    {
        // The carrier's edges dwarf a tag, so windows keep clear of them.
        double guard_s = 0.6 * seconds(command.tari);
        if (d_link.known())
            guard_s = std::min(guard_s, 4 * d_link.chip_s());
        close(offset_of(command.start) - std::llround(guard_s * d_rate) - 1, closed_by::command);

        d_heard_carrier = true;
        d_link = query_link(command.bits, seconds(command.trcal)).value_or(d_link);
        const double first_s = d_first / d_rate;
        const Sample* delimiter = &d_samples[offset_of(command.start) - d_first];
        d_delimiter.assign(delimiter + std::lround(3e-6 * d_rate),
                           delimiter + std::lround(10e-6 * d_rate));
        open({d_rate, offset_of(command.end + 0.35 * command.rtcal), std::move(command.bits),
              first_s + seconds(command.start), first_s + seconds(command.end),
              seconds(command.rtcal), d_link});
    }

    void open(Exchange exchange)
    {
        d_deadline = exchange.start_offset + std::llround(longest_window_s(exchange) * d_rate);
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
        if (length > 0)
            window = Samples(d_samples).subspan(exchange.start_offset - d_first, length);
        if (exchange.command_bits.empty() && window.empty())
            return;
        exchange.clipped = is_clipped(window.first(std::min<size_t>(window.size(), 32)), d_delimiter);
        d_handler(exchange, window);
    }

    const double d_rate;
    const size_t d_block; ///< samples per envelope sample
    const PieSlicer d_slicer;
    const Handler d_handler;

    int64_t d_first = 0; ///< stream offset of the first sample kept
    std::vector<Sample> d_samples, d_delimiter;
    std::vector<float> d_envelope;
    size_t d_position = 0; ///< in the envelope: where the search for a dip goes on

    Link d_link;
    std::optional<Exchange> d_open;
    int64_t d_deadline = 0, d_last_dip = 0;
    bool d_heard_carrier = false;
};

Gate::Gate(double sample_rate, Handler handler)
{
    validate_sample_rate(sample_rate);
    d_impl = std::make_unique<Impl>(sample_rate, std::move(handler));
}

Gate::~Gate() = default;

void Gate::push(Samples samples)
{
    for (size_t done = 0; done < samples.size(); done += piece_samples)
        d_impl->push(samples.subspan(done, std::min(piece_samples, samples.size() - done)));
}

void Gate::flush()
{
    d_impl->flush();
}

bool Gate::heard_carrier() const
{
    return d_impl->heard_carrier();
}

} // namespace rfprint
