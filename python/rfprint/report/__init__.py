# SPDX-License-Identifier: GPL-3.0-or-later
"""Self-contained HTML reports, their figures, and the statistics in them."""
