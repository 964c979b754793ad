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
