if(NOT TW_COMPILER)
  return()
endif()

find_library(CJSON_LIBRARY cjson REQUIRED)
tw_layer(driver/module USES midend runtime ${CJSON_LIBRARY})
tw_layer(driver/cache USES driver-module)
tw_layer(driver/library USES driver-module)
tw_layer(driver/plugin USES midend)
tw_layer(driver/compile USES driver-cache driver-library driver-plugin frontend)
add_library(driver INTERFACE)
target_link_libraries(driver INTERFACE driver-compile)
foreach(backend cpu ptx spirv)
  string(TOUPPER ${backend} upper)
  if(TW_BACKEND_${upper})
    target_link_libraries(driver-module PUBLIC backend-${backend})
    target_compile_definitions(driver-module PUBLIC TW_HAS_BACKEND_${upper})
  endif()
endforeach()

# The cache tells one build of the compiler from another by this.
target_link_options(driver-cache INTERFACE LINKER:--build-id)

set(template_folder "${PROJECT_BINARY_DIR}/runtime/standalone")
set(embedded "${template_folder}/liblibrary_template.so")
foreach(header session_options status tensor)
  list(APPEND embedded "${PROJECT_SOURCE_DIR}/include/tilewright/${header}.h")
endforeach()
set_source_files_properties(library/library_template.c PROPERTIES OBJECT_DEPENDS "${embedded}"
  COMPILE_OPTIONS "-Wa,-I${template_folder};-Wa,-I${PROJECT_SOURCE_DIR}/include;-fno-lto")
add_dependencies(driver-library library_template)

# Symbols from the static layers stay hidden, the runtime's among them.
add_library(tilewright_compiler SHARED $<TARGET_OBJECTS:driver-compile>)
target_include_directories(tilewright_compiler INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>")
target_link_libraries(tilewright_compiler PRIVATE driver)
target_link_options(tilewright_compiler PRIVATE -Wl,--exclude-libs,ALL -Wl,--as-needed)
set_target_properties(tilewright_compiler PROPERTIES OUTPUT_NAME tilewright VERSION ${PROJECT_VERSION}
                                                     SOVERSION 0 LINKER_LANGUAGE C)
