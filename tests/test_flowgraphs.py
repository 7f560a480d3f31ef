# SPDX-License-Identifier: GPL-3.0-or-later
"""Every .grc file is compiled as it is. tests/test_drivers.py runs those that transmit."""

import json
import os
import subprocess
import sys

import yaml

import rfprint as package
from conftest import ROOT
from helpers import well_placed
from rfprint.cli.grc import compile_flowgraph
from rfprint.sim.bench import Bench

APPS = ROOT / "apps"


def test_every_block_has_a_documented_companion_file():
    files = {
        path.name[8:-10]: yaml.safe_load(path.read_text()) for path in (ROOT / "grc").glob("*.yml")
    }
    assert files.keys() == set(package.__all__) - {
        "InputError",
        "Recording",
        "open_recording",
        "Usrp",
        "Soapy",
        "BenchRadio",
        "TagReader",
    }
    for name, block in files.items():
        assert block["documentation"], name
        assert all(
            "default" in one for one in block.get("parameters", []) if one["id"] != "gui_hint"
        ), name


def test_every_flowgraph_is_tested():
    assert {path.stem for path in APPS.glob("*.grc")} == {
        "usrp_station",
        "soapy_station",
        "listen_only",
        "replay",
        "live_demo",
        "locate_tags",
        "transient_monitor",
        "wifi_monitor",
    }


def with_the_bench(name, folder):
    graph = yaml.safe_load((APPS / f"{name}.grc").read_text())

    def block(name, kind, **parameters):
        return {
            "name": name,
            "id": f"rfprint_{kind}",
            "parameters": parameters,
            "states": graph["blocks"][0]["states"],
        }

    graph["blocks"] = [one for one in graph["blocks"] if one["name"] != "usrp_source"] + [
        block("bench", "simulated_bench", real_time="False"),
        block("usrp_source", "bench_source"),
        block("usrp_sink", "bench_sink"),
        # The reader that it listens to.
        block("other", "reader", region='"shielded"', amplitude="1", tid_words="6", probe="True"),
    ]
    graph["connections"] += [
        line.split()
        for line in (
            "usrp_source 0 other 0",
            "other 0 usrp_sink 0",
            "other command usrp_sink command",
        )
    ]
    (folder / f"{name}.grc").write_text(yaml.safe_dump(graph))
    program = compile_flowgraph(folder / f"{name}.grc", folder)
    assert "uhd" not in program.read_text()
    return program


def test_listen_only(tmp_path, probed_store):
    name = "listen_only"
    program = compile_flowgraph(APPS / f"{name}.grc", tmp_path).read_text()
    assert "set_auto_dc_offset(False" in program and "set_auto_iq_balance(False" in program
    (folder := tmp_path / "bench").mkdir()
    command = [
        "timeout",
        "90",
        sys.executable,
        with_the_bench(name, folder),
        "--store",
        probed_store,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        line = next((line for line in process.stdout if line.startswith("{")), "{}")
        process.terminate()
    assert json.loads(line).items() >= {"epc": Bench().stock(0).epc, "verdict": "genuine"}.items()


def test_replay(tmp_path, store_path, run_flowgraph):
    bench = Bench(0, visit=4, population="optimistic")
    well_placed(bench, bench.stock(5))
    bench.record(0.2).tofile(tmp_path / "a.cf32")
    (result,) = run_flowgraph("replay", "--store", store_path, "--recording", "a.cf32")
    assert result["verdict"] == "genuine"


DRIVE_THE_WINDOW = """
import os, sys
from PyQt5 import Qt
from live_demo import live_demo
import json, rfprint.blocks.dashboard
rfprint.blocks.dashboard.CLONE_AFTER_MS = 300
application, seen = Qt.QApplication([]), []
top = live_demo()
def look():
    board = top.dashboard
    drawn = board.banner.text() == board.record.get("verdict", "").upper()
    if drawn and board.search.steps.xData is not None and board.record not in seen:
        seen.append(board.record)
        corners = [part.mapTo(top, part.rect().bottomRight()) for part in board.buttons.values()]
        shown = {
            "banner": board.banner.text(),
            "epc": board.record["epc"],
            "checks": [one.text() for one in board.checks.labels.values()],
            "traits": len(board.fingerprint.marks.xData),
            "samples": len(board.reply.wave.yData),
            "history": board.history.topLevelItemCount(),
            "fits": all(map(top.rect().contains, corners)),
        }
        print(json.dumps(shown), flush=True)
        if len(seen) == 2:  # that clone came unasked
            board.buttons["clone"].click()
        if len(seen) == 3:
            board.buttons["genuine"].click()
        if len(seen) == 4:
            application.quit()
timer = Qt.QTimer(timeout=look)
timer.start(50)
top.screen = lambda: type("Projector", (), {"availableSize": lambda _: Qt.QSize(1024, 768)})()
top.start()
top.show()
application.exec_()
top.stop()
top.wait()
"""


def test_the_live_demo_passes_an_epc_and_then_refuses_its_clones(tmp_path):
    compile_flowgraph(APPS / "live_demo.grc", tmp_path)
    done = subprocess.run(
        [sys.executable, "-c", DRIVE_THE_WINDOW],
        cwd=tmp_path,
        env=os.environ | {"XDG_CONFIG_HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    shown = [json.loads(line) for line in done.stdout.splitlines()]
    banners = [one["banner"] for one in shown]
    assert banners[:3] == ["GENUINE", "COUNTERFEIT", "COUNTERFEIT"], done.stderr
    assert [one["epc"] == shown[0]["epc"] for one in shown] == [True, True, True, False]
    assert shown[1]["checks"][:2] == ["Serial number: pass", "Silicon: fail"]
    assert shown[2]["checks"][0] == "Serial number: fail"
    assert [one["history"] for one in shown] == [1, 2, 3, 4]
    assert all(one["fits"] and one["traits"] == 9 and one["samples"] > 500 for one in shown)
