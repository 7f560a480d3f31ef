# What `cmake --install` adds when no wheel is being built: the Python sources, the command, and
# the libraries and headers for C++ users.

install(DIRECTORY python/rfprint/ DESTINATION ${package_dir} FILES_MATCHING PATTERN "*.py"
    PATTERN __pycache__ EXCLUDE)
file(CONFIGURE OUTPUT METADATA CONTENT "Metadata-Version: 2.1\nName: rfprint\nVersion: @PROJECT_VERSION@\n" @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/METADATA DESTINATION ${GR_PYTHON_DIR}/rfprint-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT rfprint @ONLY CONTENT
    "#!@Python_EXECUTABLE@\nfrom rfprint.cli import main\n\nraise SystemExit(main())\n")
install(PROGRAMS ${PROJECT_BINARY_DIR}/rfprint TYPE BIN)

install(DIRECTORY include/rfprint TYPE INCLUDE)
install(TARGETS rfprint-core rfprint-blocks)
