// SPDX-License-Identifier: GPL-3.0-or-later
#include "link_driver.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace rfprint
{
namespace
{

constexpr double infinity = std::numeric_limits<double>::infinity();
/// Four times the carrier's ramp, so that no dwell runs over and no pause falls short.
constexpr double carrier_ramp_margin_s = 0.2e-3;
/// From asking for a retune to queueing the carrier. A radio's block holds back later samples
/// until it has retuned, so this need cover only the synthesiser's settling.
constexpr double settling_s = 5e-3;
/// A receiver that never goes quiet, as one with a large DC offset, is not waited for beyond this.
constexpr double longest_drain_s = 0.3;
/// Without carrier, to reset the tags. Gen2 asks for at least 1 ms.
constexpr double reset_s = 3e-3;
/// A command is on time within this, and the gate has reported it this long after its last symbol.
constexpr double on_time_s = 4e-6, hearing_s = 100e-6;
/// Commands in a row that go unheard before the loop is measured anew. One or two may be noise.
constexpr int most_misses = 3;
/// Leaves plain carrier between two soundings, which take about 2 ms each.
constexpr double sounding_period_s = 4e-3;
/// Past the end of any TID, so that no tag matches a sounding.
constexpr uint32_t first_sounding_pointer = 0x3F00;
/// A long reply's end is known less well than a short one's, so mid-way through T2 is safer.
constexpr double middle_t2_cycles = 11;

} // namespace

LinkDriver::LinkDriver(const ReaderSettings& settings, Procedure& procedure,
                       std::function<void(double)> tune)
    : d_settings(settings), d_rate(settings.sample_rate), d_procedure(procedure),
      d_tune(std::move(tune)), d_gate(
                                   d_rate,
                                   [this](const Exchange&, Samples window) {
                                       if (d_listening)
                                           finish(d_listener.answer(window));
                                   },
                                   [this](const Exchange& exchange) { heard(exchange); }),
      d_transmitter(d_rate), d_on_at(samples(settings.off_s))
{
}

void LinkDriver::process(Samples received, std::vector<Sample>& transmit)
{
    const auto began = std::chrono::steady_clock::now();
    const int64_t acks = d_counts.acks;
    d_now += received.size();
    d_gate.push(received);
    // Only the newest samples tell whether the carrier has just gone, and a few are enough for
    // that.
    if (const Samples last = received.last(std::min<size_t>(received.size(), 16)); !last.empty()) {
        d_power = 0;
        for (Sample sample : last)
            d_power += std::norm(sample) / last.size();
        d_carrier_power = std::max(d_carrier_power, d_power);
    }
    if (d_listening && d_listener.is_complete(d_now))
        finish(d_listener.answer());
    notice_misses();

    while (d_transmitter.end() < due_position())
        plan(due_position());
    // Whatever is certain goes out at once, so that the radio can run dry only near a decision.
    if (d_may_hurry && d_listening && d_flights.empty() && d_carrier == Carrier::on &&
        d_listener.knows_length())
        d_transmitter.hold_until(std::min(position_at(d_listener.t2_after_s(0)), d_dwell_end));
    d_transmitter.send(transmit);
    if (d_counts.acks != acks)
        d_processing.add(
            std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began)
                .count());
}

void LinkDriver::note_gap()
{
    ++d_counts.gaps;
    lose_track();
    d_stall_expected = true;
    d_gate.flush();
}

void LinkDriver::configure(const ReaderSettings& settings)
{
    const ReaderSettings before = std::exchange(d_settings, settings);
    if (d_carrier != Carrier::on)
        return;
    if (settings.channels_hz != before.channels_hz || settings.dwell_s != before.dwell_s)
        d_dwell_end = d_transmitter.end();
    else if (settings.amplitude != before.amplitude)
        power_up();
}

