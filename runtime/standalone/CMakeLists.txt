# The template of a model's own library. The compiler carries its bytes, so it is not installed.
add_library(library_template MODULE entry_points.c)
target_link_libraries(library_template PRIVATE runtime)
set_target_properties(library_template PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
                      SKIP_BUILD_RPATH ON LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/template.map")
# The soname has room for any file name. The old kind of hash table can be redone in place once symbols are
# renamed. The module's section gets the last segment, where it can grow. A build ID would be every model's.
string(REPEAT "x" 255 longest_file_name)
target_link_options(library_template PRIVATE -s "LINKER:-soname,${longest_file_name}" LINKER:--hash-style=sysv
                    LINKER:--section-start=.tw_module=0x1000000 LINKER:--build-id=none LINKER:--gc-sections
                    LINKER:--as-needed "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/template.map")
