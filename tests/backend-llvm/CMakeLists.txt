if(NOT TARGET backend-cpu OR NOT TARGET backend-ptx)
  return()
endif()

# From here the program finds the code generator in ../bin.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

add_executable(emit-kernels emit_kernels.c)
target_link_libraries(emit-kernels PRIVATE backend-cpu backend-ptx)