void LinkDriver::report(ReaderStatus& status) const
{
    status.acks = d_counts.acks;
    status.late_acks = d_counts.late_acks;
    status.missed_commands = d_counts.missed_commands;
    status.gaps = d_counts.gaps;
    status.latency_corrections = d_counts.latency_corrections;
    status.latency_us = 1e6 * d_latency.target_s();
    status.round_trip_us = d_steady_at ? 1e6 * d_latency.round_trip_s() : 0;
    status.turnaround_p50_us = d_turnaround.percentile(50);
    status.turnaround_p99_us = d_turnaround.percentile(99);
    status.processing_p50_us = d_processing.percentile(50);
    status.processing_p99_us = d_processing.percentile(99);
}

/// Decides some more of the waveform, if only that the carrier stays as it is.
void LinkDriver::plan(int64_t until)
{
    if (d_bits_to_echo)
        return echo_bit(until);
    if (d_carrier != Carrier::on)
        return plan_pause(until);
    const int64_t at = d_transmitter.end();
    if (at >= d_dwell_end)
        return switch_off();
    until = std::min(until, d_dwell_end);
    if (const std::optional<int64_t> position = hurry_position())
        return at < *position ? d_transmitter.hold_until(std::min(until, *position)) : hurry();
    if (at < d_free_at)
        return d_transmitter.hold_until(std::min(until, d_free_at));
    if (d_sounding || std::exchange(d_last_sounding_due, false))
        return sound();
    if (d_waiting.empty() && !take_steps())
        return d_transmitter.hold_until(until);
    // A new amplitude, or the end of the dwell, may have come with the steps.
    if (d_transmitter.end() == at && at >= d_free_at) {
        Step step = std::move(d_waiting.front());
        d_waiting.pop_front();
        send(std::move(step));
    }
}

void LinkDriver::plan_pause(int64_t until)
{
    const int64_t at = d_transmitter.end();
    if (d_carrier == Carrier::draining) {
        // Retuning with carrier still queued in the radio would sweep it across the band.
        const double since_s = (d_now - d_shift - d_off_at) / d_rate;
        // The carrier counts as gone at half its amplitude.
        const bool gone =
            (!d_sounding && d_power <= d_carrier_power / 4) || since_s > longest_drain_s;
        if (d_dwells > 0 && !(since_s > carrier_ramp_margin_s && gone))
            return d_transmitter.hold_until(until);
        if (d_dwells > 0)
            d_on_at = std::max(d_on_at, at + samples(std::min(settling_s, d_settings.off_s)));
        d_channel_hz = d_settings.channels_hz[d_dwells++ % d_settings.channels_hz.size()];
        d_tune(d_channel_hz);
        d_carrier = Carrier::tuned;
    }
    if (at < d_on_at)
        return d_transmitter.hold_until(std::min(until, d_on_at));
    d_carrier = Carrier::on;
    d_carrier_power = 0;
    d_dwell_end = d_settings.dwell_s > 0 ? at + samples(d_settings.dwell_s - carrier_ramp_margin_s)
                                         : INT64_MAX / 2;
    // A retune stalls the stream. Only a short lead leaves that to be measured.
    if (d_latency.allows_acks()) {
        d_sounding = d_stall_expected = true;
        d_first_sounding = d_soundings;
    }
    power_up();
}

void LinkDriver::switch_off()
{
    d_transmitter.set_carrier(0);
    d_off_at = d_transmitter.end();
    d_on_at = d_off_at + samples(d_settings.off_s + carrier_ramp_margin_s);
    d_carrier = Carrier::draining;
    for (Step& step : std::exchange(d_waiting, {}))
        if (step.then)
            step.then({});
    d_procedure.restart();
}

void LinkDriver::power_up()
{
    d_transmitter.set_carrier(d_settings.amplitude);
    d_free_at = std::max(d_free_at, d_transmitter.end() + samples(power_up_s));
}

/// Where the next command must start, if the reply that is coming in will not be known by then.
std::optional<int64_t> LinkDriver::hurry_position()
{
    if (!d_may_hurry || !d_listening || !d_flights.empty())
        return std::nullopt;
    const double latest_s = d_listener.t2_after_s(latest_t2_cycles);
    if (d_listener.kind() == ReplyKind::rn16)
        return position_at(latest_s);
    if (!d_listener.has_seen_reply() || d_listener.complete_s() + d_latency.target_s() < latest_s)
        return std::nullopt;
    return position_at(d_listener.t2_after_s(middle_t2_cycles));
}

