# SPDX-License-Identifier: GPL-3.0-or-later
"""Each job's `evaluate`. All give `Findings`, and take their folds from `rfprint.learning`."""
