# SPDX-License-Identifier: GPL-3.0-or-later
"""The `rfprint` command. Each subcommand's module loads only when it is the one asked for."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from rfprint.cli.output import sentence
from rfprint.errors import InputError
from rfprint.positioner.protocol import PositionerError

COMMANDS = {
    "demo": "enrol simulated tags, then tell them from clones",
    "decode": "read the Gen2 traffic in a recording",
    "features": "measure every EPC reply in recordings, as CSV",
    "enroll": "add recordings of genuine tags to a store",
    "verify": "say whether the tags in recordings are genuine",
    "calibrate": "map a new station, sample rate or season onto a store, from a few of its tags",
    "tags": "list, show, remove and export a store's tags; read its audit log, and report on it",
    "profiles": "list, export and import what is known of each model's silicon",
    "simulate": "write labelled SigMF recordings from the simulated bench",
    "evaluate": "run the counterfeit-tag study and write a report",
    "read": "log tags and their memory as a radio reads them",
    "write": "write a tag's EPC or memory",
    "probe": "write the interrogation of one tag as a file, for any transmitter",
    "station": "enrol or verify tag after tag with a radio",
    "record": "record a placement as SigMF",
    "survey": "map SNR against distance",
    "doctor": "check the install, and find why nothing reads",
    "positioner": "serve a rail, an operator or the simulator over ZeroMQ",
    "transient": "identify transmitters by their turn-on transient",
    "locate": "locate tags by their signal strength at several receivers",
    "wifi": "recognise Wi-Fi devices by their CSI and clock skew",
    "grc": "open GNU Radio Companion with these blocks, or compile a flowgraph",
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:  # type: ignore[override]
        from importlib.metadata import version

        print("rfprint", version("rfprint"))
        parser.exit()


def _parse(argv: Sequence[str]) -> tuple[Any, argparse.Namespace]:
    parser = argparse.ArgumentParser(
        prog="rfprint", description="Tell who a radio really is from the physics of its signal."
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    parser.add_argument("--json", action="store_true", help=argparse.SUPPRESS)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    wanted, module = next((word for word in argv if not word.startswith("-")), None), None
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=sentence(summary))
        if name == wanted:
            module = import_module(f"rfprint.cli.{name}")
            module.configure(command)
    if not argv:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return module, parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    # The matrices here are tiny, and idle BLAS threads spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ["GR_CONF_LOG_LOG_FILE"] = "stderr"  # GNU Radio logs to standard output otherwise
    os.environ.setdefault("GR_CONF_LOG_LOG_LEVEL", "warn")
    logging.basicConfig(format="rfprint: %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.stderr is None:  # or `print` would send the messages to standard output
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    if sys.stdout is None:
        print("rfprint: standard output is closed; send it to /dev/null instead", file=sys.stderr)
        return 2
    try:
        module, arguments = _parse(sys.argv[1:] if argv is None else argv)
        status = module.run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (InputError, OSError) as error:
        print(f"rfprint: {error}", file=sys.stderr)
        try:
            sys.stdout.flush()
        except OSError:  # or Python would try again as it exits, and complain
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2
    except PositionerError as error:
        print(f"rfprint: the positioner failed: {error}", file=sys.stderr)
        return 2
    except MemoryError:
        print("rfprint: there is not enough memory for this input", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
