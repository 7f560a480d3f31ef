# SPDX-License-Identifier: GPL-3.0-or-later
"""Stores of simulated tags, met again after something has changed. Everything goes from samples to
a verdict as it does in `enroll` and `verify`."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

import other_tags
from other_tags import Trouble, evidence_of
from rfprint.errors import InputError
from rfprint.report.statistics import Rate
from rfprint.sim.bench import LEAK, SNR_DB, STATE_DIFFERENCE, Bench
from rfprint.sim.chips import POPULATIONS, ROOM_C, TYPES
from rfprint.sim.rig import Rig
from rfprint.sim.visits import PLACEMENT_S, observe, place_anywhere
from rfprint.study.tags.simulated import STATION_S
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier

# The defaults were chosen on seeds under 100. Each seed is a store, of the next type of chip.
SEEDS = range(*map(int, os.environ.get("RFPRINT_SEEDS", "100 107").split()))
TAGS = 30
OTHER = "other generator"
SOURCES = (*POPULATIONS, OTHER)
LONG = ", 96 reads"  # after a population's name; otherwise a placement has 24
CLAIMS = 15  # each clone is tried as this many tags
CLEAN = Trouble()


class BenchTags:
    """The bench's tags of one type. From `TAGS` on, their numbers are clones'."""

    def __init__(self, population: str, seed: int, on_step: bool = False) -> None:
        self._benches: dict[float, Bench] = {}
        self._population, self._seed, self._on_step = population.removesuffix(LONG), seed, on_step
        self._seconds = STATION_S if population.endswith(LONG) else PLACEMENT_S
        self.rng = np.random.default_rng([seed, 5])

    def bench(self, rate: float = 2e6) -> Bench:
        if rate not in self._benches:
            self._benches[rate] = Bench(self._seed, round(rate), rate, self._population)
        return self._benches[rate]

    def chip(self, number: int) -> Any:
        chip = self.bench().stock(number, self._seed % TYPES)
        if not self._on_step:
            return chip
        # The type's centre is put where a count of TRcal gives either of two divisors.
        others = (self.bench().stock(k, chip.type).offsets["clock_ppm"] for k in range(8))
        design = chip.traits(chip.offsets, 0)
        count = 16 * (24 - design["divider_rounding"]) - 0.5
        shift = 1e6 * (count / 200e-6 / design["oscillator_hz"] - 1) - np.mean(list(others))
        return replace(
            chip, offsets=chip.offsets | {"clock_ppm": chip.offsets["clock_ppm"] + shift}
        )

    def record(self, number: int, trouble: Trouble = CLEAN, length: float = 1) -> np.ndarray:
        bench, chip = self.bench(trouble.rate), self.chip(number)
        warmth = 1e6 * trouble.clocks / self.chip(0).clock_ppm_per_degree
        bench.set_station(Rig(), ROOM_C + warmth)
        place_anywhere(bench, chip)
        noise_db = 0.0
        if trouble.snr_db and (seen := observe(bench, 0.025).presentations()) and seen[0].placement:
            noise_db = seen[0].placement.snr_db - self.rng.uniform(*trouble.snr_db)
        late = trouble.noise_after_filter
        rig = Rig(
            0 if late else trouble.filter_hz,
            0,
            trouble.offset_hz,
            trouble.linewidth_hz,
            trouble.bits,
            -30 if late else noise_db,
            trouble.drop_every,
        )
        bench.set_station(rig, ROOM_C + warmth)
        samples = bench.record(length * self._seconds)
        if not late:
            return samples
        snr = 10 ** ((SNR_DB - noise_db) / 10)
        rms = LEAK * STATE_DIFFERENCE / 2 * np.sqrt(trouble.rate / 40e3 / snr)
        hiss = other_tags.noise(self.rng, len(samples), rms)
        return other_tags.filtered(samples, trouble.filter_hz, trouble.rate) + hiss

    def epc(self, number: int) -> str:
        return self.chip(number).epc


class OtherTags:
    def __init__(self, seed: int, on_step: bool = False) -> None:
        self._seed, self._on_step, self.rng = seed, on_step, np.random.default_rng([seed, 6])

    def record(self, number: int, trouble: Trouble = CLEAN, length: float = 1) -> np.ndarray:
        chip = other_tags.new_chip(np.random.default_rng([self._seed, 7, number]))
        slow = self.rng.uniform(0.01, 0.99) * self._on_step
        return other_tags.record(
            self.rng, self.epc(number), chip, trouble, round(16 * length), slow
        )

    def epc(self, number: int) -> str:
        return f"{number:024X}"


Tags = BenchTags | OtherTags


def tags_of(source: str, seed: int, on_step: bool = False) -> Tags:
    return OtherTags(seed, on_step) if source == OTHER else BenchTags(source, seed, on_step)


def placed(tags: Tags, number: int, trouble: Trouble = CLEAN) -> Evidence:
    return evidence_of(tags.record(number, trouble), trouble.rate)


def afresh(tags: Tags, number: int) -> list[np.ndarray]:
    return [tags.record(number) for _ in range(3)]


@contextmanager
def enrolled(
    folder: Path,
    tags: Tags,
    recordings: Callable[[Tags, int], list[np.ndarray]] = afresh,
    product: str | None = None,
) -> Iterator[Store]:
    """A placement that is refused is left out, as an operator would leave it."""
    placements = [("", evidence_of(one)) for k in range(TAGS) for one in recordings(tags, k)]
    (path := folder / "tags.db").unlink(missing_ok=True)
    with Store(path, create=True) as store:
        try:
            enrol(store, placements, product=product)
        except InputError:
            for one in placements:
                try:
                    enrol(store, [one], product=product)
                except InputError as error:
                    print(f"  (not enrolled{error})")
        yield store


@dataclass
class Tally:
    genuine: list[str] = field(default_factory=list)
    clones: list[str] = field(default_factory=list)
    codes: Counter[str] = field(default_factory=Counter)

    def meet(
        self,
        verifier: Verifier,
        tags: Tags,
        trouble: Trouble | Callable[[np.random.Generator], Trouble] = CLEAN,
        clones: int = TAGS // 2,
        beside: int | None = None,
        short: bool = False,
    ) -> None:
        """Each tag once, and fresh clones. The tag `beside` is heard with every one of them.
        With `short`, only their RN16s are, for four times as long."""

        def heard(number: int) -> Evidence:
            now = trouble(tags.rng) if callable(trouble) else trouble
            if short:
                return Evidence(other_tags.as_rn16s(tags.record(number, now, 4), tags.epc(number)))
            everyone = [number] if beside is None else [number, beside]
            return evidence_of(np.concatenate([tags.record(k, now) for k in everyone]), now.rate)

        subjects = [number for number in range(TAGS) if number != beside]
        for number in subjects:
            verdict = verifier.judge(heard(number))[0]
            self.genuine.append(verdict.verdict)
            self.codes[verdict.details["code"]] += 1
        for _ in range(clones):
            found = heard(int(tags.rng.integers(TAGS, 1 << 30))).presentations()
            for victim in tags.rng.choice(subjects, CLAIMS * bool(found), replace=False):
                claim = replace(found[0], epc=tags.epc(int(victim)))
                self.clones.append(verifier.judge_together([claim, *found[1:]])[0].verdict)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.genuine + other.genuine, self.clones + other.clones, self.codes + other.codes
        )

    def __str__(self) -> str:
        def share(verdicts: list[str], verdict: str) -> Rate:
            return Rate.of([one == verdict for one in verdicts])

        accused = f"{self.genuine.count('counterfeit')} of {len(self.genuine)}"
        commonest = [code for code, _ in self.codes.most_common(3) if code != "same-chip"][:2]
        words = (
            f"accused {accused}; passed {100 * share(self.genuine, 'genuine').value:.1f} % "
            f"({', '.join(commonest)})"
        )
        if not self.clones:
            return words
        return (
            f"{words}; clones passed {100 * share(self.clones, 'genuine').value:.2f} % of "
            f"{len(self.clones)}, called counterfeit "
            f"{100 * share(self.clones, 'counterfeit').value:.0f} %"
        )
