# `cmake --install` gives a tree that can be moved: nothing in it names the prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_library(tilewright_plugin INTERFACE)
set_target_properties(tilewright_plugin PROPERTIES EXPORT_NAME plugin)
set_target_properties(tilewright_rt PROPERTIES EXPORT_NAME runtime)
set(libraries tilewright_rt)
set(headers runtime session_options status tensor)
if(TW_COMPILER)
  set_target_properties(tilewright_compiler PROPERTIES EXPORT_NAME compiler)
  list(APPEND libraries tilewright_compiler tilewright_plugin)
  list(APPEND headers compiler plugin)
  install(TARGETS tilewright EXPORT Tilewright)
  install(TARGETS tilewright_ep LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
install(TARGETS ${libraries} EXPORT Tilewright INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
foreach(header ${headers})
  install(FILES "include/tilewright/${header}.h" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/tilewright")
endforeach()

# The compiler looks for its helper in libexec by that name, relative to itself.
if(TARGET tilewright-codegen)
  install(TARGETS tilewright-codegen DESTINATION libexec)
endif()

set(package "${CMAKE_INSTALL_LIBDIR}/cmake/Tilewright")
install(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightConfig.cmake DESTINATION "${package}")
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/TilewrightConfigVersion.cmake" DESTINATION "${package}")

function(install_pkg_config name library description)
  file(RELATIVE_PATH libdir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  file(RELATIVE_PATH includedir "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  file(RELATIVE_PATH to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
  string(REGEX REPLACE "/$" "" to_prefix "${to_prefix}")
  configure_file(cmake/library.pc.in "${name}.pc" @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

install_pkg_config(tilewright-runtime tilewright_rt "Runs models that Tilewright has compiled")
if(TW_COMPILER)
  install_pkg_config(tilewright tilewright "Compiles ONNX and MLIR models ahead of time")
endif()

if(TW_COMPILER)
  install(DIRECTORY licenses DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/tilewright")
endif()

# The page comes from the command's help, so the command must be able to run here.
if(TW_COMPILER AND NOT CMAKE_CROSSCOMPILING)
  add_custom_command(OUTPUT tilewright.1 DEPENDS tilewright cmake/ManPage.cmake VERBATIM
                     COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:tilewright>" -DVERSION=${PROJECT_VERSION}
                             -DPAGE=tilewright.1 -P "${PROJECT_SOURCE_DIR}/cmake/ManPage.cmake")
  add_custom_target(man_page ALL DEPENDS tilewright.1)
  install(FILES "${PROJECT_BINARY_DIR}/tilewright.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
endif()

include(cmake/Package.cmake)
