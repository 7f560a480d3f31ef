# SPDX-License-Identifier: GPL-3.0-or-later
"""The study of Wu et al. (2025), and our verifier beside it: `rfprint evaluate`."""
