# SPDX-License-Identifier: GPL-3.0-or-later
"""Enrolling, calibrating and verifying from recordings."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from rfprint.errors import InputError
from rfprint.recording import Recording
from rfprint.tags.audit import check_lot
from rfprint.tags.calibrating import Calibrating
from rfprint.tags.decode import Decoding, Progress
from rfprint.tags.enrolment import enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.store import Store
from rfprint.tags.verifier import Verifier
from rfprint.verdict import Verdict


def gather(decoding: Decoding, keep_samples: bool = False) -> Evidence:
    evidence = Evidence(decoding.reads(all=True), keep_samples)
    if not decoding.has_gen2:
        evidence.failures = Counter(decoding.failures)
    return evidence


def enrol_recordings(
    store: Store,
    recordings: Iterable[Recording],
    name: str | None = None,
    product: str | None = None,
    progress: Progress | None = None,
    station: str | None = None,
    keep_samples: bool = False,
    replaces: bool = False,
    lot: str | None = None,
) -> list[dict[str, Any]]:
    """One recording is one placement."""

    def placement(recording: Recording) -> tuple[str, Evidence]:
        decoding = Decoding(recording, progress=progress)
        evidence = gather(decoding, keep_samples)
        if not decoding.epcs:
            raise InputError(f"{recording.name}: no tag to enrol ({decoding.why_no_epc()})")
        evidence.labels = recording.labels
        return recording.name, evidence

    return enrol(store, map(placement, recordings), name, product, station, replaces, lot)


def calibrate_recordings(
    store: Store,
    recordings: Iterable[Recording],
    station: str | None = None,
    progress: Progress | None = None,
    lot: str | None = None,
) -> list[dict[str, Any]]:
    """A record for each tag in each recording, and then for each calibration."""
    check_lot(lot)
    calibrating = Calibrating(store, station)
    records = [
        record
        for recording in recordings
        for record in calibrating.add(recording.name, gather(Decoding(recording, False, progress)))
    ]
    try:
        return records + calibrating.finish(lot)
    except InputError as error:
        unused = [f"{one['recording']} was {one['status']}" for one in records if not one["used"]]
        raise InputError("; ".join([str(error), *unused[:1]])) from error


def verify_recording(
    verifier: Verifier, recording: Recording, progress: Progress | None = None
) -> list[Verdict]:
    decoding = Decoding(recording, progress=progress)
    evidence = gather(decoding)
    return [
        verdict.about(recording=recording.name)
        for verdict in verifier.judge(evidence, decoding.why_no_epc())
    ]
