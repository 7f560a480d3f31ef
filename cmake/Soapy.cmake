# SPDX-License-Identifier: GPL-3.0-or-later
# The simulated bench as a SoapySDR device, for tests. It lies inside the Python package, where
# SoapySDR finds it only if SOAPY_SDR_PLUGIN_PATH says so.

find_package(SoapySDR CONFIG QUIET)
if(SoapySDR_FOUND)
    file(GLOB device_sources CONFIGURE_DEPENDS lib/soapy/*.cc)
    add_library(rfprint-soapy-bench MODULE ${device_sources})
    target_link_libraries(rfprint-soapy-bench PRIVATE rfprint-core SoapySDR)
    target_link_options(rfprint-soapy-bench PRIVATE -Wl,--exclude-libs,ALL)
    install(TARGETS rfprint-soapy-bench DESTINATION ${package_dir}/soapy)
endif()
