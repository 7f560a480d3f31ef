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
from rfprint.wifi.dataset import Devices, Evidence
from rfprint.wifi.method import WINDOW, Method, Visit
from rfprint.wifi.nexmon import SUBCARRIERS
from rfprint.wifi.paper import Direct, Hypergraph
from rfprint.wifi.ripple import Ripple
from rfprint.wifi.skew import Skew

METHODS: dict[str, Any] = {"default": Ripple, "paper": Hypergraph, "direct": Direct}
MOST_DEVICES = 2000
LEAST_LIKENESS = 0.6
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

    method: Method
    known: np.ndarray
    fingerprints: np.ndarray
    thresholds: np.ndarray


@packable
@dataclass
class WifiModel(Model):
    """It is never changed in place."""

    JOB: ClassVar[str] = "wifi"

    method: str
    fitted: dict[str, Method] = field(default_factory=dict)  # by receiver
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
            between = np.array([method.likeness(summary, rows).seen for summary in own])
            np.fill_diagonal(between, -1)
            fingerprints, thresholds = np.zeros((len(known), rows.shape[1])), np.zeros(len(known))
            # Strangers may be as like a device as its nearest neighbour is: ask for half the gap.
            halfway = (1 + between.max(axis=0)) / 2
            fingerprints[known], thresholds[known] = rows, np.clip(halfway, LEAST_LIKENESS, 0.999)
            galleries[receiver] = Gallery(method, known, fingerprints, thresholds)
        return galleries

    @cached_property
    def usual_skews(self) -> dict[str, np.ndarray]:
        return {
            clock: np.array([device.usual_skew(clock) for device in self.devices]).reshape(-1, 2).T
            for clock in ("tsft", "host")
        }

    @cached_property
    def owners(self) -> dict[str, list[int]]:
        owners: dict[str, list[int]] = {}
        for number, device in enumerate(self.devices):
            for mac in device.macs:
                owners.setdefault(mac, []).append(number)
        return owners

    def rehearse(self) -> None:
        csi = np.tile(100 + np.cos(SUBCARRIERS**2), (WINDOW, 1)).astype("c8")
        for gallery in self.galleries.values():
            seen = gallery.method.likeness(
                gallery.method.summary(csi, None)[0], gallery.fingerprints
            )
            if not np.isfinite(seen.seen + gallery.thresholds).all():
                raise ValueError("it gives no scores")
        if self.method not in METHODS or bool(self.devices) != bool(
            self.usual_skews and self.owners
        ):
            raise ValueError("its devices have no method, or no addresses")

    def without(self, name: str) -> "WifiModel":
        return replace(self, devices=[device for device in self.devices if device.name != name])

    def with_devices(self, devices: Devices) -> "WifiModel":
        """Enrols them, or adds to what is enrolled under their names. Nothing is trained again;
        only a kind of receiver that is new gets a method of its own."""
        visits: dict[str, list[Visit]] = {}
        for name, evidence in devices.items():
            for receiver, visit in _visits(name, evidence):
                visits.setdefault(receiver, []).append(visit)
        new = {key: own for key, own in visits.items() if key not in self.fitted}
        fitted = self.fitted | {key: METHODS[self.method].fit(own) for key, own in new.items()}
        enrolled = {device.name: device for device in self.devices}
        for name, evidence in devices.items():
            device = enrolled.get(
                name, Device(name, enrolled_later=bool(self.fitted or self.devices))
            )
            enrolled[name] = _extended(device, evidence, fitted)
        if len(enrolled) > MOST_DEVICES:
            raise InputError(f"a model holds up to {MOST_DEVICES} devices")
        return WifiModel(self.method, fitted, list(enrolled.values()))


def _told(evidence: Sequence[Evidence]) -> list[Skew]:
    return [one.skew for one in evidence if one.skew and one.skew.skew_ppm is not None]


def _visits(name: str, evidence: Sequence[Evidence]) -> Iterator[tuple[str, Visit]]:
    """Beacons usually come in captures of their own, which are paired with the CSI in order."""
    skews = cycle([skew.skew_ppm for skew in _told(evidence)] or [None])
    for one in evidence:
        for (receiver, csi), skew_ppm in zip(one.csi.items(), skews):
            if len(csi) >= WINDOW:
                yield receiver, Visit(name, csi, skew_ppm)


def _extended(device: Device, evidence: Sequence[Evidence], fitted: dict[str, Method]) -> Device:
    summaries, packets, skews = dict(device.summaries), 0, _told(evidence)
    for receiver, visit in _visits(device.name, evidence):
        summary, count, _ = fitted[receiver].summary(visit.csi, visit.skew_ppm)
        if count >= WINDOW:
            summaries[receiver], packets = summaries.get(receiver, 0) + summary, packets + count
    if not packets and not skews:
        why = next((f" ({one.skew.reason})" for one in evidence if one.skew), "")
        raise InputError(
            f"{device.name} needs a capture with {WINDOW} clean CSI packets, or with beacons whose "
            f"skew can be told{why}"
        )
    macs = list(dict.fromkeys([*device.macs, *(one.mac for one in evidence)]))
    packets, skews = device.packets + packets, device.skews + skews
    return Device(device.name, macs, summaries, packets, skews, device.enrolled_later)


def train(devices: Devices, method: str = "default") -> WifiModel:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    if not devices:
        raise InputError("there are no devices to train on")
    return WifiModel(method).with_devices(devices)
