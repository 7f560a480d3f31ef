# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import json
import os
import shlex
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path

from rfprint.cli import options
from rfprint.errors import InputError


def share(relative: str) -> Path:
    """An installed file below share/gnuradio."""
    prefixes = [Path(sys.prefix), *Path(__file__).parents, Path(site.getuserbase())]
    for path in (prefix / "share/gnuradio" / relative for prefix in prefixes):
        if path.exists():
            return path
    raise InputError(f"share/gnuradio/{relative} is not installed")


def block_folder() -> Path:
    return share("grc/blocks/rfprint_gate.block.yml").parent


def _environment() -> dict[str, str]:
    folders = str(block_folder()), os.environ.get("GRC_BLOCKS_PATH")
    return {**os.environ, "GRC_BLOCKS_PATH": os.pathsep.join(filter(None, folders))}


def compile_flowgraph(path: Path, folder: Path) -> Path:
    """Gives the program, which runs with this Python however it is started."""
    folder.mkdir(parents=True, exist_ok=True)
    done = subprocess.run(
        [sys.executable, "-m", "rfprint.cli.grcc", path.resolve(), folder.resolve()],
        env=_environment(),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise InputError(f"{path} does not compile: {done.stderr.strip()}")
    program = folder / Path(done.stdout.splitlines()[-1]).name
    if program.suffix == ".py":
        first, rest = program.read_bytes().split(b"\n", 1)
        if first.startswith(b"#!"):
            # `env -S` allows for a space in the path.
            program.write_bytes(
                f"#!/usr/bin/env -S {shlex.quote(sys.executable)}\n".encode() + rest
            )
    return program


def _flowgraph(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    examples = {path.stem: path for path in sorted(share("examples/rfprint").glob("*.grc"))}
    if (example := examples.get(name.removesuffix(".grc"))) is None:
        raise InputError(f"{name} is neither a file nor one of the examples: {', '.join(examples)}")
    return example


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
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--compile", action="store_true", help="write each flowgraph's program, as grcc would"
    )
    instead.add_argument(
        "--block-path", action="store_true", help="print the folder for GRC_BLOCKS_PATH"
    )
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", help="for --compile (default: this one)"
    )
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    def answer(**record: Path) -> None:
        texts = {key: str(path) for key, path in record.items()}
        print(json.dumps(texts) if arguments.json else [*texts.values()][-1], flush=True)

    paths = list(map(_flowgraph, arguments.flowgraphs))
    if arguments.output and not arguments.compile:
        raise InputError("--output goes with --compile")
    if arguments.block_path:
        answer(block_path=block_folder())
        return 0
    if arguments.compile:
        if not paths:
            raise InputError("say which flowgraph to compile")
        for path in paths:
            answer(flowgraph=path, program=compile_flowgraph(path, arguments.output or Path()))
        return 0
    _require_display()
    if (program := shutil.which("gnuradio-companion")) is None:
        raise InputError("gnuradio-companion is not installed")
    # It runs flowgraphs with the Python that started it, which must be the one with this package.
    os.execve(sys.executable, [sys.executable, program, *map(str, paths)], _environment())
