# SPDX-License-Identifier: GPL-3.0-or-later
"""Pieces, cores and a cluster give what one process gives, and an interrupted run resumes."""

import csv
import io
import os
import signal
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from conftest import RFPRINT
from helpers import trace
from rfprint import InputError, workers
from rfprint.recording import Opener
from rfprint.tags import batch
from rfprint.tags.decode import events_in
from rfprint.workers import Workers, shared
from synth import standard_recording


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for number in range(24):
        standard_recording(60, 15, seed=number)[0].tofile(folder / f"{number}.cf32")
    return folder


def test_pieces_lose_and_repeat_nothing(tmp_path):
    samples = standard_recording(500, 15)[0]
    samples.tofile(tmp_path / "long.cf32")
    parts = batch.pieces([tmp_path / "long.cf32"], Opener(2e6), 0.31)
    decoded = batch.decode(Workers(1), parts, all=True)
    ours, whole = [event for _, lines in decoded for event in events_in(lines)], trace(samples)
    assert (len(parts), len(ours)) == (12, 2000)
    for key in ("type", "epc", "rn16", "bits"):
        assert [event.get(key) for event in ours] == [event.get(key) for event in whole]
    times = ([event["time_s"] for event in events] for events in (ours, whole))
    np.testing.assert_allclose(*times, atol=1e-6)


def test_a_file_that_must_be_loaded_whole_is_loaded_once(tmp_path):
    savemat(
        tmp_path / "a.mat", {"iq": standard_recording(20, 15)[0], "fs": 2e6}, do_compression=True
    )
    with mock.patch("scipy.io.loadmat", wraps=loadmat) as loading:
        parts = batch.pieces([tmp_path / "a.mat"], Opener(), batch.DECODED_S)
        ((_, lines),) = batch.decode(Workers(1), parts)
    assert (len(events_in(lines)), loading.call_count) == (20, 1)


def test_cores_give_what_one_process_gives(rfprint, recordings):
    alone, shared = (
        rfprint("decode", recordings, "--rate=2M", "--json", f"--jobs={n}") for n in (1, 2)
    )
    assert alone.out == shared.out
    assert len(alone.lines) == 24 * 60
    assert alone.lines[600]["recording"] == str(recordings / "10.cf32")


def test_features_as_csv_keep_names_as_text(rfprint, recordings, tmp_path):
    (tmp_path / "=cmd().cf32").symlink_to(recordings / "0.cf32")
    words = ["features", "=cmd().cf32", "--rate=2M", "--paper=28"]
    rows, lines = (
        list(csv.DictReader(io.StringIO(rfprint(*words).out))),
        rfprint(*words, "--json").lines,
    )
    assert (len(rows), len(rows[0]), rows[0]["recording"]) == (60, 44, "'=cmd().cf32")
    assert [float(row["clock_ppm"]) for row in rows] == [line["clock_ppm"] for line in lines]


def test_a_killed_run_resumes_and_sees_changed_files(rfprint, recordings, tmp_path):
    (tmp_path / "first.cf32").write_bytes((recordings / "1.cf32").read_bytes())
    words = ["features", "first.cf32", recordings, "--rate=2M", "--paper=104", "--jobs=2"]
    with subprocess.Popen([*RFPRINT, *words], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        for _ in range(200):  # it cannot finish, because the rest is not read
            process.stdout.readline()
        process.kill()
    (tmp_path / "first.cf32").write_bytes((recordings / "2.cf32").read_bytes())
    resumed, fresh = rfprint(*words), rfprint(*words[:-1], "--jobs=1")
    assert ("resuming" in resumed.err, "resuming" in fresh.err) == (True, False)
    assert resumed.out == fresh.out


def test_a_shared_input_is_kept_until_its_file_changes_or_the_run_ends(tmp_path):
    (path := tmp_path / "a").write_text("first")
    with Workers(1):
        kept = shared(Path.read_text, path)
        assert shared(Path.read_text, path) is kept
        path.write_text("the second")
        assert (kept := shared(Path.read_text, path)) == "the second"
    with Workers(1):
        assert shared(Path.read_text, path) is not kept


def test_a_local_worker_that_is_killed_is_explained():
    with pytest.raises(InputError, match="a worker was killed"), Workers(2) as pool:
        pool.map(signal.raise_signal, [(signal.SIGKILL,)] * 2)


@pytest.fixture
def cluster(tmp_path):
    distributed = pytest.importorskip("distributed")
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, local_directory=str(tmp_path), **on_loopback
    ) as cluster:
        yield cluster


def test_a_cluster_with_a_worker_killed_part_way(rfprint, recordings, cluster, tmp_path):
    words = ["features", recordings, "--rate=2M", "--paper=104"]
    on_cluster = ["--scheduler", cluster.scheduler_address]
    with subprocess.Popen(
        [*RFPRINT, *words, *on_cluster], stdout=subprocess.PIPE, text=True
    ) as run:
        start = [run.stdout.readline() for _ in range(2)]
        os.kill(victim := cluster.workers[0].pid, signal.SIGKILL)
        out = "".join([*start, *run.stdout])
    assert (run.returncode, Path(f"/proc/{victim}/cwd").exists()) == (0, False)
    assert out == rfprint(*words, "--jobs=1").out

    rfprint("simulate", "tags", "--tags=6", "--placements=4", "--seconds=0.05")
    transients = ["transient", "evaluate", "--quick", "--transmitters=3", "--bursts=12"]
    for study in (["evaluate", "tags"], ["wifi", "evaluate", "--devices=3"], transients):
        alone = rfprint(*study, "--json", "--jobs=1").lines
        assert alone and rfprint(*study, "--json", *on_cluster).lines == alone
    with cluster.get_client() as client:
        assert set(client.run(lambda: len(workers._held)).values()) == {0}


def test_a_lost_scheduler_is_named_and_the_run_resumes(rfprint, recordings, cluster):
    words = ["features", recordings, "--rate=2M", "--paper=104"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*RFPRINT, *words, "--scheduler", cluster.scheduler_address], **pipes
    ) as run:
        for _ in range(2):  # it cannot finish, because the rest is not read
            run.stdout.readline()
        cluster.close()
        try:
            _, err = run.communicate(timeout=120)
        finally:
            run.kill()
    assert (run.returncode, err.count("\n"), "lost the Dask scheduler" in err) == (2, 1, True), err
    resumed = rfprint(*words, "--jobs=1")
    assert ("resuming" in resumed.err, resumed.out.count("\n")) == (True, 1 + 24 * 60)


def test_no_scheduler_there(rfprint, recordings):
    pytest.importorskip("distributed")
    done = rfprint("decode", recordings, "--rate=2M", "--scheduler=nonsense://127.0.0.1:1")
    assert done.refused("no Dask scheduler")
