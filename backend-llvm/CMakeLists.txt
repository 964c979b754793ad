if(NOT TW_COMPILER OR NOT (TW_BACKEND_CPU OR TW_BACKEND_PTX))
  return()
endif()

tw_layer(backend-llvm USES midend ${CMAKE_DL_LIBS} EXCLUDE "/backend-llvm/helper/")

# LLVM's own CMake package needs a C++ compiler and the development files of everything that LLVM uses.
find_program(TW_LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config
             DOC "The llvm-config of LLVM 19 or later")
function(ask_llvm out)
  execute_process(COMMAND "${TW_LLVM_CONFIG}" ${ARGN} OUTPUT_VARIABLE answer RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    set(answer "")
  endif()
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${out} "${answer}" PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
ask_llvm(llvm_includedir --includedir)
# The shared library holds every target, and loading it takes longer than compiling a small model.
if(TW_STATIC_LLVM)
  ask_llvm(llvm_archives --link-static --libfiles aarch64codegen nvptxcodegen x86codegen passes)
endif()
ask_llvm(llvm_library --link-shared --libfiles)
if(NOT (llvm_archives OR llvm_library) OR llvm_version VERSION_LESS 19
   OR NOT EXISTS "${llvm_includedir}/llvm-c/Core.h")
  message(FATAL_ERROR "The cpu and cuda targets need the headers and libraries of LLVM 19 or later "
                      "(Debian: llvm-19-dev). Install them, set TW_LLVM_CONFIG, or turn off "
                      "TW_BACKEND_CPU and TW_BACKEND_PTX.")
endif()

file(GLOB helper_sources CONFIGURE_DEPENDS helper/*.c)
add_executable(tilewright-codegen ${helper_sources})
target_include_directories(tilewright-codegen SYSTEM PRIVATE "${llvm_includedir}")
target_include_directories(tilewright-codegen PRIVATE "${PROJECT_BINARY_DIR}/layers/backend-llvm")
target_link_libraries(tilewright-codegen PRIVATE midend)
target_link_options(tilewright-codegen PRIVATE LINKER:--build-id) # for the cache's keys
set_target_properties(tilewright-codegen PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(backend-llvm tilewright-codegen)

if(llvm_archives)
  find_package(Threads REQUIRED)
  # Of the libraries that LLVM can be built with, our parts call only these.
  find_library(ZLIB_LIBRARY NAMES z libz.so.1 REQUIRED)
  find_library(ZSTD_LIBRARY NAMES zstd libzstd.so.1 REQUIRED)
  target_link_libraries(tilewright-codegen PRIVATE ${llvm_archives} "${ZLIB_LIBRARY}" "${ZSTD_LIBRARY}"
                                                   ${TW_CXX_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} m rt)
  # At a fixed address, LLVM's tables need no relocating, and so their pages are read only when they are used.
  target_link_options(tilewright-codegen PRIVATE -no-pie -static-libgcc LINKER:--gc-sections,--as-needed)
  # Every change to the midend links this again, and the default linker takes several times as long.
  include(CheckLinkerFlag)
  check_linker_flag(C -fuse-ld=lld TW_HAS_LLD)
  if(TW_HAS_LLD)
    target_link_options(tilewright-codegen PRIVATE -fuse-ld=lld)
  endif()
  return()
endif()

target_link_libraries(tilewright-codegen PRIVATE "${llvm_library}")
# dpkg-shlibdeps now and then finds the link that the -dev package owns, and leaves LLVM out of the package's needs.
file(REAL_PATH "${llvm_library}" llvm_file)
execute_process(COMMAND dpkg-query --search "${llvm_file}" OUTPUT_VARIABLE llvm_owner ERROR_QUIET)
if(llvm_owner MATCHES "^([a-z0-9.+-]+):")
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "${CMAKE_MATCH_1}" PARENT_SCOPE)
endif()
