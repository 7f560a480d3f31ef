# SPDX-License-Identifier: GPL-3.0-or-later
"""Placements and corrections as the store's JSON, with every trait by name."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from rfprint.tags.correction import Correction
from rfprint.tags.measurements import DECLARED, MEASUREMENTS, TRAITS, VERSIONS, by_trait
from rfprint.tags.measurements.station import StationState
from rfprint.tags.measurements.trait import Trait
from rfprint.tags.placement import Placement

Json = dict[str, Any]


def _stored(trait: Trait) -> str:
    return trait.stored_as or trait.name


_NAMES = tuple(map(_stored, DECLARED))
_by_trait = partial(by_trait, names=_NAMES)


def _by_name(values: np.ndarray) -> Json:
    """Leaves out zeros."""
    return {name: value for name, value in zip(_NAMES, values.tolist()) if value}


def _state(record: Json) -> StationState:
    pairs: Json = {key: tuple(value) for key, value in record.items() if isinstance(value, list)}
    return StationState(**(record | pairs))


def _named(step: np.ndarray | None) -> Json | None:
    return None if step is None else _by_name(step)


def _step(record: Json) -> np.ndarray | None:
    return _by_trait(record["step"]) if record["step"] else None


def placement_record(placement: Placement) -> Json:
    variances = np.where(np.isfinite(placement.variance), placement.variance, None).tolist()
    pairs = {
        name: pair
        for name, known, *pair in zip(_NAMES, placement.known, placement.mean.tolist(), variances)
        if known
    }
    measurements = {
        measurement.name: {"version": measurement.version}
        | {name: pairs[name] for name in map(_stored, measurement.traits) if name in pairs}
        for measurement in MEASUREMENTS
    }
    return {
        "measurements": measurements,
        "reply_bits": placement.reply_bits,
        "station": asdict(placement.station),
        "step": _named(placement.step),
        "spot": placement.spot,
    }


def placement_from(record: Json, reads: int, snr_db: float) -> Placement:
    """Traits that another version measured are left out."""
    pairs: Json = {}
    for measurement in MEASUREMENTS:
        stored = record["measurements"].get(measurement.name, {})
        pairs |= stored if stored.get("version") == measurement.version else {}
    mean, variance = np.array([pairs.get(name, (0, np.inf)) for name in _NAMES], float).T
    variance[np.isnan(variance)] = np.inf
    spot = tuple(record["spot"]) if record["spot"] else None
    station = _state(record["station"])
    return Placement(
        mean, variance, reads, snr_db, record["reply_bits"], station, _step(record), spot
    )


def correction_record(correction: Correction) -> Json:
    known = np.isfinite(correction.doubt)
    change = correction.gain - np.eye(len(TRAITS))
    return {
        "versions": VERSIONS,
        "offset": _by_name(correction.offset),
        "doubt": dict(zip(np.array(_NAMES)[known].tolist(), correction.doubt[known].tolist())),
        "gain": {name: _by_name(row) for name, row, own in zip(_NAMES, correction.gain, change)
                 if own.any()},
        "stations": correction.stations and [asdict(state) for state in correction.stations],
        "step": _named(correction.step),
    }  # fmt: skip


def correction_from(record: Json) -> Correction:
    gain = np.array([_by_trait(record["gain"].get(name, {name: 1})) for name in _NAMES])
    states, doubt = record["stations"], dict(record["doubt"])
    for measurement in MEASUREMENTS:
        if record["versions"].get(measurement.name) != measurement.version:
            doubt |= dict.fromkeys(map(_stored, measurement.traits), np.inf)
    return Correction(
        _by_trait(record["offset"]),
        _by_trait(doubt, np.inf),
        gain,
        (_state(states[0]), _state(states[1])) if states else None,
        _step(record),
    )
