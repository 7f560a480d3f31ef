# SPDX-License-Identifier: GPL-3.0-or-later
"""Finding the bursts in a recording, and the moment at which each turns on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from rfprint import _core
from rfprint.recording import Recording

# The numbers in this file that have no derivation are working limits, not optima. They hold on the
# simulated transmitters and on the real sets of docs/transient.md.
FEWEST_SAMPLES = 32  # which give a power to within a fifth
NO_TURN_ON = "no burst turns on here: the power never rises above what came before it"


def power(samples: np.ndarray) -> np.ndarray:
    return samples.real**2 + samples.imag**2


def mean_power(samples: np.ndarray) -> float:
    return float(np.vdot(samples, samples).real) / max(len(samples), 1)


def _is_clipped(values: np.ndarray) -> bool:
    """Whether many values sit at the largest, and far fewer just below it. A coarsely quantised
    sine has many at its top too, but nearly as many one step down."""
    at_top = values >= values.max() * (1 - 1e-5)  # equal but for single precision
    count = np.count_nonzero(at_top)
    # Under 1 % at the top bends no feature.
    if count < max(8, len(values) / 100) or count == len(values):
        return False
    rest = values[~at_top]
    return count > 4 * np.count_nonzero(rest >= rest.max() * (1 - 1e-5))


def _is_a_fade(size: np.ndarray, at: int) -> bool:
    """Whether a few quiet samples at the start are like others soon after, as in narrow noise."""
    # So long a quiet is no fade.
    if at >= 256 or len(size) < 4 * at:
        return False
    later = np.convolve(size[2 * at : max(512, 16 * at)], np.ones(at), "valid")
    # A later stretch as long, and within 3.5 dB of it, shows that such dips recur.
    return bool(later.min() < 1.5 * size[:at].sum())


@dataclass
class Burst:
    """The start of a transmission, with the quiet before it. A file that holds nothing but one
    burst may have no quiet at all."""

    samples: np.ndarray  # complex64; a real signal has no imaginary part
    sample_rate: float
    start_offset: int = 0
    trigger: int = 0  # roughly where the power rises, or 0 if that is not known

    @cached_property
    def _clean(self) -> np.ndarray:
        """Up to the first sample that is far too large to be signal, and scaled to about 1. Some
        tools end their files with numbers that are not samples."""
        size = _core.magnitudes(self.samples)
        # The 16th largest of some 256 samples: the burst's level, which a few wild ones do not
        # move.
        usual = float(np.sort(size[self.trigger :: max(1, len(size) // 256)])[::-1][:16][-1])
        # No modulation peaks 34 dB above that.
        end = None if size.max() <= 50 * usual else np.argmin(size <= 50 * usual)
        with np.errstate(all="ignore"):
            return self.samples[:end] * np.float32(1 / max(usual, 1e-30))

    @cached_property
    def _is_real(self) -> bool:
        # The last few nearly always settle it, without a pass over the rest.
        return not (self.samples.imag[-64:].any() or self.samples.imag.any())

    @cached_property
    def onset(self) -> int | None:
        """About where the amplitude passes half its height."""
        if len(self._clean) < FEWEST_SAMPLES:
            return None
        size = _core.magnitudes(self.signal)
        # The rise is the lowest point of the running sum, even when the burst ends in the window.
        # Sums of 8 are fine enough to choose the span, and 8 times as quick.
        coarse = size[: len(size) // 8 * 8].reshape(-1, 8) @ np.ones(8, "f4")
        on = coarse[self.trigger // 8 :]
        lowest = 8 * int((coarse - on.sum() / max(len(on), 1)).cumsum().argmin() + 1)
        span = size[: 2 * max(lowest, FEWEST_SAMPLES)]
        for part in (span, size[:FEWEST_SAMPLES]):
            at = _core.change_point(part)
            # The fewer samples it rests on, the larger a rise must be to stand out from noise.
            # A mean of n noise magnitudes has an error of 0.52 / sqrt(n), so the 5 is about ten
            # errors, as the best of many cuts needs. The 1.15 passes over a level that merely
            # wanders.
            needed = 1.15 + 5 / math.sqrt(max(1, min(at, len(size) - at)))
            after = size[at : at + max(at, 256)]
            if at >= 2 and after.sum() / len(after) > needed * size[:at].sum() / at:
                return (
                    None
                    if self._was_already_on(at) or (not self.trigger and _is_a_fade(size, at))
                    else at
                )
        return None

    def _was_already_on(self, at: int) -> bool:
        """A step in a signal's modulation is not a turn-on."""
        before = self._clean[:at] - self._clean[:at].sum() / np.float32(at)
        energy = np.vdot(before, before).real
        # White noise has no such correlation between neighbours; a carrier has 1.
        is_smooth = at >= FEWEST_SAMPLES and abs(np.vdot(before[1:], before[:-1])) > 0.97 * energy
        # A turn-on gains over 10 dB.
        return bool(is_smooth and mean_power(self._clean[at:]) < 10 * energy / at)

    @cached_property
    def quiet(self) -> np.ndarray:
        """The samples from well before the ramp, as they were recorded."""
        onset = self.onset or 0
        return self.samples[: min(onset, self.trigger or onset) // 2]

    @cached_property
    def signal(self) -> np.ndarray:
        """Complex, and without the receiver's DC offset."""
        signal, quiet = self._clean, self._clean[: self.trigger // 2]
        if len(quiet) >= FEWEST_SAMPLES:
            # An offset that does not stand out from the noise would only add noise if taken off.
            offset = quiet.sum() / len(quiet)
            # Two standard errors.
            if abs(offset) ** 2 > 4 * mean_power(quiet - offset) / len(quiet):
                signal = signal - np.complex64(offset)
        if not self._is_real:
            return signal
        on = signal.real[self.trigger :]
        if 2 * on.sum() ** 2 > len(on) * (on @ on):  # an envelope already, with no carrier
            return signal
        length = fft.next_fast_len(len(signal) + 64)  # keeps the end from wrapping onto the quiet
        spectrum = 2 * fft.rfft(signal.real, length)
        spectrum[0] /= 2
        return fft.ifft(spectrum, length)[: len(signal)]

    @cached_property
    def snr_db(self) -> float | None:
        """Per sample, in the whole recorded band. None without enough quiet to tell."""
        if len(self.quiet) < FEWEST_SAMPLES:
            return None
        centred = self._clean - self._clean[: len(self.quiet)].sum() / np.float32(len(self.quiet))
        noise = mean_power(centred[: len(self.quiet)]) + 1e-12
        return 10 * math.log10(max(mean_power(centred[self.onset :]) / noise - 1, 1e-3))

    @property
    def is_worth_judging(self) -> bool:
        """A detection that has no onset is a change in a signal that was already there."""
        return self.onset is not None or not np.isfinite(self.samples).all()

    def fault(self) -> str | None:
        """Why no method should be given this burst."""
        if len(self._clean) < len(self.samples) and not np.isfinite(self.samples).all():
            return "the samples hold NaN or infinity"
        if len(self.samples) < FEWEST_SAMPLES or len(self._clean) < FEWEST_SAMPLES:
            return f"no burst: there are under {FEWEST_SAMPLES} usable samples"
        if self.onset is None and (self._clean == self._clean[0]).all():
            return "no burst: every sample is the same"
        on = self._clean[self.onset or 0 :][:4096]  # plenty to see a flat top in
        parts = (
            [np.abs(on.real)] if self._is_real else [np.abs(on.view("f4")), _core.magnitudes(on)]
        )
        # Without noise, a steady carrier has a flat top of its own.
        if any(map(_is_clipped, parts)) and (self.snr_db or 0) < 80:
            return "the burst is clipped; lower the receiver's gain"
        return None


def _never_quiet(recording: Recording) -> bool:
    """Whether a short recording is one burst from its start to its end. The detector would take
    some of that burst for noise."""
    # 1,024 samples are the fewest that give eight blocks to compare.
    if not 1024 <= len(recording) <= 2 * _core.BURST_SAMPLES:
        return False
    sizes = _core.magnitudes(recording.read()[: len(recording) // 128 * 128])
    levels = np.sort(sizes.reshape(-1, 128)[1:].sum(axis=1))
    # No block after the first is 2.5 dB under the median, or 3.5 dB over it.
    return bool(
        levels[0] > 0.75 * levels[len(levels) // 2] and levels[-1] < 1.5 * levels[len(levels) // 2]
    )


def find_bursts(recording: Recording, kept_samples: int = _core.BURST_SAMPLES) -> Iterator[Burst]:
    """Every burst, in flat memory. A recording in which none stands out is taken to be one."""
    detector, rate, found = _core.BurstDetector(kept_samples), recording.sample_rate, False

    def detections() -> Iterator[dict]:
        for capture in recording.captures:
            if capture.follows_gap:
                yield from detector.flush()
            for chunk in recording.chunks(capture):
                yield from detector.push(chunk)
        yield from detector.flush()

    for one in detections():
        burst = Burst(one["samples"], rate, one["start_offset"], one["trigger"])
        if not found and _never_quiet(recording):
            break
        if burst.is_worth_judging:
            found = True
            yield burst
    if not found:
        yield Burst(next(recording.chunks())[: 2 * _core.BURST_SAMPLES].copy(), rate)
