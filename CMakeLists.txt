# SPDX-License-Identifier: GPL-3.0-or-later
cmake_minimum_required(VERSION 3.18)
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(gr-rfprint VERSION ${version} LANGUAGES C CXX)

option(RFPRINT_WERROR "Treat compiler warnings as errors" OFF)
option(RFPRINT_SANITIZE "Build only the core and its fuzzer, under ASan and UBSan" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(GNUInstallDirs)

# Records are built from their leading members, and the rest keep their defaults.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${RFPRINT_WERROR}>:-Werror>)
if(RFPRINT_SANITIZE)
    add_compile_definitions(RFPRINT_SANITIZE _GLIBCXX_ASSERTIONS)
    add_compile_options(-O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    add_link_options(-fsanitize=address,undefined)
endif()

find_package(Volk REQUIRED)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS lib/core/*.cc lib/sim/*.cc)
add_library(rfprint-core STATIC ${core_sources})
target_include_directories(rfprint-core PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_include_directories(rfprint-core PRIVATE lib)
target_compile_features(rfprint-core PUBLIC cxx_std_20)
target_compile_options(rfprint-core PRIVATE
    -fopenmp-simd -fno-math-errno -fno-trapping-math -fno-semantic-interposition
    -Wno-psabi) # the vector helpers are always inlined, so they have no ABI
target_link_libraries(rfprint-core PRIVATE Volk::volk)

if(RFPRINT_SANITIZE)
    add_executable(rfprint-fuzz tests/fuzz/fuzz.cc)
    target_link_libraries(rfprint-fuzz rfprint-core)
    return()
endif()

# GNU Radio's own Python settings name the system interpreter, whichever one is building.
set(ENABLE_PYTHON OFF)
find_package(Gnuradio 3.10 REQUIRED)
file(GLOB block_sources CONFIGURE_DEPENDS lib/blocks/*.cc)
add_library(rfprint-blocks STATIC ${block_sources})
target_link_libraries(rfprint-blocks PUBLIC rfprint-core gnuradio::gnuradio-runtime)

include(cmake/Python.cmake)
include(cmake/Soapy.cmake)
