# SPDX-License-Identifier: GPL-3.0-or-later
"""The `silicon` check: does a chip behave as the design that its TID names?"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.errors import InputError
from rfprint.tags.measurements.silicon import SWEEPS, VERSION, Signature
from rfprint.tags.measurements.tid import chip_name, model_of
from rfprint.verdict import FAIL, NOT_MADE, PASS

FEWEST_TAGS = 5  # so that two odd ones cannot move a median
FORMAT, FORMAT_VERSION, LARGEST_FILE = "rfprint silicon profiles", 1, 1 << 22
# In allowances. Of fourteen normal traits, one passes the first limit in 3,000 tags.
PASS_WITHIN, FAIL_BEYOND = 4.2, 7.0
# A trait that scatters this many times more than measuring it explains is no part of a design.
_UNSTEADY = 3.0
_AGREED = 0.9  # of the tags, for a yes-or-no trait
# A fade gives silence. Strong replies at the wrong BLF come from something that ignores TRcal.
_GARBLED = 0.5
_LEAST_FLAT = 0.2  # of neighbouring points, for steps to be there at all
# An oscillator may move by 1,000 ppm a degree, and whatever is counted in its ticks with it.
_WITH_TEMPERATURE = 0.02
_BLF_NOISE_US = 0.004  # assumed: the error of one RN16's half cycle


def _is_yes_or_no(name: str) -> bool:
    return "_bit_" in name or name.startswith("answers_")


def _least_allowance(name: str, centres: Signature) -> float:
    """What one round's own scatter and a change of station or season can do. Tags enrolled in one
    sitting show neither the second nor, if they are few, the first."""
    sweep, _, kind = name.partition("_")
    if kind in ("mean_us", "spread_us") and sweep in SWEEPS:
        # A sample of a sawtooth gives its spread about three times as well as its mean.
        sampling = centres[f"{sweep}_spread_us"] / math.sqrt(SWEEPS[sweep])
        share = 0.75 if kind == "mean_us" else 0.25
        return math.hypot(share * sampling, _BLF_NOISE_US, _WITH_TEMPERATURE * centres[name])
    if kind == "step_us":
        return math.hypot(_WITH_TEMPERATURE * centres[name], 3 * _BLF_NOISE_US)
    if name == "t1_follows_blf":
        return 0.08  # of a slope that is 0 or 1 by design, so that the two lie 12 allowances apart
    # Gen2 allows T1 2 us either way, and chips of one design may use that.
    return math.hypot(1.0 if name == "t1_us" else 0.6, _WITH_TEMPERATURE * centres[name])


@dataclass(frozen=True)
class SiliconCheck:
    outcome: str
    trait: str = ""  # that differs most, or that is missing


@dataclass(frozen=True)
class Profile:
    """A model's steady traits, each with its centre and its allowance; 0 for a yes or a no."""

    model: str
    tags: int
    traits: dict[str, tuple[float, float]]

    @classmethod
    def learn(cls, model: str, signatures: Sequence[Signature]) -> "Profile | None":
        """From one signature of each tag. None unless enough of them show the same staircase."""
        columns = {
            name: np.array(values)
            for name in sorted({name for one in signatures for name in one})
            if len(values := [one[name] for one in signatures if name in one])
            >= max(FEWEST_TAGS, _AGREED * len(signatures))
        }
        centres = {name: float(np.median(values)) for name, values in columns.items()}
        traits = {}
        for name, values in columns.items():
            sweep, centre = name.partition("_")[0], centres[name]
            if _is_yes_or_no(name):
                if np.mean(values == centre) >= _AGREED:
                    traits[name] = centre, 0.0
                continue
            # A chip that shows no steps may follow its oscillator, and so the weather.
            stepless = sweep in SWEEPS and centres.get(f"{sweep}_flat", 0) < _LEAST_FLAT
            if stepless or name.endswith(("_flat", "_answered", "_garbled")):
                continue
            least = _least_allowance(name, centres)
            # One tag in ten may be far off, without widening what the others allow.
            kept = np.sort(np.abs(values - centre))[: math.ceil(_AGREED * len(values))]
            scatter = float(np.sqrt(kept @ kept / (len(kept) - 1)))
            if scatter <= _UNSTEADY * least:
                middle = float(values[np.abs(values - centre) <= kept[-1]].mean())
                # Few tags scatter more than they should by chance, which `least` already covers.
                real = math.sqrt(max(scatter**2 - least**2 * 2 / math.sqrt(len(kept)), 0))
                traits[name] = middle, max(least, real)
        is_steady = "slow_mean_us" in traits and centres["slow_garbled"] < _GARBLED / 4
        return cls(model, len(signatures), traits) if is_steady else None

    def check(self, signature: Signature) -> SiliconCheck:
        if signature.get("slow_garbled", 0) > _GARBLED:
            return SiliconCheck(FAIL, "slow_garbled")
        shared = [name for name in self.traits if name in signature]
        apart = {
            name: abs(signature[name] - centre) / allowance
            for name in shared
            for centre, allowance in [self.traits[name]]
            if allowance
        }
        # One answer can be wrong by a fade or a missed Select, but hardly two.
        odd = [n for n in shared if n not in apart and signature[n] != self.traits[n][0]]
        worst = max(apart, key=lambda name: apart[name], default="")
        if worst and apart[worst] > FAIL_BEYOND:
            return SiliconCheck(FAIL, worst)
        # How much of the EPC bank Select sees can be set for each tag.
        if len([name for name in odd if not name.startswith("epc_")]) >= 2:
            return SiliconCheck(FAIL, odd[-1])
        if missing := [name for name in self.traits if name not in signature]:
            return SiliconCheck(NOT_MADE, missing[0])
        if odd or apart[worst] > PASS_WITHIN:
            return SiliconCheck(NOT_MADE, odd[0] if odd else worst)
        return SiliconCheck(PASS)

    def record(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "chip": chip_name(self.model),
            "measurement": VERSION,
            "tags": self.tags,
            "traits": self.traits,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Profile":
        """Raises ValueError, KeyError or TypeError for one that makes no sense."""
        if record["measurement"] != VERSION:
            raise ValueError("it was measured another way, by another release")
        traits = {name: (float(a), float(b)) for name, (a, b) in dict(record["traits"]).items()}
        sound = all(
            math.isfinite(centre + allowance) and (allowance > 0) != _is_yes_or_no(name)
            for name, (centre, allowance) in traits.items()
        )
        if (
            not sound
            or "slow_mean_us" not in traits
            or model_of(record["model"]) != record["model"]
        ):
            raise ValueError("its model or its traits are out of range")
        return cls(record["model"], int(record["tags"]), traits)


def profiles_text(profiles: Sequence[Profile]) -> str:
    records = [profile.record() for profile in profiles]
    return json.dumps({"format": FORMAT, "version": FORMAT_VERSION, "profiles": records}, indent=1)


def read_profiles(path: Path) -> list[Profile]:
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is over 4 MB, which no file of profiles is")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] != FORMAT:
            raise ValueError("it holds something else")
        if content["version"] > FORMAT_VERSION:
            raise ValueError("it is from a newer rfprint")
        return [Profile.from_record(record) for record in content["profiles"]]
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is no usable file of silicon profiles: {error}") from error
