# SPDX-License-Identifier: GPL-3.0-or-later
"""Reading Gen2 tags in recordings, enrolling them, and telling them from their clones.

docs/python.md is the guide. The names load on first use, as decoding needs neither the store nor
SciPy.
"""

from typing import TYPE_CHECKING

from rfprint.lazy import lazy_names

if TYPE_CHECKING:
    from rfprint.tags.annotating import Annotated, annotate
    from rfprint.tags.audit import AuditEntry, AuditFilter, VerdictSettings, verdict_settings
    from rfprint.tags.audit_check import AuditCheck, AuditProblem, check_audit
    from rfprint.tags.calibrating import CalibrationPlacement, CalibrationResult
    from rfprint.tags.decode import Decoding
    from rfprint.tags.enrolment import Enrolment
    from rfprint.tags.feature_table import export_replies, measure_replies
    from rfprint.tags.line_protocol import LineAnswer
    from rfprint.tags.measurements import TRAITS, UNITS
    from rfprint.tags.picking import Picked, pick_replies
    from rfprint.tags.portrait import ReplyStart, SiliconComparison, Staircase, TraitComparison
    from rfprint.tags.recorded import calibrate_recordings, enrol_recordings, verify_recording
    from rfprint.tags.records import Event, Read
    from rfprint.tags.store import PlacementListing, Store, Tag, TagListing
    from rfprint.tags.verdict import Checks, TagVerdict, VerdictRecord
    from rfprint.tags.verifier import Verifier

_HOMES = {
    "annotating": ["Annotated", "annotate"],
    "audit": ["AuditEntry", "AuditFilter", "VerdictSettings", "verdict_settings"],
    "audit_check": ["AuditCheck", "AuditProblem", "check_audit"],
    "calibrating": ["CalibrationPlacement", "CalibrationResult"],
    "decode": ["Decoding"],
    "enrolment": ["Enrolment"],
    "feature_table": ["export_replies", "measure_replies"],
    "line_protocol": ["LineAnswer"],
    "measurements": ["TRAITS", "UNITS"],
    "picking": ["Picked", "pick_replies"],
    "portrait": ["ReplyStart", "SiliconComparison", "Staircase", "TraitComparison"],
    "recorded": ["calibrate_recordings", "enrol_recordings", "verify_recording"],
    "records": ["Event", "Read"],
    "store": ["PlacementListing", "Store", "Tag", "TagListing"],
    "verdict": ["Checks", "TagVerdict", "VerdictRecord"],
    "verifier": ["Verifier"],
}
if not TYPE_CHECKING:  # or a misspelt name would pass
    __all__, __getattr__, __dir__ = lazy_names(__name__, _HOMES)
