# SPDX-License-Identifier: GPL-3.0-or-later
"""GNU Radio blocks in Python. They only adapt the plain classes elsewhere in the package."""
