# SPDX-License-Identifier: GPL-3.0-or-later
"""SigMF annotations: where they lie, what they leave alone, and what viewers need of them."""

import json
import os
import shutil
from unittest import mock

import numpy as np
import pytest
import soundfile
from gnuradio import blocks, gr

import rfprint as package
from conftest import ROOT
from rfprint import InputError, open_recording
from rfprint.recording import Recording, recordings_among
from rfprint.recording.sigmf import SigmfWriter
from rfprint.tags import annotating
from rfprint.tags.annotating import annotate
from rfprint.tags.decode import Decoding
from synth import EPC, Air, as_received, hopping_reader, legal_link, standard_recording
from traffic import RATE, everything

START, COUNT, LABEL = "core:sample_start", "core:sample_count", "core:label"
LOWER, UPPER = "core:freq_lower_edge", "core:freq_upper_edge"


def written(stem, *captures, rate=RATE):
    """Each capture is samples, a frequency and the samples lost so far."""
    writer = SigmfWriter(stem, rate, "test", tag="mine")
    for samples, frequency_hz, lost in captures:
        writer.begin_capture(frequency_hz, lost)
        writer.write(samples)
    writer.close()
    return writer.meta_path


def load(path):
    return json.loads(path.read_text())


def annotated(path, **options):
    annotate(open_recording(path), **options)
    return load(path)["annotations"]


def validated(path):
    theirs = pytest.importorskip("sigmf").sigmffile.fromfile(str(path))
    theirs.validate()
    return theirs


def events(*arguments):
    return list(Decoding(open_recording(*arguments)).events(all=True))


@pytest.fixture
def pair(tmp_path):
    return written(tmp_path / "a", (everything().render(25), 915e6, 0))


@pytest.mark.filterwarnings("error:Found undeclared")
def test_each_event_has_one_valid_annotation(pair):
    before = events(pair)
    found = annotated(pair)
    assert validated(pair).get_annotations() == found
    assert len(found) == len(before)
    for one, event in zip(found, before):
        assert (
            next(
                event[key]
                for key in ("name", "epc", "reason", "rn16", "data", "error_code")
                if key in event
            )
            in one[LABEL]
        )
        late = 60 if event["type"] == "failure" else 1  # the window starts after the command's edge
        assert one[START] == pytest.approx(event["time_s"] * RATE, abs=late)
        assert one[COUNT] > 0 and 914e6 < one[LOWER] < 915e6 < one[UPPER] < 916e6
    assert (events(pair), open_recording(pair).labels) == (before, {"tag": "mine"})


@pytest.mark.parametrize(
    "link", [legal_link(40e3), legal_link(160e3, 2, True), legal_link(250e3, 8)]
)
def test_boxes_hold_just_the_command_or_the_reply(tmp_path, link):
    air = Air(link=link)
    air.round(clock=0.03)
    query, rn16, ack, epc = annotated(written(tmp_path / "a", (air.render(25), 0, 0)))
    spans_s = [air.lows[0][0], air.lows[25][1], air.lows[26][0], air.lows[-1][1]]
    spans_s += [edges[k] for edges, _, _ in air.replies for k in (0, -1)]
    ours = [one[START] + k * one[COUNT] for one in (query, ack, rn16, epc) for k in (0, 1)]
    assert ours == pytest.approx(np.multiply(spans_s, RATE), abs=2)
    assert all(one[LOWER] == -one[UPPER] for one in (query, rn16, ack, epc))


def test_off_the_centre_positions_count_the_recordings_own_samples(tmp_path):
    link = legal_link(250e3, 4)
    samples, truth = hopping_reader(25e6, [7.25e6, -12.25e6, 0], 1, link)
    path = written(tmp_path / "a", (as_received(samples, 25e6, link, 20), 915e6, 0), rate=25e6)
    found = [one for one in annotated(path) if one[LABEL].startswith("EPC")]
    assert [one[LABEL][4:] for one in found] == [one["epc"] for one in truth]
    for one, sent in zip(found, truth):
        assert one[START] == pytest.approx(sent["time_s"] * 25e6, abs=12)
        assert one[COUNT] == pytest.approx(139 * 4 / sent["blf_hz"] * 25e6, abs=25)
        assert 902.5e6 <= one[LOWER] < 915e6 + sent["offset_hz"] < one[UPPER]
        assert one[UPPER] - one[LOWER] < 3.1e6


def test_captures_with_retunes_a_gap_and_an_offset(tmp_path):
    samples, (truth,) = standard_recording(1, 25)
    tunings = [903e6, 927e6, 910e6]
    path = written(tmp_path / "a", *((samples, hz, 5000 * k) for k, hz in enumerate(tunings)))
    meta = load(path)
    meta["global"]["core:offset"] = 1000
    for capture in meta["captures"]:
        capture[START] += 1000
    path.write_text(json.dumps(meta))
    for k, one in enumerate(annotated(path)[3::4]):
        start = 1000 + k * len(samples) + truth["time_s"] * RATE
        assert one[START] == pytest.approx(start, abs=2)
        assert all(one[LOWER] < hz < one[UPPER] for hz in (tunings[k], 903e6, 910e6))
    for viewer, hz in (("inspectrum", 910e6), ("iqengine", 903e6)):
        found = annotated(path, viewer=viewer)
        assert [(one[LOWER] + one[UPPER]) / 2 for one in found] == [hz] * 12


