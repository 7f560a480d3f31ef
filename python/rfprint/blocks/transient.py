from typing import Any

from rfprint.blocks.messages import MessageBlock, result_pdu, unpack
from rfprint.transient import Burst, TransientModel


class transient_identifier(MessageBlock):
    """Takes the burst detector's PDUs, and sends a verdict on each."""

    def __init__(self, model: str, sample_rate: float) -> None:
        self._model = TransientModel.load(model)
        self._model.check_rate(sample_rate, "the flowgraph")
        super().__init__({"in": self._judge}, ["out"])

    def _judge(self, message: Any) -> None:
        found = unpack(message, "samples")
        if found["samples"].dtype.kind != "c" or not 0 <= found["trigger"] < len(found["samples"]):
            raise ValueError("not a burst")
        burst = Burst(
            *(found[key] for key in ("samples", "sample_rate", "start_offset", "trigger"))
        )
        if burst.is_worth_judging:
            self.send("out", result_pdu(self._model.judge(burst).record()))
