# SPDX-License-Identifier: GPL-3.0-or-later
# The two extension modules, and where they and the Companion files are installed.

if(NOT Python_EXECUTABLE)
    # The first python3 on the PATH is often one that cannot import GNU Radio.
    find_program(Python_EXECUTABLE python3 HINTS ${GR_PREFIX}/bin /usr/bin)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -E -c "import gnuradio.gr"
    RESULT_VARIABLE cannot_import OUTPUT_QUIET ERROR_QUIET)
if(cannot_import)
    message(FATAL_ERROR "${Python_EXECUTABLE} cannot import GNU Radio. Use the Python that it was "
        "built for, for example: /usr/bin/python3 -m venv --system-site-packages VENV")
endif()

# It must be the pybind11 that GNU Radio was built with, or our blocks' base types are unknown.
find_package(pybind11 CONFIG REQUIRED)
file(GLOB core_bindings CONFIGURE_DEPENDS lib/bindings/core*.cc)
pybind11_add_module(_core NO_EXTRAS ${core_bindings})
pybind11_add_module(_blocks NO_EXTRAS lib/bindings/blocks.cc lib/bindings/messages.cc)
target_link_libraries(_core PRIVATE rfprint-core)
target_link_libraries(_blocks PRIVATE rfprint-blocks)
foreach(module _core _blocks)
    target_compile_options(${module} PRIVATE -O1) # glue: quicker to build, no slower to run
    target_link_options(${module} PRIVATE -Wl,--exclude-libs,ALL)
endforeach()

# conda-forge builds GNU Radio with a blank pybind11 ABI tag. Both modules need it, as they share types.
file(STRINGS ${Gnuradio_DIR}/GrPybind.cmake blank_abi REGEX "PYBIND11_BUILD_ABI")
if(blank_abi)
    foreach(module _core _blocks)
        target_compile_definitions(${module} PRIVATE PYBIND11_COMPILER_TYPE="" PYBIND11_BUILD_ABI="")
    endforeach()
endif()

if(SKBUILD)
    set(package_dir rfprint)
    set(data_dir ${SKBUILD_DATA_DIR}/share)
else()
    execute_process(COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/site_dir.py ${CMAKE_INSTALL_PREFIX}
        OUTPUT_VARIABLE site_dir OUTPUT_STRIP_TRAILING_WHITESPACE)
    set(GR_PYTHON_DIR ${site_dir} CACHE STRING "Where Python packages go, below the prefix")
    set(package_dir ${GR_PYTHON_DIR}/rfprint)
    set(data_dir ${CMAKE_INSTALL_DATADIR})
    include(${CMAKE_CURRENT_LIST_DIR}/System.cmake)
endif()
install(TARGETS _core _blocks DESTINATION ${package_dir})
install(DIRECTORY grc/ DESTINATION ${data_dir}/gnuradio/grc/blocks)
install(DIRECTORY apps/ DESTINATION ${data_dir}/gnuradio/examples/rfprint USE_SOURCE_PERMISSIONS)
