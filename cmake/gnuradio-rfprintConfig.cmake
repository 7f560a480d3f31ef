# SPDX-License-Identifier: GPL-3.0-or-later
# Gives gnuradio::rfprint-core, which needs only VOLK to run, and gnuradio::rfprint-blocks.
include(CMakeFindDependencyMacro)
find_dependency(Volk)
find_dependency(Gnuradio 3.10)
include(${CMAKE_CURRENT_LIST_DIR}/gnuradio-rfprintTargets.cmake)
