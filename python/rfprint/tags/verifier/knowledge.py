# SPDX-License-Identifier: GPL-3.0-or-later
"""What a store knows, as one station needs it for verifying, enrolling or calibrating."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import bdtrc

from rfprint.errors import InputError
from rfprint.tags.correction import UNCORRECTED, Correction
from rfprint.tags.measurements.station import receiver_change
from rfprint.tags.measurements.tid import model_of
from rfprint.tags.naming import LONGEST_NAME, is_name
from rfprint.tags.placement import Link, Placement, Presentation
from rfprint.tags.store import Enrolled, Store, Tag
from rfprint.tags.verifier.catalogue import Catalogue
from rfprint.tags.verifier.decision import most_like
from rfprint.tags.verifier.drift import reference_shift
from rfprint.tags.verifier.silicon import Designs

_MOST_CATALOGUES = 64  # kept fitted; more products and links than one station meets
_COINCIDENCE = 1e-6  # that two placements share so many RN16s by chance


def check_names(*labels: str | None) -> None:
    for label in labels:
        if label is not None and not (label and is_name(label)):
            raise InputError(
                f"a name has 1 to {LONGEST_NAME} printable characters, unlike {label[:40]!r}"
            )


def repeats_rn16s(seen: Presentation, rows: Sequence[Enrolled]) -> bool:
    """A tag draws its RN16s afresh, so only a copy of a recording shares many with it."""

    def chance(known: np.ndarray) -> float:
        shared = len(np.intersect1d(seen.rn16s, known, assume_unique=True))
        return bdtrc(shared - 1, len(seen.rn16s), len(known) / 65536) if shared else 1.0

    return any(chance(np.frombuffer(row.rn16s, "<u2")) < _COINCIDENCE for row in rows)


@dataclass(frozen=True)
class Field:
    """The tags in front of the antennas, and what the reference tags among them show."""

    subjects: list[Presentation]
    shifts: dict[str, Correction | None]  # by product; None where the reference does not match


class Knowledge:
    def __init__(self, store: Store, station: str | None) -> None:
        check_names(station)
        self.store, self.station = store, station or ""
        self.designs = Designs(store)
        self.is_held = False  # the populations are not loaded again when the store changes
        self._revision = -1
        self._populations: dict[tuple[int, str], dict[int, list[Placement]]] = {}
        self._catalogues: list[tuple[tuple[int, str], Catalogue]] = []
        self._tid_models: WeakKeyDictionary[Catalogue, np.ndarray] = WeakKeyDictionary()

    def counted(self, rows: Sequence[Enrolled], link: Link) -> list[Placement]:
        number = self.store.link_id(link)
        return [row.corrected() for row in rows if row.counted and row.link == number]

    def population(self, link: Link, product: str) -> dict[int, list[Placement]]:
        revision = self._revision if self.is_held else self.store.revision()
        if revision != self._revision or len(self._catalogues) > _MOST_CATALOGUES:
            self._revision, self._populations, self._catalogues = revision, {}, []
        key = self.store.link_id(link) or 0, product
        if key not in self._populations:
            self._populations[key] = self.store.population(*key)
        return self._populations[key]

    def catalogue(self, link: Link, product: str, like: Placement) -> Catalogue:
        population, key = self.population(link, product), (self.store.link_id(link) or 0, product)
        for its_key, catalogue in self._catalogues:
            alike = catalogue.like.reply_bits == like.reply_bits
            if its_key == key and alike and not like.changes_since(catalogue.like):
                return catalogue
        self._catalogues.append((key, Catalogue(population, link, like, bool(product))))
        return self._catalogues[-1][1]

    def peers(self, tag: Tag, catalogue: Catalogue) -> np.ndarray | None:
        """Which of the catalogue's tags have TIDs of this one's model. None if it names none."""
        if (model := model_of(tag.tid)) is None:
            return None
        if catalogue not in self._tid_models:
            tids = dict(self.store.tids(ids := catalogue.ids.tolist()))
            self._tid_models[catalogue] = np.array([model_of(tids.get(one, "")) for one in ids])
        return self._tid_models[catalogue] == model

    def correction(
        self, seen: Presentation, product: str, shift: Correction | None = None
    ) -> Correction:
        """The newest calibration of this station that was made through the same receiver, and
        then the reference tag's shift."""
        assert seen.placement is not None
        link, state = self.store.link_id(seen.link) or 0, seen.placement.station
        known = self.store.calibrations(self.station, link, product)
        fitting = (one for one in known if not receiver_change(one.stations[0], state))  # type: ignore[index]
        found = next(fitting, UNCORRECTED)
        return found.then(shift) if shift else found

    def field(self, presentations: list[Presentation]) -> Field:
        """A reference tag that answers alone is judged like any other."""
        subjects, shifts = [], dict[str, Correction | None]()
        for seen in presentations:
            tags = self.store.tags(2, epc=seen.epc) if len(presentations) > 1 else []
            if len(tags) != 1 or not tags[0].is_reference:
                subjects.append(seen)
            elif seen.placement and seen.placement.usable:
                shifts |= self._shift(tags[0], seen, seen.placement)
        return Field(subjects, shifts) if subjects else Field(presentations, {})

    def _shift(
        self, tag: Tag, seen: Presentation, placement: Placement
    ) -> dict[str, Correction | None]:
        own = self.counted(self.store.enrolled(tag), seen.link)
        if not own:
            return {}
        if seen.two_tags:
            return {tag.product: None}
        corrected = self.correction(seen, tag.product).apply(placement.at(self.station))
        catalogue = self.catalogue(seen.link, tag.product, most_like(own, corrected))
        return {tag.product: reference_shift(catalogue, own, corrected)}
