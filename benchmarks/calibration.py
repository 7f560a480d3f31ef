# SPDX-License-Identifier: GPL-3.0-or-later
"""Genuine tags passed at a second station, before and after `calibrate` with 8 tags; and in a room
that has warmed, with and without a reference tag"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks.trials import LONG, SEEDS, SOURCES, TAGS, Tally, enrolled, placed, tags_of
from other_tags import Trouble
from rfprint.tags.calibrating import Calibrating
from rfprint.tags.verifier import Verifier

WITNESSES = 8
STATIONS = {
    "warmer and narrower": Trouble(filter_hz=450e3, clocks=0.004),
    "half the sample rate": Trouble(rate=1e6),
}
WARM = Trouble(clocks=0.004)


def run(folder: Path) -> None:
    tallies: dict[str, dict[str, Tally]] = defaultdict(lambda: defaultdict(Tally))
    for source in (*SOURCES, "optimistic" + LONG):
        for seed in SEEDS:
            with enrolled(folder, tags := tags_of(source, seed)) as store:
                tallies["the first station"][source].meet(Verifier(store), tags)
                for name, trouble in STATIONS.items():
                    verifier = Verifier(store, station=name)
                    tallies[f"{name}, before"][source].meet(verifier, tags, trouble, 0)
                    calibrating = Calibrating(store, name)
                    for number in range(TAGS):
                        if calibrating.tags < WITNESSES:
                            calibrating.add("", placed(tags, number, trouble))
                    calibrating.finish()
                    tallies[f"{name}, after"][source].meet(verifier, tags, trouble)

                (reference,) = store.tags(epc=tags.epc(0))
                store.change_tag(replace(reference, is_reference=True))
                tally = tallies["warmer, with a reference tag"][source]
                tally.meet(Verifier(store), tags, WARM, beside=0)
    for name, by_source in tallies.items():
        print(name)
        for source, tally in by_source.items():
            print(f"  {source}: {tally}")
