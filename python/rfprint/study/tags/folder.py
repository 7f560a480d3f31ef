# SPDX-License-Identifier: GPL-3.0-or-later
"""The tags to study, from a folder of labelled recordings."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timezone
from pathlib import Path

import numpy as np
from dateutil.parser import isoparse

from rfprint.errors import InputError
from rfprint.labelled import visible_files
from rfprint.recording import Opener, recordings_among
from rfprint.recording.sigmf import META
from rfprint.study.tags.data import (
    FEWEST_DISTANCES,
    UNNAMED,
    Challenge,
    Observation,
    PlacedTag,
    PlacementSweep,
    StudiedTags,
    Survey,
)
from rfprint.study.tags.own import OwnMethod, check_lengths
from rfprint.study.tags.traits import counted, links_of
from rfprint.tags.enrolment import same_spot
from rfprint.tags.measurements.tid import check_tid
from rfprint.tags.placement import Placement
from rfprint.tags.verifier.population import FEWEST_TAGS
from rfprint.verdict import FAIL
from rfprint.workers import Workers

ENROLLED_PLACEMENTS = 3  # at most; with three in all, two are enrolled and one is tested
FEWEST_CLONES = 3  # with fewer tags to spare, half of the tags play the clones of the other half
MOST_STRANGERS, MOST_CLONE_TRIALS = 100, 2500  # these show a rate of 1 % to within 0.4
_RAIL_COVERED = 0.7  # of the distances, by the usual placement; a search needs most of its choices
_LOOKED_BACK = (
    8  # placements of a tag, among which an untouched one is sought; it is among the last
)


@dataclass(frozen=True)
class Entry:
    path: Path
    type: str
    tag: str
    placement: str
    distance_m: float
    power_db: float
    simulated: bool
    time_s: float


def _time_s(path: Path) -> float:
    """When SigMF says that it was recorded, or NaN. A file's own date changes when it is copied."""
    if path.name.lower().endswith(META):
        with suppress(LookupError, TypeError, ValueError):
            time = isoparse(json.loads(path.read_bytes())["captures"][0]["core:datetime"])
            return time.replace(tzinfo=time.tzinfo or timezone.utc).timestamp()
    return float("nan")


def _entry(folder: Path, path: Path, opener: Opener) -> Entry:
    """SigMF labels come first; otherwise the folders are TYPE/TAG/ or TAG/."""
    labels, parents = opener(path).labels, path.relative_to(folder).parts[:-1]
    if "tag" not in labels and not parents:
        raise InputError(
            f"{path} has no rfprint:tag label; put each tag's recordings in a folder named after it"
        )
    type = labels.get(
        "product", parents[-2] if len(parents) > 1 and "tag" not in labels else UNNAMED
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
        _time_s(path),
    )


Placements = list[list[Entry]]  # each placement's recordings


def _sweep(
    entries: list[Entry], distances_m: list[float], opener: Opener, own: Sequence[OwnMethod]
) -> PlacementSweep:
    sweep = PlacementSweep(entries[0].tag, entries[0].type)
    by_distance = {entry.distance_m: entry for entry in entries}
    for entry in [by_distance.get(distance) for distance in distances_m] or entries[:1]:
        sweep.add(opener(entry.path) if entry else None, own)
    return sweep


