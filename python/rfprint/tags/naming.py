# SPDX-License-Identifier: GPL-3.0-or-later
"""What users may call a tag, a product, a station or a lot. The store, its log and the line's
requests must agree on it."""

LONGEST_NAME = 200  # well past a product name, and short enough to print


def is_name(text: object) -> bool:
    """An empty one counts; each caller decides what that means."""
    return isinstance(text, str) and len(text) <= LONGEST_NAME and text.isprintable()
