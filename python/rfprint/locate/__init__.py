# SPDX-License-Identifier: GPL-3.0-or-later
"""Locating tags by the pattern of their signal strength at several receivers."""

from rfprint.locate.model import METHODS, Fix, LocationModel, train
from rfprint.locate.patterns import Patterns
from rfprint.locate.tables import read_patterns, read_places

__all__ = ["METHODS", "Fix", "LocationModel", "Patterns", "read_patterns", "read_places", "train"]
