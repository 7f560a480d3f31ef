# SPDX-License-Identifier: GPL-3.0-or-later
"""The enrolled devices, and the methods that were fitted to each kind of receiver."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle
from typing import Any, ClassVar

import numpy as np

from rfprint.errors import InputError
from rfprint.models import Model
from rfprint.packing import packable
from rfprint.wifi.chains import Chains
from rfprint.wifi.csi import NO_ADDRESS, packet_shape, without_band
from rfprint.wifi.dataset import Devices, SenderEvidence
from rfprint.wifi.method import WINDOW, CsiMethod, DeviceCapture
from rfprint.wifi.paper import Direct, Hypergraph
from rfprint.wifi.ripple import Ripple
from rfprint.wifi.skew import Skew

METHODS: dict[str, Any] = {"default": Ripple, "paper": Hypergraph, "direct": Direct}
MOST_DEVICES = 2000  # each is compared with every other
WANDER_PPM = 0.15  # of a crystal at a steady temperature


@packable
@dataclass
class Device:
    name: str
    macs: list[str] = field(default_factory=list)
    summaries: dict[str, np.ndarray] = field(default_factory=dict)  # by receiver
    packets: int = 0
    skews: list[Skew] = field(default_factory=list)
    enrolled_later: bool = False

    def usual_skew(self, clock: str) -> tuple[float, float]:
        """Its mean and spread; NaN if it was not enrolled against that clock."""
        own = np.array([(s.skew_ppm, s.error_ppm) for s in self.skews if s.clock == clock])
        if not len(own):
            return np.nan, np.nan
        weights = 1 / (own[:, 1] ** 2 + WANDER_PPM**2)
        mean = np.average(own[:, 0], weights=weights)
        scatter = weights @ (own[:, 0] - mean) ** 2 / weights.mean() / max(len(own) - 1, 1)
        return float(mean), float(np.sqrt(scatter + 1 / weights.mean()))


@dataclass
class Gallery:
    """The fingerprints for one receiver, a row for each device. `known` says which there are."""

    method: CsiMethod
    known: np.ndarray
    fingerprints: np.ndarray
    thresholds: np.ndarray  # of `Likeness.seen`, under which a device is doubted
    neighbours: np.ndarray  # the `Likeness.whole` of each one's nearest


@packable
@dataclass
class WifiModel(Model):
    """It is never changed in place."""

    JOB: ClassVar[str] = "wifi"

    method: str
    fitted: dict[str, CsiMethod] = field(default_factory=dict)  # by receiver
    devices: list[Device] = field(default_factory=list)

    @cached_property
    def galleries(self) -> dict[str, Gallery]:
        galleries = {}
        for receiver, method in self.fitted.items():
            known = np.array([receiver in device.summaries for device in self.devices], bool)
            own = [one.summaries[receiver] for one in self.devices if receiver in one.summaries]
            if not own:
                continue
            rows = np.array([method.fingerprint(summary) for summary in own])
            seen, _, whole = np.array([method.likeness(one, rows) for one in own]).swapaxes(0, 1)
            fingerprints = np.zeros((len(known), *rows.shape[1:]), rows.dtype)
            nearest, others = np.zeros((2, len(known))), ~np.eye(len(own), dtype=bool)
            fingerprints[known] = rows
            nearest[:, known] = np.max([seen, whole], axis=1, where=others, initial=-1)
            halfway = np.clip((1 + nearest[0]) / 2, *method.DOUBTED)
            galleries[receiver] = Gallery(method, known, fingerprints, halfway, nearest[1])
        return galleries

    def enrolled_as(self, receiver: str) -> str:
        """Some captures do not say their band. They go with the only receiver that they can be."""
        kind = without_band(receiver)
        alike = [
            one for one in self.fitted if without_band(one) == kind and kind in (one, receiver)
        ]
        return alike[0] if len(alike) == 1 and receiver not in self.fitted else receiver

    def number_of(self, name: str) -> int:
        names = [device.name for device in self.devices]
        if name not in names:
            raise InputError(f"no device named {name!r} is enrolled")
        return names.index(name)

    @cached_property
    def usual_skews(self) -> dict[str, np.ndarray]:
        return {
            clock: np.array([device.usual_skew(clock) for device in self.devices]).reshape(-1, 2).T
            for clock in ("tsft", "host")
        }

    @cached_property
    def usual_gaps(self) -> dict[str, float]:
        """How far apart the enrolled skews are, by clock. Infinite if too few are there to say."""
        gaps = {}
        for clock, (usual, _) in self.usual_skews.items():
            known = usual[np.isfinite(usual)]
            pairs = np.abs(known - known[:, None])[np.triu_indices(len(known), 1)]
            gaps[clock] = max(float(np.median(pairs)), 1e-3) if len(known) > 2 else np.inf
        return gaps

    @cached_property
    def owners(self) -> dict[str, list[int]]:
        owners: dict[str, list[int]] = {}
        for number, device in enumerate(self.devices):
            for mac in device.macs:
                owners.setdefault(mac, []).append(number)
        return owners

    def rehearse(self) -> None:
        for receiver, gallery in self.galleries.items():
            shape = (WINDOW, *packet_shape(receiver))
            csi = np.resize(100 + np.cos(np.arange(shape[-1]) ** 2), shape).astype("c8")
            seen = gallery.method.likeness(
                gallery.method.summary(csi, None)[0], gallery.fingerprints
            )
            if not np.isfinite(seen.seen + gallery.thresholds).all():
                raise ValueError("it gives no scores")
        if self.method not in METHODS or not self.usual_skews or NO_ADDRESS in self.owners:
            raise ValueError("its devices have no method, or a blank address")

    def without(self, name: str) -> "WifiModel":
        return replace(self, devices=[device for device in self.devices if device.name != name])

    def with_devices(self, devices: Devices) -> "WifiModel":
        """Enrols them, or adds to what is enrolled under their names. Nothing is trained again;
        only a kind of receiver that is new gets a method of its own."""
        devices = {
            name: [
                replace(one, csi={self.enrolled_as(key): csi for key, csi in one.csi.items()})
                for one in evidence
            ]
            for name, evidence in devices.items()
        }
        visits: dict[str, list[DeviceCapture]] = {}
        for name, evidence in devices.items():
            for visit in _visits(name, evidence):
                visits.setdefault(visit.receiver, []).append(visit)
        new = {key: own for key, own in visits.items() if key not in self.fitted}
        fitted = self.fitted | {key: _fitted(self.method, own) for key, own in new.items()}
        enrolled = {device.name: device for device in self.devices}
        for name, evidence in devices.items():
            device = enrolled.get(
                name, Device(name, enrolled_later=bool(self.fitted or self.devices))
            )
            enrolled[name] = _extended(device, evidence, fitted)
        if len(enrolled) > MOST_DEVICES:
            raise InputError(f"a model holds up to {MOST_DEVICES} devices")
        return WifiModel(self.method, fitted, list(enrolled.values()))


def _fitted(method: str, visits: Sequence[DeviceCapture]) -> CsiMethod:
    has_antennas = visits[0].csi.ndim > 2
    return (Chains if method == "default" and has_antennas else METHODS[method]).fit(visits)


def _told(evidence: Sequence[SenderEvidence]) -> list[Skew]:
    return [one.skew for one in evidence if one.skew and one.skew.skew_ppm is not None]


def _visits(name: str, evidence: Sequence[SenderEvidence]) -> Iterator[DeviceCapture]:
    """Beacons usually come in captures of their own, which are paired with the CSI in order."""
    skews = cycle([skew.skew_ppm for skew in _told(evidence)] or [None])
    for one in evidence:
        for (receiver, csi), skew_ppm in zip(one.csi.items(), skews):
            if len(csi) >= WINDOW:
                yield DeviceCapture(name, csi, skew_ppm, receiver)


def _extended(
    device: Device, evidence: Sequence[SenderEvidence], fitted: dict[str, CsiMethod]
) -> Device:
    summaries, packets, skews = dict(device.summaries), 0, _told(evidence)
    for _, csi, skew_ppm, receiver in _visits(device.name, evidence):
        summary, count, *_ = fitted[receiver].summary(csi, skew_ppm)
        if count >= WINDOW:
            summaries[receiver], packets = summaries.get(receiver, 0) + summary, packets + count
    if not packets and not skews:
        why = next((f" ({one.skew.reason})" for one in evidence if one.skew), "")
        raise InputError(
            f"{device.name} needs a capture with {WINDOW} clean CSI packets, or with beacons whose "
            f"skew can be told{why}"
        )
    macs = list(dict.fromkeys([*device.macs, *(one.mac for one in evidence if one.mac)]))
    packets, skews = device.packets + packets, device.skews + skews
    return Device(device.name, macs, summaries, packets, skews, device.enrolled_later)


def train(devices: Devices, method: str = "default") -> WifiModel:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    if not devices:
        raise InputError("there are no devices to train on")
    return WifiModel(method).with_devices(devices)
