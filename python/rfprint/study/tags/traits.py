# SPDX-License-Identifier: GPL-3.0-or-later
"""Do these chips differ? Sorts placements into those that can be compared, and finds what else
than the chips might explain their differences."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from rfprint.study.tags import components
from rfprint.study.tags.components import JointBits, TraitSpread
from rfprint.study.tags.data import UNNAMED, PlacedTag
from rfprint.tags.measurements import DECLARED, LEAST_VISIT
from rfprint.tags.measurements.station import StationState, changes
from rfprint.tags.measurements.tid import chip_name
from rfprint.tags.placement import Link, Placement
from rfprint.tags.verifier.catalogue import Catalogue
from rfprint.tags.verifier.clusters import tell_models_apart
from rfprint.tags.verifier.population import typical

SITTING_GAP_S = 3600  # a longer pause gives a room and a radio time to change their temperature
# A value whose known error is this many times the usual visit's spread, as at the lowest SNRs,
# would outweigh all the others. That is judged by its reads' scatter, never by the value itself.
_TOO_NOISY = 3


@dataclass(frozen=True)
class FeatureSpreads:
    """Of our traits, or of one method's own features."""

    names: list[str]
    units: list[str]
    each: list[TraitSpread | None]
    placements: np.ndarray  # that measured each
    noise: np.ndarray  # the part of a visit's spread that its reads' own scatter explains
    joint: JointBits
    with_allowance: JointBits | None = None


@dataclass(frozen=True)
class LikeTags:
    """The placements of one product on one link."""

    product: str
    link: Link
    placed: list[PlacedTag]
    spreads: dict[str | None, FeatureSpreads] = field(default_factory=dict)  # None: our traits
    # By what else may explain the chips' differences, a sentence on it.
    confounded: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    shortfall: tuple[str, str] | None = None  # why there are no spreads, and what would help

    @property
    def tags(self) -> int:
        return len({one.tag for one in self.placed})


def _placement(placed: PlacedTag) -> Placement:
    assert placed.observed.seen and placed.observed.seen.placement
    return placed.observed.seen.placement


def links_of(placed: Sequence[PlacedTag]) -> dict[Link, list[PlacedTag]]:
    found: dict[Link, list[PlacedTag]] = defaultdict(list)
    for one in placed:
        if seen := one.observed.seen:
            found[next(filter(seen.link.matches, found), seen.link)].append(one)
    return found


def _like_tags(placed: Sequence[PlacedTag]) -> Iterator[LikeTags]:
    """A product is parted further where its tags' TIDs name several chips."""
    chips = {one.tag: name for one in placed if (name := chip_name(one.observed.tid))}
    by_product: dict[str, list[PlacedTag]] = defaultdict(list)
    for one in placed:
        by_product[one.product].append(one)
    for product, own in by_product.items():
        is_mixed = len({chips[one.tag] for one in own if one.tag in chips}) > 1
        by_chip: dict[str, list[PlacedTag]] = defaultdict(list)
        for one in own:
            by_chip[f"{product}, {chips.get(one.tag, 'no TID')}" if is_mixed else product].append(
                one
            )
        for name, members in by_chip.items():
            for link, on_link in links_of(members).items():
                yield LikeTags(name, link, sorted(on_link, key=lambda one: one.tag))


def _stations(placed: Sequence[PlacedTag]) -> np.ndarray:
    """Numbers the stations, as far as the signals show them to differ."""
    known: list[StationState] = []
    numbers = []
    for state in (_placement(one).station for one in placed):
        numbers.append(
            next((k for k, one in enumerate(known) if not changes(one, state)), len(known))
        )
        known += [state] * (numbers[-1] == len(known))
    return np.array(numbers)


def _sittings(times_s: np.ndarray) -> np.ndarray:
    """Recordings without a time are one more sitting."""
    order = np.sort(times_s[np.isfinite(times_s)])
    starts = order[1:][np.diff(order) > SITTING_GAP_S]
    return np.where(np.isfinite(times_s), np.searchsorted(starts, times_s, "right"), -1)


def _cells(*factors: np.ndarray) -> np.ndarray:
    return np.unique(np.column_stack(factors), axis=0, return_inverse=True)[1].ravel()


def _tag_by_tag(tag: np.ndarray, times_s: np.ndarray) -> bool:
    """Whether most returns to a tag came straight after its last placement."""
    in_turn = tag[np.argsort(times_s, kind="stable")]
    return np.count_nonzero(np.diff(in_turn) == 0) > (len(tag) - len(set(tag))) / 2


def _shortfall(tag: np.ndarray, factors: dict[str, np.ndarray]) -> tuple[str, str] | None:
    if not components.is_enough(tag, 0 * tag):
        tags = len(set(tag))
        return (
            f"it has {counted(tags, 'tag')} in {counted(len(tag), 'usable placement')}",
            f"{components.FEWEST_CHIPS} tags of one product, each placed twice on one link; 20 "
            "tags placed 5 times give useful intervals",
        )
    if components.is_enough(tag, _cells(*factors.values())):
        return None
    causes = [name for name, factor in factors.items() if not components.is_enough(tag, factor)]
    cause = " and ".join(causes or [name for name, factor in factors.items() if np.ptp(factor)])
    return (
        f"the {cause} changes together with the tag, so the chip cannot be told from the {cause}",
        f"{components.FEWEST_CHIPS} or more tags of one model, each placed twice in one sitting "
        "at one station",
    )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _read_noise(errors: np.ndarray, tag: np.ndarray) -> np.ndarray:
    """Of the placements that the spread between visits comes from."""
    rows = np.isfinite(errors) & (np.bincount(tag)[tag] > 1)[:, None]
    return np.sqrt(np.where(rows, errors, 0).sum(axis=0) / np.maximum(rows.sum(axis=0), 1))


