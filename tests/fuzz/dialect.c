/* The reader of StableHLO and TOSA with their importers, and then the conversion to linalg. */
#include "driver/compile/model_source.h"
#include "fuzzer.h"
#include "midend/pass_manager.h"

static void import_and_convert(void *argument) {
  const fuzz_input *input = argument;
  ir_op *module = import_dialect(ir_context_create(input->pool), INPUT_PATH ".mlir", input->bytes,
                                 &(tw_compile_options){0});
  if (!module) return;
  check_imported(module);
  pass_manager manager = {0};
  prepare_passes(input->pool, &manager);
  run_pass(&manager, find_known_pass(&manager, "convert-tosa-to-linalg"), module);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return try_reading(import_and_convert, data, size);
}
