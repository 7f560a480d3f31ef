# SPDX-License-Identifier: GPL-3.0-or-later
"""What a radio meets that only listens: phase noise, triggered captures, and a guessed rate."""

import numpy as np
import pytest

from helpers import of_type, reasons, trace
from rfprint.recording import Recording
from rfprint.tags.decode import Decoding
from synth import EPC, Air, Link, hex_bits, legal_link, standard_recording, with_phase_noise

LINKS = [legal_link(80e3), legal_link(250e3, 4)]


def why_no_epc(samples, rate=2e6, all=False):
    decoding = Decoding(Recording.from_array(samples, rate))
    assert not of_type(list(decoding.events(all)), "epc", "epc")
    return decoding.why_no_epc()


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("rms_rad", [0.01, 0.03, 0.1])
def test_under_phase_noise_the_default_reads_what_the_magnitude_does(link, rms_rad):
    samples = standard_recording(100, 20, link=link)[0]
    samples = with_phase_noise(samples, 2e6, rms_rad, 0.7 * link.blf)
    default, magnitude = (trace(samples, magnitude=choice) for choice in (False, True))
    for kind in ("epc", "rn16"):
        assert len(of_type(default, kind, kind)) >= len(of_type(magnitude, kind, kind)) - 1 > 60
    assert reasons(default)["collision"] <= 1


@pytest.mark.parametrize("link", LINKS)
def test_phase_noise_leaves_snr_strength_and_phase_true(link):
    air, channel = Air(link=link), 0.02 * np.exp(0.7j)
    for _ in range(20):
        air.round(channel=channel)
    samples = with_phase_noise(air.render(30, leak=2j), 2e6, 0.008, 0.7 * link.blf)
    default, magnitude = (trace(samples, all=False, magnitude=choice) for choice in (False, True))
    assert len(default) == len(magnitude) == 20

    def median(events, key):
        return np.median(of_type(events, "epc", key))

    assert median(default, "snr_db") > median(magnitude, "snr_db") - 0.3
    assert median(default, "rssi_db") == pytest.approx(20 * np.log10(0.02), abs=0.5)
    assert median(default, "phase_rad") == pytest.approx(np.angle(2j * channel), abs=0.08)


def test_a_collision_still_shows_under_phase_noise():
    air = Air(link=LINKS[0])
    for _ in range(10):
        air.round(channel=0.02)
        air.command(air.link.query())
        air.reply(hex_bits("1234"), clock=0.02, channel=0.02)
        air.reply(hex_bits("F0A5"), clock=-0.01, channel=0.018 + 0.01j)
    assert reasons(trace(with_phase_noise(air.render(30), 2e6, 0.02))) == {"collision": 10}


@pytest.mark.parametrize("rate, link", [(2e6, LINKS[0]), (10e6, LINKS[1])])
@pytest.mark.parametrize("lead_us", [-1, 0, 3, 15, 30])
def test_a_capture_that_was_triggered_by_the_query(rate, link, lead_us):
    air = Air(rate, link)
    air.round()
    events = trace(air.render(20)[round((300 - lead_us) * 1e-6 * rate) :], rate)
    assert [event.get("name", event["type"]) for event in events] == ["Query", "rn16", "ACK", "epc"]
    assert events[0]["time_s"] == pytest.approx(max(lead_us, 0) * 1e-6, abs=1e-6)
    assert events[-1]["epc"] == EPC
    assert events[-1]["time_s"] == pytest.approx(
        air.truth[0]["time_s"] - (300 - lead_us) * 1e-6, abs=2e-6
    )


@pytest.mark.parametrize("link", [Link(miller=2), Link(40e3, 4, True), legal_link(60e3)])
def test_a_strong_tag_is_not_taken_for_a_command(link):
    air = Air(link=link, depth=0.8)
    for _ in range(100):
        channel = 0.3 * np.exp(2j * np.pi * air.rng.random())
        air.round(air.rng.bytes(12).hex(), channel=channel, clock=air.rng.uniform(-0.04, 0.04))
    events = trace(air.render(2))
    assert of_type(events, "command", "name") == ["Query", "ACK"] * 100
    assert len(of_type(events, "epc", "epc")) == 100


@pytest.mark.parametrize("all", [False, True])
@pytest.mark.parametrize("empty_slots", [0, 5])
def test_a_reader_that_sends_no_ack_is_blamed(all, empty_slots):
    air = Air()
    for _ in range(3):
        air.command(air.link.query())
        air.reply(hex_bits("1234"))
        for _ in range(empty_slots):
            air.command("0000")
            air.wait(1.2e-3)
    air.command(air.link.query())
    assert "tags answer, but the reader never acknowledges" in why_no_epc(air.render(20), all=all)


@pytest.mark.parametrize("true_rate, given", [(2e6, 8e6), (8e6, 2e6), (2.4e6, 25e6), (1e6, 48e3)])
def test_a_wrong_rate_is_named_with_the_likely_one(true_rate, given):
    samples = standard_recording(5, 20, rate=true_rate, link=LINKS[0])[0]
    likely = why_no_epc(samples, given).split("would fit about ")[1].split()[0]
    assert float(likely) * 1e6 == pytest.approx(true_rate, rel=0.05)


def test_noise_suggests_no_rate():
    noise = np.random.default_rng(0).standard_normal(400_000, dtype="f4").view("c8")
    assert "would fit" not in why_no_epc(noise) + why_no_epc(noise + 5)
