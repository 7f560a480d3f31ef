# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import re
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np

from rfprint.calibration import check_false_accept
from rfprint.cli import evaluation, options
from rfprint.cli.enrolling import name_to_enrol
from rfprint.cli.output import Printer, say
from rfprint.errors import InputError
from rfprint.labelled import visible_files
from rfprint.models import locked
from rfprint.verdict import Verdict
from rfprint.wifi import (
    METHODS,
    Identifier,
    Nexmon,
    Skew,
    WifiModel,
    identify,
    read_device,
    read_devices,
    skews_in,
    train,
)
from rfprint.wifi.identify import LIVE_WINDOW, check_enrolment
from rfprint.wifi.method import WINDOW
from rfprint.wifi.nexmon import BANDWIDTHS, CHIPS
from rfprint.wifi.skew import FITS
from rfprint.wifi.sources import Stream, captures_among

_FOLDER = "a folder of CSI or beacon captures for each device"


def configure(parser: argparse.ArgumentParser) -> None:
    add = options.actions(parser)

    command = add("skew", "measure each access point's clock from its beacons", _skew)
    command.add_argument("captures", nargs="+", metavar="capture", help="pcap, pcapng or a folder")
    command.add_argument("--fit", choices=FITS, default="auto", help="that gives skew_ppm")
    options.add_json(command)

    command = add("train", "learn devices from their captures", _train)
    command.add_argument("model", help="the file to write")
    command.add_argument("folder", metavar="dir", help=_FOLDER)
    command.add_argument("--method", choices=METHODS, default="default")
    options.add_workers(command)
    options.add_json(command)
    _add_capture_options(command, with_mac=True)

    command = add("enroll", "add a device to a model, without training it again", _enroll)
    command.add_argument("model")
    command.add_argument("captures", nargs="+", metavar="capture", help="files, or their folder")
    command.add_argument("--name", help="of the device (default: the folder's)")
    command.add_argument("--replace", action="store_true", help="forget its earlier enrolment")
    options.add_json(command)
    _add_capture_options(command, with_mac=True)

    command = add("devices", "list a model's devices, or remove one", _devices)
    command.add_argument("model")
    command.add_argument("--remove", metavar="NAME")
    options.add_json(command)

    command = add(
        "identify", "say who each sender is, and whether its address is its own", _identify
    )
    command.add_argument("model")
    # With "*", argparse would refuse files that come after an option.
    command.add_argument(
        "files",
        nargs="+",
        default=[],
        metavar="file",
        help="captures, CSI logs or folders; - is standard input",
    ).required = False
    command.add_argument(
        "--udp", type=options.ranged(int, 0, 65535), metavar="PORT", help="listen on 127.0.0.1"
    )
    command.add_argument(
        "--window",
        type=options.ranged(int, WINDOW, 10**9),
        metavar="PACKETS",
        help=f"for each verdict (default: a whole file, or {LIVE_WINDOW} of a live stream)",
    )
    command.add_argument("--beacons", metavar="CAPTURE", help="taken beside the CSI, for its skews")
    command.add_argument("--name", help="check every sender against this device, not its address's")
    options.add_false_accept(command)
    options.add_json(command)
    _add_capture_options(command)

    command = add("evaluate", "compare the methods on captures that were held out", _evaluate)
    command.add_argument(
        "folder", nargs="?", type=Path, metavar="dir", help=f"{_FOLDER} (default: a simulation)"
    )
    command.add_argument("--test", type=Path, metavar="DIR", help="another campaign; run both ways")
    options.add_false_accept(command)
    evaluation.add_options(command, "wifi.html")
    _add_capture_options(command, with_mac=True)
    _add_simulation(command, 8)

    command = add("simulate", "write captures to train on, and others to test on", _simulate)
    command.add_argument("folder", type=Path, help="gets train/, new/ and test/")
    command.add_argument(
        "--packets", type=options.ranged(int, WINDOW, 10**6), default=200, help="in each capture"
    )
    _add_simulation(command, 4)


def _mac(text: str) -> str:
    digits = re.sub("[-:.]", "", text)
    if not re.fullmatch("[0-9a-fA-F]{12}", digits):
        raise argparse.ArgumentTypeError(f"{text} is not a MAC address")
    return bytes.fromhex(digits).hex(":")


