# tw_layer(FOLDER [USES layer...] [EXCLUDE regex]) makes the sources under FOLDER a static library. The layer of
# frontend/onnx is called frontend-onnx.
#
# Headers are included as "FOLDER/name.h", through a link that only the layer and its users can see, so a
# dependency that is not declared fails to compile.
function(tw_layer folder)
  cmake_parse_arguments(ARG "" "EXCLUDE" "USES" ${ARGN})
  string(REPLACE "/" "-" name "${folder}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.c")
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${ARG_EXCLUDE}")
  endif()
  set(visible "${PROJECT_BINARY_DIR}/layers/${name}")
  get_filename_component(parent "${visible}/${folder}" DIRECTORY)
  file(MAKE_DIRECTORY "${parent}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${visible}/${folder}" SYMBOLIC)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${visible}" "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(${name} PUBLIC ${ARG_USES})
endfunction()
