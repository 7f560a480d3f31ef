# SPDX-License-Identifier: GPL-3.0-or-later
"""EPC Gen2 tags: reading them, enrolling them, and telling them from clones."""
