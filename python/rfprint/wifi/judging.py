"""Weighing one sender's CSI and skew against every enrolled device. Its address is used only
afterwards, as the claim to be checked."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rfprint.verdict import COUNTERFEIT, GENUINE, INCONCLUSIVE, UNKNOWN, Verdict
from rfprint.wifi.method import WINDOW
from rfprint.wifi.model import WifiModel
from rfprint.wifi.skew import Skew

FAR_OUT = 1.5  # a misfit of CSI beyond which it is another radio
DRIFT_PPM = 3  # that a change of temperature may add
WIDEST_PPM = 1.5  # of a spread within which skew alone may pass a device
SKEW_SHARE = 0.25
FOREIGN_SHARE, FEWEST_FOREIGN = 0.15, 8


@dataclass
class Heard:
    """What has been gathered of one sender, through one receiver."""

    mac: str
    receiver: str | None = None
    summary: Any = 0
    packets: int = 0
    usable: int = 0
    foreign: int = 0
    time_s: float | None = None
    skew: Skew | None = None

    @property
    def trait(self) -> str:
        return "signal" if self.packets else "clock"

    def absorb(self, model: WifiModel, csi: np.ndarray, claim: int | None = None) -> None:
        """`claim` is the number of a device, if not of the one that owns the address."""
        self.packets += len(csi)
        if gallery := model.galleries.get(self.receiver or ""):
            if not abs(np.vdot(csi, csi)) < 1e20:  # which NaN is not, either
                csi = csi[np.abs(csi).max(axis=1) < 1e8]
            owners = model.owners.get(self.mac, []) if claim is None else [claim]
            claimed = [gallery.fingerprints[k] for k in owners if gallery.known[k]]
            skew_ppm = self.skew.skew_ppm if self.skew else None
            new = gallery.method.summary(csi, skew_ppm, claimed[0] if len(claimed) == 1 else None)
            self.summary, self.usable = self.summary + new.sums, self.usable + new.usable
            self.foreign += new.foreign


@dataclass
class Fit:
    """For each device. A misfit is 1 at the edge of what passes, and NaN with no evidence."""

    misfit: np.ndarray
    cost: np.ndarray  # for ranking the devices
    doubted: np.ndarray  # enough to be counterfeit, if another device fits
    excluded: np.ndarray  # beyond doubt
    enough: np.ndarray  # whether the evidence could pass it

    @cached_property
    def best(self) -> int | None:
        return int(np.nanargmin(self.cost)) if np.isfinite(self.cost).any() else None


def fit_of(model: WifiModel, heard: Heard) -> Fit:
    blank = np.full(len(model.devices), np.nan)
    by_csi = least = distance = by_skew = beyond = spread = blank
    if (gallery := model.galleries.get(heard.receiver or "")) and heard.usable >= WINDOW / 2:
        likeness = gallery.method.likeness(heard.summary, gallery.fingerprints)
        room = np.where(gallery.known, 1 - gallery.thresholds, np.nan)
        by_csi, least = (1 - likeness.seen) / room, (1 - likeness.at_most) / room
        distance = (1 - likeness.seen) / np.nanmean(room) + 0 * room
    if heard.skew and heard.skew.skew_ppm is not None:
        usual, spread = model.usual_skews[heard.skew.clock]
        gap, spread = np.abs(heard.skew.skew_ppm - usual), np.hypot(spread, heard.skew.error_ppm)
        by_skew, beyond = gap / (3 * spread), gap - 3 * spread - DRIFT_PPM
    has_csi, has_skew = np.isfinite(by_csi), np.isfinite(by_skew)
    # Skew drifts, so short of being far out it can only tip the balance.
    both = np.sqrt((1 - SKEW_SHARE) * by_csi**2 + SKEW_SHARE * np.minimum(by_skew, FAR_OUT) ** 2)
    both += np.maximum(beyond, 0)
    misfit = np.where(has_csi & has_skew, both, np.where(has_csi, by_csi, by_skew))
    cost = np.log1p((3 * by_skew) ** 2 / 3) + np.log(spread) / 2
    if has_csi.any():  # a device with no skew to compare is neither helped nor hurt
        cost = 6 * distance + np.nan_to_num(cost, nan=np.nanmin(np.r_[cost, 3]))
    enough = np.where(has_csi, heard.usable >= 0.75 * WINDOW, spread <= WIDEST_PPM)
    doubted = (by_csi > 1) | (beyond > -DRIFT_PPM / 2)
    return Fit(misfit, cost, doubted, (least > FAR_OUT) | (beyond > 0), enough)


def _why_nothing(model: WifiModel, heard: Heard, name: str | None) -> str:
    lacks = f"{name} was not" if name else "no device was"
    if heard.packets and heard.usable < WINDOW / 2 and heard.receiver in model.galleries:
        return f"only {heard.usable} of its packets have clean CSI; capture at least {WINDOW}"
    if heard.packets:
        return f"{lacks} enrolled through this receiver ({heard.receiver})"
    if heard.skew and heard.skew.reason:
        return f"its skew cannot be told: {heard.skew.reason}"
    return f"{lacks} enrolled with beacons timed by this kind of clock"


def decided(model: WifiModel, heard: Heard, fit: Fit, claim: int) -> tuple[str, str]:
    name, best = model.devices[claim].name, fit.best
    if best is None or np.isnan(fit.misfit[claim]):
        return INCONCLUSIVE, _why_nothing(model, heard, name)
    passing = (fit.misfit <= 1) & fit.enough
    other = model.devices[best].name
    if best != claim and passing[best] and fit.doubted[claim] and not passing[claim]:
        return COUNTERFEIT, f"it has the address of {name}, but the {heard.trait} of {other}"
    if fit.excluded[claim]:
        return COUNTERFEIT, f"it has the address of {name}, but not its {heard.trait}"
    if heard.foreign >= max(FOREIGN_SHARE * heard.usable, FEWEST_FOREIGN):
        reason = f"{heard.foreign} of its {heard.usable} packets are from another radio than {name}"
        return COUNTERFEIT, reason
    rivals = np.flatnonzero(passing & (fit.cost < fit.cost[claim] + 1))
    if passing[claim] and (rivals := rivals[rivals != claim]).size:
        return INCONCLUSIVE, f"it cannot be told from {model.devices[rivals[0]].name}"
    if passing[claim] and best == claim:
        return GENUINE, f"its {heard.trait} is that of {name}"
    if heard.usable:
        return INCONCLUSIVE, f"its signal is only somewhat like that of {name}; capture for longer"
    return INCONCLUSIVE, (
        f"its skew is near that of {name}; capture for longer, add CSI, or enrol it again at this "
        "temperature"
    )


def judge(model: WifiModel, heard: Heard) -> Verdict:
    fit, owners = fit_of(model, heard), model.owners.get(heard.mac, [])
    label = None if fit.best is None else model.devices[fit.best].name
    claim = min(owners, key=lambda k: np.nan_to_num(fit.cost[k], nan=np.inf), default=None)
    if claim is not None:
        verdict, reason = decided(model, heard, fit, claim)
    elif fit.best is None:
        verdict = UNKNOWN
        reason = f"its address is not enrolled; {_why_nothing(model, heard, None)}"
    elif decided(model, heard, fit, fit.best)[0] == GENUINE:
        verdict, reason = (
            UNKNOWN,
            f"its address is not enrolled, but its {heard.trait} is that of {label}",
        )
    else:
        verdict, reason = UNKNOWN, f"neither its address nor its {heard.trait} is enrolled"
    scored = fit.best if claim is None else claim
    misfit = math.nan if scored is None else float(fit.misfit[scored])
    skew = heard.skew.record() if heard.skew else {}
    details = {
        "mac": heard.mac,
        "label": label,
        "claim": None if claim is None else model.devices[claim].name,
        "packets": heard.packets,
        "beacons": skew.get("beacons", 0),
        "skew_ppm": skew.get("skew_ppm"),
        "time_s": heard.time_s,
    }
    score = None if math.isnan(misfit) else -math.log(max(misfit, 1e-6))
    return Verdict(verdict, reason, score, details)
