"""Options and set-up shared by the commands that use a radio."""

import argparse
import secrets
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from rfprint.cli import options
from rfprint.cli.output import say
from rfprint.errors import InputError
from rfprint.positioner.protocol import PositionerError
from rfprint.regions import REGIONS, channel_plan
from rfprint.station.radios import PRESETS, Radio, usrp
from rfprint.tags.search import REFERENCE_AMPLITUDE, power_db

# Option, the reader's setting, and how many of the option's units make one of the setting's.
_LINK = {
    "amplitude": ("amplitude", 1),
    "blf": ("blf_hz", 1),
    "tari_us": ("tari_s", 1e6),
    "miller": ("miller", None),
    "pilot": ("pilot", None),
    "session": ("session", None),
    "q": ("first_q", None),
    "select": ("select_epc", None),
    "tid_words": ("tid_words", None),
    "latency_us": ("latency_s", 1e6),
}


def add_link_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the reader")
    group.add_argument(
        "--amplitude",
        type=options.ranged(float, 0.004, 1),
        help="of the carrier, up to 1 (default 0.5)",
    )
    group.add_argument(
        "--blf", type=options.hertz, metavar="HZ", help="backscatter link frequency (default 40k)"
    )
    group.add_argument("--tari-us", type=float, metavar="US", help="default 24")
    group.add_argument("--miller", type=int, choices=(1, 2, 4, 8), help="1 is FM0, the default")
    group.add_argument(
        "--pilot", action="store_true", default=None, help="ask for the long preamble"
    )
    group.add_argument("--session", type=int, choices=range(4), help="default 0")
    group.add_argument(
        "--q", type=options.ranged(int, 0, 10), help="the first Q; it then adapts (default 0)"
    )
    group.add_argument("--select", metavar="HEX", help="read only EPCs that start with this")
    group.add_argument(
        "--tid-words",
        type=options.ranged(int, 0, 32),
        metavar="N",
        help="read this much of the TID",
    )
    group.add_argument(
        "--latency-us",
        type=float,
        metavar="US",
        help="to hold between receiving and sending (default 250)",
    )


def link_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {option: getattr(arguments, option) for option in _LINK}
    return {
        setting: given[option] / units if units else given[option]
        for option, (setting, units) in _LINK.items()
        if given[option] is not None
    }


def add_radio_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("the radio")
    which = group.add_mutually_exclusive_group(required=required)
    which.add_argument("--sim", action="store_true", help="use the simulated bench")
    which.add_argument(
        "--usrp", metavar="ARGS", help='UHD\'s device arguments, such as "type=b200"'
    )
    group.add_argument(
        "--preset",
        type=str.lower,
        choices=PRESETS,
        help="frame sizes and gains for a family of USRPs",
    )
    group.add_argument(
        "--region", type=str.lower, choices=REGIONS, help="required before a USRP transmits"
    )
    group.add_argument(
        "--listen", action="store_true", help="transmit nothing; listen to another reader"
    )
    group.add_argument(
        "--frequency",
        type=options.hertz,
        metavar="HZ",
        help="to listen on, or to stay on where hopping is not required",
    )
    group.add_argument(
        "--rate",
        type=options.ranged(float, 250e3, 25e6),
        default=2e6,
        metavar="HZ",
        help="sample rate (default 2M)",
    )
    group.add_argument("--rx-gain", type=options.decibels, metavar="DB")
    group.add_argument("--tx-gain", type=options.decibels, metavar="DB")
    group.add_argument(
        "--transport-us",
        type=options.ranged(float, 0, 20e3),
        default=50,
        metavar="US",
        help="the simulated radio's least delay (default 50)",
    )
    options.add_seed(group)
    group.add_argument(
        "--visit", type=options.seed, help="decides how they lie (default: anew in every run)"
    )
    add_link_options(parser)


def add_positioner_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the positioner")
    group.add_argument(
        "--positioner",
        metavar="ADDRESS",
        help="of `rfprint positioner`; without it nothing moves, but for the simulated rail",
    )
    group.add_argument(
        "--travel",
        type=options.metres,
        nargs=2,
        metavar=("NEAR", "FAR"),
        help="in metres (default: ask the positioner)",
    )
    group.add_argument(
        "--move-timeout",
        type=options.ranged(float, 0.05, 3600),
        default=30,
        metavar="S",
        help="default 30",
    )


@dataclass(frozen=True)
class Setup:
    radio: Radio
    reader: dict[str, Any] | None  # None when only listening
    power_db: float
    bench: Any  # None with a real radio
    positioner: str | None


def simulated_radio(bench: Any) -> Radio:
    import rfprint

    source, sink = rfprint.bench_source(bench), rfprint.bench_sink(bench)
    return Radio(bench.sample_rate, source, sink, bench.set_gain, (0, 8, 16), "the simulated bench")


def set_up(arguments: argparse.Namespace, cleanup: ExitStack) -> Setup:
    """Everything that can be refused is checked before a device is opened."""
    import rfprint
    from rfprint import _core

    region = arguments.region or ("shielded" if arguments.sim else None)
    reader, frequency_hz = None, arguments.frequency
    if not arguments.listen:
        plan = channel_plan(region, frequency_hz)
        try:
            _core.Reader({"sample_rate": arguments.rate, **plan, **link_settings(arguments)})
        except ValueError as error:
            raise InputError(str(error)) from error
        reader = {"region": region, "frequency_hz": frequency_hz, **link_settings(arguments)}
        frequency_hz = plan["channels_hz"][0]
    elif arguments.sim:
        raise InputError("the simulated bench has no other reader to listen to; leave out --listen")
    elif not frequency_hz:
        raise InputError("--listen needs the other reader's --frequency")

    positioner = getattr(arguments, "positioner", None)
    power = power_db(arguments.amplitude or REFERENCE_AMPLITUDE, arguments.tx_gain or 0)
    if not arguments.sim:
        radio = usrp(
            arguments.usrp,
            arguments.preset,
            arguments.rate,
            frequency_hz,
            reader is not None,
            arguments.rx_gain,
            arguments.tx_gain,
        )
        return Setup(radio, reader, power, None, positioner)
    visit = secrets.randbits(32) if arguments.visit is None else arguments.visit
    bench = rfprint.simulated_bench(
        arguments.seed, visit, arguments.rate, arguments.transport_us / 1e6
    )
    cleanup.callback(bench.close)
    bench.set_gain(arguments.rx_gain or 0)
    return Setup(
        simulated_radio(bench), reader, power, bench, positioner or bench.positioner_address
    )


def travel_m(arguments: argparse.Namespace, setup: Setup) -> tuple[float, float] | None:
    from rfprint.positioner.client import Client

    if setup.positioner is None:
        return None
    if arguments.travel or setup.bench:
        return tuple(arguments.travel or setup.bench.travel_m)
    try:
        return Client(setup.positioner).travel_m()
    except PositionerError as error:
        raise InputError(
            f"the positioner does not give its travel ({error}); start it, or add --travel"
        ) from error


def report_timing(reader: Any) -> None:
    status = reader.status() if reader else {"acks": 0}
    if status["acks"]:
        say(
            f"RN16 to ACK: {status['turnaround_p50_us']:.0f} us, p99 "
            f"{status['turnaround_p99_us']:.0f} us, of the {status['t2_limit_us']:.0f} "
            "us that T2 allows "
            f"(processing p99 {status['processing_p99_us']:.0f} us). "
            f"{status['late_acks']} of {status['acks']} ACKs late, "
            f"{status['gaps']} overflows, {status['missed_commands']} commands missed."
        )
