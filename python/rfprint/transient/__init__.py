# SPDX-License-Identifier: GPL-3.0-or-later
"""Identifying transmitters by their turn-on transient."""

from rfprint.transient.bursts import Burst, find_bursts
from rfprint.transient.dataset import Example, read_examples
from rfprint.transient.model import METHODS, TransientModel, train

__all__ = ["METHODS", "Burst", "Example", "TransientModel", "find_bursts", "read_examples", "train"]
