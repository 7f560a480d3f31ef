# SPDX-License-Identifier: GPL-3.0-or-later
import argparse
from pathlib import Path

from rfprint.cli import options
from rfprint.cli.output import Printer
from rfprint.errors import InputError
from rfprint.files import replacing
from rfprint.tags.store import Store
from rfprint.tags.verifier.profile import FEWEST_TAGS, Profile, profiles_text, read_profiles
from rfprint.tags.verifier.silicon import Designs

run = options.run_action


def configure(parser: argparse.ArgumentParser) -> None:
    add = options.actions(parser)
    for name, summary, action in (
        ("list", "list the models whose silicon is known", _list),
        ("export", "write their profiles as JSON, with no EPC or serial number", _export),
        ("import", "add profiles to a store, which is made if it is missing", _import),
    ):
        command = add(name, summary, action)
        command.add_argument("store")
        if name != "list":
            command.add_argument("file", type=Path)
        options.add_json(command)


def _show(profiles: list[Profile], as_json: bool) -> int:
    Printer(as_json, model=8, tags=4, chip=0).add_all(profile.record() for profile in profiles)
    return 0


def _known(store: str) -> list[Profile]:
    with Store(store) as opened:
        return Designs(opened).profiles()


def _list(arguments: argparse.Namespace) -> int:
    return _show(_known(arguments.store), arguments.json)


def _export(arguments: argparse.Namespace) -> int:
    if arguments.file.exists():
        raise InputError(f"{arguments.file} already exists; choose another name")
    if not (profiles := _known(arguments.store)):
        raise InputError(
            f"no model in {arguments.store} has {FEWEST_TAGS} probed tags with a steady signature"
        )
    with replacing(arguments.file) as file:
        file.write(profiles_text(profiles).encode())
    return _show(profiles, arguments.json)


def _import(arguments: argparse.Namespace) -> int:
    profiles = read_profiles(arguments.file)
    with Store(arguments.store, create=True) as store:
        Designs(store).add(profiles)
    return _show(profiles, arguments.json)
