# SPDX-License-Identifier: GPL-3.0-or-later
from typing import Any

from rfprint.blocks.messages import MessageBlock, result_pdu, unpack
from rfprint.calibration import FALSE_ACCEPT
from rfprint.transient import Burst, TransientModel
from rfprint.transient.judging import HeardBurst
from rfprint.transient.model import check_pool


class transient_identifier(MessageBlock):
    """Takes the burst detector's PDUs, and sends a verdict on each `pool` of them."""

    def __init__(
        self,
        model: str,
        sample_rate: float,
        false_accept: float = FALSE_ACCEPT,
        name: str = "",
        pool: int = 1,
    ) -> None:
        self._model = TransientModel.load(model)
        self._model.check_rate(sample_rate, "the flowgraph")
        self._verdict, self._pool = (
            self._model.judge_for(false_accept, name or None),
            check_pool(pool),
        )
        self._heard: list[HeardBurst] = []
        super().__init__({"in": self._judge}, ["out"])

    def _judge(self, message: Any) -> None:
        found = unpack(message, "samples")
        if found["samples"].dtype.kind != "c" or not 0 <= found["trigger"] < len(found["samples"]):
            raise ValueError("not a burst")
        burst = Burst(
            *(found[key] for key in ("samples", "sample_rate", "start_offset", "trigger"))
        )
        if burst.is_worth_judging:
            self._heard.append(self._model.hear(burst))
        if len(self._heard) == self._pool:
            heard, self._heard = self._heard, []
            self.send("out", result_pdu(self._verdict(heard).record()))
