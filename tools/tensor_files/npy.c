/* NumPy's .npy format: a magic string, a version, a Python dictionary as text, and the elements. */
#include "frontend/tensor/dtype.h"
#include "runtime/dtype.h"
#include "support/text.h"
#include "tools/tensor_files/tensor_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MAGIC_BYTES = 6, SHORT_PREFIX_BYTES = 10, LONG_PREFIX_BYTES = 12, HEADER_ALIGNMENT = 64 };

/* NumPy has no bfloat16 of its own, and saves the one from ml_dtypes as two opaque bytes. It saves
 * each narrow type as one, but for float8_e5m2, which becomes an "f1" that NumPy itself cannot read. */
static const char *const type_codes[] = {
    [TW_FLOAT32] = "f4", [TW_UINT8] = "u1",  [TW_INT8] = "i1",    [TW_UINT16] = "u2",  [TW_INT16] = "i2",
    [TW_INT32] = "i4",   [TW_INT64] = "i8",  [TW_BOOL] = "b1",    [TW_FLOAT16] = "f2", [TW_FLOAT64] = "f8",
    [TW_UINT32] = "u4",  [TW_UINT64] = "u8", [TW_BFLOAT16] = "V2"};

typedef struct header {
  arena *pool;
  const char *source, *dictionary;
} header;

bool is_npy(byte_span bytes) {
  return bytes.size >= MAGIC_BYTES && memcmp(bytes.data, "\x93NUMPY", MAGIC_BYTES) == 0;
}

static _Noreturn void fail_at(const header *h, const char *key) {
  arena_fail(h->pool, TW_BAD_INPUT, "%s: the .npy header has no valid '%s'", h->source, key);
}

static const char *value_of(const header *h, const char *key) {
  const char *at = strstr(h->dictionary, key);
  if (!at) fail_at(h, key);
  at += strlen(key);
  return at + strspn(at, "'\"") + strspn(at + strspn(at, "'\""), ": ");
}

/* Gives a tensor that has only its type. */
static tw_tensor read_dtype(const header *h, bool *out_is_big_endian) {
  const char *at = value_of(h, "descr");
  if (*at == '[') arena_fail(h->pool, TW_BAD_INPUT, "%s: an array of records is not a tensor", h->source);
  if (*at != '\'' && *at != '"') fail_at(h, "descr");
  const char *described = arena_string(h->pool, at + 1, strcspn(at + 1, "'\""));
  *out_is_big_endian = *described == '>';
  const char *code = described + strspn(described, "<>|=");
  if (strcmp(code, "V1") == 0) return (tw_tensor){.dtype = TW_UINT8, .flags = TENSOR_IS_UNTYPED};
  if (strcmp(code, "f1") == 0) return (tw_tensor){.dtype = TW_FLOAT8_E5M2};
  for (size_t dtype = 0; dtype < COUNT_OF(type_codes); dtype++)
    if (type_codes[dtype] && strcmp(type_codes[dtype], code) == 0)
      return (tw_tensor){.dtype = (int32_t)dtype};
  arena_fail(h->pool, TW_BAD_INPUT, "%s: its dtype '%.32s' is not a supported type of number", h->source,
             described);
}

static void read_shape(const header *h, tw_tensor *tensor) {
  const char *at = value_of(h, "shape");
  if (*at++ != '(') fail_at(h, "shape");
  for (at += strspn(at, " "); *at != ')'; at += strspn(at, "L, ")) {
    if (tensor->rank == TW_MAX_RANK)
      arena_fail(h->pool, TW_BAD_INPUT, "%s: its rank is over the limit of %d", h->source, TW_MAX_RANK);
    errno = 0;
    tensor->shape[tensor->rank++] = strtoll(at, NULL, 10);
    if (*at < '0' || *at > '9' || errno) fail_at(h, "shape");
    at += strspn(at, "0123456789");
  }
}

