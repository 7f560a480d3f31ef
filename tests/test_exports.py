# SPDX-License-Identifier: GPL-3.0-or-later
"""What oscilloscopes, SDR programs and MATLAB write is read as they meant it, or refused."""

import io
import os
import resource
import struct
import tarfile
import zipfile
import zlib

import h5py
import numpy as np
import pmt
import pytest
import soundfile
from gnuradio import blocks, gr
from scipy.io import savemat

from rfprint import InputError, open_recording

RANDOM = np.random.default_rng(0)
VOLTS, OTHER = RANDOM.normal(0, 0.3, (2, 600)).round(3)
IQ = (VOLTS + 1j * OTHER).astype("c8")
PAIRS = IQ.view("f4").reshape(-1, 2)
TEKTRONIX = ["Record Length,6.0e+02,", "Sample Interval,5.0e-07,", "Source,CH1,", ",,", "Pt Fmt,Y,"]

# The lines above the rows, a row, and any settings that stand beside the first rows.
SCOPES = {
    "rigol": ("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1e-4,5.0e-07\n", "{n},{v},{w},"),
    "rigol, times": ("X,CH1,CH2,\nSecond,Volt,Volt,\n", "{t:.5e},{v},{w},"),
    "rigol, unnamed": (",CH2,CH4\nSecond,Volt,Volt\n", "{t:.5e},{v},{w}, "),
    "rigol, coarse": ("X,CH 1 (V)\n", "{t:.1e},{v}"),
    "rigol, paired": ("X(CH1),CH1,X(CH2),CH2\n", "{t:.5e},{v},{t:.5e},{w}"),
    "rigol, no times": ("CH1V,CH2V,t0 =-1.0e-04, tInc = 5.000000e-07,\n", "{v},{w},,"),
    "rigol, both": ("Time(s),CH1(V),t0 = -1e-04s, tInc = 5e-07s,\n", "{t:.4e},{v:+E},,"),
    "tektronix, beside": ("", "{side},  {t:.9f},  {v},", TEKTRONIX),
    "tektronix, twice": ("", "{side},{t:.9f},{v},,{side},{t:.9f},{w},", TEKTRONIX),
    "tektronix, above": (
        "Model,MSO4104,\nFirmware Version,2.48,\n,,\nSample Interval,5e-07,5e-07\n"
        "Record Length,600,600\nLabel,,\nTIME,CH1,CH2\n",
        "{t:.5e},{v},{w}",
    ),
    "siglent": (
        "Record Length,Analog:600\nSample Rate,1000000000.0\nVertical Scale,CH1: 0.05\n"
        "Horizontal Scale, 0.00001\nSecond,Volt\n",
        "{t:.11f},{v},",
    ),
    "siglent, beside": (
        "Record Length,600,,Source,CH1,CH2\nSample Interval,CH1:0.0000005,,Second,Volt,Volt\n",
        "{side},{t:.9f},{v},{w}",
        ["Vertical Unit,CH1:V,", "Horizontal Scale,0.00025,"],
    ),
    "keysight": ("x-axis,1,2\nsecond,Volt,Volt\n-100.5E-06,,\n", "{t:+E},{v:+E},{w:+E}"),
    "infiniium": ("Revision:,0\nPoints:,600\nXInc:,5.0E-07\nXOrg:,-1E-04\nData:,\n", "{t:E},{v}"),
    "lecroy": (
        "LECROYWR104Xi,51234,Waveform\nSegments,1,SegmentSize,600\n"
        "Segment,TrigTime,TimeSinceSegment1\n#1,01-Feb-2024 10:00:00,0\nTime,Ampl\n",
        "{t:g},{v}",
    ),
    "pico": ("Time;Channel A;Channel B\n(\xb5s);(V);(V)\n\n", "{us:.2f};{v};{w}"),
    "rohde": ("in s,C1 in V\n", "{t:E},{v:E}"),
    "digilent": ("#WaveForms\n#Sample rate: 2e+06Hz\n\nTime (s),Channel 1 (V)\n", "{t},{v}"),
    "owon": (
        "Channel      :,CH1\nFrequency    :,F=1.000kHz\nTime interval   :,0.50000us\n\n"
        "index,CH1_Voltage(mV)\n",
        "{n},{v}",
    ),
    "instek": ("Memory Length,600,\nSampling Period,5.000e-07,\nWaveform Data,\n", "{v},"),
    "yokogawa": (
        '"Model","DLM"\n"BlockSize",600\n"HResolution",5.0E-07\n"HOffset",-1E-4\n',
        ",{v}",
    ),
    "moku": ("% Moku\n% Acquired 2024-02-01\n% Time (s), Channel A (V)\n", "{t:e}, {v}"),
    "counted": ("nr\ttime [ms]\tch1\n", "{n}\t{ms:.4f}\t{v}"),
    "rounded": ("", "{late:.3e} {v}"),
}


