# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from itertools import islice
from pathlib import Path

import numpy as np

from rfprint.calibration import check_false_accept
from rfprint.cli import evaluation, options
from rfprint.cli.enrolling import name_to_enrol
from rfprint.cli.output import Printer, say
from rfprint.errors import InputError
from rfprint.models import locked
from rfprint.transient import METHODS, TransientModel, read_examples, sensing, train
from rfprint.transient.dataset import MOST_EXAMPLES, files_in, recordings_in
from rfprint.transient.model import LARGEST_POOL

_EXAMPLES = "a folder for each transmitter, or an .npz file"


def configure(parser: argparse.ArgumentParser) -> None:
    add = options.actions(parser)

    command = add("train", "learn transmitters from their bursts", _train)
    command.add_argument("model", help="the file to write")
    command.add_argument("folder", metavar="dir", help=_EXAMPLES)
    command.add_argument("--method", choices=METHODS, default="default")
    paper = command.add_argument_group("with --method paper")
    paper.add_argument("--basis", choices=sensing.BASES, help="default dct")
    paper.add_argument("--matrix", choices=sensing.MATRICES, help="default sparse")
    paper.add_argument("--classifier", choices=("svm", "bp", "knn"), help="default svm")
    options.add_json(command)
    options.add_sample_options(command)

    command = add("enroll", "add a transmitter to a model, without training it again", _enroll)
    command.add_argument("model")
    command.add_argument("files", nargs="+", metavar="file", help="recordings, or their folder")
    command.add_argument("--name", help="of the transmitter (default: the folder's)")
    command.add_argument("--replace", action="store_true", help="forget its earlier enrolment")
    options.add_json(command)
    options.add_sample_options(command)

    command = add("transmitters", "list a model's transmitters, or remove one", _transmitters)
    command.add_argument("model")
    command.add_argument("--remove", metavar="NAME")
    options.add_json(command)

    command = add("identify", "say which transmitter sent each burst", _identify)
    command.add_argument("model")
    command.add_argument(
        "files", nargs="+", metavar="file", help="one burst, a stream of many, or a folder"
    )
    command.add_argument("--name", help="check only the claim that this transmitter sent them")
    command.add_argument(
        "--pool",
        type=_pool,
        default=1,
        metavar="N",
        help="judge each N bursts, or all, together: they must be from one transmitter",
    )
    options.add_false_accept(command)
    options.add_json(command)
    options.add_sample_options(command)

    command = add("evaluate", "compare the methods, and look for a leak", _evaluate)
    command.add_argument(
        "folder", nargs="?", type=Path, metavar="dir", help=f"{_EXAMPLES} (default: a simulation)"
    )
    command.add_argument("--test", type=Path, metavar="DIR", help="test on these bursts instead")
    command.add_argument("--quick", action="store_true", help="leave out the paper's curves")
    options.add_false_accept(command)
    evaluation.add_options(command, "transient.html")
    options.add_sample_options(command)
    _add_simulation(command, 100)

    command = add("simulate", "write bursts to train on, and a stream to test on", _simulate)
    command.add_argument("folder", type=Path)
    _add_simulation(command, 40)


def _pool(text: str) -> int:
    return LARGEST_POOL if text == "all" else options.ranged(int, 1, LARGEST_POOL)(text)


def _add_simulation(parser: argparse.ArgumentParser, bursts: int) -> None:
    group = parser.add_argument_group("the simulation")
    group.add_argument(
        "--transmitters", type=options.ranged(int, 2, 100), default=8, help="default 8"
    )
    group.add_argument(
        "--bursts",
        type=options.ranged(int, 10, 500),
        default=bursts,
        help="of each, to train on (default %(default)s)",
    )
    options.add_seed(group)


def _train(arguments: argparse.Namespace) -> int:
    given = {
        "kind": arguments.basis,
        "matrix": arguments.matrix,
        "classifier": arguments.classifier,
    }
    choices = {key: value for key, value in given.items() if value}
    allowed = {"paper": set(given), "default": set()}.get(arguments.method, {"classifier"})
    if not choices.keys() <= allowed:
        raise InputError("--basis, --matrix and --classifier go with --method paper")
    TransientModel.check_writable(arguments.model)
    examples = read_examples(arguments.folder, options.opener(arguments))
    model = train(examples, arguments.method, say, **choices)
    with locked(path := Path(arguments.model)):
        later = (
            TransientModel.load(path).enrolled_later
            if path.exists() and path.stat().st_size
            else []
        )
        if lost := [name for name in later if name not in model.labels]:
            raise InputError(
                f"training again would lose {', '.join(lost)}, enrolled in {path} since; choose "
                "another name, or remove them with `rfprint transient transmitters`"
            )
        model.save(path)
    return _list(model, arguments.json)