def _our_traits(
    means: np.ndarray, errors: np.ndarray, tag: np.ndarray, session: np.ndarray
) -> FeatureSpreads:
    measured = np.isfinite(errors)
    values, count = np.where(measured, means, np.nan), np.maximum(measured.sum(axis=0), 1)
    each = components.spreads(values, tag, session)
    # A trait with a knee is weighed on the verifier's scale, and shown by its slope at the centre.
    slopes = [
        trait.knee * np.cosh(centre) if trait.knee else 1.0
        for trait, centre in zip(DECLARED, np.nansum(values, axis=0) / count)
    ]
    return FeatureSpreads(
        [trait.name for trait in DECLARED],
        [trait.unit for trait in DECLARED],
        [one and one.scaled(slope) for one, slope in zip(each, slopes)],
        measured.sum(axis=0),
        _read_noise(errors, tag) * slopes,
        components.together(values, tag, session, each),
        components.together(values, tag, session, each, LEAST_VISIT),
    )


def _own_features(
    name: str, reads: list[np.ndarray], tag: np.ndarray, session: np.ndarray
) -> FeatureSpreads:
    values = np.array([rows.mean(axis=0) for rows in reads])
    errors = np.array([rows.var(axis=0) / max(len(rows) - 1, 1) for rows in reads])
    each, count = components.spreads(values, tag, session), values.shape[1]
    return FeatureSpreads(
        [f"{name}[{k}]" for k in range(count)],
        [""] * count,
        each,
        np.full(count, len(values)),
        _read_noise(errors, tag),
        components.together(values, tag, session, each),
    )


def _warn(
    like: LikeTags, tag: np.ndarray, times_s: np.ndarray, factors: dict[str, np.ndarray]
) -> None:
    sittings, stations, models = (len(set(factors[key])) for key in ("sitting", "station", "model"))
    if models > 1:
        like.notes.append(
            f"Its tags fall into {models} clusters, which may be different models, so chips are "
            "compared only within a cluster."
        )
    if sittings > 1 or stations > 1:
        like.notes.append(
            f"It was recorded in {counted(sittings, 'sitting')} at {counted(stations, 'station')}, "
            "going by the times and the signals. Chips are compared only within one, and what "
            "changed between them counts against the visits of the tags that met it."
        )
    if not all(one.product != UNNAMED or chip_name(one.observed.tid) for one in like.placed):
        like.confounded["model"] = (
            "Neither a product label nor a TID says that these tags are of one model. If they are "
            "not, differences between models may count as the chips'. Record with --product, or "
            "use folders PRODUCT/TAG/."
        )
    if len({one.observed.seen.epc for one in like.placed if one.observed.seen}) > 1:
        like.confounded["epc"] = (
            "The tags' EPCs differ, and a clone copies the EPC. It leaves a slight mark on the "
            "overshoots, and may leave a large one on features of your own. Write one EPC to all."
        )
    if all(one.simulated for one in like.placed):
        return  # nothing on the simulated bench drifts with time
    if not np.isfinite(times_s).all():
        like.confounded["time"] = (
            "Some recordings do not say when they were made. Unless the tags were recorded in "
            "rounds, a drift of the room or the radio counts as the chips', and the bits are too "
            "high."
        )
    elif _tag_by_tag(tag, times_s):
        like.confounded["order"] = (
            "Each tag's placements were recorded one after another, so a drift of the room or the "
            "radio cannot be told from a difference between chips, and the bits may be too high. "
            "Record in rounds, with every tag once in each."
        )
    if sittings == 1 and np.isfinite(times_s).all():
        like.notes.append("One sitting cannot show what another day does to a tag.")


def _studied(like: LikeTags) -> LikeTags:
    placements = [_placement(one) for one in like.placed]
    tag = np.unique([one.tag for one in like.placed], return_inverse=True)[1]
    # The catalogue undoes the steps of a chip's divider. Stations are dealt with here instead.
    by_tag: dict[int, list[Placement]] = defaultdict(list)
    for number, one in zip(tag, placements):
        by_tag[number].append(replace(one, station=StationState()))
    ((usual_bits, _),) = Counter(one.reply_bits for one in placements).most_common(1)
    usual = next(one for own in by_tag.values() for one in own if one.reply_bits == usual_bits)
    catalogue = Catalogue(by_tag, like.link, usual, True)
    visits, scatter = catalogue.visits, catalogue.visit
    times_s = np.array([np.nan if one.simulated else one.time_s for one in like.placed])
    factors = {
        "sitting": _sittings(times_s),
        "station": _stations(like.placed),
        "model": tell_models_apart(*scatter.pool(visits))[tag] if scatter else 0 * tag,
    }
    if shortfall := _shortfall(tag, factors):
        return replace(like, shortfall=shortfall)
    _warn(like, tag, times_s, factors)
    groups = tag, _cells(*factors.values())
    # Without the allowance that a verdict makes for an error that is only estimated.
    errors = visits.variance * np.array([[(one.reads - 3) / (one.reads - 1)] for one in placements])
    if scatter:
        errors[errors > _TOO_NOISY**2 * (typical(errors) + scatter.variance)] = np.inf
    like.spreads[None] = _our_traits(visits.mean, errors, *groups)
    for name in like.placed[0].observed.own:
        reads = [one.observed.own[name] for one in like.placed]
        like.spreads[name] = _own_features(name, reads, *groups)
    return like


def study_traits(placed: Sequence[PlacedTag]) -> list[LikeTags]:
    return [
        _studied(like) for like in _like_tags([one for one in placed if not one.observed.fault])
    ]
