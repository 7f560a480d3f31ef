# SPDX-License-Identifier: GPL-3.0-or-later
"""Dataclasses of arrays and plain values in a ZIP file, with no pickle. Opening one can build only
the classes marked `@packable`, and runs none of the file's own code."""

import dataclasses
import json
import math
import zipfile
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from rfprint.files import (
    FREE_BYTES,
    FREE_JSON_VALUES,
    check_unpacked_size,
    inflated_at_most,
    read_json,
)

LARGEST_BYTES = 4 << 30
_CLASSES: dict[str, type] = {}
Class = TypeVar("Class", bound=type)


def packable(cls: Class) -> Class:
    """The names of the class and of its fields are part of the stored format. A stored record may
    lack fields that have defaults. For any other change, give the class a static method
    `migrated(fields) -> fields`, which sees every record, old or new, before it is built."""
    if _CLASSES.setdefault(cls.__name__, cls) is not cls:
        raise TypeError(f"another stored class is called {cls.__name__}")
    return cls


def pack(file: BinaryIO, header: dict[str, Any], content: Any, compress: bool = False) -> None:
    arrays: list[np.ndarray] = []

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {"array": len(arrays) - 1}
        if _CLASSES.get(type(value).__name__) is type(value):
            names = [field.name for field in dataclasses.fields(value)]  # type: ignore[arg-type]
            fields = {name: encode(getattr(value, name)) for name in names}
            return {"class": type(value).__name__, "fields": fields}
        if isinstance(value, dict):
            return {"dict": [[encode(key), encode(one)] for key, one in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": [encode(one) for one in value]}
        if isinstance(value, list):
            return [encode(one) for one in value]
        return value.item() if isinstance(value, np.generic) else value

    def entry(name: str) -> zipfile.ZipInfo:
        """With no date, so that equal contents give equal files."""
        info = zipfile.ZipInfo(name)
        info.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        return info

    text = json.dumps(encode(content))
    # A large model that happened to pack very well would be refused as inflated.
    compress &= sum(array.nbytes for array in arrays) < FREE_BYTES // 2
    compress &= len(text) < FREE_JSON_VALUES
    with zipfile.ZipFile(file, "w") as bundle:
        bundle.writestr(entry("header.json"), json.dumps(header))
        bundle.writestr(entry("content.json"), text)
        for number, array in enumerate(arrays):
            with bundle.open(entry(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _json(bundle: zipfile.ZipFile, name: str) -> Any:
    member = bundle.getinfo(name)
    with bundle.open(member) as file:
        return read_json(file, member.file_size, member.compress_size)


def read_header(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as bundle:
        check_unpacked_size(bundle, math.inf)
        return dict(_json(bundle, "header.json"))


def unpack(path: Path) -> Any:
    """A damaged file may raise any kind of error."""
    used: set[int] = set()

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(one) for one in value]
        if not isinstance(value, dict):
            return value
        if "array" in value:
            if value["array"] in used:
                raise ValueError("it names an array twice")
            used.add(value["array"])
            with bundle.open(f"{value['array']}.npy") as member:
                return np.lib.format.read_array(member, allow_pickle=False)
        if "class" in value:
            fields = {name: decode(one) for name, one in value["fields"].items()}
            kind = _CLASSES[value["class"]]
            return kind(**getattr(kind, "migrated", dict)(fields))
        if "tuple" in value:
            return tuple(decode(value["tuple"]))
        return {decode(key): decode(one) for key, one in value["dict"]}

    with zipfile.ZipFile(path) as bundle:
        check_unpacked_size(bundle, inflated_at_most(path.stat().st_size, LARGEST_BYTES))
        return decode(_json(bundle, "content.json"))
