# SPDX-License-Identifier: GPL-3.0-or-later
"""The typed records name just the keys, and the types, that the C++ gives."""

import re
from dataclasses import replace
from typing import Literal, get_args, get_origin, get_type_hints

import numpy as np
import pytest

from conftest import ROOT
from rfprint.recording import Recording
from rfprint.tags.decode import ADVICE, Decoding, Read
from rfprint.tags.evidence import with_traits
from rfprint.tags.records import Event
from traffic import RATE, everything

# These need a reader's whole procedure, so the source is asked for them instead.
PROCEDURES = {"tid", "asked", "probed"}


def heard(give):
    """At the centre, and off it with a known tuning."""
    samples = everything().render(25)
    shifted = samples * np.exp(2j * np.pi * 300e3 / RATE * np.arange(len(samples)))
    centred, tuned = (Recording.from_array(one, RATE) for one in (samples, shifted))
    tuned.captures = [replace(tuned.captures[0], frequency_hz=915e6)]
    return [one for recording in (centred, tuned) for one in give(Decoding(recording), all=True)]


def assert_typed(records, kind, unseen):
    hints = get_type_hints(kind)
    assert set().union(*records) == hints.keys() - unseen
    assert set(hints).intersection(*records) == kind.__required_keys__
    for key, value in (item for record in records for item in record.items()):
        if get_origin(hints[key]) is Literal:
            assert value in get_args(hints[key])
        else:
            assert type(value) is hints[key], key
    assert {record["type"] for record in records} == set(get_args(hints["type"]))


def test_events():
    assert_typed(heard(Decoding.events), Event, PROCEDURES)


def test_reads():
    found = [with_traits(read) if len(read["bits"]) else read for read in heard(Decoding.reads)]
    assert_typed(found, Read, PROCEDURES | {"host_time_s", "newest_sample_s"})


@pytest.mark.parametrize("kind", [Event, Read])
def test_every_key_of_a_payload_is_declared(kind):
    keys = re.findall(r'visit\("(\w+)"', (ROOT / "include/rfprint/core/trace.h").read_text())
    assert PROCEDURES <= set(keys) <= get_type_hints(kind).keys()


def test_every_reason_has_its_advice():
    header = (ROOT / "include/rfprint/core/reply.h").read_text()
    reasons = re.search(r"namespace reason\n(.*?)// namespace", header, re.S)[1]
    assert set(re.findall(r'"(.*)"', reasons)) == ADVICE.keys()
