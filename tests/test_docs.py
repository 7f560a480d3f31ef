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
        ("commands.md", "genuine"),
        ("looking.md", "type1-tag01 (24, 7000)"),
        ("reader.md", "111122223333444455556666"),
        ("transient.md", "genuine"),
        ("locate.md", "B4"),
        ("wifi.md", "genuine"),
    ],
)
def test_a_pages_examples(tmp_path, page, printed):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for line in "".join(examples(page, "sh")).splitlines():
        done = subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (done.returncode in (0, 1), bool(done.stdout), "Traceback" in done.stderr) == (
            True,
            True,
            False,
        ), line
    (script,) = examples(page, "python")
    assert printed in subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, text=True
    )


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
