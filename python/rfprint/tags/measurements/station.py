# SPDX-License-Identifier: GPL-3.0-or-later
"""What a placement shows of the station that took it, from signals that owe nothing to the tag:
the reader's own commands, and the carrier between each and its reply."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rfprint.packing import packable
from rfprint.tags.decode import Read
from rfprint.tags.measurements import SHAPE, WANDER

STUDIED_READS = 24  # more would add little, as each has hundreds of samples
_QUIET_SAMPLES = 16, 256  # the fewest that say anything, and the most that are kept
_BLURS = np.array([0.9, 2.25])  # in samples; as for the tag's own edges
_SIGMAS = 5  # a difference of this many standard errors is not chance

# Smaller changes than these move no trait by as much as it is allowed between visits.
_RESPONSE_CHANGE, _COLOUR_CHANGE, _OFFSET_CHANGE_HZ = 0.03, 0.15, 3e3
# Noise of under half a step no longer smooths a converter's steps away; 0.4 of samples then repeat.
_COARSE, _COARSENESS_CHANGE = 0.4, 0.25
_SLIP_SAMPLES = 0.2  # the scatter when one command in 25 loses a sample
_CLIPPED = 0.1  # of the reads; fewer may each have met a spike


@packable
@dataclass(frozen=True)
class StationState:
    """Pairs are a value and its standard error. None could not be measured."""

    name: str = ""
    sample_rate: float = 0.0
    fine_slope: tuple[float, float] | None = None  # of the command's last edge; 1 for a step
    coarse_slope: tuple[float, float] | None = None
    colour: tuple[float, float] | None = None  # of the noise: 3 if white, less after a filter
    noise: float = 0.0  # of a sample, as a fraction of the carrier
    repeats: float = 0.0  # the share of samples equal to the last, which coarse steps raise
    offset_hz: float = 0.0
    timing_samples: float = 0.0  # scatter of the commands' lengths, which lost samples raise
    clipped: float = 0.0  # the share of reads

    def as_if(self, source: "StationState", target: "StationState") -> "StationState":
        """After a calibration from `source` to `target`."""
        offset_hz = self.offset_hz - source.offset_hz + target.offset_hz
        scale = target.timing_samples / max(source.timing_samples, target.timing_samples, 1e-9)
        return replace(
            target,
            noise=self.noise * target.noise / max(source.noise, 1e-12),
            repeats=self.repeats,
            offset_hz=offset_hz,
            timing_samples=self.timing_samples * scale,
            clipped=self.clipped,
        )


@dataclass(frozen=True, eq=False)
class Change:
    what: str
    spoils: np.ndarray  # the traits that can no longer be compared
    lasting: bool = True  # so that a calibration can take it out


@dataclass(frozen=True)
class Glance:
    """The little of one read that is kept for this."""

    edge: np.ndarray
    edge_position: float
    quiet: np.ndarray

    @classmethod
    def of(cls, read: Read) -> "Glance":
        rate, start, edge = read["sample_rate"], read["start_offset"], read["command_edge"]
        end = max(int((read["time_s"] - 3e-6) * rate - start) - 2, 0)  # clear of the first edge
        quiet = read["iq"][max(end - _QUIET_SAMPLES[1], 0) : end].copy()
        return cls(edge, len(edge) + read["command_end_s"] * rate - start, quiet)


def command_timing(read: Read) -> tuple[float, int, int]:
    """A command's length in samples, its bits, and how many of them are ones."""
    bits = read["command_bits"]
    samples = (read["command_end_s"] - read["command_start_s"]) * read["sample_rate"]
    return samples, len(bits), np.count_nonzero(bits)


def _typical(values: np.ndarray) -> tuple[float, float] | None:
    if len(values) < 4:
        return None
    centre = np.median(values)
    # 1.86 turns a median deviation into the median's own error; the rest is Student's allowance.
    error = 1.86 * np.median(np.abs(values - centre)) / np.sqrt(len(values) - 3)
    return float(centre), float(error)


def _stacked(rows: list[np.ndarray]) -> np.ndarray:
    length = min(map(len, rows))
    return np.array([row[len(row) - length :] for row in rows])


def _slopes(glances: Sequence[Glance]) -> list[tuple[float, float] | None]:
    glances = [one for one in glances if len(one.edge) and len(one.quiet)]
    if not glances:
        return [None] * len(_BLURS)
    edges = _stacked([one.edge for one in glances])
    positions = np.array([one.edge_position - len(one.edge) for one in glances])
    levels = np.array([abs(one.quiet[-1]) for one in glances]) + 1e-30
    # Each difference of two samples lies at their boundary.
    offsets = np.arange(1 - edges.shape[1], 0) - positions[:, None]
    bells = np.exp(-((offsets / _BLURS[:, None, None]) ** 2) / 2)
    return [_typical(row) for row in (bells * np.diff(edges)).sum(axis=2) / levels]


