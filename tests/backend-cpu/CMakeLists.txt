if(NOT TARGET backend-cpu)
  return()
endif()

# From here the compiler finds its helper in ../bin.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

add_executable(tilewright-emulated-variant emulated_variant.c $<TARGET_OBJECTS:tilewright>)
target_link_libraries(tilewright-emulated-variant PRIVATE $<TARGET_PROPERTY:tilewright,LINK_LIBRARIES>)
target_link_options(tilewright-emulated-variant PRIVATE -Wl,--wrap=resolve_targets)
add_dependencies(tilewright-emulated-variant tilewright)
