# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib import import_module

from rfprint.cli import live, options
from rfprint.cli.grc import share
from rfprint.cli.output import Printer, Record


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no radio named, only the install is checked."
    options.add_json(parser)
    live.add_radio_options(parser, required=False)


def _blocks() -> str:
    import rfprint

    rfprint.tag_receiver(2e6)
    return "built for this GNU Radio"


def _decoder() -> str:
    from rfprint.sim.bench import Bench
    from rfprint.sim.visits import observe, place_anywhere

    bench = Bench()
    place_anywhere(bench, chip := bench.stock(0))
    if [sighting.epc for sighting in observe(bench, 0.03).sightings()] != [chip.epc]:
        raise RuntimeError("a simulated tag was not read")
    return "reads a simulated tag"


def _present(module: str) -> Callable[[], str]:
    return lambda: str(getattr(import_module(module), "__version__", "present"))


def check_install() -> Iterator[Record]:
    checks = {
        "GNU Radio": lambda: import_module("gnuradio.gr").version(),
        "gr-uhd": _present("gnuradio.uhd"),
        "gr-soapy": _present("gnuradio.soapy"),
        **{name: _present(name) for name in ("numpy", "scipy", "sklearn", "zmq", "serial")},
        "blocks": _blocks,
        "decoder": _decoder,
        "Companion's files": lambda: str(share("grc/blocks/rfprint_gate.block.yml").parent),
    }
    for name, check in checks.items():
        try:
            yield {"type": "install", "check": name, "ok": True, "found": check()}
        except Exception as error:  # whatever it is, it is the finding
            yield {"type": "install", "check": name, "ok": False, "found": str(error)}


def run(arguments: argparse.Namespace) -> int:
    checks = list(check_install())
    Printer(arguments.json, check=17, ok=3, found=0).add_all(checks)
    if not arguments.sim and arguments.usrp is None and arguments.soapy is None:
        return 0 if all(check["ok"] for check in checks) else 1

    from rfprint.station.doctor import diagnose, sweep
    from rfprint.station.meter import Gauge

    table, rows = (
        Printer(
            arguments.json,
            amplitude=9,
            tx_gain_db=10,
            rx_gain_db=10,
            leak_dbfs=9,
            clipping=8,
            reads=5,
            snr_db=6,
            failures=0,
        ),
        [],
    )
    with ExitStack() as cleanup:
        setup = live.set_up(arguments, cleanup)
        with Gauge(setup.radio, setup.reader, setup.listen_hz) as gauge:
            for row in sweep(gauge):
                table.add_all([row])
                rows.append(row)
    diagnosis = diagnose(rows, gauge.reader.status() if gauge.reader else None)
    live.report_timing(gauge.reader)
    Printer(arguments.json, ok=3, reason=0).add_all([diagnosis])
    return 0 if diagnosis["ok"] else 1
