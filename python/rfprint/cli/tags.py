# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
import csv
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rfprint.cli import audit, options, tags_report
from rfprint.cli.output import Printer, Record, as_text, printable, say, sentence
from rfprint.cli.spreadsheet import add_force, csv_file
from rfprint.errors import InputError
from rfprint.tags.evidence import READ_TRAITS
from rfprint.tags.store import Store, Tag

ACTIONS = {
    "list": "list the tags",
    "show": "show a tag's placements",
    "remove": "remove a tag and its samples; its entries stay in the audit log",
    "reference": "mark a tag as left in the field, where it corrects the station's drift",
    "export": "write every placement's traits as CSV",
    "audit": "print, filter, export or check the audit log",
    "report": "write an HTML page with the evidence behind the logged verdicts",
    "remeasure": "work traits out again, for the placements whose samples were kept",
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=sentence(summary))
        action.add_argument("store")
        if name in ("show", "remove", "reference"):
            action.add_argument("tag", help="its name or EPC")
        if name == "export":
            action.add_argument("file")
            add_force(action)
        if name == "remove":
            options.add_lot(action)
        if name == "audit":
            audit.configure(action)
        if name == "report":
            tags_report.configure(action)
        if name == "reference":
            action.add_argument("--off", action="store_true", help="make it an ordinary tag again")
        options.add_json(action)


def _find(store: Store, word: str) -> Tag:
    found = store.tags(name=word) or store.tags(epc=word.upper())
    if len(found) != 1:
        raise InputError(
            f"{len(found)} tags have the EPC {word}; give a name"
            if found
            else f"no tag is enrolled as {word!r}"
        )
    return found[0]


def _placements(store: Store, tag: Tag) -> Iterator[Record]:
    for placement in store.placements(tag):
        yield {
            "name": tag.name,
            "epc": tag.epc,
            "product": tag.product,
            "tid": tag.tid,
            **placement,
        }


def _export(store: Store, path: Path, force: bool) -> None:
    columns = [
        "name",
        "epc",
        "product",
        "placement",
        "source",
        "enrolled_at",
        "link",
        "reads",
        "snr_db",
        "usable",
        *READ_TRAITS,  # in the order of `features`
        "station",
        "tid",
    ]
    with csv_file(path, force) as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for tag in store.tags():
            writer.writerows(
                [as_text(row[key]) for key in columns] for row in _placements(store, tag)
            )


def _mark_reference(store: Store, tag: Tag, is_reference: bool) -> None:
    if is_reference and len(store.tags(2, epc=tag.epc)) > 1:
        raise InputError(f"a reference tag needs an EPC of its own, and others have {tag.epc}")
    store.change_tag(replace(tag, is_reference=is_reference))
    say(f"{printable(tag.name)} is {'now' if is_reference else 'no longer'} a reference tag")


def run(arguments: argparse.Namespace) -> int:
    with Store(arguments.store) as store:
        match arguments.action:
            case "list":
                Printer(arguments.json, name=24, epc=24, placements=10, product=0).add_all(
                    store.listing()
                )
            case "show":
                columns = {
                    "placement": 9,
                    "enrolled_at": 25,
                    "reads": 5,
                    "snr_db": 6,
                    "usable": 6,
                    "clock_ppm": 10,
                    "source": 0,
                }
                Printer(arguments.json, **columns).add_all(
                    _placements(store, _find(store, arguments.tag))
                )
            case "remove":
                store.remove_tag(tag := _find(store, arguments.tag), arguments.lot)
                say(f"Removed {printable(tag.name)}")
            case "reference":
                _mark_reference(store, _find(store, arguments.tag), not arguments.off)
            case "export":
                _export(store, Path(arguments.file), arguments.force)
            case "audit":
                return audit.run(store, arguments)
            case "report":
                return tags_report.run(store, arguments)
            case "remeasure":
                say(f"Measured {store.measure_again()} placements")
    return 0
