if(NOT TW_COMPILER OR NOT (TW_BACKEND_CPU OR TW_BACKEND_PTX))
  return()
endif()

tw_layer(backend-llvm USES midend ${CMAKE_DL_LIBS} EXCLUDE "/backend-llvm/helper/")

# LLVM's own CMake package needs a C++ compiler and the development files of everything that LLVM uses.
find_program(TW_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config
             DOC "The llvm-config of LLVM 19 or later")
if(TW_LLVM_CONFIG)
  foreach(query version includedir libdir)
    execute_process(COMMAND "${TW_LLVM_CONFIG}" --${query} OUTPUT_VARIABLE llvm_${query}
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
  endforeach()
  execute_process(COMMAND "${TW_LLVM_CONFIG}" --link-shared --libfiles OUTPUT_VARIABLE llvm_library
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(NOT llvm_library OR llvm_version VERSION_LESS 19 OR NOT EXISTS "${llvm_includedir}/llvm-c/Core.h")
  message(FATAL_ERROR "The cpu and cuda targets need the headers and shared library of LLVM 19 or later "
                      "(Debian: llvm-19-dev). Install them, set TW_LLVM_CONFIG, or turn off "
                      "TW_BACKEND_CPU and TW_BACKEND_PTX.")
endif()

file(GLOB helper_sources CONFIGURE_DEPENDS helper/*.c)
add_executable(tilewright-codegen ${helper_sources})
target_include_directories(tilewright-codegen SYSTEM PRIVATE "${llvm_includedir}")
target_include_directories(tilewright-codegen PRIVATE "${PROJECT_BINARY_DIR}/layers/backend-llvm")
target_link_libraries(tilewright-codegen PRIVATE midend "${llvm_library}")
set_target_properties(tilewright-codegen PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(backend-llvm tilewright-codegen)

# dpkg-shlibdeps now and then finds the link that the -dev package owns, and leaves LLVM out of the package's needs.
file(REAL_PATH "${llvm_library}" llvm_file)
execute_process(COMMAND dpkg-query --search "${llvm_file}" OUTPUT_VARIABLE llvm_owner ERROR_QUIET)
if(llvm_owner MATCHES "^([a-z0-9.+-]+):")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "${CMAKE_MATCH_1}" PARENT_SCOPE)
endif()
