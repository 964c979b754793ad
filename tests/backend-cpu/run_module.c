/* Runs a module with nothing but the runtime, which makes it easy to cross-compile.
 *
 *   run_module MODULE.twm OUTPUT_COUNT < inputs > outputs
 *
 * A tensor travels as its type, its rank and its dimensions, all int64, and then its elements. */
#include <stdio.h>
#include <stdlib.h>
#include <tilewright/runtime.h>

enum { MAX_TENSORS = 64 };

static void require(int condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

static size_t count_bytes(const tw_tensor *tensor) {
  const int is_byte = tensor->dtype == TW_INT8 || tensor->dtype == TW_UINT8;
  require(is_byte || tensor->dtype == TW_FLOAT32 || tensor->dtype == TW_INT32, "a tensor is of another type");
  size_t count = is_byte ? 1 : 4;
  for (int i = 0; i < tensor->rank; i++) count *= (size_t)tensor->shape[i];
  return count;
}

static int read_tensor(tw_tensor *out_tensor) {
  int64_t dtype, rank;
  if (fread(&dtype, sizeof dtype, 1, stdin) != 1 || fread(&rank, sizeof rank, 1, stdin) != 1) return 0;
  *out_tensor = (tw_tensor){.dtype = (int32_t)dtype, .rank = (int32_t)rank};
  require(rank <= TW_MAX_RANK && fread(out_tensor->shape, sizeof rank, (size_t)rank, stdin) == (size_t)rank,
          "bad shape");
  size_t count = count_bytes(out_tensor);
  out_tensor->data = malloc(count + 1);
  require(out_tensor->data && fread(out_tensor->data, 1, count, stdin) == count, "bad elements");
  return 1;
}

static void write_tensor(const tw_tensor *tensor) {
  const int64_t dtype = tensor->dtype, rank = tensor->rank;
  fwrite(&dtype, sizeof dtype, 1, stdout);
  fwrite(&rank, sizeof rank, 1, stdout);
  fwrite(tensor->shape, sizeof rank, (size_t)rank, stdout);
  fwrite((const char *)tensor->data + tensor->byte_offset, 1, count_bytes(tensor), stdout);
}

int main(int count, char **arguments) {
  require(count == 3, "usage: run_module MODULE.twm OUTPUT_COUNT");
  tw_tensor inputs[MAX_TENSORS], outputs[MAX_TENSORS] = {0};
  size_t input_count = 0, output_count = strtoul(arguments[2], NULL, 10);
  require(output_count <= MAX_TENSORS, "too many outputs");
  while (input_count < MAX_TENSORS && read_tensor(&inputs[input_count])) input_count++;

  tw_error error;
  tw_module *module;
  tw_session *session;
  tw_session_options options = {.size = sizeof options, .device = "cpu", .threads = 2};
  require(tw_module_open(arguments[1], &module, &error) == TW_OK, error.message);
  require(tw_session_create(module, &options, &session, &error) == TW_OK, error.message);
  tw_status status = tw_session_run(session, inputs, input_count, outputs, output_count);
  require(status == TW_OK, tw_session_error(session));
  for (size_t i = 0; i < output_count; i++) write_tensor(&outputs[i]);

  tw_session_close(session);
  tw_module_close(module);
  for (size_t i = 0; i < input_count; i++) free(inputs[i].data);
  return EXIT_SUCCESS;
}
