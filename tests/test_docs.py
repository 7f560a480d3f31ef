"""The manual's examples run as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

from conftest import ROOT
from rfprint.positioner.client import Client


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def test_the_commands_page(tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for line in "".join(examples("commands.md", "sh")).splitlines():
        done = subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (done.returncode in (0, 1), bool(done.stdout), "Traceback" in done.stderr) == (
            True,
            True,
            False,
        ), line
    (script,) = examples("commands.md", "python")
    assert "genuine" in subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    )


def test_the_ten_line_positioner(tmp_path):
    (script,), address = examples("zmq.md", "python"), f"ipc://{tmp_path}/p"
    assert len(script.splitlines()) <= 10
    with subprocess.Popen(
        [sys.executable, "-c", script.replace("tcp://127.0.0.1:5591", address)]
    ) as process:
        try:
            assert (Client(address).move_to(0.2), Client(address).travel_m()) == (0.2, (0.1, 0.4))
        finally:
            process.kill()
