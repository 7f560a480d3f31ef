// SPDX-License-Identifier: GPL-3.0-or-later
#include <rfprint/sim/radio.h>

#include <algorithm>

namespace rfprint::sim
{

void TimedRadio::set_controls(int64_t now, const Controls& controls)
{
    d_changes.emplace_back(now + one_way(), controls);
}

void TimedRadio::transmit(int64_t now, Samples samples)
{
    if (const int64_t arrival = now + one_way() - d_received;
        !samples.empty() && arrival > std::ssize(d_queue)) {
        d_queue.resize(arrival);
        ++d_underflows;
    }
    d_queue.insert(d_queue.end(), samples.begin(), samples.end());
}

void TimedRadio::skip_to(int64_t position)
{
    std::vector<Sample> lost(4096);
    while (d_received < position)
        run_air(std::span(lost).first(std::min(std::ssize(lost), position - d_received)));
}

TimedRadio::Reception TimedRadio::receive(int64_t now, std::span<Sample> samples)
{
    const int64_t arrived = now - one_way();
    const bool overflow =
        arrived - d_received > d_spec.buffer_s * d_air->sample_rate() + d_spec.frame;
    if (overflow)
        skip_to(arrived - d_spec.frame);
    const int64_t whole = std::max<int64_t>(arrived - d_received, 0) / d_spec.frame * d_spec.frame;
    const Reception reception{std::min<size_t>(whole, samples.size()), d_received, overflow};
    run_air(samples.first(reception.count));
    return reception;
}

void TimedRadio::run_air(std::span<Sample> received)
{
    while (!received.empty()) {
        for (; !d_changes.empty() && d_changes.front().first <= d_received; d_changes.pop_front()) {
            d_controls = d_changes.front().second;
            d_air->tune(d_controls.transmit_hz);
        }
        const size_t count =
            d_changes.empty()
                ? received.size()
                : std::min<size_t>(received.size(), d_changes.front().first - d_received);
        const size_t queued = std::min(count, d_queue.size());
        d_sent.assign(count, 0);
        std::transform(d_queue.begin(), d_queue.begin() + queued, d_sent.begin(),
                       [&](Sample sample) { return sample * d_controls.transmit_gain; });
        d_queue.erase(d_queue.begin(), d_queue.begin() + queued);
        d_air->process(d_sent, received);

        const float gain =
            d_controls.transmit_hz == d_controls.receive_hz ? d_controls.receive_gain : 0;
        if (gain != 1)
            for (float& part : std::span(reinterpret_cast<float*>(received.data()), 2 * count))
                part = std::clamp(part * gain, -1.0f, 1.0f);
        d_received += count;
        received = received.subspan(count);
    }
}

} // namespace rfprint::sim