def _add_capture_options(parser: argparse.ArgumentParser, with_mac: bool = False) -> None:
    group = parser.add_argument_group("for Nexmon captures that do not say")
    group.add_argument(
        "--chip", type=lambda t: t.lower().removeprefix("bcm"), choices=CHIPS.values()
    )
    group.add_argument("--bandwidth", type=int, choices=BANDWIDTHS.values(), help="in MHz")
    if with_mac:
        group.add_argument(
            "--mac", type=_mac, action="append", default=[], help="a sender that is to be learned"
        )


def _add_simulation(parser: argparse.ArgumentParser, devices: int) -> None:
    group = parser.add_argument_group("the simulation")
    group.add_argument(
        "--devices", type=options.ranged(int, 2, 200), default=devices, help="default %(default)s"
    )
    options.add_seed(group)


def _nexmon(arguments: argparse.Namespace) -> Nexmon:
    return Nexmon(arguments.chip, arguments.bandwidth)


def _captures(names: Sequence[str]) -> list[str]:
    """With each folder's captures in its place."""
    files: list[str] = []
    for name in names:
        is_folder = name != "-" and Path(name).is_dir()
        if not (found := captures_among(visible_files(Path(name))) if is_folder else [name]):
            raise InputError(f"{name} is a folder with no captures or logs of CSI in it")
        files += map(str, found)
    return files


def _skews(name: str, fit: str = "auto") -> list[tuple[str, list[Skew]]]:
    """Of a capture, or of each in a folder, where some may hold nothing but CSI."""
    if (files := _captures([name])) == [name]:
        return [(name, skews_in(name, fit))]
    found = [(file, skews) for file in files if (skews := skews_in(file, fit, may_lack=True))]
    if not found:
        raise InputError(f"no capture in {name} has beacons")
    return found


def _skew(arguments: argparse.Namespace) -> int:
    found = [one for name in arguments.captures for one in _skews(name, arguments.fit)]
    columns = {"file": max(len(name) for name, _ in found)} if len(found) > 1 else {}
    columns |= {"bssid": 17, "beacons": 7, "clock": 5, "skew_ppm": 9, "error_ppm": 9, "reason": 0}
    Printer(arguments.json, **columns).add_all(
        {"file": name, **skew.record()} for name, skews in found for skew in skews
    )
    return 0


def _list(model: WifiModel, as_json: bool, only: str | None = None) -> int:
    Printer(as_json, label=20, packets=8, beacons=7, macs=0).add_all(
        {
            "label": device.name,
            "packets": device.packets,
            "beacons": sum(skew.beacons for skew in device.skews),
            "macs": device.macs if as_json else " ".join(device.macs),
        }
        for device in model.devices
        if only in (None, device.name)
    )
    return 0


def _train(arguments: argparse.Namespace) -> int:
    WifiModel.check_writable(arguments.model)
    size = sum(file.stat().st_size for file in visible_files(Path(arguments.folder)))
    with options.workers(arguments, size < 2e8) as workers:
        devices = read_devices(arguments.folder, _nexmon(arguments), arguments.mac, workers)
    model = train(devices, arguments.method)
    with locked(arguments.model):
        path = Path(arguments.model)
        before = WifiModel.load(path).devices if path.exists() and path.stat().st_size else []
        if lost := [one.name for one in before if one.enrolled_later and one.name not in devices]:
            raise InputError(
                f"training again would lose {', '.join(lost)}, enrolled in {path} since; choose "
                "another name, or remove them with `rfprint wifi devices`"
            )
        model.save(path)
    return _list(model, arguments.json)


def _enroll(arguments: argparse.Namespace) -> int:
    files = _captures(arguments.captures)
    name = name_to_enrol(arguments.name, arguments.captures, files)
    with locked(arguments.model):
        model = WifiModel.load(arguments.model)
        others = [mac for one in model.devices if one.name != name for mac in one.macs]
        evidence = read_device(name, files, _nexmon(arguments), arguments.mac, others)
        model = model.without(name) if arguments.replace else model
        check_enrolment(model, name, evidence)
        model = model.with_devices({name: evidence})
        model.save(arguments.model)
    return _list(model, arguments.json, name)


