# SPDX-License-Identifier: GPL-3.0-or-later
"""`rfprint grc --compile`."""

import subprocess
from pathlib import Path

import pytest
import yaml

from conftest import ROOT
from synth import standard_recording

REPLAY = (ROOT / "apps/replay.grc").read_text()


def test_the_program_runs_by_itself_under_the_flowgraphs_own_name(rfprint, tmp_path, store_path):
    (tmp_path / "my copy.grc").write_text(REPLAY)
    (made,) = rfprint("grc", "--compile", "my copy.grc", "-o", "out", "--json").lines
    assert made["program"] == "out/replay.py"
    standard_recording(8, 20)[0].tofile(tmp_path / "a_2Msps.cf32")
    words = "--recording", "a_2Msps.cf32", "--store", store_path
    printed = subprocess.check_output(
        [made["program"], *words],
        cwd=tmp_path,
        env={"PATH": "/usr/bin", "HOME": tmp_path},
        text=True,
    )
    assert '"verdict": "unknown"' in printed


@pytest.mark.parametrize("state", ["enabled", "disabled"])
def test_a_block_that_is_not_installed_is_named_and_not_left_out(rfprint, tmp_path, state):
    graph = yaml.safe_load(REPLAY)
    states = graph["blocks"][0]["states"] | {"state": state}
    graph["blocks"].append({"name": "x", "id": "other_thing", "parameters": {}, "states": states})
    (tmp_path / "a.grc").write_text(yaml.safe_dump(graph))
    done = rfprint("grc", "--compile", "a.grc")
    assert done.refused("no block is installed as other_thing") == (state == "enabled")
    assert (tmp_path / "replay.py").exists() == (state == "disabled")


def test_what_is_no_flowgraph_is_refused(rfprint, tmp_path):
    (tmp_path / "a.grc").write_text("a: [")
    assert rfprint("grc", "--compile", "a.grc").refused("not a flowgraph")
    assert rfprint("grc", "--compile", "nothing").refused("live_demo")
    assert rfprint("grc", "--compile").refused("which flowgraph")


def test_the_block_path_holds_every_block(rfprint):
    folder = Path(rfprint("grc", "--block-path").out.strip())
    assert {path.name for path in ROOT.glob("grc/*")} <= {path.name for path in folder.iterdir()}