def _middle(entries: list[Entry]) -> Entry:
    return entries[len(entries) // 2]


def _observation(entry: Entry, opener: Opener, own: Sequence[OwnMethod]) -> Observation:
    return Observation.take(opener(entry.path), own)


def _rail(placements: Placements) -> list[float]:
    """The distances, if most placements were recorded at most of them."""
    distances = sorted({entry.distance_m for placement in placements for entry in placement})
    covered = np.median([len({entry.distance_m for entry in one}) for one in placements])
    is_rail = len(distances) >= FEWEST_DISTANCES and covered >= _RAIL_COVERED * len(distances)
    return distances if is_rail else []


def _challenges(by_tag: dict[str, list[Observation]]) -> list[Challenge]:
    """Tags that are not enrolled play the clones of those that are."""
    revisited = [tag for tag, seen in by_tag.items() if len(seen) >= ENROLLED_PLACEMENTS]
    has_spare = len(by_tag) - len(revisited) >= FEWEST_CLONES
    groups, challenges = [revisited[::2], revisited[1::2]], []
    if has_spare or len(revisited) < 2 * FEWEST_TAGS:
        groups = [revisited[: max(len(by_tag) - FEWEST_CLONES, 0)]]
    for enrolled in (group for group in groups if len(group) >= FEWEST_TAGS):
        kept = {tag: min(ENROLLED_PLACEMENTS, len(by_tag[tag]) - 1) for tag in enrolled}
        strangers = [seen[0] for tag, seen in by_tag.items() if tag not in kept][:MOST_STRANGERS]
        pairs = [(tag, stranger) for tag in enrolled for stranger in strangers]
        tried = np.sort(np.random.default_rng(0).permutation(len(pairs))[:MOST_CLONE_TRIALS])
        challenges.append(
            Challenge(
                {tag: by_tag[tag][:count] for tag, count in kept.items()},
                [(tag, seen) for tag, count in kept.items() for seen in by_tag[tag][count:]],
                [pairs[k] for k in tried],
            )
        )
    return challenges


def _untouched(placements: Placements, observed: list[Observation]) -> set[int]:
    """Placements that only repeat an earlier one. They would make a tag seem steadier than it is,
    and put the same placement on both sides of a fold."""
    earlier: dict[str, list[Placement]] = defaultdict(list)
    repeats = set()
    for number, (entries, one) in enumerate(zip(placements, observed)):
        if placement := one.seen and one.seen.placement:
            own = earlier[entries[0].tag]
            if any(same_spot(placement, other) for other in own[-_LOOKED_BACK:]):
                repeats.add(number)
            own.append(placement)
    return repeats


def _such_as(entries: Sequence[Entry], folder: Path) -> str:
    return f"{'such as ' * (len(entries) > 1)}{entries[0].path.relative_to(folder)}"


def _doubts(placed: list[PlacedTag]) -> Iterator[str]:
    """What the tags themselves say against the labels, or against the paper's classifiers."""
    first: dict[str, Observation] = {}
    mixed = []
    for one in placed:
        if seen := one.observed.seen:
            was = first.setdefault(one.tag, one.observed)
            if (was.seen and was.seen.epc != seen.epc) or check_tid(
                was.tid, one.observed.tid
            ) == FAIL:
                mixed.append(one.tag)
    if mixed:
        yield (
            "The EPC or the TID changes between the placements of "
            f"{counted(len(set(mixed)), 'tag')}, first {mixed[0]}. If two tags share a label, "
            "their difference counts as a visit's."
        )
    if len(links := links_of(placed)) > 1:
        yield (
            f"The recordings use {len(links)} links: {'; '.join(map(str, links))}. Traits are "
            "compared only on one link. The verifier passes no tag on another link than its "
            "enrolment's, and the classifiers can learn the link in place of the tag."
        )


def read_folder(
    workers: Workers, folder: Path, opener: Opener, own: Sequence[OwnMethod] = ()
) -> StudiedTags:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    folder = folder.absolute()
    paths = sorted(recordings_among(visible_files(folder), opener.format))
    entries = [_entry(folder, path, opener) for path in paths]
    if (tags := len({entry.tag for entry in entries})) < 2:
        raise InputError(
            f"{folder} needs recordings of at least two tags; it has "
            f"{counted(len(entries), 'recording')} of {counted(tags, 'tag')}"
        )
    by_power: dict[float, dict[tuple[str, str], list[Entry]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for entry in entries:
        by_power[entry.power_db][entry.tag, entry.placement].append(entry)
    main, *others = sorted(by_power, key=lambda power: -len(by_power[power]))
    placements = list(by_power[main].values())
    observed = workers.map(_observation, [(_middle(one), opener, own) for one in placements])

    notes = []
    if others:
        notes.append(
            f"Only the {len(placements)} placements at the commonest transmit power, {main:+g} dB, "
            f"are compared. The other {sum(len(by_power[one]) for one in others)} serve only to "
            "map SNR against distance."
        )
    if not _rail(placements) and (spare := [entry for one in placements for entry in one[1:]]):
        notes.append(
            f"Counted once, for sharing a tag and a placement label with another: "
            f"{counted(len(spare), 'recording')}, {_such_as(spare, folder)}. Give each placement "
            "of a tag its own label."
        )
    if repeats := _untouched(placements, observed):
        notes.append(
            f"Not used, because the tag lies as it did before: {counted(len(repeats), 'placement')}"
            f", {_such_as([placements[k][0] for k in sorted(repeats)], folder)}. Lift the tag and "
            "put it back between placements."
        )
    kept = [(_middle(placements[k]), observed[k]) for k in range(len(observed)) if k not in repeats]
    placements = [one for k, one in enumerate(placements) if k not in repeats]
    for fault, count in Counter(seen.fault for _, seen in kept if seen.fault).items():
        example = _such_as([entry for entry, seen in kept if seen.fault == fault], folder)
        notes.append(
            f"Not used for traits, because {fault}: {counted(count, 'placement')}, {example}."
        )
    placed = [PlacedTag(one.type, one.tag, seen, one.simulated, one.time_s) for one, seen in kept]

    def survey(placements: Placements, power_db: float) -> Survey:
        distances = _rail(placements)
        sweeps = workers.map(_sweep, [(one, distances, opener, own) for one in placements])
        return Survey(np.array(distances or [0.0]), sweeps, power_db)

    compared = survey(placements, main)
    samples = (one for sweep in compared.visits for own in sweep.samples.values() for one in own)
    check_lengths([*(one.own for one in observed), *(one.own for one in samples if one)])
    at_others = {power: list(by_power[power].values()) for power in others}

    by_type: dict[str, dict[str, list[Observation]]] = defaultdict(lambda: defaultdict(list))
    for one in placed:
        by_type[one.product][one.tag].append(one.observed)
    challenges = {type: _challenges(by_tag) for type, by_tag in by_type.items()}
    everyone = [challenge for own in challenges.values() for challenge in own]
    return StudiedTags(
        f"{len(entries)} recordings in {folder.resolve().name}",
        any(entry.simulated for entry in entries),
        compared,
        [survey(own, power) for power, own in at_others.items() if _rail(own)],
        {},
        {"as recorded": everyone} if everyone else {},
        placed,
        [*notes, *_doubts(placed)],
        {
            type: f"it has {counted(len(by_tag), 'tag')}, "
            f"{sum(len(seen) >= ENROLLED_PLACEMENTS for seen in by_tag.values())} of them placed "
            f"{ENROLLED_PLACEMENTS} times or more"
            for type, by_tag in by_type.items()
            if not challenges[type]
        },
    )
