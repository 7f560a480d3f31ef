# SPDX-License-Identifier: GPL-3.0-or-later
from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the cause."""


@contextmanager
def refusing() -> Iterator[None]:
    """The C++ code refuses a setting with a ValueError."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error