static void copy_elements(tw_tensor *tensor, const uint8_t *from, bool is_column_major, bool is_big_endian) {
  size_t count = tensor_element_count(tensor), width = tensor_dtype_bytes(tensor->dtype);
  if (!is_column_major && !is_big_endian) {
    memcpy(tensor->data, from, count * width);
    return;
  }
  uint8_t *to = tensor->data;
  for (size_t i = 0; i < count; i++) {
    size_t position = is_column_major ? 0 : i, rest = i;
    for (int axis = tensor->rank - 1; is_column_major && axis >= 0; axis--) {
      size_t size = (size_t)tensor->shape[axis];
      position = position * size + rest % size;
      rest /= size;
    }
    for (size_t byte = 0; byte < width; byte++)
      *to++ = from[position * width + (is_big_endian ? width - 1 - byte : byte)];
  }
}

tw_tensor npy_read(arena *pool, const char *source, byte_span bytes) {
  if (!is_npy(bytes)) arena_fail(pool, TW_BAD_INPUT, "%s: not a .npy file", source);
  int version = bytes.size > MAGIC_BYTES ? bytes.data[MAGIC_BYTES] : 1;
  if (version < 1 || version > 3)
    arena_fail(pool, TW_BAD_INPUT, "%s: version %d of the .npy format is not supported", source, version);
  size_t prefix = version == 1 ? SHORT_PREFIX_BYTES : LONG_PREFIX_BYTES, length = 0;
  if (bytes.size >= prefix) memcpy(&length, bytes.data + MAGIC_BYTES + 2, prefix - MAGIC_BYTES - 2);
  if (bytes.size < prefix + length) arena_fail(pool, TW_BAD_INPUT, "%s: truncated in its header", source);

  header h = {pool, source, arena_string(pool, (const char *)bytes.data + prefix, length)};
  bool is_big_endian = false;
  tw_tensor tensor = read_dtype(&h, &is_big_endian);
  read_shape(&h, &tensor);
  const char *order = value_of(&h, "fortran_order");
  if (strncmp(order, "True", 4) != 0 && strncmp(order, "False", 5) != 0) fail_at(&h, "fortran_order");
  size_t size = tensor_checked_size(pool, source, &tensor), available = bytes.size - prefix - length;
  if (available < size)
    arena_fail(pool, TW_BAD_INPUT, "%s: truncated: %s needs %zu bytes, but %zu follow the header", source,
               tensor_describe(pool, &tensor), size, available);
  uint8_t *data = tensor.data = arena_alloc(pool, size, 1);
  copy_elements(&tensor, bytes.data + prefix + length, *order == 'T', is_big_endian);
  for (size_t i = 0; tensor.dtype == TW_BOOL && i < size; i++) data[i] = data[i] != 0;
  return tensor;
}

byte_span npy_header(arena *pool, const tw_tensor *tensor) {
  text out = {.pool = pool};
  text_append(&out, "\x93NUMPY\x01\x00\x00\x00", SHORT_PREFIX_BYTES);
  text_format(&out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
              tensor_dtype_bytes(tensor->dtype) == 1 ? '|' : '<',
              dtype_is_narrow(tensor->dtype) ? "V1" : type_codes[tensor->dtype]);
  for (int i = 0; i < tensor->rank; i++) text_format(&out, "%" PRId64 ", ", tensor->shape[i]);
  text_add(&out, "), }");
  while ((out.length + 1) % HEADER_ALIGNMENT) text_add(&out, " ");
  text_add(&out, "\n");
  uint16_t length = (uint16_t)(out.length - SHORT_PREFIX_BYTES);
  memcpy(out.data + MAGIC_BYTES + 2, &length, sizeof length);
  return (byte_span){(const uint8_t *)out.data, out.length};
}

void npy_write(arena *pool, const char *path, const tw_tensor *tensor) {
  byte_span head = npy_header(pool, tensor), elements = tensor_bytes(tensor);
  file_writer *writer = file_begin(pool, path);
  file_append(writer, head.data, head.size);
  file_append(writer, elements.data, elements.size);
  file_commit(writer);
}
