import argparse
from pathlib import Path

import numpy as np

from rfprint.cli import evaluation, options
from rfprint.cli.output import Table, say
from rfprint.errors import InputError
from rfprint.transient import METHODS, TransientModel, read_examples, sensing, train
from rfprint.transient.dataset import recordings_in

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

    command = add("identify", "say which transmitter sent each burst", _identify)
    command.add_argument("model")
    command.add_argument("files", nargs="+", metavar="file", help="one burst, or a stream of many")
    options.add_json(command)
    options.add_sample_options(command)

    command = add("evaluate", "compare the methods, and look for a leak", _evaluate)
    command.add_argument(
        "folder", nargs="?", type=Path, metavar="dir", help=f"{_EXAMPLES} (default: a simulation)"
    )
    command.add_argument("--test", type=Path, metavar="DIR", help="test on these bursts instead")
    command.add_argument("--quick", action="store_true", help="leave out the paper's curves")
    evaluation.add_options(command, "transient.html")
    options.add_sample_options(command)
    _add_simulation(command, 100)

    command = add("simulate", "write bursts to train on, and a stream to test on", _simulate)
    command.add_argument("folder", type=Path)
    _add_simulation(command, 40)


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
    model.save(arguments.model)
    Table(arguments.json, label=20, bursts=0).add_all(
        {"label": label, "bursts": count} for label, count in zip(model.labels, model.bursts)
    )
    return 0


def _identify(arguments: argparse.Namespace) -> int:
    model, opener = TransientModel.load(arguments.model), options.opener(arguments)
    for name in arguments.files:
        model.check_rate(next(recordings_in(name, opener)).sample_rate, name)
    width = max(map(len, arguments.files))
    table = Table(
        arguments.json, file=width, time_s=10, label=12, verdict=12, confidence=10, reason=0
    )
    all_genuine = True
    for name in arguments.files:
        for recording in recordings_in(name, opener):
            for verdict in model.identify(recording):
                table.add(verdict.record())
                all_genuine &= verdict.genuine
                if verdict.details["label"] is None and arguments.json:
                    say(f"{name}: {verdict.reason}")
    return 0 if all_genuine else 1


def _evaluate(arguments: argparse.Namespace) -> int:
    from rfprint.study import transients

    if arguments.test and not arguments.folder:
        raise InputError("--test needs a folder to train on as well")
    source: transients.Source = (
        transients.Recorded(
            arguments.folder.absolute(),
            arguments.test and arguments.test.absolute(),
            options.opener(arguments),
        )
        if arguments.folder
        else transients.Simulated(arguments.seed, arguments.transmitters, arguments.bursts)
    )
    return evaluation.run(
        arguments, lambda workers: transients.evaluate(workers, source, arguments.quick)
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
