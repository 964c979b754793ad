# lit runs each .mlir file below this folder.
find_program(TW_LIT lit DOC "LLVM's test runner")
find_program(TW_FILECHECK NAMES FileCheck-19 FileCheck HINTS /usr/lib/llvm-19/bin)
if(TW_LIT AND TW_FILECHECK)
  add_test(NAME lit COMMAND "${TW_LIT}" --succinct --verbose "--param=build=${PROJECT_BINARY_DIR}"
                            "--param=filecheck=${TW_FILECHECK}" "${CMAKE_CURRENT_SOURCE_DIR}")
else()
  add_test(NAME lit COMMAND "${CMAKE_COMMAND}" -E echo "skipped: lit or FileCheck is not installed")
  set_tests_properties(lit PROPERTIES SKIP_REGULAR_EXPRESSION "skipped")
endif()
