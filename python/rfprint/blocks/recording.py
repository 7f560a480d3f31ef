# SPDX-License-Identifier: GPL-3.0-or-later
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import pmt
from gnuradio import gr

from rfprint.errors import InputError
from rfprint.recording import open_recording
from rfprint.recording.sigmf import SigmfWriter

BUFFERED_SAMPLES = 1 << 19  # each call has to win Python's lock, so there should be few
TIME_ROUNDING_SAMPLES = 2  # a radio's time tags can be off by this much with nothing lost
FOR_EVER_S = 1e9


class recording_source(gr.sync_block):
    """Plays any recording that the commands can read, once."""

    def __init__(
        self,
        path: str,
        sample_rate: float,
        format: str | None = None,
        channel: int | None = None,
        channels: int | None = None,
        columns: str | None = None,
    ) -> None:
        self._recording = open_recording(
            path, sample_rate, format or None, channel, channels or None, columns or None
        )
        gr.sync_block.__init__(self, "recording_source", None, [np.complex64])
        self.set_min_output_buffer(0, BUFFERED_SAMPLES)
        self._chunks, self._rest = self._tagged_chunks(), np.empty(0, np.complex64)

    def _tagged_chunks(self) -> Iterator[np.ndarray]:
        for capture in self._recording.captures:
            self.add_item_tag(
                0,
                self.nitems_written(0),
                pmt.intern("rx_freq"),
                pmt.from_double(capture.frequency_hz),
            )
            yield from self._recording.chunks(capture)

    def work(self, _: Any, outputs: list[np.ndarray]) -> int:
        if not len(self._rest):
            if (chunk := next(self._chunks, None)) is None:
                return -1
            self._rest = chunk
        count = min(len(outputs[0]), len(self._rest))
        outputs[0][:count], self._rest = self._rest[:count], self._rest[count:]
        return count


class recording_sink(gr.sync_block):
    """Writes SigMF, with a capture for each retune and each overflow. `finished` is set after
    `seconds`, or when writing fails, and then `error` says why. With `annotate`, the Gen2 traffic
    is annotated when the flowgraph stops, so that it takes no time from the radio."""

    def __init__(
        self,
        stem: str,
        sample_rate: float,
        seconds: float = FOR_EVER_S,
        description: str = "",
        annotate: bool = False,
        **labels: Any,
    ) -> None:
        self.writer = SigmfWriter(stem, sample_rate, description, **labels)
        gr.sync_block.__init__(self, "recording_sink", [np.complex64], None)
        self._rate, self._wanted = sample_rate, round(seconds * sample_rate)
        self._frequency_hz, self._lost, self._annotate = 0.0, 0, annotate
        self._origin_s: float | None = None
        self.finished = threading.Event()
        self.error: OSError | InputError | None = None

    def work(self, inputs: list[np.ndarray], _: Any) -> int:
        samples, first = inputs[0][: self._wanted - self.writer.samples], self.writer.samples
        try:
            if not self.finished.is_set():
                for tag in self.get_tags_in_window(0, 0, len(samples)):
                    self.writer.write(samples[self.writer.samples - first : tag.offset - first])
                    self._note(str(tag.key), pmt.to_python(tag.value))
                self.writer.write(samples[self.writer.samples - first :])
        except OSError as error:
            self.error = error
        if self.error or self.writer.samples >= self._wanted:
            self.finished.set()
        return len(inputs[0])

    def _note(self, key: str, value: Any) -> None:
        before = self._frequency_hz, self._lost
        if key == "rx_freq":
            self._frequency_hz = float(value)
        if key == "rx_time":
            origin_s = value[0] + value[1] - self.writer.samples / self._rate
            self._origin_s = origin_s if self._origin_s is None else self._origin_s
            lost = round((origin_s - self._origin_s) * self._rate)
            self._lost = lost if lost > self._lost + TIME_ROUNDING_SAMPLES else self._lost
        if (self._frequency_hz, self._lost) != before:
            self.writer.begin_capture(self._frequency_hz, self._lost)

    def stop(self) -> bool:
        try:
            self.writer.close()
            if self._annotate and self.writer.samples:
                from rfprint.tags.annotating import annotate

                annotate(open_recording(self.writer.meta_path))
        except (OSError, InputError) as error:
            self.error = self.error or error
        return True
