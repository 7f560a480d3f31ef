# SPDX-License-Identifier: GPL-3.0-or-later
# A C++ user's project, built against an installed rfprint by .ci/install.
cmake_minimum_required(VERSION 3.18)
project(count-epcs C CXX)
find_package(gnuradio-rfprint 0.1 REQUIRED)
add_executable(count-epcs count_epcs.cc)
target_link_libraries(count-epcs gnuradio::gnuradio-rfprint)
add_executable(count-epcs-static count_epcs.cc)
target_link_libraries(count-epcs-static gnuradio::rfprint-blocks)
