# SPDX-License-Identifier: GPL-3.0-or-later
"""The simulated bench. It makes samples; nothing that receives or judges may import it."""
