# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from contextlib import ExitStack, suppress

import rfprint
from rfprint.cli import live, options
from rfprint.cli.looking import report_annotated
from rfprint.cli.output import Printer, ProgressBar
from rfprint.errors import InputError
from rfprint.positioner.client import Client
from rfprint.station.flowgraph import WATCH_S, RadioFlowgraph
from rfprint.tags.annotating import annotate

SHORTEST_S, LONGEST_S = 0.02, 1e6  # a few exchanges; and more than any disk holds


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", help="of the recording, to which .sigmf-meta and .sigmf-data are added"
    )
    parser.add_argument(
        "--seconds", type=options.ranged(float, SHORTEST_S, LONGEST_S), default=1, help="default 1"
    )
    parser.add_argument("--tag", help="a label for the physical tag")
    parser.add_argument("--product", help="a label for its product line or model")
    parser.add_argument("--placement", help="a label for this visit")
    parser.add_argument(
        "--distance",
        type=options.metres,
        metavar="M",
        help="where the tag is; a positioner moves it there",
    )
    parser.add_argument(
        "--probe", action="store_true", help="also probe each tag's silicon, for fewer reads"
    )
    parser.add_argument(
        "--no-annotations",
        action="store_true",
        help="do not mark the commands and replies for inspectrum and IQEngine",
    )
    options.add_json(parser)
    live.add_radio_options(parser)
    live.add_positioner_options(parser)


def run(arguments: argparse.Namespace) -> int:
    with ExitStack() as cleanup:
        setup = live.set_up(arguments, cleanup)
        distance_m = arguments.distance
        if setup.positioner and distance_m is not None:
            distance_m = Client(setup.positioner, arguments.move_timeout).move_to(distance_m)
        if arguments.probe and not setup.reader:
            raise InputError("a radio that only listens cannot probe")
        reader = setup.reader and setup.reader | {"probe": arguments.probe}
        flowgraph = RadioFlowgraph(setup.radio, reader, setup.listen_hz)
        labels = {key: getattr(arguments, key) for key in ("tag", "product", "placement")}
        labels |= {
            "distance_m": distance_m,
            "power_db": flowgraph.loop.power_db if setup.reader else None,
            "simulated": arguments.sim,
        }
        sink = rfprint.recording_sink(
            arguments.name,
            arguments.rate,
            arguments.seconds,
            f"Gen2, recorded with {setup.radio.description}",
            **labels,
        )
        flowgraph.connect(flowgraph.loop, sink)
        with flowgraph, suppress(KeyboardInterrupt):
            while not sink.finished.wait(WATCH_S):
                flowgraph.check_streaming()
    if sink.error:
        raise InputError(f"{sink.writer.data_path} is cut short: {sink.error}")
    annotations = 0
    if sink.writer.samples and not arguments.no_annotations:
        # The radio is off by now, and the recording whole, whatever becomes of this.
        recording = rfprint.open_recording(sink.writer.meta_path)
        with suppress(KeyboardInterrupt), ProgressBar("Annotating", len(recording)) as progress:
            report_annotated(recording.name, done := annotate(recording, progress=progress))
            annotations = done["annotations"]
    record = {
        "recording": str(sink.writer.meta_path),
        "seconds": sink.writer.samples / arguments.rate,
        **labels,
        "annotations": annotations,
    }
    columns = {"recording": len(record["recording"]), "seconds": 0, "annotations": 0}
    Printer(arguments.json, **columns).add_all([record])
    live.report_timing(flowgraph.reader)
    return 0
