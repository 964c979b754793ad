cmake_minimum_required(VERSION 3.20)
project(Tilewright VERSION 0.1.0 LANGUAGES C)

option(TW_BACKEND_CPU "Generate x86-64 and AArch64 code (needs LLVM)" ON)
option(TW_BACKEND_PTX "Generate PTX (needs LLVM)" ON)
option(TW_BACKEND_SPIRV "Generate SPIR-V (needs SPIRV-Tools)" ON)
option(TW_COMPILER "Build the compiler as well as the runtime" ON)
option(TW_TESTS "Build the tests" OFF)
option(TW_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

add_compile_definitions(_GNU_SOURCE TW_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wformat=2
                    -Wno-format-nonliteral -ffp-contract=off)
if(TW_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

include(cmake/Layers.cmake)

if(TW_TESTS)
  enable_testing()
endif()
foreach(folder support runtime midend frontend backend-llvm backend-cpu backend-ptx backend-spirv driver
               tests/unit tests/lit tests/runtime tests/cuda-sim tests/backend)
  if(EXISTS "${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt")
    add_subdirectory(${folder})
  endif()
endforeach()

include(cmake/Install.cmake)
