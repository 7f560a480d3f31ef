# SPDX-License-Identifier: GPL-3.0-or-later
"""Speed, as ratios within one run, and statistics too slow for the tests. All on simulated
signals."""
