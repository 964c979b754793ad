/* The ONNX importer, from a file's bytes to verified IR. */
#include "frontend/onnx/import.h"
#include "fuzzer.h"

static void import_model(void *argument) {
  const fuzz_input *input = argument;
  check_imported(onnx_import(ir_context_create(input->pool), INPUT_PATH ".onnx", input->bytes, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return try_reading(import_model, data, size); }