void LinkDriver::hurry()
{
    const bool answering = d_listener.may_be_answering(d_now);
    // Having seen the tag, we may know that it leaves more time.
    if (answering && hurry_position() > d_transmitter.end())
        return;
    d_may_hurry = false;
    if (!answering)
        return;
    d_free_at = d_transmitter.end();
    d_listening->hurry(d_listening->command);
}

bool LinkDriver::take_steps()
{
    const double left_s = (d_dwell_end - d_transmitter.end()) / d_rate;
    Steps steps = d_procedure.next(
        {now_s(), left_s, d_latency.target_s(), d_flights.empty() && !d_listening});
    std::ranges::move(steps, std::back_inserter(d_waiting));
    return !steps.empty();
}

void LinkDriver::send(Step step)
{
    if (d_transmitter.end() + samples(step.command.empty() ? reset_s : command_s(step)) >=
        d_dwell_end) {
        d_waiting.push_front(std::move(step));
        d_free_at = d_dwell_end;
        return;
    }
    if (step.command.empty()) {
        d_transmitter.set_carrier(0);
        d_transmitter.hold_until(d_transmitter.end() + samples(reset_s));
        return power_up();
    }
    d_counts.acks += gen2::fit<gen2::Ack>(step.command).has_value();
    d_slack_s = step.slack_s;
    d_bits_to_echo = step.echoes ? 16 : 0;
    d_transmitter.begin_command(BitView(step.command).first(step.command.size() - d_bits_to_echo),
                                step.signalling);
    d_free_at = d_transmitter.last_edge() + samples(reply_allowance_s(step));
    const double last_edge = step.echoes ? infinity : d_transmitter.last_edge();
    d_flights.push_back({std::move(step), last_edge});
}

void LinkDriver::echo_bit(int64_t until)
{
    if (d_transmitter.end() < d_transmitter.next_bit_due())
        return d_transmitter.hold_until(std::min(until, d_transmitter.next_bit_due()));
    Flight& flight = d_flights.back();
    const int index = 16 - d_bits_to_echo;
    const bool bit = d_listener.early_bit(index, d_now);
    flight.step.command.end()[index - 16] = bit;
    d_transmitter.add_bit(bit);
    if (--d_bits_to_echo == 0) {
        flight.last_edge = d_transmitter.last_edge();
        d_free_at = flight.last_edge + samples(reply_allowance_s(flight.step));
    }
}

/// A Select that matches no tag and changes no flag. Its number tells which one was heard.
void LinkDriver::sound()
{
    const uint32_t number = d_soundings % d_sounding_edges.size();
    const Step step{gen2::encode(gen2::Select{.action = gen2::Select::set_else_keep,
                                              .bank = gen2::tid_bank,
                                              .pointer = first_sounding_pointer + number,
                                              .mask = Bits{0}}),
                    Signalling::of(d_settings)};
    if (d_transmitter.end() + samples(command_s(step)) >= d_dwell_end) {
        d_free_at = d_dwell_end;
        return;
    }
    ++d_soundings;
    d_slack_s = 0;
    d_transmitter.begin_command(step.command, step.signalling);
    d_sounding_edges[number] = d_transmitter.last_edge();
    d_free_at = d_transmitter.last_edge() +
                samples(d_sounding ? sounding_period_s : reply_allowance_s(step));
}

