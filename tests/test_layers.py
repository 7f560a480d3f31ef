"""Imports point one way, and nothing that receives or judges can see the simulator."""

import ast
import subprocess
import sys

from conftest import ROOT

PLAIN = {"errors", "files", "verdict", "regions", "sockets", "_core"}
PLAIN |= {"packing", "models", "learning", "labelled", "workers", "database"}
JOBS = {"tags", "transient", "locate", "wifi"}
MAY_IMPORT = {
    "recording": PLAIN,
    "report": PLAIN,
    "positioner": PLAIN,
    "tags": PLAIN | {"recording"},
    "transient": PLAIN | {"recording"},
    "locate": PLAIN,
    "wifi": PLAIN,
    "blocks": PLAIN | JOBS | {"recording", "positioner", "_blocks"},
    "station": PLAIN | {"tags", "blocks"},
    "sim": PLAIN | JOBS | {"recording", "positioner", "blocks", "_blocks"},
    "study": PLAIN | JOBS | {"recording", "report", "sim"},
}


def test_python_layers():
    for layer, allowed in MAY_IMPORT.items():
        for path in (ROOT / "python/rfprint" / layer).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("rfprint"):
                    used = (
                        {node.module.split(".")[1]}
                        if "." in node.module
                        else {name.name for name in node.names}
                    )
                    assert used <= allowed | {layer}, path


def test_the_core_includes_neither_gnu_radio_nor_the_simulator():
    for path in [*(ROOT / "lib/core").iterdir(), *(ROOT / "include/rfprint/core").iterdir()]:
        includes = [line for line in path.read_text().splitlines() if line.startswith("#include")]
        assert not [line for line in includes if "gnuradio" in line or "sim/" in line], path


def test_decoding_loads_nothing_heavy():
    script = (
        "import sys, rfprint.cli.decode; print({'gnuradio', 'scipy', 'rich'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
