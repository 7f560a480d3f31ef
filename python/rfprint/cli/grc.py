# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import os
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path

from rfprint.errors import InputError


def share(relative: str) -> Path:
    """An installed file below share/gnuradio."""
    prefixes = [Path(sys.prefix), *Path(__file__).parents, Path(site.getuserbase())]
    for path in (prefix / "share/gnuradio" / relative for prefix in prefixes):
        if path.exists():
            return path
    raise InputError(f"share/gnuradio/{relative} is not installed")


def tool(name: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment for one of Companion's programs. They run flowgraphs with the
    Python that started them, which must be the one that has this package."""
    if (program := shutil.which(name)) is None:
        raise InputError(f"{name} is not installed")
    folders = [
        str(share("grc/blocks/rfprint_gate.block.yml").parent),
        os.environ.get("GRC_BLOCKS_PATH"),
    ]
    return [sys.executable, program], {
        **os.environ,
        "GRC_BLOCKS_PATH": os.pathsep.join(filter(None, folders)),
    }


def compile_flowgraph(path: Path, folder: Path) -> Path:
    command, environment = tool("grcc")
    done = subprocess.run(
        [*command, "-o", folder, path], env=environment, capture_output=True, text=True
    )
    if done.returncode:
        raise InputError(f"{path} does not compile:\n{done.stdout}{done.stderr}")
    return folder / f"{path.stem}.py"


def _require_display() -> None:
    if not any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")):
        raise InputError("there is no display to open a window on")


def run_example(name: str) -> int:
    _require_display()
    with tempfile.TemporaryDirectory(prefix="rfprint-") as folder:
        program = compile_flowgraph(share(f"examples/rfprint/{name}.grc"), Path(folder))
        with subprocess.Popen([sys.executable, program]) as window:
            try:
                return window.wait()
            finally:
                window.terminate()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "flowgraphs",
        nargs="*",
        metavar="flowgraph",
        help="a .grc file, or the name of an example such as live_demo",
    )


def run(arguments: argparse.Namespace) -> int:
    _require_display()
    command, environment = tool("gnuradio-companion")
    paths = [
        name if Path(name).exists() else str(share(f"examples/rfprint/{name}.grc"))
        for name in arguments.flowgraphs
    ]
    os.execve(command[0], [*command, *paths], environment)
