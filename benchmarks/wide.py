# SPDX-License-Identifier: GPL-3.0-or-later
"""Every command, its Python call and its flowgraph, on a usual input and on ten times that"""

import os
import re
import sys
from pathlib import Path

import numpy as np

from benchmarks.timing import RFPRINT, program
from rfprint.cli.grc import compile_flowgraph
from rfprint.sim import wifi
from synth import standard_recording

APPS = Path(__file__).parents[1] / "apps"
PRELUDE = """
from glob import glob
from rfprint import open_recording as opened
from rfprint.recording import Opener
"""
TAGS = "from rfprint.tags.store import Store; from rfprint.tags.recorded import *; "
# In order: later cases use what earlier ones wrote. {n} is 1 or 10.
# A command, then Python, then a flowgraph with its options.
CASES: dict[str, tuple[str, ...]] = {
    "simulate, 10 tags": ("simulate tags --tags {n}0",),
    "decode, 1,000 replies": (
        "decode gen2.cf32 --rate 2M --json",
        "from rfprint.tags.decode import Decoding\n"
        "for _ in Decoding(opened('gen2.cf32', 2e6)).events(): pass",
    ),
    "features, 1,000 replies": (
        "features gen2.cf32 --rate 2M --paper 104",
        "from rfprint.tags import batch; from rfprint.workers import Workers\n"
        "parts = batch.pieces(['gen2.cf32'], Opener(2e6), batch.MEASURED_S)\n"
        "for _ in batch.measure(Workers(1), parts, 104): pass",
    ),
    "enroll, 30 recordings": (
        "enroll tags.db tags/enroll/*meta",
        TAGS + "recordings = map(opened, sorted(glob('tags/enroll/*meta')))\n"
        "enrol_recordings(Store('other.db', create=True), recordings)",
    ),
    "verify, 10 recordings": (
        "verify tags.db tags/genuine/*meta",
        TAGS + "judge = Verifier(Store('tags.db'))\n"
        "for name in glob('tags/genuine/*meta'): verify_recording(judge, opened(name))",
    ),
    "verify, one recording of 1,000 replies": (
        "verify tags.db long.cf32 --rate 2M",
        TAGS + "verify_recording(Verifier(Store('tags.db')), opened('long.cf32', 2e6))",
        "replay --recording long.cf32",
    ),
    "tags export, 10 tags": ("tags export tags.db tags.csv",),
    "verify --report, 10 recordings": (
        "verify tags.db tags/genuine/*meta --report verified.html",
        TAGS
        + "from rfprint.report.verdicts import write_report; judge = Verifier(Store('tags.db'))\n"
        "found = (verify_recording(judge, opened(name)) for name in glob('tags/genuine/*meta'))\n"
        "write_report('verified.html', [one.record() for some in found for one in some])",
    ),
    "tags report, 10 tags": ("tags report tags.db",),
    "tags audit --check, 10 tags": (
        "tags audit tags.db --check",
        "from rfprint.tags import Store, check_audit; check_audit(Store('tags.db'))",
    ),
    "decode --plot, 1,000 replies": ("decode gen2.cf32 --rate 2M --json --plot replies.html",),
    "decode --annotate, 1,000 replies": ("decode gen2.cf32 --rate 2M --json --annotate",),
    "features --iq, 1,000 replies": (
        "features gen2.cf32 --rate 2M --iq replies.npz",
        "from rfprint.tags import measure_replies; measure_replies(opened('gen2.cf32', 2e6))",
    ),
    "grc --compile, of one size": ("grc --compile replay -o programs",),
    "evaluate, 10 tags": ("evaluate tags",),
    "record, 1 s": ("record take --sim --seconds {n}",),
    "station, 3 tags": ("station tags.db --sim --count {three}",),
    "survey, 1 tag": ("survey --sim --tags {n}",),
    "doctor, of one size": ("doctor --sim",),
    "demo, of one size": ("demo",),
    "transient simulate, 320 bursts": ("transient simulate bursts --bursts {forty}",),
    "transient train, 320 bursts": (
        "transient train radios.model bursts/train --rate 5M",
        "from rfprint.transient import *; train(read_examples('bursts/train', Opener(5e6)))",
    ),
    "transient identify, 400 bursts": (
        "transient identify radios.model stream.cf32 --rate 5M --json",
        "from rfprint.transient import *\n"
        "for _ in TransientModel.load('radios.model').identify(opened('stream.cf32', 5e6)): pass",
        "transient_monitor --recording stream.cf32",
    ),
    "transient evaluate, 320 bursts": ("transient evaluate bursts/train --rate 5M --quick",),
    "locate train, 4,000 rows": (
        "locate train park.model survey.csv",
        "from rfprint.locate import *; train(read_patterns('survey.csv', True))",
    ),
    "locate predict, 40,000 rows": (
        "locate predict park.model rows.csv --json",
        "from rfprint.locate import *\n"
        "LocationModel.load('park.model').predict(read_patterns('rows.csv'))",
    ),
    "locate evaluate, 4,000 rows": ("locate evaluate survey.csv --quick",),
    "locate reads, 3,000 replies": (
        "locate reads long.cf32 long.cf32 long.cf32 --rate 2M",
        "",
        "locate_tags --antenna1 long.cf32 --antenna2 long.cf32 --antenna3 long.cf32",
    ),
    "locate demo, of one size": ("locate demo",),
    "wifi simulate, 4 devices": ("wifi simulate wifi --devices {four} --packets 1000",),
    "wifi skew, 10,000 beacons": (
        "wifi skew beacons.pcap",
        "from rfprint.wifi import *; skews_in('beacons.pcap')",
    ),
    "wifi train, 16,000 packets": (
        "wifi train wifi.model wifi/train",
        "from rfprint.wifi import *; train(read_devices('wifi/train'))",
    ),
    "wifi enroll, 4,000 packets": ("wifi enroll wifi.model wifi/new",),
    "wifi identify, 50,000 packets": (
        "wifi identify wifi.model csi.pcap --window 100",
        "from rfprint.wifi import *\n"
        "list(identify(WifiModel.load('wifi.model'), 'csi.pcap', window=100))",
        "wifi_monitor --capture csi.pcap",
    ),
    "wifi evaluate, 16,000 packets": ("wifi evaluate wifi/train",),
}


