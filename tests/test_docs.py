# SPDX-License-Identifier: GPL-3.0-or-later
"""The manual's examples run as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import ROOT
from rfprint.positioner.client import Client


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("first-verdict.md", "The chain is whole"),
        ("commands.md", "genuine"),
        ("python.md", "genuine tid-and-silicon"),
        ("reports.md", "Wrote refused.html"),
        ("looking.md", "type1-tag01 (24, 7000)"),
        ("reader.md", "111122223333444455556666"),
        ("transient.md", "genuine"),
        ("locate.md", "B4"),
        ("wifi.md", "genuine"),
    ],
)
def test_a_pages_examples(tmp_path, page, printed):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    scripts = [[sys.executable, "-c", script] for script in examples(page, "python")]
    lines = [["sh", "-c", line] for line in "".join(examples(page, "sh")).splitlines()]
    outputs = []
    for command in lines + scripts:
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        outputs.append(done.stdout + done.stderr)
        assert done.returncode in (0, 1) and outputs[-1], command
        assert "Traceback" not in done.stderr, command
    assert printed in (outputs[-1] if scripts else "".join(outputs))


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
                slugs = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                assert anchor in slugs, (page, anchor)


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