def export(path, head, row, sides=()):
    sides = [*sides, *[",,"] * len(VOLTS)]
    rows = [
        row.format(n=n, t=t, ms=1e3 * t, us=1e6 * t, late=t + 1e-3, v=v, w=w, side=side)
        for n, (t, v, w, side) in enumerate(zip(np.arange(-200, 400) / 2e6, VOLTS, OTHER, sides))
    ]
    body = "\r\n".join(rows) + "\r\n"
    path.write_text(head + (body.replace(".", ",") if ";" in row else body), "latin-1")
    return path


@pytest.mark.parametrize("make", SCOPES)
@pytest.mark.parametrize("large", [0, 1 << 30])
def test_an_oscilloscopes_export(tmp_path, make, large, monkeypatch):
    monkeypatch.setattr("rfprint.table.PANDAS_FROM_BYTES", large)
    path = export(tmp_path / "a.CSV", *SCOPES[make])
    recording = open_recording(path)
    assert recording.sample_rate == pytest.approx(
        2e6, rel=2e-3 if make in ("rounded", "rigol, coarse") else 1e-9
    )
    np.testing.assert_allclose(recording.read(), VOLTS, atol=1e-6)
    if "{w" in SCOPES[make][1]:
        np.testing.assert_allclose(open_recording(path, channel=1).read(), OTHER, atol=1e-6)


@pytest.mark.parametrize(
    ("head", "row", "options"),
    [
        ("", "{v},\t{w}", {}),
        ("", "{v}{w:+}i", {}),
        ("", " ({v:e}{w:+e}j)", {}),
        (",I,Q\n", "{n},{v},{w}", {}),
        (",0,1\n", "{n},{v},{w}", {"columns": "skip,i,q"}),
        ("# imag real\n", "{w} {v}", {}),
        ("t;Re;Im\n", "{t:e};{v};{w}", {}),
        ("", "{t},{v},{w}", {"columns": "time,i,q"}),
        ("CH1,CH2\n", '"{v}","{w}"', {"channels": 1}),
    ],
)
def test_text_iq(tmp_path, head, row, options):
    recording = open_recording(export(tmp_path / "a.txt", head, row), 2e6, **options)
    np.testing.assert_array_equal(recording.read(), IQ)


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        ("0,12\n-3,40\n5,6\n", [12j, -3 + 40j, 5 + 6j]),
        ("0,12\n0,05\n-1,5\n", [0.12, 0.05, -1.5]),
        ("0.5\n\n0.25\n# paused\n1\nEnd of data\n", [0.5, 0.25, 1]),
    ],
)
def test_commas_and_remarks(tmp_path, text, samples):
    (tmp_path / "a.csv").write_text(text)
    np.testing.assert_allclose(open_recording(tmp_path / "a.csv", 2e6).read(), samples)


