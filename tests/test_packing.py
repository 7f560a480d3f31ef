# SPDX-License-Identifier: GPL-3.0-or-later
"""Stored records outlive changes to their classes."""

from dataclasses import dataclass

from rfprint import packing


@packing.packable
@dataclass
class Changed:
    length_m: float
    added: str = "default"

    @staticmethod
    def migrated(fields):
        return {"length_m": fields.pop("length_cm") / 100} if "length_cm" in fields else fields


def test_an_old_record_is_migrated_and_takes_defaults(tmp_path, monkeypatch):
    old = dataclass(type("Changed", (), {"__annotations__": {"length_cm": float}}))
    with monkeypatch.context() as before, (tmp_path / "old").open("wb") as file:
        before.setitem(packing._CLASSES, "Changed", old)
        packing.pack(file, {}, [old(250)])
    with (tmp_path / "new").open("wb") as file:
        packing.pack(file, {}, [Changed(1, "given")])
    assert packing.unpack(tmp_path / "old") == [Changed(2.5, "default")]
    assert packing.unpack(tmp_path / "new") == [Changed(1, "given")]
