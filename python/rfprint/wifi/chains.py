# SPDX-License-Identifier: GPL-3.0-or-later
"""The default method, for receivers that report every antenna and stream.

Each of a sender's transmit chains has a ripple of its own, which every receiving antenna sees
alike. A sender with two chains mixes them in a way that depends on the room, so the antennas are
used to part them again. It has three ways of sending, and each is compared only with itself:

- ALONE: one stream from one chain.
- SHIFTED: one stream from both, the second 400 ns early. Their channels lie apart in delay. Packets
  sent alone count here too, because the second chain may be only faint.
- PAIRED: two streams, each of which leaks into the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from rfprint.packing import packable
from rfprint.wifi import method
from rfprint.wifi.csi import TONES, without_band
from rfprint.wifi.method import WINDOW, CsiSums, DeviceCapture, Likeness, energy

ALONE, SHIFTED, PAIRED = range(3)
# What is summed for each way and subcarrier: the normal equations of what the channels leave over,
# against the two channels; and the packets.
POWER_0, POWER_1, OVERLAP, OWN_0, LEAK_0, LEAK_1, OWN_1, COUNT = range(8)
WAY_OF_RIPPLE = [ALONE, SHIFTED, SHIFTED, PAIRED, PAIRED]
# Roughly the real numbers left of Intel's 30 subcarriers, once each way's shapes are fitted.
FREEDOM = np.array([30, 20, 20, 40, 40]) / 30  # of each ripple's noise, for each subcarrier
# In samples of 50 ns.
# SHIFT is 802.11n's. The other numbers from here on were chosen by trial on the real Intel 5300
# logs of docs/wifi.md.
ECHOES, SHIFTED_ECHOES, SHIFT, DELAY_STEP = 4, 2.5, 8, 0.5
TAIL = 0.5  # echoes follow the strongest path, so their middle is later than it
STRAY_SHARE = 0.05  # of packets sent from both chains, from which none is trusted to be alone
LEAK_WEIGHT = 0.5  # leaks tell devices of one model apart, but move with the room
RIDGE = 0.02  # of the mean power, which keeps a faded subcarrier from being blown up
OTHER_CHAINS = 0.1  # off the likeness of a sender with one chain to a device with two
WANDER = 0.03  # of a cosine, between visits, however many packets there are


def _sums(channels: np.ndarray, left: np.ndarray) -> np.ndarray:
    """Both are by packet, antenna, stream and subcarrier. A noisy antenna weighs little."""
    trust = method.trust_in(energy(left).mean(axis=2), energy(channels).mean(axis=2))
    weighted = channels.conj() * trust[..., None, None]
    sums = np.zeros((len(left), 8, left.shape[-1]), "c8")
    products = [(POWER_0, 0, channels, 0), (POWER_1, 1, channels, 1), (OVERLAP, 0, channels, 1)]
    products += [
        (OWN_0, 0, left, 0),
        (LEAK_0, 1, left, 0),
        (LEAK_1, 0, left, 1),
        (OWN_1, 1, left, 1),
    ]
    for row, chain, values, stream in products:
        if chain < channels.shape[2] and stream < values.shape[2]:
            sums[:, row] = np.einsum("pak,pak->pk", weighted[:, :, chain], values[:, :, stream])
    sums[:, COUNT] = trust.any(axis=1)[:, None]
    return sums


def _times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """As one product, which NumPy would otherwise make packet by packet."""
    return (rows.reshape(-1, len(matrix)) @ matrix).reshape(*rows.shape[:-1], matrix.shape[1])


def _counts(summary: np.ndarray) -> np.ndarray:
    return summary[..., COUNT, 0].real.sum(axis=-2)


@packable
@dataclass
class Chains:
    """A summary holds the sums for the even packets and for the odd, by way of sending. Nothing is
    learned from the enrolled devices."""

    tones: np.ndarray
    # Real devices' own cosines fall to 0.73 as their power changes, whoever their neighbours are.
    DOUBTED: ClassVar[tuple[float, float]] = (0.7, 0.7)
    STEADY: ClassVar[bool] = False  # some switch between antennas

    @classmethod
    def fit(cls, visits: Sequence[DeviceCapture]) -> "Chains":
        return cls(TONES[without_band(visits[0].receiver)])

    def _turns(self, delays: np.ndarray | float) -> np.ndarray:
        return np.exp(2j * np.pi * np.multiply.outer(delays, self.tones) / 64).astype("c8")

    def _shapes(self, echoes: float) -> np.ndarray:
        """Three or four more than fill the delays, so that those at the edge fit as well."""
        return method.slow_shapes(
            self.tones, echoes, round(echoes * np.ptp(self.tones) / 32 + 4.25)
        )

    @cached_property
    def _slow(self) -> np.ndarray:
        return ((shapes := self._shapes(ECHOES)) @ shapes.T).astype("c8")

    @cached_property
    def _parted(self) -> tuple[np.ndarray, np.ndarray, float]:
        """From CSI to both chains' channels, and to what they leave; and how many more dimensions
        one channel would leave."""
        shapes = self._shapes(SHIFTED_ECHOES)
        both, count = np.r_[shapes.T, shapes.T * self._turns(SHIFT)], shapes.shape[1]
        # The ridge keeps apart the shapes that both chains share.
        fit = both.conj().T @ np.linalg.inv(both @ both.conj().T + 1e-3 * np.eye(2 * count))
        channels = np.c_[fit[:, :count] @ both[:count], fit[:, count:] @ both[count:]]
        left = np.eye(len(self.tones)) - np.linalg.pinv(both) @ both
        more = (len(self.tones) - self._slow.trace().real) / left.trace().real
        return channels.astype("c8"), left.astype("c8"), float(more)

    @cached_property
    def _delays(self) -> tuple[np.ndarray, np.ndarray]:
        """To find the strength at each delay, and to move a packet's echoes from there to 0."""
        delays = np.arange(0, 64 / np.median(np.diff(self.tones)), DELAY_STEP)
        delays -= len(delays) * DELAY_STEP / 2
        taper = np.hanning(len(self.tones) + 4)[2:-2].astype("f4")
        return (self._turns(delays) * taper).T.copy(), self._turns(delays + TAIL)

    def _strengths(self, csi: np.ndarray) -> np.ndarray:
        """Of one stream, by packet and delay."""
        parts = _times(csi, self._delays[0]).view("f4")
        parts = np.einsum("pad,pad->pd", parts, parts)
        return parts[:, ::2] + parts[:, 1::2]

    def _one_stream(self, csi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        strengths, steps = self._strengths(csi[:, :, 0]), round(SHIFT / DELAY_STEP)
        peak, packets, count = strengths.argmax(axis=1), np.arange(len(csi)), strengths.shape[1]
        early, top, late = (strengths[packets, (peak + k * steps) % count] for k in (-1, 0, 1))
        # A peak under 0.03 of the top may be only the taper's sidelobe.
        is_second = late > np.maximum(early, 0.03 * top)  # the second chain is the stronger
        csi = csi * self._delays[1][(peak + steps * is_second) % count, None, None]
        channel, (to_channels, to_left, more) = _times(csi, self._slow), self._parted
        left, less = csi - channel, _times(csi, to_left)
        # Alone, unless a second chain explains twice what it would of noise.
        is_alone = energy(left).sum(axis=(1, 2)) < 2 * more * energy(less).sum(axis=(1, 2))
        channels = _times(csi, to_channels).reshape(*csi.shape[:2], 2, len(self.tones))
        shifted = _sums(channels, less)
        if count == 2 * steps:  # so few subcarriers that early and late are one: no telling which
            shifted *= is_alone[:, None, None]
        return _sums(channel, left) * is_alone[:, None, None], shifted

    def _two_streams(self, csi: np.ndarray) -> np.ndarray:
        first, second = (self._strengths(csi[:, :, stream]) for stream in (0, 1))
        # Intel's cards undo the second stream's shift; others may not.
        undone = np.roll(second, round(SHIFT / DELAY_STEP), axis=1)
        is_early = (first * undone).sum(axis=1) > (first * second).sum(axis=1)
        peak = (first + np.where(is_early[:, None], undone, second)).argmax(axis=1)
        csi = csi * self._delays[1][peak, None, None]
        csi[is_early, :, 1] *= self._turns(-SHIFT)
        channels = _times(csi, self._slow)
        return _sums(channels, csi - channels)

    def summary(
        self, csi: np.ndarray, skew_ppm: float | None, claimed: np.ndarray | None = None
    ) -> CsiSums:
        sums = np.zeros((len(csi), 3, 8, len(self.tones)), "c8")
        paired = csi[:, :, 1].any(axis=(1, 2))
        sums[~paired, ALONE], sums[~paired, SHIFTED] = self._one_stream(csi[~paired, :, :1])
        sums[paired, PAIRED] = self._two_streams(csi[paired])
        used = sums[:, :, COUNT, 0].real > 0
        if not (usable := used.any(axis=1)).all():
            sums, used = sums[usable], used[usable]
        blocks = method.block_sums(sums)
        total = blocks.sum(axis=0, dtype=complex)
        if claimed is None:
            return CsiSums(total, len(sums), blocks=blocks)
        known = claimed[2, [0, 1, 3], 0].real >= WINDOW
        unchecked = method.block_sums(~(used & known).any(axis=1)).sum(axis=1)
        return CsiSums(total, len(sums), self._foreign(sums, claimed, known), blocks, unchecked)

    def _foreign(self, sums: np.ndarray, claimed: np.ndarray, known: np.ndarray) -> int:
        """By the first chain alone, which every packet has."""
        ripples = claimed[0, [0, 1, 3], : len(self.tones)] * known[:, None]
        ripples[SHIFTED] *= not known[ALONE]
        size = np.einsum("pwk,wk->p", sums[:, :, POWER_0].real, np.abs(ripples) ** 2)
        held = np.einsum("pwk,wk->p", sums[:, :, OWN_0], ripples.conj().astype("c8")).real
        size, held = size[size > 0], held[size > 0]
        # Each antenna was weighed by what it left over, which is at least its noise.
        freedom = 2 * (len(self.tones) - self._slow.trace().real)
        return method.count_foreign(held / size, (freedom * size) ** -0.5)

    def _ripples(self, summary: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For any leading axes: five ripples, each followed by its leak; their noise, which is
        half of how the even and odd packets differ; and a weight for each value."""
        even, odd = np.moveaxis(summary, (-4, -2), (0, 1))
        total = even + odd
        first, second = total[POWER_0].real, total[POWER_1].real
        ridge = RIDGE * (first + second).mean(axis=-1, keepdims=True) / 2 + 1e-12
        first, second, overlap = first + ridge, second + ridge, total[OVERLAP]
        determinant = first * second - np.abs(overlap) ** 2
        sides = np.array([total, even - odd])[:, OWN_0 : OWN_1 + 1]
        by_first, by_second = sides[:, ::2], sides[:, 1::2]
        of_first = (second * by_first - overlap * by_second) / determinant
        of_second = (first * by_second - overlap.conj() * by_first) / determinant
        strengths = np.array([determinant / second, determinant / first])
        weights = np.minimum(strengths / strengths.mean(axis=(0, -1), keepdims=True), 1) ** 2

        def arranged(own_0: np.ndarray, leak_0: np.ndarray, *of_1: np.ndarray) -> np.ndarray:
            """With one stream, all that is left over is in the first, the second chain's too."""
            rows = np.zeros((*own_0.shape[:-2], 5, 2, own_0.shape[-1]), own_0.dtype)
            rows[..., [0, 1, 3], 0, :], rows[..., 2, 0, :] = own_0, leak_0[..., SHIFTED, :]
            for at, values in zip([(3, 1), (4, 1), (4, 0)], [leak_0, *of_1]):
                rows[..., at[0], at[1], :] = values[..., PAIRED, :]
            return rows

        rows = arranged(of_first[:, 0], of_second[:, 0], of_first[:, 1], of_second[:, 1])
        rows = (rows - _times(rows, self._slow)) * [[1], [LEAK_WEIGHT]]
        shape = (*rows.shape[1:-2], -1)
        return (
            rows[0].reshape(shape),
            rows[1].reshape(shape),
            arranged(*weights, *weights).reshape(shape),
        )

    def fingerprint(self, summary: np.ndarray) -> np.ndarray:
        """The ripples, their noise, and how many packets may be trusted for each."""
        ripples, noise, _ = self._ripples(summary)
        return np.array([ripples, noise, self._trusted(summary)[:, None] + 0 * ripples], "c8")

    @staticmethod
    def _trusted(summary: np.ndarray) -> np.ndarray:
        counts = _counts(summary)
        counts[..., ALONE] *= counts[..., ALONE] >= (1 - STRAY_SHARE) * counts[..., SHIFTED]
        return counts[..., WAY_OF_RIPPLE]

    def _cosines(
        self, summary: np.ndarray, prints: np.ndarray, noisier: float = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """What each cosine would be without noise, and its standard error. Chains differ in power
        from visit to visit, so each ripple has a cosine of its own, and the surer count more."""
        ripples, noise, weights = self._ripples(summary)
        theirs, their_noise, their_counts = np.moveaxis(prints, -3, 0)

        def product(one: np.ndarray, other: np.ndarray) -> np.ndarray:
            return np.einsum("...k,...k->...", weights, (one * other.conj()).real)

        size, their_size = product(ripples, ripples) + 1e-30, product(theirs, theirs) + 1e-30
        clear = np.maximum(1 - noisier * product(noise, noise) / size, 1e-3)
        clear = clear * np.maximum(1 - product(their_noise, their_noise) / their_size, 1e-3)
        # Under two packets in each half say nothing of the noise.
        shared = (self._trusted(summary) >= 4) & (their_counts[..., 0].real >= 4)
        sureness = shared / ((1 - clear) / (FREEDOM * len(self.tones)) + WANDER**2)
        cosines = product(ripples, theirs) / np.sqrt(size * their_size)
        total = (clear * sureness).sum(axis=-1) + 1e-6
        return (np.sqrt(clear) * cosines * sureness).sum(axis=-1) / total, total**-0.5

    def likeness(self, summary: np.ndarray, fingerprints: np.ndarray) -> Likeness:
        cosines, errors = self._cosines(summary, fingerprints)
        # Four packets, as in `_cosines`.
        ours, theirs = self._trusted(summary) >= 4, fingerprints[:, 2, :, 0].real >= 4
        unlike = ours[1] & theirs[:, 1] & (ours[0] != theirs[:, 0])
        seen = np.maximum(np.minimum(cosines, 1) - errors - OTHER_CHAINS * unlike, -1)
        # What passes a device needs a wider margin, or luck would pass strangers in noise.
        whole = np.maximum(seen - np.maximum(errors - WANDER, 0), -1)
        return Likeness(seen, np.minimum(cosines + 2 * errors, 1), whole)

    def at_most(self, stretches: np.ndarray, fingerprint: np.ndarray) -> np.ndarray:
        cosines, errors = self._cosines(stretches, fingerprint, method.STRETCH_NOISE)
        return cosines + method.STRETCH_SIGMAS * errors
