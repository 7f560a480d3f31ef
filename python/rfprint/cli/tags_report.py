# SPDX-License-Identifier: GPL-3.0-or-later
"""`tags report`."""

import argparse
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rfprint.cli import audit
from rfprint.cli.output import Record, printable, say
from rfprint.errors import InputError
from rfprint.tags.audit import EVERYTHING, AuditFilter
from rfprint.tags.audit_check import check_audit
from rfprint.tags.store import Store


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", help="the page (default tags-report.html)")
    parser.add_argument("--output", "--report", metavar="FILE", help="another way to name the page")
    parser.add_argument("--tag", help="only the verdicts on this name or EPC")
    audit.add_filters(parser, events=False)


def _entries(store: Store, wanted: AuditFilter, tag: str | None) -> Iterator[Record]:
    """Logged verdicts; and then, unless those were filtered, the tags that have had none."""
    from rfprint.report.verdicts import ENROLLED

    def is_wanted(name: str | None, epc: str | None) -> bool:
        return tag is None or tag == name or tag.upper() == epc

    judged = set()
    for entry in store.audit(replace(wanted, events=["verdict"]), evidence=False):
        if is_wanted(entry.get("name"), entry["epc"]):
            judged.add(entry.get("name"))
            yield dict(entry)
    if wanted != EVERYTHING:
        return
    waiting = [
        one for one in store.tags() if one.name not in judged and is_wanted(one.name, one.epc)
    ]
    if tag is not None and not (judged or waiting):
        raise InputError(f"no tag is enrolled or was judged as {tag!r}")
    for one in waiting:
        record = {"verdict": ENROLLED, "reason": "it has had no verdict", "name": one.name}
        yield record | {"epc": one.epc, "tid": one.tid, "product": one.product}


def run(store: Store, arguments: argparse.Namespace) -> int:
    from rfprint.report.page import check_report
    from rfprint.report.verdicts import write_report
    from rfprint.tags.verifier.knowledge import Knowledge
    from rfprint.tags.verifier.portrayal import of_enrolment

    knowledge = Knowledge(store, None)

    def with_evidence(record: Mapping[str, Any]) -> Mapping[str, Any]:
        if "entry" in record:
            return store.audit_entry(record["entry"])
        return next((of_enrolment(knowledge, tag) for tag in store.tags(name=record["name"])), {})

    path = arguments.file or arguments.output or "tags-report.html"
    check_report(path)
    wanted, check = audit.chosen_filter(arguments), check_audit(store)
    given = {key: getattr(arguments, key) for key in ("tag", "since", "until", "on")}
    given |= {key: " or ".join(getattr(arguments, key)) for key in ("verdict", "lot")}
    only = "".join(f", {key} {value}" for key, value in given.items() if value)
    notes, warning = [f"From the log of {arguments.store}{only}."], None
    if check["intact"]:
        notes.append(
            f"Its chain is whole up to entry {check['last_entry']}, whose hash is {check['hash']}."
        )
    else:
        warning = f"The log was ALTERED: {'; '.join(one['reason'] for one in check['problems'])}."
    write_report(
        path, _entries(store, wanted, arguments.tag), "Tags", notes, warning, with_evidence
    )
    if arguments.json:
        print(json.dumps({"report": path, "intact": check["intact"], "hash": check["hash"]}))
    say(f"Wrote {printable(path)}")
    if warning:
        say(warning)
    return int(not check["intact"])
