# SPDX-License-Identifier: GPL-3.0-or-later
"""Weighing one sender's CSI and skew against every enrolled device. Its address is used only
afterwards, as the claim to be checked."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rfprint.calibration import FALSE_ACCEPT, Crowd
from rfprint.verdict import COUNTERFEIT, GENUINE, INCONCLUSIVE, UNKNOWN, Verdict
from rfprint.wifi.csi import NO_ADDRESS
from rfprint.wifi.heard import Heard, Stretch
from rfprint.wifi.method import WINDOW
from rfprint.wifi.model import WifiModel

FAR_OUT = 1.5  # times the shortfall at which CSI is doubted; beyond it, it is another radio's
DRIFT_PPM = 3  # that a change of temperature may add
# Of packets that are plainly another's. Set after seeing the real campaigns, whose genuine captures
# stay below.
FOREIGN_SHARE, FEWEST_FOREIGN = 0.15, 8
# Half the strangers of a device's own model are taken to be as like it as this, or as its nearest
# enrolled neighbour if that is more. The ripple's figures are from 30 real devices, where the
# likest two had a cosine of 0.91; the skew's are from five real access points.
TWIN_COSINE, RIPPLE_WAYS, TWIN_PPM = 0.85, 14, 2.0
TWINS_SEEN = 30


@dataclass
class Fit:
    """For each device. A misfit is 1 at the edge of what passes, and NaN with no evidence."""

    misfit: np.ndarray
    cost: np.ndarray  # for ranking the devices
    doubted: np.ndarray  # enough to be counterfeit, if another device fits
    excluded: np.ndarray  # beyond doubt
    enough: np.ndarray  # whether the evidence could pass it
    chance: np.ndarray  # the share of strangers that would fit it as well
    thresholds: np.ndarray  # of the likeness under which its CSI is doubted

    @cached_property
    def best(self) -> int | None:
        return int(np.nanargmin(self.cost)) if np.isfinite(self.cost).any() else None


def _apart(cosines: np.ndarray) -> np.ndarray:
    return np.sqrt(2 * np.maximum(1 - cosines, 1e-6))


def fit_of(model: WifiModel, heard: Heard, false_accept: float = FALSE_ACCEPT) -> Fit:
    blank = np.full(len(model.devices), np.nan)
    by_csi = short = least = distance = thresholds = by_skew = beyond = spread = chance = blank
    luck = np.ones(len(blank))  # the chance of CSI as like is multiplied by this
    if heard.skew and heard.skew.skew_ppm is not None:
        usual, spread = model.usual_skews[heard.skew.clock]
        gap, spread = np.abs(heard.skew.skew_ppm - usual), np.hypot(spread, heard.skew.error_ppm)
        # A skew passes within three of its standard deviations.
        by_skew, beyond = gap / (3 * spread), gap - 3 * spread - DRIFT_PPM
        clocks = Crowd(min(TWIN_PPM, model.usual_gaps[heard.skew.clock]), 0.5, 1, TWINS_SEEN)
        chance = clocks.chance_within(np.maximum(gap, 3 * spread))
        # Where few strangers' skews fit, half the rate goes to those, and half to the rest.
        is_telling = clocks.chance_within(3 * spread) < 0.25
        luck = np.where(is_telling, 2 * np.where(by_skew <= 1, chance, 1), 1)
    enough = chance <= false_accept
    # Half a window can name or accuse; a pass, below, needs three quarters of one.
    if (gallery := model.galleries.get(heard.receiver or "")) and heard.usable >= WINDOW / 2:
        likeness = gallery.method.likeness(heard.summary, gallery.fingerprints)
        thresholds = np.where(gallery.known, gallery.thresholds, np.nan)
        room = 1 - thresholds
        short, least = (1 - likeness.seen) / room, (1 - likeness.at_most) / room
        distance = (1 - likeness.seen) / np.nanmean(room) + 0 * room
        twins = Crowd(
            _apart(np.maximum(gallery.neighbours, TWIN_COSINE)), 0.5, RIPPLE_WAYS, TWINS_SEEN
        )
        apart = _apart(likeness.whole) + 0 * room
        by_csi = (apart / twins.reach(false_accept / luck)) ** 2
        chance = np.where(gallery.known, np.minimum(luck * twins.chance_within(apart), 1), chance)
        enough = np.where(gallery.known, heard.usable >= 0.75 * WINDOW, enough)
    has_csi = np.isfinite(by_csi)
    misfit = np.where(has_csi, by_csi + np.fmax(beyond, 0), by_skew)
    # A Student's t of 3 degrees of freedom, since a skew may move with temperature.
    cost = np.log1p((3 * by_skew) ** 2 / 3) + np.log(spread) / 2
    if has_csi.any():  # a device with no skew to compare is neither helped nor hurt
        # CSI at the edge of doubt costs 6, as a skew 35 sigmas out does, so skew only parts near
        # ties.
        cost = 6 * distance + np.nan_to_num(cost, nan=np.nanmin(np.r_[cost, 3]))
    doubted = (short > 1) | (beyond > -DRIFT_PPM / 2)
    return Fit(misfit, cost, doubted, (least > FAR_OUT) | (beyond > 0), enough, chance, thresholds)


def _why_nothing(model: WifiModel, heard: Heard, name: str | None) -> str:
    lacks = f"{name} was not" if name else "no device was"
    if heard.packets and heard.usable < WINDOW / 2 and heard.receiver in model.galleries:
        return f"only {heard.usable} of its packets have clean CSI; capture at least {WINDOW}"
    if heard.packets:
        return f"{lacks} enrolled through this receiver ({heard.receiver})"
    if heard.skew and heard.skew.reason:
        return f"its skew cannot be told: {heard.skew.reason}"
    return f"{lacks} enrolled with beacons timed by this kind of clock"


def _mixed(model: WifiModel, heard: Heard, name: str, threshold: float) -> tuple[str, str] | None:
    """What is wrong with a part of the packets, if anything. Interference or a change of power
    can spoil one window, so that alone accuses nobody."""

    def named(stretch: Stretch) -> str:
        end = min(stretch.first + stretch.count, heard.usable)
        return f"about its packets {stretch.first + 1} to {end}"

    far_out = 1 - FAR_OUT * (1 - threshold)
    if True in heard.worst and heard.worst[True].at_most < far_out:
        return COUNTERFEIT, f"{named(heard.worst[True])} are from another radio than {name}"
    if heard.foreign >= max(FOREIGN_SHARE * heard.usable, FEWEST_FOREIGN):
        some = f"{heard.foreign} of its {heard.usable} packets"
        if model.fitted[heard.receiver or ""].STEADY:
            return COUNTERFEIT, f"{some} are from another radio than {name}"
        return (
            INCONCLUSIVE,
            f"{some} are from another radio than {name}, or another of its antennas",
        )
    for is_long, stretch in heard.worst.items():
        if stretch.at_most < (threshold if is_long else far_out):
            return INCONCLUSIVE, f"{named(stretch)} may not be those of {name}; capture again"
    if heard.has_unchecked_stretch or heard.unchecked > FOREIGN_SHARE * heard.usable:
        return INCONCLUSIVE, (
            f"{heard.unchecked} of its packets have a number of streams that {name} was not "
            "enrolled with; enrol a capture of it that has them"
        )
    return None


def decided(model: WifiModel, heard: Heard, fit: Fit, claim: int) -> tuple[str, str]:
    name, best = model.devices[claim].name, fit.best
    if best is None or np.isnan(fit.misfit[claim]):
        return INCONCLUSIVE, _why_nothing(model, heard, name)
    fitting = fit.misfit <= 1
    passing, other = fitting & fit.enough, model.devices[best].name
    by_address = heard.claim is None
    claimed = f"it has the address of {name}" if by_address else f"it has the name of {name}"
    if best != claim and fitting[best] and fit.doubted[claim] and not fitting[claim]:
        return COUNTERFEIT, f"{claimed}, but the {heard.trait} of {other}"
    if fit.excluded[claim]:
        return COUNTERFEIT, f"{claimed}, but not its {heard.trait}"
    if mixed := _mixed(model, heard, name, fit.thresholds[claim]):
        return mixed
    # One that costs under 1 more is nearly as likely.
    rivals = np.flatnonzero(fitting & (fit.cost < fit.cost[claim] + 1))
    if fitting[claim] and (rivals := rivals[rivals != claim]).size:
        return INCONCLUSIVE, f"it cannot be told from {model.devices[rivals[0]].name}"
    if passing[claim] and best == claim:
        return GENUINE, f"its {heard.trait} is that of {name}"
    if heard.usable:
        return INCONCLUSIVE, (
            f"its signal is like that of {name}, but another device of its model might be as like "
            "it; capture for longer, or enrol it in more places"
        )
    if fitting[claim]:
        return INCONCLUSIVE, (
            f"its skew is that of {name}, but so is that of about {100 * fit.chance[claim]:.0f} % "
            "of other devices; add CSI, or allow that with --false-accept"
        )
    return INCONCLUSIVE, (
        f"its skew is near that of {name}; capture for longer, add CSI, or enrol it again at this "
        "temperature"
    )


def _unclaimed(model: WifiModel, heard: Heard, fit: Fit) -> tuple[str, str]:
    """A sender that claims to be nobody cannot be a counterfeit."""
    has_address = heard.mac != NO_ADDRESS
    if fit.best is None:
        why = _why_nothing(model, heard, None)
        return (
            (UNKNOWN, f"its address is not enrolled; {why}") if has_address else (INCONCLUSIVE, why)
        )
    verdict, reason = decided(model, heard, fit, fit.best)
    if has_address and verdict == GENUINE:
        return UNKNOWN, f"its address is not enrolled, but {reason}"
    if has_address and verdict == INCONCLUSIVE and not fit.doubted[fit.best]:
        like = model.devices[fit.best].name
        return UNKNOWN, f"its address is not enrolled, and its {heard.trait} may be that of {like}"
    if has_address:
        return UNKNOWN, f"neither its address nor its {heard.trait} is enrolled"
    if fit.excluded[fit.best]:
        return UNKNOWN, "its signal is unlike that of every enrolled device"
    if verdict == COUNTERFEIT:
        return INCONCLUSIVE, f"{reason}; log one sender at a time"
    return verdict, reason


def judge(model: WifiModel, heard: Heard, false_accept: float = FALSE_ACCEPT) -> Verdict:
    fit, owners = fit_of(model, heard, false_accept), heard.claims(model)
    label = None if fit.best is None else model.devices[fit.best].name
    claim = min(owners, key=lambda k: np.nan_to_num(fit.cost[k], nan=np.inf), default=None)
    verdict, reason = (
        _unclaimed(model, heard, fit) if claim is None else decided(model, heard, fit, claim)
    )
    scored = fit.best if claim is None else claim
    misfit, chance = (math.nan,) * 2 if scored is None else (fit.misfit[scored], fit.chance[scored])
    skew = heard.skew.record() if heard.skew else {}
    details = {
        "mac": heard.mac or None,
        "label": label,
        "claim": None if claim is None else model.devices[claim].name,
        "packets": heard.packets,
        "beacons": skew.get("beacons", 0),
        "skew_ppm": skew.get("skew_ppm"),
        "time_s": heard.time_s,
        "stranger_probability": None if math.isnan(chance) else float(f"{chance:.3g}"),
    }
    score = None if math.isnan(misfit) else -math.log(max(misfit, 1e-6))
    return Verdict(verdict, reason, score, details)
