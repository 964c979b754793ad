if(NOT TW_COMPILER OR NOT TW_BACKEND_SPIRV)
  return()
endif()

find_path(SPIRV_HEADERS_INCLUDE spirv/unified1/spirv.h REQUIRED)
find_path(SPIRV_TOOLS_INCLUDE spirv-tools/libspirv.h REQUIRED)
find_library(SPIRV_TOOLS_LIBRARY NAMES SPIRV-Tools SPIRV-Tools-shared REQUIRED)
# SPIRV-Tools is C++ behind its C API. A shared C++ library in our process would stand in for the newer one
# that an OpenCL driver may bring, and that driver would then fail to load.
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE cxx_library
                OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT EXISTS "${cxx_library}")
  set(cxx_library stdc++)
endif()
tw_layer(backend-spirv USES midend ${SPIRV_TOOLS_LIBRARY} ${cxx_library} m)
target_include_directories(backend-spirv SYSTEM PRIVATE ${SPIRV_HEADERS_INCLUDE} ${SPIRV_TOOLS_INCLUDE})
