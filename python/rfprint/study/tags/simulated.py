# SPDX-License-Identifier: GPL-3.0-or-later
"""The tags to study, from the simulated bench. As in the paper, every tag has the same EPC."""

from typing import Any

from rfprint.recording import Recording
from rfprint.sim.bench import AMPLITUDE, Bench
from rfprint.sim.chips import MEASURED, Chip, Variation
from rfprint.sim.visits import observe, place_anywhere
from rfprint.study.tags.data import (
    Challenge,
    Observation,
    PlacedTag,
    PlacementSweep,
    StudiedTags,
    Survey,
)
from rfprint.tags.inspection import Policy
from rfprint.tags.search import UNREAD_DB, SnrMap, grid
from rfprint.workers import Workers

EPC = "300833B2DDD9014000000000"
DISTANCES_M = grid(Bench.travel_m)
STATION_S = 0.66  # the station's 96 reads
ONE_READ_S = 0.0135  # with the start of the reader
REPEATED_TAGS = 3  # of each type, placed again and again for CrossVal II
PLACEMENTS = 3  # to enrol, as `simulate` writes by default
GLANCE_S = 2 * ONE_READ_S  # at each distance of a search
POWERS_DB = (-4, 4)  # beside the usual: enough to move the best distance, and not to clip
COPPER_M = (0.2, 0.4)  # the paper's two places for its sheet


def _recording(bench: Bench, seconds: float, **reader: Any) -> Recording:
    return Recording.from_array(bench.record(seconds, **reader), bench.sample_rate)


def _visits(
    seed: int,
    stream: int,
    type: int,
    tags: int,
    repeats: int,
    power_db: float,
    copper_m: float | None,
    population: str = MEASURED,
) -> list[PlacementSweep]:
    # Each survey and challenge meets the same stock with random numbers of its own.
    bench, visits = Bench(seed, 100 * stream + type, population=population, copper_m=copper_m), []
    for number in [*range(tags), *list(range(min(REPEATED_TAGS, tags))) * repeats]:
        bench.present(bench.stock(number, type, EPC))
        visits.append(
            visit := PlacementSweep(f"type{type + 1}-tag{number + 1:02}", f"type {type + 1}")
        )
        for distance_m in DISTANCES_M:
            bench.move_to(distance_m)
            visit.add(_recording(bench, ONE_READ_S, amplitude=AMPLITUDE * 10 ** (power_db / 20)))
    return visits


def _search(bench: Bench) -> None:
    """Moves the tag as the station would."""
    policy = Policy()
    snr_map = SnrMap.assumed(bench.travel_m, policy.threshold_db)

    def measure(index: int) -> float:
        bench.move_to(snr_map.distances_m[index])
        placements = [sighting.placement() for sighting in observe(bench, GLANCE_S).sightings()]
        return placements[0].snr_db if placements and placements[0] else UNREAD_DB

    snr_map.search(measure, policy.threshold_db, policy.most_moves)


def challenge(
    seed: int,
    type: int = 0,
    tags: int = 30,
    positioner: bool = False,
    population: str | Variation = MEASURED,
    tries: int = 6,
    seconds: float = STATION_S,
) -> Challenge:
    """Each tag comes back `tries` times. As often, a fresh clone is put exactly where it was
    enrolled; with `positioner`, it is put in the same holder and room and then moved like any
    tag."""
    bench = Bench(seed, 9000 + 100 * positioner + type, population=population)
    result = Challenge({}, [], [])

    def take(chip: Chip, place: Any = None) -> Observation:
        if place:
            bench.present(chip, setting=place[0])
            bench.move_to(place[1])
        else:
            place_anywhere(bench, chip)
        if positioner:
            _search(bench)
        return Observation.take(_recording(bench, seconds))

    for number in range(tags):
        chip, name, places = bench.stock(number, type, EPC), str(number), []
        result.enrolment[name] = []
        for _ in range(PLACEMENTS):
            result.enrolment[name].append(take(chip))
            places.append((bench.setting, bench.distance_m))
        result.genuine.extend((name, take(chip)) for _ in range(tries))
        result.clones.extend(
            (name, take(bench.factory.clone(chip), places[k % PLACEMENTS])) for k in range(tries)
        )
    return result


def simulate(
    workers: Workers, seed: int = 0, types: int = 7, tags: int = 30, population: str = MEASURED
) -> StudiedTags:
    def survey(
        stream: int, repeats: int = 0, power_db: float = 0, copper_m: float | None = None
    ) -> Survey:
        parts = workers.map(
            _visits,
            [
                (seed, stream, type, tags, repeats, power_db, copper_m, population)
                for type in range(types)
            ],
        )
        return Survey(DISTANCES_M, [visit for part in parts for visit in part], power_db)

    def challenges(positioner: bool) -> list[Challenge]:
        return workers.map(
            challenge, [(seed, type, tags, positioner, population) for type in range(types)]
        )

    anywhere = challenges(False)
    placed = [
        PlacedTag(f"type {type}", f"{type}/{name}", observed, True)
        for type, one in enumerate(anywhere, 1)
        for name, observed in [
            *((name, seen) for name, own in one.enrolment.items() for seen in own),
            *one.genuine,
        ]
    ]
    return StudiedTags(
        f"{types} simulated types of {tags} tags from the {population} population, seed {seed}",
        True,
        survey(1, repeats=tags - 2),
        [survey(2 + k, power_db=power) for k, power in enumerate(POWERS_DB)],
        {f"{100 * at:.0f} cm": survey(4 + k, copper_m=at) for k, at in enumerate(COPPER_M)},
        {
            "wherever the tag is put": anywhere,
            "where the positioner puts it": challenges(True),
        },
        placed,
    )
