/* The reader of tuning files. */
#include "driver/compile/tuning_file.h"
#include "fuzzer.h"

static void parse(void *argument) {
  const fuzz_input *input = argument;
  parse_tuning(input->pool, INPUT_PATH ".json", input->bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) { return try_reading(parse, data, size); }
