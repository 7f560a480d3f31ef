# SPDX-License-Identifier: GPL-3.0-or-later
import json
import tarfile
import zipfile

import numpy as np
import pytest
from scipy.io import savemat, wavfile

from rfprint import InputError, open_recording
from rfprint.recording.sigmf import SigmfWriter
from rfprint.tags.decode import Decoding
from synth import EPC, Air


@pytest.fixture(scope="module")
def iq():
    air = Air()
    air.round(channel=0.1)
    return air.render(15, leak=0.5 + 0.3j)


def epcs(path, **options):
    return [event["epc"] for event in Decoding(open_recording(path, **options)).events()]


def as_type(iq, kind):
    parts = iq.view("f4") if kind[0] == "c" else np.abs(iq)
    dtype = np.dtype(
        f"{'>' if kind.endswith('be') else '<'}{kind[1]}{int(kind[2:].split('_')[0]) // 8}"
    )
    full_scale = 1 if dtype.kind == "f" else 2 ** (8 * dtype.itemsize - 1)
    return ((parts.astype(float) + (dtype.kind == "u")) * full_scale).astype(dtype)


def write_sigmf(stem, payload, captures=(), **header):
    meta = {
        "global": {"core:datatype": "cf32_le", "core:sample_rate": 2e6}
        | {f"core:{k}": v for k, v in header.items()},
        "captures": list(captures),
    }
    stem.with_suffix(".sigmf-meta").write_text(json.dumps(meta))
    stem.with_suffix(".sigmf-data").write_bytes(bytes(payload))
    return stem.with_suffix(".sigmf-meta")


SIGMF_TYPES = [
    f"{c}{p}_{e}"
    for c in "cr"
    for p in ("f32", "f64", "i32", "i16", "u32", "u16")
    for e in ("le", "be")
] + ["ci8", "cu8", "ri8", "ru8"]


@pytest.mark.parametrize("kind", SIGMF_TYPES)
def test_every_sigmf_type(tmp_path, iq, kind):
    meta = write_sigmf(tmp_path / "a", as_type(iq, kind).tobytes(), datatype=kind)
    np.testing.assert_allclose(
        open_recording(meta).read(), iq if kind[0] == "c" else np.abs(iq), atol=0.02
    )
    assert epcs(meta) == epcs(meta.with_suffix(".sigmf-data")) == epcs(tmp_path / "a") == [EPC]


@pytest.mark.parametrize("suffix", ["", ".gz", ".xz", ".zip"])
def test_archives(tmp_path, iq, suffix):
    write_sigmf(tmp_path / "a", iq.tobytes())
    path = tmp_path / f"b.sigmf{suffix}"
    with (
        zipfile.ZipFile(path, "w")
        if suffix == ".zip"
        else tarfile.open(path, f"w:{suffix[1:]}") as archive
    ):
        for name in ("a.sigmf-data", "a.sigmf-meta"):
            (archive.write if suffix == ".zip" else archive.add)(tmp_path / name, f"a/{name}")
    assert epcs(path) == [EPC]
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(InputError):
        epcs(path)


def test_sigmf_headers_channels_and_frequencies(tmp_path, iq):
    two = np.column_stack([np.zeros_like(iq), iq]).tobytes()
    captures = [
        {"core:sample_start": k * len(iq), "core:header_bytes": 5, "core:frequency": hz}
        for k, hz in enumerate((902e6, 903e6))
    ]
    meta = write_sigmf(
        tmp_path / "a", (b"HEAD!" + two) * 2 + b"end", captures, num_channels=2, trailing_bytes=3
    )
    assert epcs(meta) == []
    assert [
        event["center_frequency"] for event in Decoding(open_recording(meta, channel=1)).events()
    ] == [902e6, 903e6]


