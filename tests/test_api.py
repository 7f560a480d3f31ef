# SPDX-License-Identifier: GPL-3.0-or-later
"""The public names of `rfprint.tags`."""

import ast
import inspect
from importlib import import_module
from pathlib import Path
from typing import is_typeddict

import pytest

from conftest import ROOT
from rfprint import tags


@pytest.mark.parametrize("name", tags.__all__)
def test_each_is_in_the_manual_and_a_call_explains_itself(name):
    assert f"`{name}" in (ROOT / "docs/python.md").read_text()
    if callable(found := getattr(tags, name)) and not is_typeddict(found):
        assert inspect.getdoc(found)


def test_type_checkers_see_the_same_names():
    imported = {
        alias.name: getattr(import_module(node.module), alias.name)
        for node in ast.walk(ast.parse(Path(tags.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("rfprint.tags.")
        for alias in node.names
    }
    assert imported == {name: getattr(tags, name) for name in tags.__all__}
    assert set(imported) <= set(dir(tags))


def test_the_imports_of_earlier_manuals_still_work():
    from rfprint.tags.decode import Decoding
    from rfprint.tags.recorded import verify_recording
    from rfprint.tags.store import Store
    from rfprint.tags.verifier import Verifier

    old = Decoding, verify_recording, Store, Verifier
    assert old == tuple(getattr(tags, one.__name__) for one in old)
