# SPDX-License-Identifier: GPL-3.0-or-later
"""Verdicts at 1 % false accepts after the bench has changed: stores of 30 tags, enrolled on a clean
one"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.trials import SEEDS, SOURCES, TAGS, Tags, Tally, enrolled, tags_of
from other_tags import Trouble
from rfprint.recording import Recording
from rfprint.tags.decode import Decoding
from rfprint.tags.evidence import Evidence
from rfprint.tags.verifier import Verifier

Rng = np.random.Generator


def mixture(rng: Rng) -> Trouble:
    """Each kind of change by chance, and of any size, including sizes too small to notice."""

    def perhaps(value: float, chance: float = 0.4) -> float:
        return value if rng.random() < chance else 0

    rate = rng.choice([2e6, 2e6, 2e6, 2e6, 1e6, 4e6])
    lowest_db = rng.uniform(9, 24)
    return Trouble(
        filter_hz=perhaps(rng.uniform(0.1, 0.48) * rate),
        clocks=perhaps(rng.uniform(-0.006, 0.006), 0.7),
        offset_hz=perhaps(rng.choice([-1, 1]) * 10 ** rng.uniform(2, 4.6)),
        linewidth_hz=perhaps(rng.uniform(0, 1), 0.3),
        bits=int(perhaps(rng.integers(7, 13))),
        drop_every=int(perhaps(10 ** rng.uniform(3.3, 5), 0.3)),
        snr_db=(lowest_db, lowest_db + 3) if rng.random() < 0.4 else None,
        rate=rate,
    )


CHANGES: dict[str, Trouble | Callable[[Rng], Trouble]] = {
    "nothing": Trouble(),
    "a filter of 400 to 600 kHz": lambda rng: Trouble(rng.uniform(400e3, 600e3)),
    "the same, ahead of the noise": lambda rng: Trouble(rng.uniform(400e3, 600e3), True),
    "clocks 0.4 % faster": Trouble(clocks=0.004),
    "a carrier 20 kHz off": Trouble(offset_hz=20e3),
    "8 bits at quarter scale": Trouble(bits=8),
    "one sample in 4,096 dropped": Trouble(drop_every=4096),
    "9 to 12 dB": Trouble(snr_db=(9, 12)),
    "12 to 15 dB": Trouble(snr_db=(12, 15)),
    "random mixtures": mixture,
}


def parts_of_one(tags: Tags, number: int) -> list[np.ndarray]:
    """Copies, trimmed copies or halves of one recording."""
    whole = tags.record(number, length=2)
    half = len(whole) // 2
    return [
        [whole, 0.5 * whole, whole],
        [whole, whole[half // 3 :], whole[: -half // 2]],
        [whole[:half], whole[half:]],
    ][number % 3]


def joined_to_clones(verifier: Verifier, tags: Tags) -> list[bool]:
    """Whether each tag passes when some of a clone's reads follow its own."""
    passed = []
    for number in range(0, TAGS, 2):
        clone = tags.record(TAGS + number, length=tags.rng.uniform(0.25, 1))
        found = Decoding(Recording.from_array(np.r_[tags.record(number), clone], 2e6)).reads()
        (verdict,) = verifier.judge(Evidence(read | {"epc": tags.epc(number)} for read in found))
        passed.append(verdict.genuine)
    return passed


def run(folder: Path) -> None:
    tallies: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
    joined: dict[str, list[bool]] = defaultdict(list)
    for source in SOURCES:
        for seed in SEEDS:
            with enrolled(folder, tags := tags_of(source, seed)) as store:
                for name, change in CHANGES.items():
                    for _ in range(3 if change is mixture else 1):
                        tallies[name][source].meet(Verifier(store), tags, change)
                if seed % 2:  # these take longer
                    tallies["RN16s alone"][source].meet(Verifier(store), tags, clones=8, short=True)
                joined[source] += joined_to_clones(Verifier(store), tags)
            with enrolled(folder, tags := tags_of(source, seed, on_step=True)) as store:
                tallies["dividers on a step"][source].meet(Verifier(store), tags)
            with enrolled(folder, tags := tags_of(source, seed), parts_of_one) as store:
                tallies["enrolled from one recording"][source].meet(Verifier(store), tags)
    for name, by_source in tallies.items():
        print(name)
        for source, tally in {**by_source, "all": sum(by_source.values(), Tally())}.items():
            print(f"  {source}: {tally}")
    for source, passed in joined.items():
        print(f"joined to a clone's recording, {source}: passed {sum(passed)} of {len(passed)}")
