# SPDX-License-Identifier: GPL-3.0-or-later
from rfprint.cli import main

raise SystemExit(main())
