# SPDX-License-Identifier: GPL-3.0-or-later
# Gives the shared library gnuradio::gnuradio-rfprint; and its two halves as static ones,
# gnuradio::rfprint-core, which needs only VOLK to run, and gnuradio::rfprint-blocks.
include(CMakeFindDependencyMacro)
find_dependency(Volk)
find_dependency(Gnuradio 3.10)
include(${CMAKE_CURRENT_LIST_DIR}/gnuradio-rfprintTargets.cmake)
