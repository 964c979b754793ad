/* The IR parser with its verifier, then the printer and the lowering of MLIR's ops on whatever they accept.
 */
#include "driver/compile/model_source.h"
#include "driver/module/signature.h"
#include "fuzzer.h"
#include "midend/text/text_form.h"

static void parse_and_lower(void *argument) {
  const fuzz_input *input = argument;
  ir_op *module = ir_parse(ir_context_create(input->pool), INPUT_PATH ".mlir", input->bytes);
  text printed = {.pool = input->pool};
  ir_print(&printed, module, NULL);
  import_parsed_mlir(module, INPUT_PATH ".mlir", &(tw_compile_options){0});
  read_signature(ir_entry_function(module));
  check_imported(module);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return try_reading(parse_and_lower, data, size);
}
