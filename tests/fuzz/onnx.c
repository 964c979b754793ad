/* The ONNX importer, from a file's bytes to verified IR. */
#include "frontend/onnx/import.h"
#include "fuzzer.h"
#include "midend/ir/verify.h"

static void import_model(void *argument) {
  const fuzz_input *input = argument;
  const ir_op *module = onnx_import(ir_context_create(input->pool), INPUT_PATH ".onnx", input->bytes, NULL);
  const ir_op *at_fault = NULL;
  const char *problem = ir_verify(module, &at_fault);
  if (problem) arena_fail(input->pool, TW_INTERNAL_ERROR, "the importer made invalid IR: %s", problem);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return try_reading(import_model, data, size); }
