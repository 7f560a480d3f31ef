# SPDX-License-Identifier: GPL-3.0-or-later
"""The tags to study, from a folder of labelled recordings."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfprint.errors import InputError
from rfprint.recording import Opener, is_recording
from rfprint.study.tags.data import Challenge, Observation, PlacementSweep, StudiedTags, Survey
from rfprint.tags.verifier.population import FEWEST_TAGS
from rfprint.workers import Workers


@dataclass(frozen=True)
class Entry:
    path: Path
    type: str
    tag: str
    placement: str
    distance_m: float
    power_db: float
    simulated: bool


def _entry(folder: Path, path: Path, opener: Opener) -> Entry:
    """SigMF labels come first; otherwise the folders are TYPE/TAG/ or TAG/."""
    labels, parents = opener(path).labels, path.relative_to(folder).parts[:-1]
    if "tag" not in labels and not parents:
        raise InputError(
            f"{path} has no rfprint:tag label; put each tag's recordings in a folder named after it"
        )
    type = labels.get(
        "product", parents[-2] if len(parents) > 1 and "tag" not in labels else "tags"
    )
    try:
        distance_m, power_db = (
            round(float(labels.get(key) or 0), 3) for key in ("distance_m", "power_db")
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{path}: its distance or power is not a number") from error
    tag = labels["tag"] if "tag" in labels else parents[-1]
    return Entry(
        path,
        str(type),
        f"{type}/{tag}",
        str(labels.get("placement", path)),
        distance_m,
        power_db,
        labels.get("simulated") is True,
    )


def _visit(entries: list[Entry], distances_m: list[float], opener: Opener) -> PlacementSweep:
    visit, by_distance = (
        PlacementSweep(entries[0].tag, entries[0].type),
        {entry.distance_m: entry for entry in entries},
    )
    for entry in [by_distance.get(distance) for distance in distances_m] or entries[:1]:
        visit.add(opener(entry.path) if entry else None)
    return visit


def _observation(entries: list[Entry], opener: Opener) -> Observation:
    return Observation.take(opener(entries[len(entries) // 2].path))


def _challenges(by_tag: dict[str, list[Observation]]) -> list[Challenge]:
    """Tags that are not enrolled play the clones of every tag that is."""
    revisited = [tag for tag, seen in by_tag.items() if len(seen) >= 3]
    groups = [revisited] if len(by_tag) - len(revisited) >= 3 else [revisited[::2], revisited[1::2]]
    challenges = []
    for enrolled in (group for group in groups if len(group) >= FEWEST_TAGS):
        kept = {tag: min(3, len(by_tag[tag]) - 1) for tag in enrolled}
        strangers = [seen[0] for tag, seen in by_tag.items() if tag not in kept][:100]
        challenges.append(
            Challenge(
                {tag: by_tag[tag][:count] for tag, count in kept.items()},
                [(tag, seen) for tag, count in kept.items() for seen in by_tag[tag][count:]],
                [(tag, stranger) for tag in enrolled[:100] for stranger in strangers],
            )
        )
    return challenges


def read_folder(workers: Workers, folder: Path, opener: Opener) -> StudiedTags:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    folder = folder.absolute()
    entries = [
        _entry(folder, path, opener) for path in sorted(folder.rglob("*")) if is_recording(path)
    ]
    if len({entry.tag for entry in entries}) < 2:
        raise InputError(
            f"{folder} needs recordings of at least two tags; it has {len(entries)} recordings"
        )
    by_power: dict[float, dict[tuple[str, str], list[Entry]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for entry in entries:
        by_power[entry.power_db][entry.tag, entry.placement].append(entry)

    def survey(power_db: float) -> Survey:
        placements = list(by_power[power_db].values())
        distances = sorted({entry.distance_m for placement in placements for entry in placement})
        # A search can be replayed only where most placements were recorded along the whole rail.
        if len(distances) < 3 or np.median([len(one) for one in placements]) < 0.7 * len(distances):
            distances = []
        return Survey(
            np.array(distances or [0.0]),
            workers.map(_visit, [(one, distances, opener) for one in placements]),
            power_db,
        )

    main, *others = sorted(by_power, key=lambda power: -len(by_power[power]))
    placements = list(by_power[main].values())
    by_type: dict[str, dict[str, list[Observation]]] = defaultdict(lambda: defaultdict(list))
    for placement, seen in zip(
        placements, workers.map(_observation, [(one, opener) for one in placements])
    ):
        by_type[placement[0].type][placement[0].tag].append(seen)
    challenges = [challenge for by_tag in by_type.values() for challenge in _challenges(by_tag)]
    return StudiedTags(
        f"{len(entries)} recordings in {folder.resolve().name}",
        any(entry.simulated for entry in entries),
        survey(main),
        [survey(power) for power in others],
        {},
        {"as recorded": challenges} if challenges else {},
    )
