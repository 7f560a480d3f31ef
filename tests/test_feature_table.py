# SPDX-License-Identifier: GPL-3.0-or-later
"""`features`: the recordings' labels as columns, and the replies' samples as arrays."""

import csv
import io
import tarfile
import tracemalloc

import numpy as np
import pytest

from conftest import ROOT
from rfprint import InputError
from rfprint.recording import Recording
from rfprint.recording.sigmf import SigmfWriter
from rfprint.tags import batch
from rfprint.tags.feature_table import export_replies, measure_replies
from synth import as_received, hopping_reader, legal_link, standard_recording

RELEASED_COLUMNS = (
    "recording,epc,time_s,snr_db,blf_hz,rssi_db,phase_rad,clock_ppm,drift_ppm,delay_us,"
    "asymmetry_ns,rise_sharpness,fall_sharpness,rise_overshoot,fall_overshoot,jitter_ns2"
)


def written(stem, samples, **labels):
    writer = SigmfWriter(stem, 2e6, "test", **labels)
    writer.write(samples)
    writer.close()
    return writer.meta_path


def replies(arrays):
    return [arrays["iq"].ravel()[at:][:n] for at, n in zip(arrays["iq_start"], arrays["iq_length"])]


def test_labels_follow_the_columns_that_were_there(rfprint, tmp_path):
    samples = standard_recording(2, 25)[0]
    written(tmp_path / "a", samples, tag="=blue", distance_m=0.25, epc="AB", room={"floor": 2})
    written(tmp_path / "b", np.ones(9000), tag="silent")
    written(tmp_path / "c", samples, tag=7, product="inlay", iq="x")
    with tarfile.open(tmp_path / "c.sigmf.gz", "w:gz") as archive:
        for end in ("meta", "data"):
            archive.add(tmp_path / f"c.sigmf-{end}", f"c.sigmf-{end}")
    words = "features", "a", "b", "c.sigmf.gz", "--paper=7"
    header, *rows = csv.reader(io.StringIO(rfprint(*words).out))
    assert (",".join(header[:16]), header[16]) == (RELEASED_COLUMNS, "baseband.mean")
    assert header[23:] == ["tag", "product", "distance_m", "label_epc", "label_iq", "room"]
    assert [row[23:] for row in rows[1:3]] == [
        ["'=blue", "", "0.25", "AB", "", '{"floor": 2}'],
        ["7", "inlay", "", "", "x", ""],
    ]
    lines = rfprint(*words, "--json", "--iq=r.npz", "--jobs=2").lines
    assert [(line["tag"], line["distance_m"]) for line in lines[1:3]] == [
        ("=blue", 0.25),
        (7, None),
    ]
    with np.load(tmp_path / "r.npz", allow_pickle=False) as arrays:
        assert arrays["columns"].tolist() == header == list(lines[0])
        for name in header[:23]:
            assert arrays[name].tolist() == [line[name] for line in lines]
        assert arrays["tag"].tolist() == ["=blue", "=blue", "7", "7"]
        np.testing.assert_array_equal(arrays["distance_m"], [0.25, 0.25, np.nan, np.nan])
        for iq, time_s in zip(replies(arrays), arrays["iq_time_s"], strict=True):
            np.testing.assert_array_equal(iq, samples[round(time_s * 2e6) :][: max(len(iq), 1)])


def test_each_row_has_just_its_own_replys_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "MEASURED_S", 0.02)
    samples, truth = standard_recording(10, 25)
    arrays = measure_replies(path := written(tmp_path / "a", samples), iq=True)
    assert arrays["epc"].tolist() == [one["epc"] for one in truth]
    for iq, time_s, one in zip(replies(arrays), arrays["iq_time_s"], truth, strict=True):
        np.testing.assert_array_equal(iq, samples[round(time_s * 2e6) :][: len(iq)])
        assert time_s == pytest.approx(one["time_s"] - 2 / one["blf_hz"], abs=1e-6)
        assert len(iq) == pytest.approx((135 + 4) / one["blf_hz"] * 2e6, abs=3)
    assert export_replies(path, tmp_path / "a.npz") == 10
    with np.load(tmp_path / "a.npz") as saved:
        for name, array in arrays.items():
            np.testing.assert_array_equal(saved[name], array)

    length = int(np.median(arrays["iq_length"]))
    matrix = measure_replies(path, iq_length=length)
    for row, short, iq in zip(matrix["iq"], replies(matrix), replies(arrays), strict=True):
        np.testing.assert_array_equal(row, np.r_[iq, np.zeros(length)][:length])
        np.testing.assert_array_equal(short, iq[:length])


def test_off_the_centre_a_row_gives_its_own_rate():
    link = legal_link(250e3, 4)
    samples, truth = hopping_reader(12e6, [0, 3.25e6], 1, link)
    arrays = measure_replies(
        Recording.from_array(as_received(samples, 12e6, link, 25), 12e6), iq=True
    )
    assert arrays["sample_rate"].tolist() == [12e6, 3e6]
    assert arrays["channel_offset_hz"] == pytest.approx([0, 3.25e6], abs=1e3)
    lengths_s = [(139 * 4 + 4) / one["blf_hz"] for one in truth]
    assert arrays["iq_length"] / arrays["sample_rate"] == pytest.approx(lengths_s, abs=2e-6)


def test_memory_does_not_grow_with_the_export(tmp_path):
    path, peaks = written(tmp_path / "a", standard_recording(40, 20)[0]), []
    for count in (3, 24):
        tracemalloc.start()
        export_replies([path] * count, tmp_path / "a.npz")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0] < (tmp_path / "a.npz").stat().st_size / 4


def test_no_rows_and_refusals(tmp_path):
    path = written(tmp_path / "a", np.ones(9000), tag="x")
    assert export_replies(path, tmp_path / "a.npz", 7, iq_length=5) == 0
    with np.load(tmp_path / "a.npz") as arrays:
        assert (arrays["iq"].shape, arrays["tag"].shape) == ((0, 5), (0,))
    np.savez(tmp_path / "mine.npz", iq=np.ones(99))
    for name, options, cause in (
        ("mine.npz", {}, "not a file of replies"),
        ("a.sigmf-data", {}, "must end in .npz"),
        ("b.npz", {"iq_length": 0}, "from 1 to"),
        ("b.npz", {"paper_features": 8}, "7, 28 or 104"),
    ):
        with pytest.raises(InputError, match=cause):
            export_replies(path, tmp_path / name, **options)
    with pytest.raises(InputError, match="over 1000 letters"):
        measure_replies(written(tmp_path / "b", np.ones(9), tag="x" * 1001))
    assert len(np.load(tmp_path / "mine.npz")["iq"]) == 99


def test_version_1_keeps_its_arrays(tmp_path):
    path = written(tmp_path / "a", standard_recording(2, 25)[0], tag="blue 7", distance_m=0.25)
    export_replies(path, tmp_path / "a.npz", iq_length=8)
    with np.load(ROOT / "tests/fixtures/replies-v1.npz") as old, np.load(tmp_path / "a.npz") as new:
        assert (old["format"], old["version"]) == (new["format"], new["version"])
        for name in old:
            assert (old[name].dtype.kind, old[name].shape) == (
                new[name].dtype.kind,
                new[name].shape,
            )
