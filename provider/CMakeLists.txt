tw_layer(provider USES driver)

# ONNX Runtime loads it by its path, and nothing links to it. It stays loaded, since a session may outlive
# its registration.
add_library(tilewright_ep MODULE $<TARGET_OBJECTS:provider>)
target_link_libraries(tilewright_ep PRIVATE driver)
target_link_options(tilewright_ep PRIVATE -Wl,--exclude-libs,ALL -Wl,--as-needed -Wl,-z,nodelete)
set_target_properties(tilewright_ep PROPERTIES LINKER_LANGUAGE C)
