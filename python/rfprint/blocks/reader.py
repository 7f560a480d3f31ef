from typing import Any

from rfprint import _blocks
from rfprint.errors import InputError
from rfprint.regions import channel_plan


class reader(_blocks.reader):
    """A Gen2 reader. It cannot be made without a region. docs/blocks.md lists the settings."""

    def __init__(
        self, sample_rate: float, region: str, frequency_hz: float | None = None, **settings: Any
    ) -> None:
        self._settings = {
            "sample_rate": sample_rate,
            **settings,
            **channel_plan(region, frequency_hz),
        }
        try:
            super().__init__(self._settings)
        except ValueError as error:
            raise InputError(str(error)) from error

    def set(self, **changes: Any) -> None:
        """Changes settings while running, from the next inventory round on."""
        self.configure(self._settings | changes)
        self._settings |= changes
