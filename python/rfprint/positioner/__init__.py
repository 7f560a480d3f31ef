# SPDX-License-Identifier: GPL-3.0-or-later
"""Positioners, and the protocol that drives them: see docs/zmq.md."""
