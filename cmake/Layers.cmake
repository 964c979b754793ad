# tw_layer(FOLDER [USES layer...] [EXCLUDE regex]) makes the sources under FOLDER a static library.
#
# Headers are included as "FOLDER/name.h", through a link that only the layer and its users can see, so a
# dependency that is not declared fails to compile.
function(tw_layer name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${name}/*.c")
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${ARG_EXCLUDE}")
  endif()
  set(visible "${PROJECT_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${visible}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${name}" "${visible}/${name}" SYMBOLIC)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC "${visible}" "${PROJECT_SOURCE_DIR}/include")
  target_link_libraries(${name} PUBLIC ${ARG_USES})
endfunction()
