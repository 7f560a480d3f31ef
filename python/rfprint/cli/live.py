# SPDX-License-Identifier: GPL-3.0-or-later
"""Options and set-up shared by the commands that use a radio."""

import argparse
import secrets
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rfprint.cli import options
from rfprint.cli.output import say, sentence
from rfprint.errors import InputError, refusing
from rfprint.positioner.protocol import MOVE_TIMEOUT_S
from rfprint.regions import REGIONS, channel_plan
from rfprint.sim.chips import MEASURED, POPULATIONS
from rfprint.station.presets import PRESETS
from rfprint.station.radios import Radio, Soapy, Usrp
from rfprint.tags import line_protocol

if TYPE_CHECKING:
    from rfprint.station.flowgraph import Station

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
    "way": ("way", None),
}


def hex_digits(text: str) -> str:
    if (digits := line_protocol.hex_digits(text)) is None:
        raise argparse.ArgumentTypeError(f"must be hex digits, not {text!r}")
    return digits


def add_memory_options(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("the tag's memory")
    group.add_argument("--bank", type=str.lower, choices=("reserved", "epc", "tid", "user"))
    group.add_argument(
        "--address", type=options.ranged(int, 0, 1 << 20), help="of the first word (default 0)"
    )
    group.add_argument(
        "--password", type=hex_digits, metavar="HEX", help="the access password: 8 digits"
    )
    return group


def add_waveform_options(group: Any, tid_words: int | None = None) -> None:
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
    group.add_argument(
        "--tid-words",
        type=options.ranged(int, 0, 32),
        default=tid_words,
        metavar="N",
        help="read this much of the TID"
        + (f" (default {tid_words})" if tid_words else ", every time (default: 6, often enough)"),
    )


def add_link_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the reader")
    add_waveform_options(group)
    group.add_argument("--session", type=int, choices=range(4), help="default 0")
    group.add_argument(
        "--q", type=options.ranged(int, 0, 10), help="the first Q; it then adapts (default 0)"
    )
    group.add_argument(
        "--select", type=hex_digits, metavar="HEX", help="only EPCs that start with this"
    )
    group.add_argument(
        "--latency-us",
        type=float,
        metavar="US",
        help="the least time to hold between receiving and sending (default 250)",
    )
    group.add_argument(
        "--way",
        type=str.lower,
        choices=("auto", "ack", "no-ack"),
        help="of reading (default: with ACKs if the loop is short enough)",
    )


def link_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given: dict[str, Any] = {option: getattr(arguments, option, None) for option in _LINK}
    return {
        setting: given[option] / units if units else given[option]
        for option, (setting, units) in _LINK.items()
        if given[option] is not None
    }


def add_population(parser: Any, default: str = MEASURED) -> None:
    parser.add_argument(
        "--population",
        type=str.lower,
        choices=POPULATIONS,
        default=default,
        help="chips of one model differ only as real ones were measured to, or optimistically in "
        "every trait (default %(default)s)",
    )


def add_radio_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("the radio")
    which = group.add_mutually_exclusive_group(required=required)
    which.add_argument("--sim", action="store_true", help="use the simulated bench")
    which.add_argument(
        "--usrp", metavar="ARGS", help='UHD\'s device arguments, such as "type=b200"'
    )
    which.add_argument("--soapy", metavar="ARGS", help='SoapySDR\'s, such as "driver=lime"')
    group.add_argument(
        "--preset",
        type=str.lower,
        choices=PRESETS,
        help="frame sizes and gains for a family of radios (default: by the arguments)",
    )
    group.add_argument(
        "--region", type=str.lower, choices=REGIONS, help="required before a radio transmits"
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
    group.add_argument("--rx-antenna", metavar="NAME", help="default: RX2 on a USRP")
    group.add_argument("--tx-antenna", metavar="NAME", help="default: TX/RX on a USRP")
    group.add_argument(
        "--transport-us",
        type=options.ranged(float, 0, 200e3),
        default=50,
        metavar="US",
        help="the simulated radio's least delay (default 50)",
    )
    options.add_seed(group)
    add_population(group, MEASURED)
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
        default=MOVE_TIMEOUT_S,
        metavar="S",
        help="default %(default)g",
    )


@dataclass(frozen=True)
class Setup:
    radio: Radio
    reader: dict[str, Any] | None  # None when only listening
    listen_hz: float  # 0 unless only listening
    bench: Any  # None with a real radio
    positioner: str | None


def simulated_radio(bench: Any) -> Radio:
    import rfprint

    return rfprint.BenchRadio(bench)


def set_up(arguments: argparse.Namespace, cleanup: ExitStack) -> Setup:
    """No device is opened yet."""
    import rfprint
    from rfprint import _core
    from rfprint.station.blocks import OCCASIONAL_TID

    region = arguments.region or ("shielded" if arguments.sim else None)
    reader, frequency_hz = None, arguments.frequency
    if not arguments.listen:
        plan = channel_plan(region, frequency_hz)
        with refusing():
            _core.Reader({"sample_rate": arguments.rate, **plan, **link_settings(arguments)})
        tid = OCCASIONAL_TID if arguments.tid_words is None else {"tid_period_s": 0.0}
        reader = {"region": region, "frequency_hz": frequency_hz, **tid, **link_settings(arguments)}
    elif arguments.sim:
        raise InputError("the simulated bench has no other reader to listen to; leave out --listen")
    elif not frequency_hz:
        raise InputError("--listen needs the other reader's --frequency")

    positioner = getattr(arguments, "positioner", None)
    if not arguments.sim:
        kind, device = (
            (Soapy, arguments.soapy) if arguments.usrp is None else (Usrp, arguments.usrp)
        )
        radio = kind(
            device,
            arguments.rate,
            arguments.preset,
            arguments.rx_gain,
            arguments.tx_gain,
            arguments.rx_antenna,
            arguments.tx_antenna,
        )
        return Setup(radio, reader, 0 if reader else frequency_hz, None, positioner)
    visit = secrets.randbits(32) if arguments.visit is None else arguments.visit
    bench = rfprint.simulated_bench(
        arguments.seed,
        visit,
        arguments.rate,
        arguments.transport_us / 1e6,
        real_time=bool(getattr(arguments, "trigger", None)),  # or it would race while it waits
        population=arguments.population,
    )
    cleanup.callback(bench.close)
    bench.set_gain(arguments.rx_gain or 0)
    return Setup(simulated_radio(bench), reader, 0, bench, positioner or bench.positioner_address)


def travel_m(arguments: argparse.Namespace, setup: Setup) -> tuple[float, float] | None:
    from rfprint.station.blocks import travel_of

    if setup.positioner is None:
        return None
    if arguments.travel or setup.bench:
        return tuple(arguments.travel or setup.bench.travel_m)
    return travel_of(setup.positioner)


def station(
    arguments: argparse.Namespace,
    setup: Setup,
    risk: dict[str, Any],
    verifier: dict[str, Any],
    trigger: dict[str, Any] | None = None,
) -> "Station":
    """`risk` and `verifier` add to what the options that all such commands share give those
    blocks. This opens the radio."""
    from rfprint.station.flowgraph import Station

    return Station(
        setup.radio,
        setup.reader,
        {"travel_m": travel_m(arguments, setup), "automatic": not arguments.sim} | risk,
        {"store": arguments.store, "station": arguments.station, "lot": arguments.lot} | verifier,
        setup.positioner,
        arguments.move_timeout,
        getattr(arguments, "publish", None),
        setup.listen_hz,
        trigger,
    )


def report_timing(reader: Any) -> None:
    from rfprint.station.blocks import describe_loop

    if not reader or not (status := reader.status())["round_trip_us"]:
        return
    faults = f"{status['gaps']} overflows, {status['missed_commands']} commands missed"
    say(f"{sentence(describe_loop(status))} {faults}.")
    if status["acks"]:
        say(
            f"RN16 to ACK: {status['turnaround_p50_us']:.0f} us, p99 "
            f"{status['turnaround_p99_us']:.0f} us, of the {status['t2_limit_us']:.0f} "
            "us that T2 allows "
            f"(processing p99 {status['processing_p99_us']:.0f} us). "
            f"{status['late_acks']} of {status['acks']} ACKs late."
        )
    if dropped_s := reader.dropped_s():
        say(f"This host fell behind, and {dropped_s:.2f} s of samples were passed over.")