bool LinkDriver::heard_sounding(const Exchange& exchange)
{
    const auto select = gen2::parse<gen2::Select>(exchange.command_bits);
    const bool ours = select && select->action == gen2::Select::set_else_keep;
    const size_t number = ours ? select->pointer - first_sounding_pointer : SIZE_MAX;
    const size_t count = d_sounding_edges.size();
    // One from before the present doubt may have been overtaken by what caused it.
    if (number >= count || (d_soundings - 1 - number) % count >= d_soundings - d_first_sounding)
        return false;
    const double shift = exchange.command_end_s * d_rate - d_sounding_edges[number];
    const double dry = shift - std::exchange(d_shift, shift);
    // Those that were sent before the first was heard bring the shift up to date.
    if (!d_sounding)
        return true;
    if (std::abs(dry) > samples(on_time_s) + 1)
        ++d_counts.latency_corrections;
    if (dry > samples(on_time_s) + 1 && !d_stall_expected) {
        d_latency.note_dry(dry / d_rate);
        d_dwell_end -= dry; // the region's clock ran on
    }
    d_sounding = d_stall_expected = false;
    // The radio may have run dry again before the lead grew, and a long loop is slow to tell.
    d_last_sounding_due = !d_latency.allows_acks();
    d_steady_at = d_now + std::max(dry, 0.0);
    const double last_edge = d_sounding_edges[(d_soundings - 1) % count];
    d_free_at = last_edge + samples(2 * Signalling::of(d_settings).rtcal_s());
    if (d_last_sounding_due)
        d_free_at = std::max(d_free_at, d_transmitter.end() + samples(power_up_s));
    return true;
}

void LinkDriver::heard(const Exchange& exchange)
{
    if (heard_sounding(exchange) || d_sounding)
        return;
    const double last_edge = exchange.command_end_s * d_rate - d_shift;
    const auto flight = std::ranges::find_if(d_flights, [&](const Flight& sent) {
        return std::abs(sent.last_edge - last_edge) <= samples(on_time_s) + 1 &&
               sent.step.command == exchange.command_bits;
    });
    if (flight == d_flights.end())
        return;
    for (auto missed = flight - d_flights.begin(); missed > 0; --missed, ++d_counts.missed_commands)
        drop_flight();
    // Where a radio's two converters have clocks of their own, the shift creeps.
    d_shift += (last_edge - d_flights.front().last_edge) / 4;
    d_listening = std::move(d_flights.front().step);
    d_flights.pop_front();
    d_misses = 0;
    d_may_hurry = bool(d_listening->hurry);
    if (d_now > d_steady_at)
        d_latency.note_steady((d_now - std::exchange(d_steady_at, d_now)) / d_rate);

    if (gen2::fit<gen2::Ack>(exchange.command_bits)) {
        const double t2_s = exchange.command_start_s - d_listener.reply_end_s();
        d_turnaround.add(1e6 * t2_s);
        d_counts.late_acks += t2_s > longest_t2_cycles / d_listening->signalling.link.blf_hz;
    }
    d_listener.begin(exchange, *d_listening);
}

void LinkDriver::finish(Answer answer)
{
    const Step step = *std::exchange(d_listening, std::nullopt);
    // The reply is over, so the next command need not wait as long as the slowest one would take.
    if (d_flights.empty() && !d_sounding && d_listener.kind() != ReplyKind::none)
        d_free_at =
            std::min(d_free_at, position_at(d_listener.reply_end_s() +
                                            shortest_t2_cycles / step.signalling.link.blf_hz));
    answer.channel_hz = d_channel_hz;
    if (step.then)
        step.then(answer);
}

void LinkDriver::notice_misses()
{
    while (!d_flights.empty()) {
        const Flight& flight = d_flights.front();
        if (d_now <
            flight.last_edge + d_shift + samples(hearing_s + flight.step.signalling.rtcal_s()))
            return;
        ++d_counts.missed_commands;
        // A later command that comes on time would show that only our hearing failed.
        if (d_flights.size() == 1 || ++d_misses == most_misses)
            return lose_track();
        drop_flight();
    }
}

void LinkDriver::drop_flight()
{
    const Step step = std::move(d_flights.front().step);
    d_flights.pop_front();
    if (step.then)
        step.then({});
}

/// The way back from any fault: the shift is unknown, and so is the tags' state.
void LinkDriver::lose_track()
{
    if (d_listening)
        d_flights.push_front({*std::exchange(d_listening, std::nullopt)});
    for (Step& step : std::exchange(d_waiting, {}))
        d_flights.push_back({std::move(step)});
    d_bits_to_echo = d_misses = 0;
    while (!d_flights.empty())
        drop_flight();
    d_procedure.restart();
    d_sounding = true;
    d_first_sounding = d_soundings;
    d_free_at = d_transmitter.end() + samples(power_up_s);
}

} // namespace rfprint
