# SPDX-License-Identifier: GPL-3.0-or-later
"""The simulated bench behind the real drivers, as a SoapySDR device in any process."""

from pathlib import Path
from typing import Any

import numpy as np

from rfprint import _core
from rfprint.files import replacing

PLUGIN_PATH = Path(_core.__file__).parent / "soapy"


class SceneFile:
    """Takes the place of a bench's `air`: `bench.air = SceneFile(path)`. From the bench's next
    change on, a device opened with `arguments` sees its tags and its rail."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def set_scene(self, conditions: dict[str, Any], tags: list[dict[str, Any]]) -> None:
        lines = _lines(conditions) + [line for tag in tags for line in ("tag", *_lines(tag))]
        with replacing(self.path) as file:
            file.write("\n".join(lines).encode())

    def arguments(self, driver: str, **settings: float) -> str:
        """For `--usrp` or `--soapy`, with SOAPY_SDR_PLUGIN_PATH set to `PLUGIN_PATH`."""
        words = {"driver": "rfprint", "scene": self.path, **settings}
        bridge = "type=soapy," if driver == "usrp" else ""
        return bridge + ",".join(f"{key}={value}" for key, value in words.items())


def _lines(record: dict[str, Any]) -> list[str]:
    def text(value: Any) -> str:
        if np.iscomplexobj(value):
            return f"({value.real:.17g},{value.imag:.17g})"
        return str(int(value) if isinstance(value, bool | np.bool_) else value)

    return [f"{key} {text(value)}" for key, value in record.items() if value != ""]
