# SPDX-License-Identifier: GPL-3.0-or-later
from functools import partial
from typing import Any, cast

import pmt

from rfprint import _blocks, _core
from rfprint.blocks.messages import MessageBlock, pack, unpack
from rfprint.errors import InputError
from rfprint.tags.records import Read


def features(paper_features: int = 0) -> Any:
    """Adds the chip's traits to each EPC reply, and as `paper_features` the paper's 7, 28 or 104.
    Other PDUs pass unchanged."""
    if paper_features not in (0, 7, 28, 104):
        raise InputError(f"the paper's sets have 7, 28 or 104 features, not {paper_features}")
    return _WithPaperFeatures(paper_features) if paper_features else _blocks.features()


class _WithPaperFeatures(MessageBlock):
    def __init__(self, count: int) -> None:
        from rfprint.tags.features import paper_features

        super().__init__({"in": self._measure}, ["out"])
        self._extract = partial(paper_features, count=count)

    def _measure(self, message: Any) -> None:
        read = unpack(message)
        if read["type"] == "epc":
            found = _core.measure_traits(read, read["baseband"])
            found["paper_features"] = self._extract(cast(Read, read)).astype("f4")
            message = pmt.cons(pack(found, pmt.car(message)), pmt.cdr(message))
        self.send("out", message)
