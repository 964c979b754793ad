/* The IR parser with its verifier, and the printer on whatever they accept. */
#include "fuzzer.h"
#include "midend/text/text_form.h"

static void parse_and_print(void *argument) {
  const fuzz_input *input = argument;
  text printed = {.pool = input->pool};
  ir_print(&printed, ir_parse(ir_context_create(input->pool), INPUT_PATH ".mlir", input->bytes), NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return try_reading(parse_and_print, data, size);
}
