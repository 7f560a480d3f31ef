# SPDX-License-Identifier: GPL-3.0-or-later
"""Scripted Gen2 traffic in plain NumPy, for the receiver's tests and benchmarks.

It shares no code with the product or its simulated bench, so that the two check each other.
"""

import binascii
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

EPC = "300833B2DDD9014000000000"


def bits_of(value, width):
    return format(value, f"0{width}b") if width else ""


def hex_bits(text):
    return "".join(bits_of(int(digit, 16), 4) for digit in text)


def with_crc16(bits):
    # The preset is the same as inverting the first 16 bits, after which leading zeros are free.
    value = int(bits, 2) ^ (0xFFFF << (len(bits) - 16))
    crc = binascii.crc_hqx(value.to_bytes((len(bits) + 7) // 8, "big"), 0)
    return bits + bits_of(crc ^ 0xFFFF, 16)


def with_crc5(bits):
    value = (int(bits, 2) << 5) ^ (0b01001 << len(bits))
    for shift in range(len(bits) - 1, -1, -1):
        if value >> (shift + 5) & 1:
            value ^= 0b101001 << shift
    return bits + bits_of(value, 5)


def epc_reply(epc, xpc=""):
    pc = (len(epc + xpc) // 4) << 11 | (0x200 if xpc else 0)
    return with_crc16(bits_of(pc, 16) + hex_bits(xpc + epc))


def fm0_chips(bits, pilot):
    chips = [1, 0] * 12 * pilot + [1, 1, 0, 1, 0, 0, 1, 0, 0, 0, 1, 1]
    for bit in bits + "1":
        first = 1 - chips[-1]
        chips += [first, first if bit == "1" else 1 - first]
    return np.array(chips)


def miller_chips(bits, cycles, pilot):
    halves, previous = [1] * (32 if pilot else 8), "1"
    for bit in "010111" + bits + "1":
        first = halves[-1] ^ (previous == bit == "0")
        halves += [first, first ^ (bit == "1")]
        previous = bit
    return np.repeat(halves, cycles) ^ np.tile([0, 1], len(halves) * cycles // 2)


@dataclass
class Link:
    blf: float = 40e3
    miller: int = 1
    pilot: bool = False
    tari: float = 24e-6
    one: float = 2.0  # data-1, in Tari
    pulse: float = 0.5  # in Tari
    divide: float = 8

    @property
    def rtcal(self):
        return self.tari * (1 + self.one)

    def query(self, q=0):
        mode = bits_of(self.miller.bit_length() - 1, 2)
        return with_crc5(f"1000{int(self.divide != 8)}{mode}{int(self.pilot)}00000{bits_of(q, 4)}")


def legal_link(blf, miller=1, pilot=False):
    """A link at this BLF whose TRcal lies inside the standard's limits."""
    divide = 8 if blf < 200e3 else 64 / 3
    tari = min(max(divide / blf / 6, 6.25e-6), 25e-6) if blf > 40e3 else 24e-6
    return Link(blf, miller, pilot, tari, divide=divide)


def noise_for(ebn0_db, count, rate, link, rng):
    """For a state difference of 2 % of a carrier of amplitude 1."""
    n0 = 0.01**2 * rate * link.miller / link.blf / 10 ** (ebn0_db / 10)
    return np.float32(np.sqrt(n0 / 2)) * rng.standard_normal(2 * count, dtype="f4").view("c8")


class Air:
    """Lays commands and replies along a time line, then samples it."""

    def __init__(self, rate=2e6, link=None, seed=0, depth=1.0, phase_reversal=False, rise_s=0.0):
        self.rate, self.link, self.rng = rate, link or Link(), np.random.default_rng(seed)
        self.depth, self.phase_reversal, self.rise_s = depth, phase_reversal, rise_s
        self.now = 300e-6
        self.lows, self.gaps, self.replies, self.truth = [], [], [], []
        self.command_end = self.now

    def wait(self, seconds):
        self.now += seconds

    def carrier_gap(self, seconds):
        self.gaps.append((self.now, self.now + seconds))
        self.now += seconds

    def command(self, bits):
        link = self.link
        self.lows.append((self.now, self.now + 12.5e-6))
        self.now += 12.5e-6
        symbols = [link.tari, link.rtcal] + [link.divide / link.blf] * bits.startswith("1000")
        for length in symbols + [link.tari * (link.one if bit == "1" else 1) for bit in bits]:
            self.now += length
            self.lows.append((self.now - max(link.pulse * link.tari, 2e-6), self.now))
        self.command_end = self.now
        self.now += 2 * link.rtcal

    def reply(self, bits, clock=0.0, drift=0.0, channel=None, delay=None, pilot=None, t2=12):
        """Answers the last command. `channel` is the state difference over the leak."""
        link = self.link
        pilot = link.pilot if pilot is None else pilot
        chips = (
            fm0_chips(bits, pilot) if link.miller == 1 else miller_chips(bits, link.miller, pilot)
        )
        speed = link.blf * (1 + clock) * (1 + drift * np.linspace(-0.5, 0.5, len(chips)))
        if delay is None:
            delay = max(link.rtcal, 10 / link.blf) / (1 + clock) + self.rng.uniform(-2e-6, 2e-6)
        edges = self.command_end + delay + np.r_[0, np.cumsum(0.5 / speed)]
        if channel is None:
            channel = 0.02 * np.exp(2j * np.pi * self.rng.random())
        self.replies.append((edges, chips, channel))
        self.now = max(self.now, edges[-1] + t2 / link.blf)
        return {"time_s": edges[0], "blf_hz": speed.mean(), "channel": channel}

    def round(self, epc=EPC, xpc="", query=True, **tag):
        tag.setdefault("channel", 0.02 * np.exp(2j * np.pi * self.rng.random()))
        rn16 = bits_of(self.rng.integers(1 << 16), 16)
        self.command(self.link.query() if query else "0000")
        self.reply(rn16, **tag)
        self.command("01" + rn16)
        truth = self.reply(epc_reply(epc, xpc), **tag)
        self.truth.append(truth | {"epc": epc, "rn16": f"{int(rn16, 2):04X}"})

    def _sampled(self, edges, levels):
        """The mean over each sample of a signal that is `levels` between `edges`, else zero."""
        positions = np.asarray(edges) * self.rate
        first, last = int(positions[0]), int(positions[-1]) + 1
        area = np.r_[0, np.cumsum(np.diff(positions) * levels)]
        return first, np.diff(np.interp(np.arange(first, last + 1), positions, area))

    def render(self, ebn0_db=None, leak=1.0, offset_hz=0.0):
        """Eb/N0 is for a state difference of 2 % of the leak."""
        count = int((self.now + 100e-6) * self.rate) + 2
        carrier, tag = np.ones(count, "f4"), np.ones(count, "c8")
        if self.lows and self.phase_reversal:
            ramp = max(self.link.pulse * self.link.tari, 2e-6) / 2
            knots = np.ravel([(a - ramp, a + ramp, b - ramp, b + ramp) for a, b in self.lows])
            signs = np.ravel([(s, 0, 0, -s) for s in (-1.0) ** np.arange(len(self.lows))])
            times = (np.arange(count) + 0.5) / self.rate
            carrier[:] = np.interp(times, np.maximum.accumulate(knots), signs)
        elif self.lows:
            first, low = self._sampled(
                np.ravel(self.lows), 1 - np.arange(2 * len(self.lows) - 1) % 2
            )
            carrier[first : first + len(low)] -= self.depth * low
        for start, end in self.gaps:
            carrier[int(start * self.rate) : int(end * self.rate)] = 0
        if self.rise_s:  # from 10 to 90 %
            carrier = ndimage.gaussian_filter1d(carrier, self.rise_s * self.rate / 2.56)
        for edges, chips, channel in self.replies:
            first, state = self._sampled(edges, chips)
            tag[first : first + len(state)] += (channel * state)[: count - first]
        samples = carrier * tag
        if offset_hz:
            samples *= np.exp(2j * np.pi * offset_hz / self.rate * np.arange(count))
        if ebn0_db is not None:
            samples += noise_for(ebn0_db, count, self.rate, self.link, self.rng)
        return (samples * np.complex64(leak)).astype("c8")


def with_phase_noise(samples, rate, rms_rad, corner_hz=60e3, seed=0):
    """As a synthesiser's: flat up to its loop's corner, and falling beyond."""
    white = np.random.default_rng(seed).standard_normal(len(samples))
    phase = signal.lfilter(*signal.butter(2, 2 * corner_hz / rate), white)
    return (samples * np.exp(1j * rms_rad / phase.std() * phase)).astype("c8")


def standard_recording(rounds, ebn0_db, seed=0, clock=0.04, drift=0.0, rate=2e6, link=None):
    """Back-to-back rounds, each with another EPC, phase and clock. Returns samples and truth."""
    air = Air(rate, link, seed)
    for _ in range(rounds):
        air.round(
            air.rng.bytes(12).hex().upper(),
            clock=air.rng.uniform(-clock, clock),
            drift=air.rng.uniform(-drift, drift),
            t2=air.rng.uniform(12, 19),
        )
    return air.render(ebn0_db, leak=np.exp(2j * np.pi * air.rng.random())), air.truth


def hopping_reader(rate, channels_hz, rounds, link, seed=0, gap_s=200e-6, **modulation):
    """`rounds` on each channel in turn, without noise. The first command comes 0.3 ms after each
    hop, a fifth of what Gen2 asks. Returns samples, and truth with each read's `offset_hz`."""
    rng, parts, truth = np.random.default_rng(seed), [], []
    for offset_hz in channels_hz:
        air = Air(rate, link, rng.integers(1 << 32), **modulation)
        for _ in range(rounds):
            air.round(rng.bytes(12).hex().upper(), clock=rng.uniform(-0.04, 0.04))
        start_s = sum(map(len, parts)) / rate
        truth += [
            one | {"time_s": one["time_s"] + start_s, "offset_hz": offset_hz} for one in air.truth
        ]
        parts.append(air.render(leak=np.exp(2j * np.pi * rng.random()), offset_hz=offset_hz))
        parts.append(np.zeros(round(gap_s * rate), "c8"))
    return np.concatenate(parts), truth


def as_received(samples, rate, link, ebn0_db, spike=0.13, image=0.0, seed=0):
    """With a direct-conversion radio's noise, DC spike and mirror image."""
    noise = noise_for(ebn0_db, len(samples), rate, link, np.random.default_rng(seed))
    return samples + np.float32(image) * samples.conj() + noise + np.complex64(spike * np.exp(1j))
