# SPDX-License-Identifier: GPL-3.0-or-later
"""Prints the folder, relative to the given prefix, in which this Python looks for packages."""

import site
import sys
from pathlib import Path

prefix = Path(sys.argv[1])
searched = [Path(folder) for folder in site.getsitepackages()]
inside = [folder for folder in searched if folder.is_relative_to(prefix / "lib")]
usual = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"
print(inside[0].relative_to(prefix) if inside else usual)