def _repeat(path: Path, content: bytes, times: int, head: bytes = b"") -> None:
    with path.open("wb") as file:
        file.writelines([head, *[content] * times])


def _prepare(folder: Path, n: int) -> None:
    def rfprint(words: str) -> None:
        program(*RFPRINT, *words.split(), folder=folder)

    _repeat(folder / "gen2.cf32", standard_recording(500, 18, seed=91)[0].tobytes(), 2 * n)
    rfprint("simulate one --tags 1 --seconds 0.7")
    _repeat(folder / "long.cf32", next(folder.glob("one/genuine/*data")).read_bytes(), 10 * n)
    rfprint("transient simulate few --bursts 10")
    _repeat(folder / "stream.cf32", (folder / "few/stream.cf32").read_bytes(), 50 * n)
    rfprint("locate demo --survey once.csv --seed 91")
    head, *rows = (folder / "once.csv").read_bytes().splitlines(keepends=True)
    _repeat(folder / "survey.csv", b"".join(rows), 5 * n, head)
    _repeat(folder / "rows.csv", b"".join(rows), 50 * n, head)
    (folder / "three.csv").write_text("location,1,2,3\n" + "a,-40,-50,-60\nb,-60,-50,-40\n" * 3)
    rfprint("locate train places.model three.csv")
    random, radio = np.random.default_rng(91), wifi.like_radios(1, 0)[0]
    wifi.write_beacons(folder / "beacons.pcap", radio.mac, *radio.beacons(random, 20, 10_000 * n))
    wifi.write_csi(folder / "once.pcap", radio.mac, radio.csi(random, 20, 60, 5000))
    capture = (folder / "once.pcap").read_bytes()
    _repeat(folder / "csi.pcap", capture[24:], 10 * n, capture[:24])


def _timed(folder: Path, n: int, interface: int, text: str) -> str:
    if interface == 1:
        words = [sys.executable, "-c", PRELUDE + text]
    else:
        given = text.format(n=n, three=3 * n, four=4 * n, forty=40 * n).split()
        words = [str(path) for w in given for path in (sorted(folder.glob(w)) if "*" in w else [w])]
        if interface == 2:
            words = [
                sys.executable,
                compile_flowgraph(APPS / f"{words[0]}.grc", folder),
                *words[1:],
            ]
    for name in re.findall(r"\w+\.(?:cf32|pcap)", text):  # so that the disk is not what is timed
        with (folder / name).open("rb") as file:
            while file.read(1 << 24):
                pass
    os.sync()
    _, wall_s, peak_mb = program(*RFPRINT * (interface == 0), *words, folder=folder)
    return f"{wall_s:7.2f} s {peak_mb:5.0f} MB"


def run(folder: Path) -> None:
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    folders = {n: folder / str(n) for n in (1, 10)}
    for n, own in folders.items():
        own.mkdir()
        _prepare(own, n)
    for name, texts in CASES.items():
        for interface, text in enumerate(texts):
            if text:
                sizes = list(folders.items())[: 1 if "of one size" in name else 2]
                cells = [_timed(own, n, interface, text) for n, own in sizes]
                kind = ("command", "Python", "flowgraph")[interface]
                print(f"{name:40} {kind:10}", *cells, flush=True)
