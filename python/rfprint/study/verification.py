# SPDX-License-Identifier: GPL-3.0-or-later
from rfprint.study.tags.verification import judge as judge
