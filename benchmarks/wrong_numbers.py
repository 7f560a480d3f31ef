# SPDX-License-Identifier: GPL-3.0-or-later
"""Wrong EPCs and TIDs without ACKs, under fades, hops, misheard commands and changing tags"""

from pathlib import Path

import numpy as np

from loops import RATE, Loop, names, rough_field, some_tags
from rfprint import _core
from rfprint.tags.decode import events_in

VISITS = 330


def run(_: Path) -> None:
    for transport_s in (5e-3, 50e-3):
        loop, receiver = Loop([], transport_s, tid_words=6), _core.TraceReceiver(RATE)
        live, decoded, tags, met = [], [], [], set()
        for visit in range(VISITS):
            # One tag stays, and the newcomer is every third time a clone of the one that left.
            (newcomer,) = some_tags(1, visit + 1)
            if visit % 3 == 2:
                newcomer["epc"] = tags[0]["epc"]
            tags = [*tags[-1:], newcomer]
            met |= names(tags)
            for samples in rough_field(loop, tags, loop.rng.uniform(0.3, 2.5)):
                decoded += events_in(receiver.push(samples) or b"\n")
            live += loop.reader.take_reads()
        for name, reads in (("the reader", live), ("decode", decoded)):
            wrong = np.sum([(read["epc"], read.get("tid")) not in met for read in reads])
            print(
                f"{1e3 * transport_s:g} ms, {name}: {wrong} wrong in {len(reads):,} reads, of "
                f"{len(names(reads))} tags among {len(met)}",
                flush=True,
            )