def _list(model: TransientModel, as_json: bool, only: str | None = None) -> int:
    Printer(as_json, label=20, bursts=0).add_all(
        {"label": label, "bursts": count}
        for label, count in zip(model.labels, model.bursts)
        if only in (None, label)
    )
    return 0


def _enroll(arguments: argparse.Namespace) -> int:
    opener = options.opener(arguments)
    files = files_in(arguments.files, opener)
    name = name_to_enrol(arguments.name, arguments.files, files)
    with locked(arguments.model):
        model = TransientModel.load(arguments.model)
        recordings = (one for file in files for one in recordings_in(file, opener))
        found = (burst for one in recordings for burst in model.bursts_in(one))
        if len(bursts := list(islice(found, MOST_EXAMPLES + 1))) > MOST_EXAMPLES:
            raise InputError(f"there are over {MOST_EXAMPLES:,} bursts; use fewer")
        model = model.with_transmitter(name, bursts, arguments.replace)
        model.save(arguments.model)
    return _list(model, arguments.json, name)


def _transmitters(arguments: argparse.Namespace) -> int:
    with locked(arguments.model):
        model = TransientModel.load(arguments.model)
        if arguments.remove is not None:
            (model := model.without(arguments.remove)).save(arguments.model)
    return _list(model, arguments.json)


def _identify(arguments: argparse.Namespace) -> int:
    model, opener = TransientModel.load(arguments.model), options.opener(arguments)
    files = files_in(arguments.files, opener)
    for name in files:
        model.check_rate(next(recordings_in(name, opener)).sample_rate, name)
    columns = {"file": max(map(len, files)), "time_s": 10} | (
        {"bursts": 6} if arguments.pool > 1 else {}
    )
    table = Printer(arguments.json, **columns, label=12, verdict=12, confidence=10, reason=0)
    recordings = (one for name in files for one in recordings_in(name, opener))
    all_genuine = True
    for verdict in model.identify(
        recordings, arguments.false_accept, arguments.name, arguments.pool
    ):
        table.add(verdict.record())
        all_genuine &= verdict.genuine
        if verdict.details["label"] is None and arguments.json:
            say(f"{verdict.details['file']}: {verdict.reason}")
    return 0 if all_genuine else 1


def _evaluate(arguments: argparse.Namespace) -> int:
    from rfprint.study import transient as study

    if arguments.test and not arguments.folder:
        raise InputError("--test needs a folder to train on as well")
    rate = check_false_accept(arguments.false_accept)
    source: study.Source = (
        study.Recorded(
            arguments.folder.absolute(),
            arguments.test and arguments.test.absolute(),
            options.opener(arguments),
        )
        if arguments.folder
        else study.Simulated(arguments.seed, arguments.transmitters, arguments.bursts)
    )
    return evaluation.run(
        arguments, lambda workers: study.evaluate(workers, source, arguments.quick, rate)
    )


def _simulate(arguments: argparse.Namespace) -> int:
    from rfprint.sim import transmitters

    options.make_empty_folder(arguments.folder)
    random = np.random.default_rng(arguments.seed)
    radios = transmitters.like_transmitters(arguments.transmitters, arguments.seed)
    for number, radio in enumerate(radios, 1):
        (folder := arguments.folder / "train" / f"tx{number}").mkdir(parents=True)
        for k in range(arguments.bursts):
            radio.burst(random.uniform(10, 20), random, real=False).tofile(folder / f"{k + 1}.cf32")
    bursts = [radio.burst(20, random, real=False) for radio in radios]
    transmitters.stream(bursts, random).tofile(arguments.folder / "stream.cf32")
    print(f"Wrote {arguments.folder}/train, and stream.cf32 with a burst of each; use --rate 5M")
    return 0


run = options.run_action