def _devices(arguments: argparse.Namespace) -> int:
    with locked(arguments.model):
        model = WifiModel.load(arguments.model)
        if arguments.remove is not None:
            if len((rest := model.without(arguments.remove)).devices) == len(model.devices):
                raise InputError(f"{arguments.model} has no device called {arguments.remove}")
            (model := rest).save(arguments.model)
    return _list(model, arguments.json)


class _VerdictTable(Printer):
    all_genuine = True

    def show(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            self.all_genuine &= verdict.genuine  # first, since whoever reads it may stop us at once
            self.add_all([verdict.record()])


def _listen(identifier: Identifier, stream: Stream, table: _VerdictTable) -> None:
    with closing(stream), suppress(KeyboardInterrupt):
        say(f"Listening on UDP 127.0.0.1:{stream.port}")
        for batch in stream.batches():
            table.show(identifier.take(batch))
    say(f"Dropped {stream.dropped} packets")


def _identify(arguments: argparse.Namespace) -> int:
    if (arguments.udp is None) == (not arguments.files):
        raise InputError("give either captures or --udp PORT")
    model, nexmon = WifiModel.load(arguments.model), _nexmon(arguments)
    files, timed = (
        _captures(arguments.files),
        _skews(arguments.beacons) if arguments.beacons else [],
    )
    skews = [skew for _, own in timed for skew in own]
    asked = skews, arguments.false_accept, arguments.name
    columns = {"file": max(map(len, files))} if files else {}
    table = _VerdictTable(
        arguments.json, **columns, mac=17, packets=7, label=12, verdict=12, reason=0
    )
    for name in files:
        window = arguments.window or (LIVE_WINDOW if name == "-" else None)
        table.show(identify(model, name, nexmon, window, *asked))
    if not arguments.files:
        identifier = Identifier(model, arguments.window or LIVE_WINDOW, *asked)
        _listen(identifier, Stream(arguments.udp, nexmon), table)
    return 0 if table.all_genuine else 1


def _evaluate(arguments: argparse.Namespace) -> int:
    from rfprint.study import wifi

    if arguments.test and not arguments.folder:
        raise InputError("--test needs a folder to train on as well")

    rate = check_false_accept(arguments.false_accept)

    def study(workers: Any) -> Any:
        if not arguments.folder:
            origin = f"{arguments.devices} devices of one model, seed {arguments.seed}"
            return wifi.evaluate(
                workers, wifi.simulated(arguments.devices, arguments.seed), origin, True, rate
            )
        folders = [one.resolve() for one in (arguments.folder, arguments.test) if one]
        sets = [read_devices(one, _nexmon(arguments), arguments.mac, workers) for one in folders]
        names = [folder.name for folder in folders]
        trials = wifi.both_ways(names, *sets) if arguments.test else wifi.by_capture(*sets)
        return wifi.evaluate(workers, trials, " and ".join(names), False, rate)

    return evaluation.run(arguments, study)


def _simulate(arguments: argparse.Namespace) -> int:
    from rfprint.sim import wifi

    options.make_empty_folder(arguments.folder)
    random = np.random.default_rng(arguments.seed)
    *radios, new = wifi.like_radios(arguments.devices + 1, arguments.seed)

    def record(name: str, radio: wifi.WifiRadio, mac: str) -> None:
        (stem := arguments.folder / name).parent.mkdir(parents=True, exist_ok=True)
        celsius, humidity = wifi.any_climate(random)
        wifi.write_csi(
            Path(f"{stem}.pcap"), mac, radio.csi(random, celsius, humidity, arguments.packets)
        )
        wifi.write_beacons(Path(f"{stem}-beacons.pcap"), mac, *radio.beacons(random, celsius, 100))

    folders = {f"train/device{k}": radio for k, radio in enumerate(radios, 1)} | {"new": new}
    for folder, radio in folders.items():
        for visit in range(1, 5):
            record(f"{folder}/{visit}", radio, radio.mac)
    record("test/genuine", radios[0], radios[0].mac)
    record("test/spoofed", radios[1], radios[0].mac)
    record("test/new", new, new.mac)
    print(f"Wrote {arguments.folder}/train, a device to enrol in new, and captures in test")
    return 0


run = options.run_action
