# SPDX-License-Identifier: GPL-3.0-or-later
"""Enrolling, calibrating and verifying from recordings."""

from collections import Counter
from collections.abc import Iterable

from rfprint.errors import InputError
from rfprint.recording import Recording
from rfprint.tags.audit import check_lot
from rfprint.tags.calibrating import Calibrating, CalibrationPlacement, CalibrationResult
from rfprint.tags.decode import Decoding, Progress
from rfprint.tags.enrolment import Enrolment, enrol
from rfprint.tags.evidence import Evidence
from rfprint.tags.store import Store
from rfprint.tags.verdict import TagVerdict
from rfprint.tags.verifier import Verifier


def gather(decoding: Decoding, keep_samples: bool = False) -> Evidence:
    """Decodes a whole recording as one placement. `keep_samples` keeps its replies' samples."""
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
) -> list[Enrolment]:
    """Adds genuine tags to `store`, each recording as one placement, and returns a record for each
    tag in each. If any is refused, it raises InputError and the store stays as it was.

    name: of the one tag in them. By default it is the recording's label, or else the EPC.
    product: the tags' product line, for a store that holds several.
    progress: called with each number of samples that have been decoded.
    station: where they were read, which decides the calibration that applies.
    keep_samples: also store the replies, about 60 kB each, so that they can be measured again.
    replaces: remove what was enrolled under each tag's name before this call.
    lot: for the audit log.
    """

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
) -> list[CalibrationPlacement | CalibrationResult]:
    """Maps a station onto `store`, from fresh recordings of enrolled tags that are known to be
    genuine. Returns a record for each tag in each recording, and then for each calibration; their
    `type` tells them apart. Raises InputError if no product has enough tags.

    station: its name, which `Verifier` must be given too.
    progress: called with each number of samples that have been decoded.
    lot: for the audit log.
    """
    check_lot(lot)
    calibrating = Calibrating(store, station)
    records = [
        record
        for recording in recordings
        for record in calibrating.add(recording.name, gather(Decoding(recording, False, progress)))
    ]
    try:
        return [*records, *calibrating.finish(lot)]
    except InputError as error:
        unused = [f"{one['recording']} was {one['status']}" for one in records if not one["used"]]
        raise InputError("; ".join([str(error), *unused[:1]])) from error


def verify_recording(
    verifier: Verifier, recording: Recording, progress: Progress | None = None
) -> list[TagVerdict]:
    """A verdict for each EPC in `recording`, or one that says why there is none. They are not yet
    in the audit log: pass them to `Store.log`. `progress` is called with each number of samples
    that have been decoded."""
    decoding = Decoding(recording, progress=progress)
    evidence = gather(decoding)
    return [
        verdict.about(recording=recording.name)
        for verdict in verifier.judge(evidence, decoding.why_no_epc())
    ]
