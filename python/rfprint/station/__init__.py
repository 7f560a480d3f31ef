# SPDX-License-Identifier: GPL-3.0-or-later
"""The live station: a radio, the reader and the tag path, assembled into flowgraphs."""
