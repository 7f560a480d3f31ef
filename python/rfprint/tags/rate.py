# SPDX-License-Identifier: GPL-3.0-or-later
"""The sample rate that a recording's commands point to."""

import json

import numpy as np

from rfprint import _core
from rfprint.recording import Recording

DELIMITER_S = 12.5e-6  # the one length that Gen2 fixes, to within 5 %
SEARCHED_SAMPLES = 1 << 20  # 8 ms at the highest rate, which holds a Query of a busy reader
# Commands are read at rates some way off the true one, so steps of 1.5 miss none. They run from
# near the lowest rate that Gen2 allows to past what radios stream.
TRIED_RATES = np.geomspace(200e3, 130e6, 17)
MOST_QUERIES = 50  # their median is then far surer than the delimiter itself


def likely_rate(recording: Recording) -> float | None:
    """From the delimiters of the first Queries that can be read at any rate."""
    samples = recording.part(0, SEARCHED_SAMPLES).read()
    rate, queries = max(
        ((rate, _query_times(samples, rate)) for rate in TRIED_RATES), key=lambda one: len(one[1])
    )
    lengths = [_delimiter_length(samples, time_s, rate) for time_s in queries[:MOST_QUERIES]]
    lengths = [length for length in lengths if length > 0]
    return float(np.median(lengths)) / DELIMITER_S if lengths else None


def _query_times(samples: np.ndarray, rate: float) -> list[float]:
    receiver = _core.TraceReceiver(rate, all=True)
    events = map(json.loads, (receiver.push(samples) + receiver.flush()).splitlines())
    return [one["time_s"] for one in events if one.get("name") == "Query" and one["crc_ok"]]


def _delimiter_length(samples: np.ndarray, time_s: float, rate: float) -> float:
    """In samples, between the envelope's two crossings of its middle level; 0 if it has none."""
    start, nominal = round(time_s * rate), round(DELIMITER_S * rate)
    before = max(start - nominal, 0)
    envelope = np.abs(samples[before : start + 2 * nominal])
    depth = (envelope.max() + envelope.min()) / 2 - envelope
    edges = np.flatnonzero(np.diff(depth > 0))
    crossings = edges + depth[edges] / (depth[edges] - depth[edges + 1])
    # The true length is within a factor of two or so, and a quarter in is inside it either way.
    inside = np.searchsorted(crossings, start - before + nominal / 4)
    return crossings[inside] - crossings[inside - 1] if 0 < inside < len(crossings) else 0
