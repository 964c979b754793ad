/* Runs any model's library, knowing nothing about it but its descriptor.
 *
 *   run_any LIBRARY.so [DIMENSION=SIZE]...
 *
 * Every input is all ones. A dimension that is not given is 1, or as near as its bounds allow. */
#include <cjson/cJSON.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/tensor.h>

enum { SHOWN_ELEMENTS = 6 };

typedef struct element_type {
  const char *name;
  int32_t dtype;
  size_t bytes;
  uint64_t one; /* as bits */
} element_type;

static const element_type types[] = {{"float32", TW_FLOAT32, 4, 0x3f800000},
                                     {"float64", TW_FLOAT64, 8, 0x3ff0000000000000},
                                     {"float16", TW_FLOAT16, 2, 0x3c00},
                                     {"bfloat16", TW_BFLOAT16, 2, 0x3f80},
                                     {"int8", TW_INT8, 1, 1},
                                     {"int16", TW_INT16, 2, 1},
                                     {"int32", TW_INT32, 4, 1},
                                     {"int64", TW_INT64, 8, 1},
                                     {"uint8", TW_UINT8, 1, 1},
                                     {"uint16", TW_UINT16, 2, 1},
                                     {"uint32", TW_UINT32, 4, 1},
                                     {"uint64", TW_UINT64, 8, 1},
                                     {"bool", TW_BOOL, 1, 1},
                                     {"float8_e4m3fn", TW_FLOAT8_E4M3FN, 1, 0x38},
                                     {"float8_e4m3fnuz", TW_FLOAT8_E4M3FNUZ, 1, 0x40},
                                     {"float8_e5m2", TW_FLOAT8_E5M2, 1, 0x3c},
                                     {"float8_e5m2fnuz", TW_FLOAT8_E5M2FNUZ, 1, 0x40},
                                     {"uint4", TW_UINT4, 1, 1},
                                     {"int4", TW_INT4, 1, 1},
                                     {"float4_e2m1fn", TW_FLOAT4_E2M1FN, 1, 0x2},
                                     {"float8_e8m0fnu", TW_FLOAT8_E8M0FNU, 1, 0x7f},
                                     {"uint2", TW_UINT2, 1, 1},
                                     {"int2", TW_INT2, 1, 1},
                                     {"float6_e2m3fn", TW_FLOAT6_E2M3FN, 1, 0x8},
                                     {"float6_e3m2fn", TW_FLOAT6_E3M2FN, 1, 0xc}};

static _Noreturn void fail(const char *message) {
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

static void *allocate(size_t count, size_t size) {
  void *block = calloc(count ? count : 1, size);
  if (!block) fail("out of memory");
  return block;
}

static const cJSON *member(const cJSON *object, const char *key) {
  return cJSON_GetObjectItemCaseSensitive(object, key);
}

static const element_type *type_of(const cJSON *tensor) {
  for (size_t i = 0; i < sizeof types / sizeof *types; i++)
    if (strcmp(types[i].name, member(tensor, "dtype")->valuestring) == 0) return &types[i];
  fail("a tensor has an unknown type");
}

static int64_t size_of_dimension(const cJSON *descriptor, const char *name, char *const *settings) {
  for (const size_t length = strlen(name); *settings; settings++)
    if (strncmp(*settings, name, length) == 0 && (*settings)[length] == '=')
      return strtoll(*settings + length + 1, NULL, 10);
  const cJSON *bounds = member(member(descriptor, "dims"), name);
  const int64_t min = (int64_t)member(bounds, "min")->valuedouble;
  return min > 0 || cJSON_GetNumberValue(member(bounds, "max")) == 0 ? min : 1;
}

static size_t count_elements(const tw_tensor *tensor) {
  size_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= (size_t)tensor->shape[axis];
  return count;
}

static tw_tensor make_input(const cJSON *descriptor, const cJSON *described, char *const *settings) {
  const element_type *type = type_of(described);
  tw_tensor input = {.dtype = type->dtype};
  const cJSON *size = NULL;
  cJSON_ArrayForEach (size, member(described, "shape"))
    input.shape[input.rank++] = cJSON_IsString(size)
                                    ? size_of_dimension(descriptor, size->valuestring, settings)
                                    : (int64_t)size->valuedouble;
  const size_t count = count_elements(&input);
  input.data = allocate(count, type->bytes);
  for (size_t i = 0; i < count; i++) memcpy((char *)input.data + i * type->bytes, &type->one, type->bytes);
  return input;
}

static void print_element(const element_type *type, const void *element) {
  uint64_t bits = 0;
  memcpy(&bits, element, type->bytes);
  switch (type->dtype) {
  case TW_FLOAT32: printf(" %g", *(const float *)element); break;
  case TW_FLOAT64: printf(" %g", *(const double *)element); break;
  case TW_INT32: printf(" %d", *(const int32_t *)element); break;
  case TW_INT64: printf(" %lld", (long long)*(const int64_t *)element); break;
  default: printf(" %#llx", (unsigned long long)bits);
  }
}

static void print_output(const cJSON *described, const tw_tensor *output) {
  const element_type *type = type_of(described);
  printf("%s: %s [", member(described, "name")->valuestring, type->name);
  for (int axis = 0; axis < output->rank; axis++)
    printf("%s%lld", axis ? ", " : "", (long long)output->shape[axis]);
  printf("]");
  const size_t count = count_elements(output);
  for (size_t i = 0; i < count && i < SHOWN_ELEMENTS; i++)
    print_element(type, (const char *)output->data + output->byte_offset + i * type->bytes);
  puts(count > SHOWN_ELEMENTS ? " ..." : "");
}

static void *find_function(void *library, const char *name) {
  void *function = dlsym(library, name);
  if (!function) fail(dlerror());
  return function;
}

int main(int count, char **arguments) {
  if (count < 2) fail("usage: run_any LIBRARY.so [DIMENSION=SIZE]...");
  void *library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  if (!library) fail(dlerror());
  int (*infer)(const tw_tensor *, size_t, tw_tensor *, size_t) = find_function(library, "model_infer");
  const char *(*describe)(void) = find_function(library, "model_descriptor");
  const char *(*last_error)(void) = find_function(library, "model_error");

  cJSON *descriptor = cJSON_Parse(describe());
  if (!descriptor) fail(last_error());
  const cJSON *described_inputs = member(descriptor, "inputs"),
              *described_outputs = member(descriptor, "outputs");
  const int input_count = cJSON_GetArraySize(described_inputs),
            output_count = cJSON_GetArraySize(described_outputs);
  tw_tensor *inputs = allocate((size_t)input_count, sizeof *inputs);
  tw_tensor *outputs =
      allocate((size_t)output_count, sizeof *outputs); /* zeroed: the library provides memory */
  for (int i = 0; i < input_count; i++)
    inputs[i] = make_input(descriptor, cJSON_GetArrayItem(described_inputs, i), arguments + 2);

  if (infer(inputs, (size_t)input_count, outputs, (size_t)output_count) != 0) fail(last_error());
  for (int i = 0; i < output_count; i++) print_output(cJSON_GetArrayItem(described_outputs, i), &outputs[i]);

  for (int i = 0; i < input_count; i++) free(inputs[i].data);
  free(inputs);
  free(outputs);
  cJSON_Delete(descriptor);
  dlclose(library);
  return EXIT_SUCCESS;
}