def test_other_formats(tmp_path, iq):
    pairs = iq.view("f4").reshape(-1, 2)
    for name, kind in {
        "a.cf32": "cf32",
        "b.CI16": "ci16",
        "c.cu8": "cu8",
        "d.f32": "rf32",
        "e.cfile": "cf32",
    }.items():
        as_type(iq, kind).tofile(tmp_path / name)
    for name, array in {
        "f": iq,
        "g": iq.astype("c16"),
        "h": pairs,
        "i": pairs.T,
        "j": np.abs(iq)[None],
        "k": np.asfortranarray(pairs),
    }.items():
        np.save(tmp_path / name, array)
    np.savetxt(tmp_path / "n.csv", pairs, delimiter=";", header="Bench 2\nI;Q", comments="")
    np.savetxt(tmp_path / "o.txt", pairs[:, ::-1], header="Q I", comments="")
    np.testing.assert_array_equal(open_recording(tmp_path / "o.txt", 2e6).read(), iq)
    savemat(tmp_path / "l.mat", {"I": pairs[:, 0], "Q": pairs[:, 1]})
    for path in sorted(tmp_path.iterdir()):
        assert epcs(path, rate=2e6) == [EPC], path
    savemat(tmp_path / "m.mat", {"x": iq, "Fs": 2e6, "note": "text"})
    wavfile.write(tmp_path / "n.wav", 2_000_000, as_type(iq, "ci16").reshape(-1, 2))
    wavfile.write(tmp_path / "o.WAV", 2_000_000, np.abs(iq))
    for name in ("m.mat", "n.wav", "o.WAV"):
        assert epcs(tmp_path / name) == [EPC], name


def test_a_file_cut_mid_sample_keeps_its_whole_ones(rfprint, tmp_path, iq):
    (tmp_path / "a.bin").write_bytes(iq.tobytes()[:-3])
    done = rfprint("decode", "a.bin", "--format", "CF32", "--rate", "2e6", "--json")
    assert [line["epc"] for line in done.lines] == [EPC]
    assert "middle of a sample" in done.err


@pytest.mark.parametrize(
    "name, content, options, cause",
    [
        ("a.cf32", b"", {"rate": 2e6}, "no samples"),
        ("a.cf32", bytes(80), {}, "--rate"),
        ("a.cf32", bytes(80), {"rate": 2}, "cannot be right"),
        ("a.cf32", bytes(80), {"rate": 2e6, "channel": 1}, "no channel 1"),
        ("a.bin", bytes(80), {"rate": 2e6}, "--format"),
        ("a.sigmf-data", bytes(80), {}, "metadata"),
        ("a.sigmf-meta", b"{", {}, "not valid JSON"),
        ("a.sigmf-meta", b"[" * 100_000, {}, "not valid JSON"),
        ("a.sigmf-meta", b"[]", {}, "global"),
        ("a.sigmf-meta", b'{"global": {}}', {}, "missing"),
        ("a.sigmf", b"text", {}, "archive"),
        ("a.npy", b"text", {}, "NumPy"),
        ("a.mat", b"text", {}, "MATLAB"),
        ("a.wav", b"text", {}, "WAV"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, content, options, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_recording(tmp_path / name, **options)


@pytest.mark.parametrize(
    "header, cause",
    [
        ({"datatype": "cf16"}, "sample type"),
        ({"sample_rate": "fast"}, "sample_rate"),
        ({"sample_rate": None}, "--rate"),
        ({"trailing_bytes": 1e9}, "no samples"),
    ],
)
def test_bad_metadata(tmp_path, header, cause):
    with pytest.raises(InputError, match=cause):
        open_recording(write_sigmf(tmp_path / "a", bytes(80), **header))


def test_a_pickle_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.save(tmp_path / "a.npy", np.array([Touch()]), allow_pickle=True)
    with pytest.raises(InputError):
        open_recording(tmp_path / "a.npy", 2e6)
    assert not (tmp_path / "ran").exists()


def test_what_we_write_is_valid_sigmf_and_is_never_overwritten(tmp_path, iq):
    sigmf = pytest.importorskip("sigmf")
    writer = SigmfWriter(tmp_path / "a", 2e6, "test", tag="x")
    writer.begin_capture(915e6)
    writer.write(iq)
    writer.close()
    theirs = sigmf.sigmffile.fromfile(str(writer.meta_path))
    theirs.validate()
    np.testing.assert_array_equal(theirs.read_samples(), iq)
    assert open_recording(writer.meta_path).labels == {"tag": "x"}
    with pytest.raises(InputError, match="exists"):
        SigmfWriter(tmp_path / "a", 2e6, "again")
