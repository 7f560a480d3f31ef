# SPDX-License-Identifier: GPL-3.0-or-later
from rfprint.study.tags.simulated import challenge as challenge