def test_what_the_user_wrote_stays_and_ours_is_not_doubled(pair):
    count, meta = len(annotated(pair)), load(pair)
    own = [{START: 7000, LABEL: "größer", "x:y": [1]}, {START: 0, "core:generator": "rfprint"}]
    meta["annotations"][1][LABEL] = "renamed in a viewer"
    meta["annotations"][2]["core:uuid"] = "added"
    kept = [*own, *meta["annotations"][1:3]]
    meta["annotations"] += own
    meta |= {"other": {"a": 1}}
    meta["global"] |= {"core:author": "me", "x:z": None}
    pair.write_text(json.dumps(meta, sort_keys=True))
    pair.chmod(0o640)
    found, first = annotated(pair), pair.read_bytes()
    assert len(found) == count + 2 and all(one in found for one in kept)
    assert [one[START] for one in found] == sorted(one[START] for one in found)
    assert load(pair) | {"annotations": 0} == meta | {"annotations": 0}
    annotated(pair)
    assert (pair.read_bytes(), pair.stat().st_mode & 0o777) == (first, 0o640)


def test_each_channel_keeps_its_own(tmp_path):
    samples = standard_recording(1, 25)[0]
    path = written(tmp_path / "a", (np.repeat(samples, 2), 0, 0))
    meta = load(path)
    meta["global"]["core:num_channels"] = 2
    path.write_text(json.dumps(meta))
    for channel in (0, 1, 0):
        annotate(open_recording(path, channel=channel))
    assert len(load(path)["annotations"]) == 8


def test_a_write_that_fails_loses_nothing(pair):
    before = pair.read_bytes(), set(pair.parent.iterdir())
    with mock.patch("os.fsync", side_effect=OSError(28, "full")), pytest.raises(OSError):
        annotate(open_recording(pair))
    assert (pair.read_bytes(), set(pair.parent.iterdir())) == before


@pytest.mark.parametrize("change", [{"annotations": {"a": 1}}, {"annotations": [3]}])
def test_metadata_that_is_not_understood_is_left_alone(pair, change):
    pair.write_text(text := json.dumps(load(pair) | change))
    with pytest.raises(InputError, match="must be a list"):
        annotate(open_recording(pair))
    assert pair.read_text() == text


@pytest.mark.parametrize("name", ["a.cf32", "a.cs16", "a.cf64", "a.npy", "a.wav", "a.csv"])
def test_another_format_gets_a_pair_and_is_read_as_before(tmp_path, name):
    samples, path = standard_recording(1, 25)[0] / 2, tmp_path / name
    columns = samples.view("f4").reshape(-1, 2)
    {
        "a.cf32": lambda: samples.tofile(path),
        "a.cs16": lambda: (columns * 2**15).astype("i2").tofile(path),
        "a.cf64": lambda: samples.astype("c16").tofile(path),
        "a.npy": lambda: np.save(path, samples),
        "a.wav": lambda: soundfile.write(path, columns, int(RATE), "FLOAT"),
        "a.csv": lambda: np.savetxt(path, columns, delimiter=",", header="I,Q", comments=""),
    }[name]()
    content, before = path.read_bytes(), events(path, RATE)
    for _ in range(2):
        done = annotate(open_recording(path, RATE))
    meta_path, data_path = (tmp_path / f"{name}.sigmf-{end}" for end in ("meta", "data"))
    assert (done["metadata"], len(load(meta_path)["annotations"])) == (str(meta_path), 4)
    assert data_path.samefile(path) == (name in ("a.cf32", "a.cs16"))
    np.testing.assert_allclose(validated(meta_path).read_samples(), samples, atol=1e-4)
    assert (path.read_bytes(), events(path, RATE), events(meta_path)) == (content, before, before)
    assert open_recording(path, 1e6).sample_rate == 1e6
    assert open_recording(meta_path).labels == {}
    for format in (None, "cf32"):
        assert recordings_among(sorted(tmp_path.iterdir()), format) == [path]
    path.unlink()
    assert recordings_among(sorted(tmp_path.iterdir())) == [meta_path]


@pytest.mark.parametrize("lacking", [[], ["link"], ["link", "symlink"]])
def test_a_replaced_file_is_followed_on_any_file_system(tmp_path, monkeypatch, lacking):
    for name in lacking:
        monkeypatch.setattr(os, name, mock.Mock(side_effect=OSError))
    for rounds in (1, 2):
        (path := tmp_path / "a.cf32").unlink(missing_ok=True)
        standard_recording(rounds, 25)[0].tofile(path)
        assert annotate(open_recording(path, RATE))["annotations"] == 4 * rounds
        assert (tmp_path / "a.cf32.sigmf-data").read_bytes() == path.read_bytes()


