# SPDX-License-Identifier: GPL-3.0-or-later
"""Putting rows in order of time. Only an evaluation needs it: no model depends on a date."""

from datetime import datetime, timezone

import numpy as np
from dateutil.parser import parse

from rfprint.locate.patterns import Patterns
from rfprint.table import number_in


def _seconds(text: str) -> float:
    if (number := number_in(text)) is not None:
        return number
    moment = parse(text, default=datetime(2000, 1, 1))
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def in_time_order(patterns: Patterns) -> tuple[Patterns, str]:
    """Logs are written in order, but some with the newest first. Dates decide which, from a sample
    of neighbouring rows, so it hardly matters whether the day or the month comes first."""
    if patterns.time is None:
        return patterns, "in the order given"
    rows = np.unique(np.linspace(0, len(patterns) - 2, 200).astype(int))
    try:
        steps = [_seconds(patterns.time[k + 1]) - _seconds(patterns.time[k]) for k in rows]
    except (ValueError, OverflowError):
        return patterns, "in the order given, as its times could not be read"
    if np.nansum(np.sign(steps)) < 0:
        return patterns[::-1], "turned round, as the newest came first"
    return patterns, "in the order given"
