# tw_embed(TARGET SYMBOL FILE...) gives TARGET `const unsigned char SYMBOL[]`: the files' bytes, then a NUL.
if(CMAKE_SCRIPT_MODE_FILE)
  set(bytes "")
  foreach(path ${FILES})
    file(READ "${path}" digits HEX)
    string(REGEX REPLACE "(..)" "0x\\1," digits "${digits}")
    string(APPEND bytes "${digits}\n")
  endforeach()
  file(WRITE "${OUTPUT}" "const unsigned char ${SYMBOL}[] = {${bytes}0};\n")
  return()
endif()

function(tw_embed target symbol)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND ${CMAKE_COMMAND} "-DFILES=${ARGN}" "-DSYMBOL=${symbol}" "-DOUTPUT=${output}" -P
            "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    DEPENDS ${ARGN} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    VERBATIM)
  target_sources(${target} PRIVATE "${output}")
endfunction()
