# SPDX-License-Identifier: GPL-3.0-or-later
"""The default method. A room's echoes arrive within a few hundred nanoseconds, so they make CSI
vary only slowly across the subcarriers. What a slow curve leaves over is the radio's own ripple.

The fit is of the complex CSI, because the logarithm of a deep fade is anything but smooth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import ClassVar

import numpy as np

from rfprint.packing import packable
from rfprint.wifi import method
from rfprint.wifi.csi import ESP32_SUBCARRIERS, SUBCARRIERS
from rfprint.wifi.method import WINDOW, CsiSums, DeviceCapture, Likeness, cosines, energy

# These three lines were chosen by trial within the real `places` captures of docs/wifi.md.
DELAY_SAMPLES, SHAPES = 11, 24  # of 50 ns, either side of the mean delay; and the shapes they allow
NOTCH_TERMS = 3  # powers of 1 / frequency; more could fit a room too
SHRINKAGE = 0.4  # towards no whitening, since few windows give the scatter
_TONES = {len(tones): tones for tones in (SUBCARRIERS, ESP32_SUBCARRIERS)}
_DELAYS = 1024  # steps of 1/16 sample, far finer than the shapes need


@cache
def _tables(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slow shapes for real and imaginary parts side by side, ways to undo a delay, and which
    subcarriers have a neighbour above them."""
    tones = _TONES[count]
    shapes = np.kron(method.slow_shapes(tones, DELAY_SAMPLES, SHAPES), np.eye(2))
    turns = np.exp(-2j * np.pi * np.outer(np.arange(_DELAYS) / _DELAYS, tones))
    return shapes.astype("f4"), turns.astype("c8"), (np.diff(tones) == 1).astype("c8")


