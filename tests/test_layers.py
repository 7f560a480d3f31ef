# SPDX-License-Identifier: GPL-3.0-or-later
"""Imports point one way, and nothing that receives or judges can see the simulator."""

import ast
import subprocess
import sys
from collections import Counter

from conftest import ROOT

PLAIN = {"lazy", "errors", "files", "verdict", "regions", "sockets", "_core"}
PLAIN |= {
    "packing",
    "models",
    "learning",
    "labelled",
    "workers",
    "database",
    "calibration",
    "table",
}
JOBS = {"tags", "transient", "locate", "wifi"}
MAY_IMPORT = {
    "recording": PLAIN,
    "report": PLAIN | {"tags"},
    "positioner": PLAIN,
    "tags": PLAIN | {"recording"},
    "transient": PLAIN | {"recording"},
    "locate": PLAIN,
    "wifi": PLAIN,
    "blocks": PLAIN | JOBS | {"recording", "positioner", "_blocks"},
    "station": PLAIN | {"tags", "blocks", "recording", "positioner"},
    "sim": PLAIN | JOBS | {"recording", "positioner", "blocks", "_blocks", "station"},
    "study": PLAIN | JOBS | {"recording", "report", "sim"},
}


def layers_used_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = [(start + name.name).split(".") for name in node.names]
            yield from (name[1] for name in names if name[0] == "rfprint" and len(name) > 1)


def test_python_layers():
    package = ROOT / "python/rfprint"
    for path in package.rglob("*.py"):
        layer = path.relative_to(package).parts[0].removesuffix(".py")
        if layer not in ("cli", "__init__", "__main__"):
            allowed = PLAIN if layer in PLAIN else MAY_IMPORT[layer]
            assert set(layers_used_by(path)) <= allowed | {layer}, path


def test_the_core_includes_neither_gnu_radio_nor_the_simulator():
    for path in [*ROOT.glob("lib/core/**/*.*"), *ROOT.glob("include/rfprint/core/**/*.h")]:
        includes = [line for line in path.read_text().splitlines() if line.startswith("#include")]
        assert not [line for line in includes if "gnuradio" in line or "sim/" in line], path


def test_decoding_loads_nothing_heavy():
    heavy = {"gnuradio", "scipy", "rich", "matplotlib"}
    script = f"import sys, rfprint.cli.decode; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_no_class_name_is_defined_twice():
    names = Counter(
        node.name
        for path in (ROOT / "python").rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_every_source_file_names_its_licence():
    for folder in ("benchmarks", "cmake", "grc", "include", "lib", "python", "tests"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".py", ".cc", ".h", ".yml", ".cmake"):
                assert "SPDX-License-Identifier: GPL-3.0-or-later" in path.read_text()[:80], path
