# SPDX-License-Identifier: GPL-3.0-or-later
# What `cmake --install` adds when no wheel is being built: the Python sources, the command, and
# the libraries and headers for C++ users. `cpack` makes a .deb of the same.

install(DIRECTORY python/rfprint/ DESTINATION ${package_dir} FILES_MATCHING PATTERN "*.py" PATTERN py.typed
    PATTERN __pycache__ EXCLUDE)
file(CONFIGURE OUTPUT METADATA CONTENT "Metadata-Version: 2.1\nName: rfprint\nVersion: @PROJECT_VERSION@\n" @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/METADATA DESTINATION ${GR_PYTHON_DIR}/rfprint-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT rfprint @ONLY CONTENT
    "#!@Python_EXECUTABLE@\nfrom rfprint.cli import main\n\nraise SystemExit(main())\n")
install(PROGRAMS ${PROJECT_BINARY_DIR}/rfprint TYPE BIN)

install(FILES MANIFEST.md LICENSE TYPE DOC)
install(DIRECTORY include/rfprint TYPE INCLUDE)
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gnuradio-rfprint)
add_library(gnuradio-rfprint SHARED $<TARGET_OBJECTS:rfprint-core> $<TARGET_OBJECTS:rfprint-blocks>)
# Before 1.0 a minor release may change the ABI.
set_target_properties(gnuradio-rfprint PROPERTIES VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(gnuradio-rfprint INTERFACE $<INSTALL_INTERFACE:include>)
target_compile_features(gnuradio-rfprint INTERFACE cxx_std_20)
target_link_libraries(gnuradio-rfprint PUBLIC gnuradio::gnuradio-runtime PRIVATE Volk::volk)
install(TARGETS gnuradio-rfprint rfprint-core rfprint-blocks EXPORT targets)
install(EXPORT targets NAMESPACE gnuradio:: FILE gnuradio-rfprintTargets.cmake DESTINATION ${config_dir})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(gnuradio-rfprintConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/gnuradio-rfprintConfig.cmake
    ${PROJECT_BINARY_DIR}/gnuradio-rfprintConfigVersion.cmake DESTINATION ${config_dir})

add_custom_target(uninstall COMMAND xargs -d "\\n" rm -f -- < install_manifest.txt VERBATIM)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The gr-rfprint developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Tell who a radio really is from the physics of its signal")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGING_INSTALL_PREFIX ${CMAKE_INSTALL_PREFIX})
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION hamradio)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "gnuradio, python3-dateutil, python3-h5py, \
python3-matplotlib, python3-openpyxl, python3-pandas, python3-pywt, python3-rich, python3-scipy, \
python3-serial, python3-sklearn, python3-soundfile, python3-zmq")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "gnuradio-dev, python3-distributed, python3-torch")
include(CPack)