@pytest.mark.parametrize(
    ("head", "row", "options", "cause"),
    [
        ("", "{t},{v},{w}", {}, "could be I and Q, or separate signals.*--columns"),
        ("level,phase\n", "{v},{w}", {"rate": 2e6}, "could be I and Q"),
        ("Frequency (Hz),Level\n", "{n},{v}", {}, "a spectrum"),
        ("Time,CH1\n-1,0\n", "{t},{v}", {}, "uneven.*--rate"),
        ("", "{n},{v}", {}, "does not give its sample rate"),
        ("Time,CH1\n-1,0\n-0.5,oops\n", "{t},{v}", {}, "line 3: 'oops' is not a number"),
        ("Time,CH1\n", "{t},{v}", {"channel": 1}, "no channel 1"),
        ("Time,CH1\n", "{t},{v}", {"columns": "i"}, "for each of Time, CH1"),
    ],
)
def test_doubtful_text_is_refused(tmp_path, head, row, options, cause):
    with pytest.raises(InputError, match=cause):
        open_recording(export(tmp_path / "a.csv", head, row), **options)


@pytest.mark.parametrize("seed", range(3))
def test_damage_gives_samples_or_a_message(tmp_path, seed):
    random, outcomes = np.random.default_rng(seed), set()
    for make in SCOPES:
        whole = export(path := tmp_path / "a.csv", *SCOPES[make]).read_bytes()[:700]
        for _ in range(4):
            damaged = bytearray(whole)
            for at in random.integers(len(whole), size=4):
                damaged[at] = random.choice(list(b',;\n"\0 -.e9i'))
            path.write_bytes(damaged)
            try:
                outcomes.add(len(open_recording(path).read()) > 0)
            except InputError:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize("format", ["WAV", "RF64", "WAVEX"])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_wav(tmp_path, format, subtype):
    soundfile.write(tmp_path / "a.wav", PAIRS / 2, 2_000_000, subtype, format=format)
    with (tmp_path / "a.wav").open("ab") as file:
        file.write(b"LIST" + struct.pack("<I", 400) + bytes(400))
    np.testing.assert_allclose(open_recording(tmp_path / "a.wav").read(), IQ / 2, atol=0.01)
    second = open_recording(tmp_path / "a.wav", channel=1, channels=2).part(100, 600)
    np.testing.assert_allclose(second.read(), OTHER[100:] / 2, atol=0.01)


@pytest.mark.parametrize("length", [0, 800, 0xFFFFFFFF])
def test_a_wav_whose_length_is_wrong(tmp_path, length):
    soundfile.write(path := tmp_path / "a.wav", PAIRS / 2, 2_000_000, "PCM_16")
    whole = path.read_bytes()
    path.write_bytes(whole[:40] + struct.pack("<I", length) + whole[44:])
    np.testing.assert_allclose(open_recording(path).read(), IQ / 2, atol=1e-4)


@pytest.mark.parametrize("detached", [False, True])
def test_gnu_radios_file_meta_sink(tmp_path, detached):
    values = [(0, "rx_freq", pmt.from_double(915e6))]
    values.append((450, "rx_time", pmt.make_tuple(pmt.from_uint64(9), pmt.from_double(0.5))))
    tags = [
        gr.python_to_tag((at, pmt.intern(key), value, pmt.PMT_NIL)) for at, key, value in values
    ]
    top, path = gr.top_block(), tmp_path / "a.dat"
    sink = blocks.file_meta_sink(
        8, str(path), 2e6, 1, blocks.GR_FILE_FLOAT, True, 200, pmt.make_dict(), detached
    )
    top.connect(blocks.vector_source_c(IQ, False, 1, tags), sink)
    top.run()
    sink.close()
    recording = open_recording(path)
    np.testing.assert_array_equal(recording.read(), IQ)
    assert (recording.sample_rate, recording.captures[-1].frequency_hz) == (2e6, 915e6)
    assert [capture.follows_gap for capture in recording.captures].count(True) == 1
    with pytest.raises(InputError, match="leave out --rate"):
        open_recording(path, 1e6)
    headers = tmp_path / f"a.dat{'.hdr' * detached}"
    headers.write_bytes(headers.read_bytes().replace(b"rx_time\x0c\0\0", b"rx_time\x0c\0\xff"))
    with pytest.raises(InputError, match="damaged"):
        open_recording(path)