def test_a_linked_file_gets_its_pair_beside_the_link(tmp_path):
    (tmp_path / "theirs").mkdir()
    standard_recording(1, 25)[0].tofile(original := tmp_path / "theirs/a.cf32")
    (tmp_path / "a.cf32").symlink_to(original)
    annotate(open_recording(tmp_path / "a.cf32", RATE))
    assert (tmp_path / "a.cf32.sigmf-data").resolve() == original
    assert (original.stat().st_nlink, list(original.parent.iterdir())) == (1, [original])


def test_samples_under_another_name_get_the_one_that_viewers_open(pair):
    raw = pair.with_suffix(".sigmf-data").rename(pair.with_name("b.bin"))
    meta = load(pair)
    meta["global"]["core:dataset"] = "b.bin"
    pair.write_text(json.dumps(meta))
    annotated(pair)
    assert pair.with_suffix(".sigmf-data").resolve() == raw


def test_refusals(tmp_path):
    samples = standard_recording(1, 25)[0]
    with pytest.raises(InputError, match="not a file"):
        annotate(Recording.from_array(samples, RATE))
    samples.tofile(tmp_path / "a.cf32")
    (other := tmp_path / "a.cf32.sigmf-data").write_text("someone's")
    with pytest.raises(InputError, match="in the way"):
        annotate(open_recording(tmp_path / "a.cf32", RATE))
    assert other.read_text() == "someone's"
    np.ones(50_000, "c8").tofile(tmp_path / "b.cf32")
    assert annotate(open_recording(tmp_path / "b.cf32", RATE))["metadata"] is None
    assert len(list(tmp_path.iterdir())) == 3


def test_the_limit_and_the_way_past_it(tmp_path, monkeypatch):
    samples, truth = standard_recording(6, 25)
    path = written(tmp_path / "a", (samples, 0, 0))
    monkeypatch.setattr(annotating, "MOST_ANNOTATIONS", 12)
    done = annotate(open_recording(path))
    assert done["annotations"] == 12 and truth[2]["time_s"] < done["stopped_s"] < truth[3]["time_s"]
    rest = annotated(path, between_s=(done["stopped_s"], 1))
    assert [one[LABEL][4:] for one in rest[3::4]] == [one["epc"] for one in truth[3:]]


@pytest.mark.parametrize(
    "order",
    ["global captures annotations", "annotations captures global", "global annotations captures"],
)
def test_opening_passes_over_annotations_that_come_last(pair, order):
    meta = load(pair) | {"annotations": [{START: k} for k in range(20_000)]}
    pair.write_text(json.dumps({key: meta[key] for key in order.split()}))
    with mock.patch("json.loads", wraps=json.loads) as loads:
        recording = open_recording(pair)
    assert (recording.labels, recording.captures[0].frequency_hz) == ({"tag": "mine"}, 915e6)
    assert (len(loads.call_args[0][0]) < 1000) == order.endswith("annotations")


@pytest.mark.parametrize("version", ["1.0.0", "1.1.0"])
def test_each_stored_version_opens_and_is_annotated(tmp_path, version):
    path = tmp_path / "a.sigmf-meta"
    shutil.copy(ROOT / f"tests/fixtures/labels-v{version}.sigmf-meta", path)
    standard_recording(2, 25)[0].tofile(tmp_path / "a.sigmf-data")
    labels = {"tag": "blue 7", "product": "inlay", "placement": "2", "distance_m": 0.25}
    assert open_recording(path).labels == labels
    assert len(annotated(path)) == 8
    assert (
        open_recording(path).labels,
        validated(path).get_global_field("core:extensions")[0]["version"],
    ) == (labels, "1.1.0")


def test_decode_writes_only_when_asked(rfprint, tmp_path):
    (folder := tmp_path / "f").mkdir()
    everything().render(25).tofile(folder / "a.cf32")
    plain = rfprint("decode", "f", "--rate=2M", "--json")
    assert len(list(folder.iterdir())) == 1
    for _ in range(2):
        done = rfprint("decode", "f", "--rate=2M", "--json", "--annotate")
        assert (done.out, "annotations to f/a.cf32.sigmf-meta" in done.err) == (plain.out, True)
        assert "passed over" not in done.err


def test_record_annotates(rfprint, tmp_path):
    (line,) = rfprint("record", "r", "--sim", "--seconds=0.1", "--json").lines
    found = validated(tmp_path / "r.sigmf-meta").get_annotations()
    assert line["annotations"] == len(found) == len(events(tmp_path / "r")) > 10


def test_the_sink_annotates_if_asked(tmp_path):
    air = Air()
    air.round()
    for wanted in (False, True):
        top, sink = (
            gr.top_block(),
            package.recording_sink(str(tmp_path / str(wanted)), RATE, annotate=wanted),
        )
        top.connect(blocks.vector_source_c(air.render(25)), sink)
        top.run()
        labels = [one[LABEL] for one in load(sink.writer.meta_path)["annotations"]]
        assert labels[3:] == [f"EPC {EPC}"] * wanted
