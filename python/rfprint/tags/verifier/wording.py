# SPDX-License-Identifier: GPL-3.0-or-later
"""Each reason for a verdict: its code for programs, and its words for people."""

from typing import Any

from rfprint.tags.placement import FEWEST_READS
from rfprint.tags.verifier.population import FEWEST_TAGS, SELF_SUFFICIENT_TAGS
from rfprint.verdict import COUNTERFEIT, GENUINE, INCONCLUSIVE, SAME_MODEL, UNKNOWN, Verdict

_CALIBRATE = "use `rfprint calibrate`"
_REASONS = {
    GENUINE: {
        "same-chip": "it matches the enrolled chip, as few others of its model would",
        "tid-and-silicon": (
            "it has the enrolled serial number, and behaves as that model of chip does"
        ),
    },
    SAME_MODEL: {
        "same-model": "its chip is of the product line's type; which chip it is was not checked",
        "named-model": (
            "it behaves as the {model} that its TID names; which chip it is was not checked"
        ),
    },
    UNKNOWN: {"not-enrolled": "this EPC is not enrolled{name}"},
    COUNTERFEIT: {
        "other-tid": "its TID is {tid}, not the enrolled {enrolled}",
        "other-silicon": (
            "its TID names {model}, but it behaves as another design, above all in {trait}"
        ),
        "other-chip": "it differs from the enrolled chip, most of all in {trait} ({by:+.4g})",
        "other-model": "its chip is unlike those of the product line, most of all in {trait}",
        "other-tid-model": "its TID names {model}, which the product line does not use",
        "clone-beside": "two tags answer with this EPC, and one is not the enrolled chip",
    },
    INCONCLUSIVE: {
        # The evidence.
        "no-tag": "no tag was read ({cause})",
        "fault": "{cause}",
        "unmeasured": (
            "its replies are too noisy, or come before any Query; record longer, at a better "
            "position"
        ),
        "few-reads": f"{{reads}} of the {FEWEST_READS} clean reads needed; record for longer",
        "noisy": "the reads are too noisy ({snr_db:.0f} dB); move the tag or raise the power",
        "imprecise": (
            "the reads are too few or too noisy to tell like chips apart; record longer, at a "
            "better position"
        ),
        "crowded": "another tag answers at the same time; present one tag alone",
        "two-tags": "two tags answer with this EPC; present them one at a time",
        "unsteady": (
            "its reads change part of the way through, and not all of them match; hold one tag "
            "still"
        ),
        "replay": (
            "its RN16s are those of an enrolled placement, so this is that recording or a replay "
            "of it; record the tag afresh"
        ),
        "silicon-unclear": (
            "the probe neither confirms nor refutes its design ({trait}); hold it still in a "
            "stronger field and try again"
        ),
        "not-probed": (
            "no TID and silicon probe were heard; use `station`, `record --probe` or a file from "
            "`probe`"
        ),
        # The store.
        "no-profile": (
            "the silicon of {model} is not known; enrol five such tags, or use `profiles import`"
        ),
        "shared-epc": "{tags} enrolled tags share this EPC; say which with --name",
        "other-link": "it was enrolled with {enrolled}, not {link}; use those settings",
        "no-placement": "it has no good placements; enrol it again",
        "few-tags": (
            f"the store has {{tags}} of the {FEWEST_TAGS} tags of this product needed to learn how "
            "chips differ; enrol more (20 or more are best)"
        ),
        "few-revisits": (
            "too few tags were placed more than once to learn how visits differ; enrol more "
            "placements"
        ),
        "few-of-product": f"a product line needs {SELF_SUFFICIENT_TAGS} enrolled tags; enrol more",
        "lone-model": (
            "no other enrolled tag is of its model, so its clones are unknown; enrol some"
        ),
        "mixed-models": (
            "the few enrolled tags seem to be of different models; enrol more, or name each one's "
            "--product"
        ),
        "alike": (
            "nothing speaks against it, but the enrolled chips are too alike to tell it from a "
            "clone at this false-accept rate; enrol more tags and placements, or raise the rate"
        ),
        # The station.
        "station-changed": "the station has changed since enrolment: {changes}; {cure}",
        "station-flawed": "it does not match, but {flaw}",
        "drift": (
            "the last {tags} tags all differ alike in {trait} ({by:+.4g}), so either the station "
            f"or the room has drifted, or they are one batch of clones; {_CALIBRATE} with tags "
            "known to be genuine"
        ),
        "reference-differs": (
            f"the reference tag itself no longer matches its enrolment; check it, or {_CALIBRATE}"
        ),
        # The tag.
        "clock-differs": (
            "its clock is {by:+.0f} ppm from the enrolled chip's, as another chip's would be, or "
            f"this one's at another temperature; if the room has changed, {_CALIBRATE}"
        ),
        "divider-step": (
            "its clock takes turns between two values, as no enrolled tag's did; enrol it again "
            "if it is known to be genuine"
        ),
        "differs": (
            "it differs from the enrolment, most of all in {trait} ({by:+.4g}), as another chip "
            f"would, or this one through another receiver; if that has changed, {_CALIBRATE}"
        ),
        "near": "it is close to the enrolment, but not close enough; place it afresh and try again",
    },
}
_BY_CODE = {
    code: (verdict, words) for verdict, some in _REASONS.items() for code, words in some.items()
}
CODES = tuple(_BY_CODE)


def words(code: str, **values: Any) -> str:
    return _BY_CODE[code][1].format(**values)


def because(code: str, **values: Any) -> Verdict:
    return Verdict(_BY_CODE[code][0], words(code, **values), details={"code": code})


def cure(lasting: bool) -> str:
    return f"restore it, or {_CALIBRATE}" if lasting else "mend that and try again"
