# SPDX-License-Identifier: GPL-3.0-or-later
"""Pictures, annotations and exported replies, against plain scripts on the same decoder"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sigmf
from matplotlib.figure import Figure

from benchmarks.timing import command, cpu_s
from rfprint import open_recording
from rfprint.recording.sigmf import SigmfWriter
from rfprint.report.replies import DPI, save_replies
from rfprint.report.reply_figure import SIZE
from rfprint.tags.annotating import annotate
from rfprint.tags.batch import MEASURES
from rfprint.tags.decode import Decoding
from rfprint.tags.evidence import with_traits
from rfprint.tags.feature_table import export_replies
from rfprint.tags.picking import USUAL_COUNT, pick_replies
from synth import standard_recording

ROUNDS, REPEATS = 150, (1, 60)  # a second of the standard recording, and a minute


def boxes(path: Path) -> list[dict[str, Any]]:
    """A box for each command and each window, with no care for what the file held."""
    found = []
    for read in Decoding(open_recording(path)).reads(all=True):
        rate, start = read["sample_rate"], read["command_start_s"]
        for first, count, label in (
            (round(start * rate), round((read["command_end_s"] - start) * rate), read["command"]),
            (read["start_offset"], len(read["iq"]), read.get("epc") or read["type"]),
        ):
            edges = {"core:freq_lower_edge": -1e5, "core:freq_upper_edge": 1e5}
            where = {"core:sample_start": first, "core:sample_count": max(count, 1)}
            found.append({**where, **edges, "core:label": label})
    return found


def annotate_with_json(path: Path) -> None:
    meta = json.loads(path.read_text()) | {"annotations": boxes(path)}
    path.with_name("plain.json").write_text(json.dumps(meta))


def annotate_with_sigmf(path: Path) -> None:
    """In one go: `add_annotation` sorts them all again for each."""
    meta = json.loads(path.read_text()) | {"annotations": boxes(path)}
    sigmf.SigMFFile(meta).tofile(path.with_name("theirs"), overwrite=True)


def plot_plainly(path: Path) -> None:
    """Every sample of three panels, where ours draws five."""
    reads = sorted(Decoding(open_recording(path)).reads(all=True), key=lambda one: one["type"])
    figure = Figure((SIZE[0], SIZE[1] * USUAL_COUNT), constrained_layout=True)
    for (envelope, plane, decisions), read in zip(figure.subplots(USUAL_COUNT, 3), reads):
        envelope.plot(np.abs(read["iq"]))
        plane.plot(read["iq"].real, read["iq"].imag, ".")
        decisions.plot(read["baseband"])
        decisions.stairs(read["amplitude"] * (2.0 * read["chips"] - 1), read["chip_starts"])
    figure.savefig(path.with_name("plain.png"), dpi=DPI)


def export_plainly(path: Path) -> None:
    reads = list(map(with_traits, Decoding(open_recording(path)).reads()))
    columns = {key: [read[key] for read in reads] for key in ("epc", *MEASURES)}
    iq = [read["iq"] for read in reads]
    np.savez(path.with_name("plain"), iq=np.concatenate(iq), n=list(map(len, iq)), **columns)


def plot(path: Path) -> None:
    save_replies(pick_replies(open_recording(path)), path.with_name("ours.png"))


def least_s(work: Callable[[Path], Any], path: Path) -> float:
    return min(cpu_s(lambda: work(path)) for _ in range(3))


def run(folder: Path) -> None:
    samples = standard_recording(ROUNDS, 15)[0]
    for repeats in REPEATS:
        writer = SigmfWriter(folder / f"r{repeats}", 2e6, "standard", tag="a")
        for _ in range(repeats):
            writer.write(samples)
        writer.close()
        path = writer.meta_path
        print(f"\n{writer.samples / 2e6:.0f} s of recording; CPU seconds, ours and plain")
        bare = path.read_bytes()

        def annotate_afresh(path: Path, bare: bytes = bare) -> None:
            path.write_bytes(bare)
            annotate(open_recording(path))

        for name, ours, plain in (
            ("pictures", plot, plot_plainly),
            ("export", lambda one: export_replies(one, folder / "ours.npz"), export_plainly),
            ("annotate; json", annotate_afresh, annotate_with_json),
            ("annotate; sigmf", annotate_afresh, annotate_with_sigmf),
            ("open annotated; json", open_recording, lambda one: json.loads(one.read_bytes())),
        ):
            path.write_bytes(bare if name.startswith("annotate") else path.read_bytes())
            plain_s = least_s(plain, path) if name.startswith("annotate") else None
            ours_s = least_s(ours, path)
            plain_s = plain_s or least_s(plain, path)
            print(f"{name:24}{ours_s:9.4f}{plain_s:9.4f}{plain_s / ours_s:8.1f}x", flush=True)
        for words in (
            ["decode"],
            ["decode", "--annotate"],
            ["decode", "--plot", folder / "a.png"],
            ["decode", "--plot", folder / "a.html"],
            ["features"],
            ["features", "--iq", folder / "ours.npz"],
        ):
            cpu, _, megabytes = command(*words, path)
            name = " ".join(getattr(word, "name", word) for word in words)
            print(f"{name:24}{cpu:9.2f}{megabytes:9.0f} MB", flush=True)