def _ratio(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A ripple's real parts, and then its imaginary parts."""
    ripple = np.stack([sums.real, sums.imag], axis=-2) / (weights.real[..., None, :] + 1e-30)
    return ripple.reshape(*sums.shape[:-1], 2 * sums.shape[-1])


def _unfaded(weights: np.ndarray) -> np.ndarray:
    """How much each value of a ripple counts."""
    strength = weights.real / (weights.real.mean(axis=-1, keepdims=True) + 1e-30)
    return np.tile(np.minimum(strength, 1), 2)


def _centred(csi: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Without the receiver's response, or the packet's mean delay."""
    seen = np.multiply(csi, 1 / response, dtype="c8", order="C")
    _, turns, adjacent = _tables(len(response))
    step = np.angle((seen[:, 1:] * seen[:, :-1].conj()) @ adjacent)
    seen *= turns.take(np.rint(step * (_DELAYS / 2 / np.pi)).astype(int), 0, mode="wrap")
    return seen


def _slow(seen: np.ndarray) -> np.ndarray:
    shapes = _tables(seen.shape[-1])[0]
    return (seen.view("f4") @ shapes @ shapes.T).view("c8")


def _terms(csi: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each packet and subcarrier, the ripple times its weight, and that weight. Faded
    subcarriers and noisy packets weigh little, and those that are only noise are left out."""
    seen = _centred(csi, response)
    channel = _slow(seen)
    seen -= channel
    trust = method.trust_in(energy(seen), fitted := energy(channel))[:, None]
    if not (good := trust[:, 0] > 0).all():
        seen, channel, trust, fitted = seen[good], channel[good], trust[good], fitted[good]
    # A twentieth of the mean power keeps a faded subcarrier from being blown up.
    weights = channel.real**2 + channel.imag**2 + (0.05 / len(response)) * fitted[:, None]
    seen *= np.conjugate(channel, out=channel)
    seen.view("f4")[:] *= trust
    return seen, weights * trust


def _notch(csi: np.ndarray) -> np.ndarray:
    """The receiver's high-pass filter. Undoing it multiplies by a series in 1 / frequency, so the
    one that leaves least over is a linear fit, which no room can bend."""
    powers = 1.0 / _TONES[csi.shape[1]] ** np.arange(NOTCH_TERMS + 1)[:, None]
    response = np.ones(csi.shape[1], complex)
    # Each pass centres the packets better.
    for _ in range(3):
        seen = _centred(csi, response)
        trust = (energy(seen - _slow(seen)) + 1e-5 * energy(seen) + 1e-20) ** -0.5
        parts = (seen * response * trust[:, None] * powers[:, None]).astype("c8")
        left = (parts - _slow(parts)).reshape(len(powers), -1).T.astype(complex)
        response = 1 / (1 - np.linalg.lstsq(left[:, 1:], left[:, 0], rcond=None)[0] @ powers[1:])
    return response


def _usual_response(visits: Sequence[DeviceCapture]) -> np.ndarray:
    """What all the devices have in common."""
    # Some 2,000 packets in all fix its three terms, and 300 a capture's ripple.
    notch = _notch(np.concatenate([one.csi[: 4 + 2000 // len(visits)] for one in visits]))
    terms = (_terms(visit.csi[:300], notch) for visit in visits)
    ripples = np.array([a.sum(axis=0) / (b.sum(axis=0) + 1e-9) for a, b in terms])
    labels = np.array([visit.label for visit in visits])
    means = [ripples[labels == label].mean(axis=0) for label in np.unique(labels)]
    # The mean of a few devices holds much of each one's own ripple, and that of one holds it all.
    return notch * (1 + np.mean(means, axis=0) * (1 - 1 / len(means)))


@packable
@dataclass
class Ripple:
    """A summary holds the sums of `_terms`, over the even packets and over the odd."""

    response: np.ndarray
    whitening: np.ndarray  # of how a device's ripple varies from window to window
    # These, and the margins in `likeness`, were set after seeing both real campaigns.
    DOUBTED: ClassVar[tuple[float, float]] = (0.6, 0.999)
    STEADY: ClassVar[bool] = True

    @classmethod
    def fit(cls, visits: Sequence[DeviceCapture]) -> "Ripple":
        response = _usual_response(visits)
        size = 2 * len(response)
        scatters = [1e-9 * np.eye(size)]
        for label in sorted({visit.label for visit in visits}):
            windows = []
            for visit in (one for one in visits if one.label == label):
                sums, weights = (
                    one[: len(one) // WINDOW * WINDOW].reshape(-1, WINDOW, size // 2).sum(axis=1)
                    for one in _terms(visit.csi, response)
                )
                windows += list(_ratio(sums, weights))
            if len(windows) > 1:
                scatter = np.cov(windows, rowvar=False)
                scatters.append(scatter / (scatter.trace() + 1e-30))
        shared = sum(scatters) / np.trace(sum(scatters)) * size
        root = np.linalg.cholesky((1 - SHRINKAGE) * shared + SHRINKAGE * np.eye(size))
        return cls(response, np.linalg.inv(root).T)

    def summary(
        self, csi: np.ndarray, skew_ppm: float | None, claimed: np.ndarray | None = None
    ) -> CsiSums:
        terms = _terms(csi, self.response)
        blocks = np.stack([method.block_sums(one) for one in terms], axis=1)
        foreign = 0 if claimed is None else self._foreign(*terms, claimed)
        return CsiSums(blocks.sum(axis=0, dtype=complex), len(terms[0]), foreign, blocks)

    def fingerprint(self, summary: np.ndarray) -> np.ndarray:
        return _ratio(*summary.sum(axis=1))

    @cached_property
    def _shared(self) -> np.ndarray:
        """The ripple that the training devices had in common, which went with the response."""
        usual = self.response[None].astype("c8")
        return _ratio(*(one.sum(axis=0) for one in _terms(usual, _notch(usual))))

    def likeness(self, summary: np.ndarray, fingerprints: np.ndarray) -> Likeness:
        """Faded subcarriers count for less. Noise lowers a cosine; the two halves share the ripple
        and not the noise, so their agreement says by how much, at least and at most."""
        whitening = _unfaded(summary[1].sum(axis=0))[:, None] * self.whitening
        ours = np.r_[[self.fingerprint(summary)], _ratio(*summary)] @ whitening
        theirs, shared = fingerprints @ whitening, self._shared @ whitening

        def bounds(
            ours: np.ndarray, theirs: np.ndarray, margin: float
        ) -> tuple[np.ndarray, np.ndarray]:
            seen, agreement = cosines(ours[0], theirs), float(cosines(ours[1], ours[2:])[0])

            def without_noise(agreement: float) -> np.ndarray:
                return np.minimum(seen * np.sqrt((1 + agreement) / (2 * agreement)), 1)

            # An agreement's error goes as 1 - agreement². Noise is credited with raising a cosine
            # by 27 % at most (0.45), and under 0.28 the halves agree too little to set any upper
            # bound.
            least = without_noise(max(agreement + margin * (1 - agreement**2), 0.45))
            return least, without_noise(agreement - 0.1) if agreement > 0.28 else 1 + 0 * seen

        # What passes a device needs the wider margin, or luck would pass strangers in noise.
        whole = bounds(ours + shared, theirs + shared, 0.22)[0]
        return Likeness(*bounds(ours, theirs, 0.1), whole)

    def at_most(self, stretches: np.ndarray, fingerprint: np.ndarray) -> np.ndarray:
        (sums, weights), whitening = (
            stretches.astype("c8").swapaxes(0, 1),
            self.whitening.astype("f4"),
        )
        even, odd, weights = sums[:, 0], sums[:, 1], weights[:, 0] + weights[:, 1]
        rows = [_ratio(even + odd, weights), _ratio(even - odd, weights), fingerprint.astype("f4")]
        ripples, noise, theirs = (_unfaded(weights) * one @ whitening for one in rows)
        size = energy(ripples) + 1e-30
        clear = np.maximum(1 - method.STRETCH_NOISE * energy(noise) / size, 1e-3)
        seen = np.einsum("ij,ij->i", ripples, theirs) / np.sqrt(size * energy(theirs) + 1e-30)
        return (seen + method.STRETCH_SIGMAS * np.sqrt((1 - clear) / self._freedom)) / np.sqrt(
            clear
        )

    @property
    def _freedom(self) -> int:
        return 2 * (len(self.response) - SHAPES)

    def _foreign(self, sums: np.ndarray, weights: np.ndarray, claimed: np.ndarray) -> int:
        claimed = claimed @ self.whitening
        size = claimed @ claimed + 1e-30
        real, imaginary = (self.whitening @ claimed / size).astype("f4").reshape(2, -1)
        held = sums.real / weights @ real + sums.imag / weights @ imaginary
        low = held < method.FOREIGN_HELD  # only these are worth whitening, to find their noise
        ripples, held = _ratio(sums[low], weights[low]) @ self.whitening.astype("f4"), held[low]
        rest = energy(ripples) - held**2 * size
        return method.count_foreign(held, np.sqrt(np.maximum(rest, 0) / self._freedom / size))