def _timing_scatter(timings: np.ndarray) -> float:
    """A reader's crystal makes a command's length a straight line in its number of ones."""
    samples, bits, ones = timings.T
    rows = bits == np.sort(bits)[len(bits) // 2]
    if rows.sum() < 4:
        return 0.0
    samples, ones = samples[rows] - samples[rows].mean(), ones[rows] - ones[rows].mean()
    left = samples - ones * (ones @ samples) / max(ones @ ones, 1e-9)
    return float(np.sqrt(left @ left / (rows.sum() - 2)))


def measure_station(
    sample_rate: float,
    glances: Sequence[Glance],
    timings: np.ndarray,
    offsets_hz: np.ndarray,
    clipped: np.ndarray,
) -> StationState:
    """`timings` has a row of `command_timing` for each read."""
    colour, noise, repeats = None, 0.0, 0.0
    if usable := [one.quiet for one in glances if len(one.quiet) >= _QUIET_SAMPLES[0]]:
        quiet = _stacked(usable).astype(complex)
        # The magnitude is blind to an offset and to phase noise, and its differences to wander.
        level = np.abs(quiet)
        first, second = ((np.diff(level, order) ** 2).mean(axis=1) for order in (1, 2))
        colour = _typical(second[first > 0] / first[first > 0])
        noise = float(np.sqrt(np.median(level.var(axis=1))) / (np.median(level) + 1e-30))
        parts = [part for part in (quiet.real, quiet.imag) if part.any()]
        repeats = float(max((np.mean(np.diff(part) == 0) for part in parts), default=0))
    fine, coarse = _slopes(glances)
    return StationState(
        "",
        sample_rate,
        fine,
        coarse,
        colour,
        noise,
        repeats,
        float(np.median(offsets_hz)),
        _timing_scatter(timings),
        float(clipped.mean()),
    )


def _shift(then: Sequence[float] | None, now: Sequence[float] | None, least: float) -> float:
    """Zero unless both were measured, and differ by more than `least` and chance."""
    if then is None or now is None:
        return 0.0
    chance = _SIGMAS * (then[1] ** 2 + now[1] ** 2) ** 0.5
    return now[0] - then[0] if abs(now[0] - then[0]) > max(least, chance) else 0.0


def receiver_change(then: StationState, now: StationState) -> Change | None:
    """In what shapes every edge that the station sees."""
    if abs(now.sample_rate - then.sample_rate) > 1e-3 * then.sample_rate:
        rates = f"{now.sample_rate / 1e6:g} MS/s, not {then.sample_rate / 1e6:g}"
        return Change(f"its sample rate is {rates}", SHAPE)
    for old, new in ((then.fine_slope, now.fine_slope), (then.coarse_slope, now.coarse_slope)):
        if old and (shift := _shift(old, new, _RESPONSE_CHANGE * abs(old[0]))):
            kind = "sharper" if shift > 0 else "softer"
            return Change(
                f"its filter or its reader differs: the commands' edges are {kind}", SHAPE
            )
    if shift := _shift(then.colour, now.colour, _COLOUR_CHANGE):
        return Change(f"its receive filter is {'wider' if shift > 0 else 'narrower'}", SHAPE)
    return None


def changes(then: StationState, now: StationState) -> list[Change]:
    found = [change] if (change := receiver_change(then, now)) else []
    if abs(now.offset_hz - then.offset_hz) > _OFFSET_CHANGE_HZ:
        moved = f"{(now.offset_hz - then.offset_hz) / 1e3:+.0f} kHz"
        found.append(Change(f"its carrier offset has moved {moved}", SHAPE | WANDER))
    coarser = now.repeats - then.repeats
    if abs(coarser) > _COARSENESS_CHANGE and max(now.repeats, then.repeats) > _COARSE:
        what = f"its samples are {'coarser' if coarser > 0 else 'finer'} (word length or gain)"
        found.append(Change(what, SHAPE | WANDER, lasting=False))
    for steady, other, what in ((then, now, "loses"), (now, then, "lost")):
        # Noise scatters the commands' edges too, and is only an estimate, hence the 2.
        expected = 2 * steady.timing_samples * max(other.noise / max(steady.noise, 1e-12), 1)
        if other.timing_samples**2 > expected**2 + _SLIP_SAMPLES**2:
            when = "" if other is now else " at enrolment"
            found.append(Change(f"it {what} samples{when}", SHAPE | WANDER, lasting=False))
    if now.name != then.name:
        what = (
            f"it is {now.name or 'unnamed'}, and the tag was enrolled at {then.name or 'another'}"
        )
        found.append(Change(what, np.zeros_like(SHAPE)))
    return found


def flaw(state: StationState) -> str | None:
    """What bends traits differently in each placement, even on an unchanged station."""
    if state.clipped > _CLIPPED:
        return "the receiver clips; lower its gain"
    if state.repeats > _COARSE:
        return "the samples are too coarse for their noise; raise the gain or the word length"
    return None
