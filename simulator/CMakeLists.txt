if(NOT TW_TESTS)
  return()
endif()

find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS driver/*.c machine/*.c ptx/*.c instructions/*.c)
add_library(cuda_simulator SHARED ${sources})
target_include_directories(cuda_simulator PRIVATE .)
target_link_libraries(cuda_simulator PRIVATE m Threads::Threads)
# A register is viewed as whatever type an instruction names, and PTX's integers wrap.
target_compile_options(cuda_simulator PRIVATE -O3 -fno-strict-aliasing -fwrapv -fno-math-errno -fno-trapping-math)
# Products of Tensor Core operands are exact in f32, so fusing them changes nothing but the speed.
set_source_files_properties(instructions/matrix.c instructions/warpgroup.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_target_properties(cuda_simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
