if(NOT TW_COMPILER OR NOT TW_BACKEND_SPIRV)
  return()
endif()

find_path(SPIRV_HEADERS_INCLUDE spirv/unified1/spirv.h REQUIRED)
find_path(SPIRV_TOOLS_INCLUDE spirv-tools/libspirv.h REQUIRED)
find_library(SPIRV_TOOLS_LIBRARY NAMES SPIRV-Tools SPIRV-Tools-shared REQUIRED)
tw_layer(backend-spirv USES midend ${SPIRV_TOOLS_LIBRARY} ${TW_CXX_LIBRARY} m)
target_include_directories(backend-spirv SYSTEM PRIVATE ${SPIRV_HEADERS_INCLUDE} ${SPIRV_TOOLS_INCLUDE})