def save_hdf5_mat(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            if isinstance(value, np.ndarray | float):
                value = np.atleast_2d(value)
                value = (
                    value.view([("real", "f4"), ("imag", "f4")]) if value.dtype == "c8" else value
                )
            file[name] = value
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize("save", [save_hdf5_mat, lambda path, **named: savemat(path, named)])
def test_matlab(tmp_path, save):
    path, times = tmp_path / "a.mat", np.arange(600) / 2e6
    for variables, samples in (
        ({"x": IQ, "Fs": 2e6, "bit_rate": 4e4}, IQ),
        ({"x": IQ[:, None], "XInc": 5e-7}, IQ),
        ({"x": PAIRS, "fs": 2e6}, IQ),
        ({"Q": OTHER, "I": VOLTS, "t": times}, IQ),
        ({"trace": np.c_[times, VOLTS]}, VOLTS.astype("f4")),
    ):
        save(path, **variables)
        recording = open_recording(path)
        assert recording.sample_rate == 2e6
        np.testing.assert_array_equal(recording.read(), samples)
        path.unlink()
    save(path, before=VOLTS, later=OTHER)
    with pytest.raises(InputError, match="before, later could be"):
        open_recording(path, 2e6)


def test_a_matlab_file_opens_no_other(tmp_path):
    save_hdf5_mat(tmp_path / "other.mat", x=IQ)
    save_hdf5_mat(tmp_path / "a.mat", x=h5py.ExternalLink(tmp_path / "other.mat", "x"))
    with pytest.raises(InputError, match="it has none"):
        open_recording(tmp_path / "a.mat", 2e6)


@pytest.mark.parametrize(
    "name",
    [
        "gqrx_20240201_100000_915250000_2000000_fc.raw",
        "SDRSharp_20240201_100000Z_915250kHz_IQ.wav",
        "baseband_915250000Hz_10-00-00_01-02-2024.wav",
        "HackRF-20240201_100000-915_25MHz-2MSps-2MHz.complex",
        "g001_915.25M_2000k.cf32",
        "BBD_0001.C16",
    ],
)
def test_what_a_name_or_side_file_tells(tmp_path, name):
    if name.endswith("wav"):
        soundfile.write(tmp_path / name, PAIRS / 2, 2_000_000, "FLOAT")
    else:
        ((PAIRS * 2**14).astype("i2") if name.endswith("16") else PAIRS / 2).tofile(tmp_path / name)
    (tmp_path / "BBD_0001.TXT").write_text("sample_rate=2000000\r\ncenter_frequency=915250000\r\n")
    recording = open_recording(tmp_path / name)
    assert (recording.sample_rate, recording.captures[0].frequency_hz) == (2e6, 915.25e6)
    np.testing.assert_allclose(recording.read(), IQ / 2, atol=1e-4)
    assert open_recording(tmp_path / name, 1e6).sample_rate == 1e6


def test_interleaved_doubles(tmp_path, caplog):
    np.c_[IQ[::-1], IQ].astype("c16").tofile(path := tmp_path / "a.cf64")
    np.testing.assert_array_equal(open_recording(path, 2e6, channel=1, channels=2).read(), IQ)
    assert not caplog.text
    open_recording(path, 2e6, "cf32")
    assert "looks like 64-bit floats" in caplog.text


def test_an_option_is_obeyed_or_refused(tmp_path):
    IQ.tofile(path := tmp_path / "a.sigmf-data")
    (tmp_path / "a.sigmf-data.sigmf-meta").write_text(
        '{"global": {"core:datatype": "cf32_le", "core:sample_rate": 2e6}}'
    )
    np.save(tmp_path / "b.npy", IQ)
    for name in (path, f"{path}.sigmf-meta", tmp_path / "b.npy"):
        np.testing.assert_array_equal(open_recording(name, 2e6, "cf32", 0, 1).read(), IQ)
        for key, value in {"format": "ci16", "channels": 2, "columns": "i,q"}.items():
            with pytest.raises(InputError, match=f"--{key}"):
                open_recording(name, 2e6, **{key: value})
    with pytest.raises(InputError, match="--rate"):
        open_recording(path, 1e6)


def test_decode_takes_a_folder_of_exports_and_says_what_it_read(rfprint, tmp_path):
    export(tmp_path / "a.csv", *SCOPES["rigol, times"])
    said = rfprint("decode", ".").err.splitlines()[0]
    assert "600 real samples at 2 MS/s; read from CH1; the rate from X; unused: CH2" in said
    IQ.tofile(tmp_path / "b.cf32")
    assert "passed over a.csv" in rfprint("decode", ".", "--rate=2M").err
    assert rfprint("decode", "a.csv", preexec_fn=lambda: os.close(1)).refused("output is closed")


def deflated(start, filler, megabytes):
    """Packed once and repeated, which is quick. Its check sum is left out."""
    packer = zlib.compressobj(wbits=-15)
    first = packer.compress(start) + packer.flush(zlib.Z_FULL_FLUSH)
    block = packer.compress(filler * ((1 << 20) // len(filler))) + packer.flush(zlib.Z_FULL_FLUSH)
    return first + block * megabytes + packer.flush()


def inflating_zip(path, members, name, *how):
    with zipfile.ZipFile(path, "w") as bundle:
        for other, content in members.items():
            bundle.writestr(other, content)
        bundle.writestr(name, deflated(*how))
        info = bundle.getinfo(name)
        info.compress_type, info.file_size = zipfile.ZIP_DEFLATED, len(how[0]) + (how[2] << 20)
        info.CRC = zlib.crc32(how[0] + how[1] * ((1 << 20) // len(how[1])) * min(how[2], 30))


def test_inflated_files_are_refused_within_two_seconds_and_500_mb(rfprint, tmp_path):
    def capped():
        resource.setrlimit(resource.RLIMIT_CPU, (2, 2))
        resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))

    header = {"header.json": '{"format": "rfprint model", "version": 1, "job": "locate"}'}
    for size in (30, 250):
        inflating_zip(
            tmp_path / f"{size}.sigmf.zip",
            {"a.sigmf-data": ""},
            "a.sigmf-meta",
            b"[",
            b"[], ",
            size,
        )
        inflating_zip(tmp_path / f"{size}.model", header, "content.json", b"[", b"[], ", size)
    inflating_zip(
        tmp_path / "array.model",
        header | {"content.json": '{"array": 0}'},
        "0.npy",
        b"",
        b"\0",
        4000,
    )
    inflating_zip(tmp_path / "a.npz", {}, "x.npy", b"", b"\0", 3000)
    inflating_zip(tmp_path / "a.xlsx", {}, "xl/sharedStrings.xml", b"", b"<t/>", 900)
    member = tarfile.TarInfo("a.sigmf-meta")
    member.size = 250 << 20
    (tmp_path / "a.sigmf.gz").write_bytes(
        b"\x1f\x8b\x08" + bytes(7) + deflated(member.tobuf(), b"[], ", 250)
    )
    savemat(start := io.BytesIO(), {})
    packed = b"\x78\x9c" + deflated(struct.pack("<II", 14, 3300 << 20), b"\0", 3300)
    (tmp_path / "a.mat").write_bytes(
        start.getvalue() + struct.pack("<II", 15, len(packed)) + packed
    )
    commands = {".model": ("locate", "predict"), ".xlsx": ("locate", "train", "m")}
    for path in list(tmp_path.iterdir()):
        words = (*commands.get(path.suffix, ("decode",)), path, *["t"] * (path.suffix == ".model"))
        assert rfprint(*words, preexec_fn=capped).refused("over "), path
