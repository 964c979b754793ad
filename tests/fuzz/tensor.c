/* The readers of .npy, .npz and .pb files. The first two are known by their bytes. */
#include "fuzzer.h"
#include "tools/tensor_files/tensor_file.h"

static void read_every_element(void *argument) {
  const fuzz_input *input = argument;
  tensor_list tensors = parse_tensor_file(input->pool, INPUT_PATH ".pb", input->bytes);
  VEC_FOR_EACH (each, &tensors) {
    const byte_span bytes = tensor_bytes(&each->tensor);
    touch(bytes.data, bytes.size);
    if (bytes.size) tensor_element(&each->tensor, 0); /* which must be aligned */
    arena_format(input->pool, "%s: %s", each->name, tensor_describe(input->pool, &each->tensor));
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  return try_reading(read_every_element, data, size);
}
