# SPDX-License-Identifier: GPL-3.0-or-later
from typing import Any

from rfprint import _blocks
from rfprint.errors import refusing
from rfprint.regions import channel_plan


class reader(_blocks.reader):
    """A Gen2 reader. It cannot be made without a region. docs/blocks.md lists the settings."""

    def __init__(
        self,
        sample_rate: float,
        region: str,
        frequency_hz: float | None = None,
        may_wait: bool = False,
        **settings: Any,
    ) -> None:
        plan = channel_plan(region, frequency_hz)
        with refusing():
            super().__init__({"sample_rate": sample_rate, **settings, **plan}, may_wait)

    def set(self, **changes: Any) -> None:
        """Changes settings while running."""
        with refusing():
            self.configure(self.settings() | changes)

    def write(self, **request: Any) -> None:
        """Starts a write: `epc`, or `bank`, `address` and `data`; and perhaps `select_epc` and
        `password`. The result comes on `results`."""
        with refusing():
            self.request_write(request)
