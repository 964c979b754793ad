# tw_layer(FOLDER [USES layer...] [EXCLUDE regex] [WITHOUT subfolder]) makes the sources under FOLDER a static
# library. The layer of frontend/onnx is called frontend-onnx. WITHOUT leaves out a subfolder, headers and all.
#
# Headers are included as "FOLDER/name.h", through a link that only the layer and its users can see, so a
# dependency that is not declared fails to compile.
function(tw_layer folder)
  cmake_parse_arguments(ARG "" "EXCLUDE;WITHOUT" "USES" ${ARGN})
  string(REPLACE "/" "-" name "${folder}")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.c")
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${ARG_EXCLUDE}")
  endif()
  set(visible "${PROJECT_BINARY_DIR}/layers/${name}")
  set(shown "${folder}")
  if(ARG_WITHOUT)
    list(FILTER sources EXCLUDE REGEX "/${folder}/${ARG_WITHOUT}/")
    string(APPEND visible "-without-${ARG_WITHOUT}")
    file(GLOB shown CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/${folder}/*")
    list(REMOVE_ITEM shown "${folder}/${ARG_WITHOUT}")
  endif()
  foreach(path ${shown})
    get_filename_component(parent "${visible}/${path}" DIRECTORY)
    file(MAKE_DIRECTORY "${parent}")
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${path}" "${visible}/${path}" SYMBOLIC)
  endforeach()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${visible}" "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(${name} PUBLIC ${ARG_USES})
endfunction()
