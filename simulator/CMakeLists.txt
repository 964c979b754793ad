# The simulator uses nothing of the rest of the project, so `cmake -S simulator` builds it alone.
cmake_minimum_required(VERSION 3.20)
project(TilewrightSimulator LANGUAGES C)

find_package(Threads REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS driver/*.c machine/*.c ptx/*.c instructions/*.c)
add_library(simulator SHARED ${sources})
target_include_directories(simulator PRIVATE .)
target_compile_definitions(simulator PRIVATE _GNU_SOURCE)
target_link_libraries(simulator PRIVATE m Threads::Threads)
# A register is viewed as whatever type an instruction names, and PTX's integers wrap.
target_compile_options(simulator PRIVATE -O3 -ffp-contract=off -fno-strict-aliasing -fwrapv -fno-math-errno
                                         -fno-trapping-math)
# Products of Tensor Core operands are exact in f32, so fusing them changes nothing but the speed.
set_source_files_properties(instructions/matrix.c instructions/warpgroup.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
set_target_properties(
  simulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
                       C_STANDARD 11 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden)
configure_file(cuda-sim cuda-sim COPYONLY)
