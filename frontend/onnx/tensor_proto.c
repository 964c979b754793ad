#include "frontend/onnx/tensor_proto.h"

#include "frontend/onnx/protobuf.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
  FIELD_DIMS = 1,
  FIELD_DATA_TYPE = 2,
  FIELD_FLOAT_DATA = 4,
  FIELD_INT32_DATA = 5,
  FIELD_INT64_DATA = 7,
  FIELD_NAME = 8,
  FIELD_RAW_DATA = 9,
  FIELD_DOUBLE_DATA = 10,
  FIELD_UINT64_DATA = 11,
  FIELD_EXTERNAL_DATA = 13,
  FIELD_DATA_LOCATION = 14
};

enum { FIELD_SPARSE_VALUES = 1, FIELD_SPARSE_INDICES = 2, FIELD_SPARSE_DIMS = 3 };

static unsigned typed_field_of(data_type dtype) {
  if (dtype == DTYPE_F32 || dtype == DTYPE_F64)
    return dtype == DTYPE_F32 ? FIELD_FLOAT_DATA : FIELD_DOUBLE_DATA;
  if (dtype == DTYPE_U32 || dtype == DTYPE_U64) return FIELD_UINT64_DATA;
  return dtype == DTYPE_I64 ? FIELD_INT64_DATA : FIELD_INT32_DATA;
}

typedef struct tensor_reader {
  arena *pool;
  const char *path;
  byte_span message;
  hash_map *mapped_files;
  host_tensor tensor;
  bool is_external;
  const char *location, *offset, *length;
} tensor_reader;

static void read_external_entry(tensor_reader *reader, proto_reader in) {
  const char *key = "", *setting = "";
  while (proto_next(&in)) {
    if (in.field == 1) key = proto_string(&in);
    if (in.field == 2) setting = proto_string(&in);
  }
  if (strcmp(key, "location") == 0) reader->location = setting;
  if (strcmp(key, "offset") == 0) reader->offset = setting;
  if (strcmp(key, "length") == 0) reader->length = setting;
}

static void read_dims(proto_reader *in, host_tensor *tensor) {
  for (uint64_t size = 0; proto_next_number(in, WIRE_VARINT, &size);) {
    if (tensor->rank == MAX_RANK)
      arena_fail(in->pool, TW_UNSUPPORTED, "its rank is over the limit of %d", MAX_RANK);
    tensor->dims[tensor->rank++] = (int64_t)size;
  }
}

static void read_header(tensor_reader *reader) {
  host_tensor *tensor = &reader->tensor;
  int64_t dtype = 0;
  for (proto_reader in = {.pool = reader->pool, .rest = reader->message}; proto_next(&in);) {
    if (in.field == FIELD_DIMS) read_dims(&in, tensor);
    if (in.field == FIELD_DATA_TYPE) dtype = proto_int(&in);
    if (in.field == FIELD_NAME) tensor->name = proto_string(&in);
    if (in.field == FIELD_RAW_DATA) tensor->data = proto_bytes(&in);
    if (in.field == FIELD_EXTERNAL_DATA) read_external_entry(reader, proto_enter(&in));
    if (in.field == FIELD_DATA_LOCATION) reader->is_external = proto_int(&in) == 1;
  }
  if (!dtype_bits(dtype))
    arena_fail(reader->pool, dtype ? TW_UNSUPPORTED : TW_BAD_INPUT, "the element type %s is not supported",
               dtype_name(dtype));
  tensor->dtype = (data_type)dtype;
}

static size_t size_in_bytes(const tensor_reader *reader) {
  int64_t bytes = dtype_bytes(reader->tensor.dtype);
  for (int i = 0; i < reader->tensor.rank; i++)
    if (reader->tensor.dims[i] < 0 || __builtin_mul_overflow(bytes, reader->tensor.dims[i], &bytes))
      arena_fail(reader->pool, TW_BAD_INPUT, "its size is negative or overflows 64 bits");
  return (size_t)bytes;
}

static bool leaves_folder(const char *location) {
  for (const char *part = location; *part; part += strspn(part, "/")) {
    size_t length = strcspn(part, "/");
    if (length == 2 && part[0] == '.' && part[1] == '.') return true;
    part += length;
  }
  return location[0] == '/';
}

static size_t parse_size(arena *pool, const char *digits, size_t if_absent) {
  if (!digits) return if_absent;
  char *end = NULL;
  errno = 0;
  long long size = strtoll(digits, &end, 10);
  if (errno || end == digits || *end || size < 0)
    arena_fail(pool, TW_BAD_INPUT, "'%s' is not an offset or a length of external data", digits);
  return (size_t)size;
}

static byte_span map_beside_model(tensor_reader *reader) {
  arena *pool = reader->pool;
  if (!reader->location) arena_fail(pool, TW_BAD_INPUT, "its external data has no location");
  const byte_spans *lent = file_lent(pool);
  if (lent && parse_size(pool, reader->location, 0) < lent->count)
    return lent->items[parse_size(pool, reader->location, 0)];
  if (leaves_folder(reader->location))
    arena_fail(pool, TW_BAD_INPUT, "its external data '%s' is outside the model's folder", reader->location);
  const byte_span *known = map_get_string(reader->mapped_files, reader->location);
  if (known) return *known;
  if (!file_has_folder(pool, reader->path))
    arena_fail(pool, TW_BAD_INPUT,
               "its data is in the file '%s', but a model in memory has no folder; give the model's path, or "
               "in Python the session's entry session.model_external_initializers_file_folder_path",
               reader->location);
  const char *path = arena_format(pool, "%s/%s", file_folder(pool, reader->path), reader->location);
  byte_span file = file_map_within(pool, path, reader->path);
  static const char pointer[] = "version https://git-lfs";
  if (file.size >= strlen(pointer) && memcmp(file.data, pointer, strlen(pointer)) == 0)
    arena_fail(pool, TW_BAD_INPUT, "its external data '%s' is a Git LFS pointer; run 'git lfs pull'",
               reader->location);
  map_put_string(reader->mapped_files, reader->location, arena_copy(pool, &file, sizeof file));
  return file;
}

static byte_span read_external_data(tensor_reader *reader, size_t size) {
  byte_span file = map_beside_model(reader);
  size_t offset = parse_size(reader->pool, reader->offset, 0);
  size_t length = parse_size(reader->pool, reader->length, size);
  if (offset > file.size || length > file.size - offset)
    arena_fail(reader->pool, TW_BAD_INPUT, "'%s' is truncated: it has %zu bytes, and the tensor ends at %zu",
               reader->location, file.size, offset + length);
  return (byte_span){file.data + offset, length};
}

/* Returns the size of the elements, and stores them unless `out_data` is NULL. */
static size_t unpack_typed_field(const tensor_reader *reader, uint8_t *out_data) {
  unsigned field = typed_field_of(reader->tensor.dtype);
  wire_type wire = field == FIELD_FLOAT_DATA    ? WIRE_FIXED32
                   : field == FIELD_DOUBLE_DATA ? WIRE_FIXED64
                                                : WIRE_VARINT;
  size_t size = 0, width = (size_t)dtype_bytes(reader->tensor.dtype);
  for (proto_reader in = {.pool = reader->pool, .rest = reader->message}; proto_next(&in);)
    for (uint64_t bits = 0; in.field == field && proto_next_number(&in, wire, &bits); size += width)
      if (out_data) memcpy(out_data + size, &bits, width);
  return size;
}

static byte_span read_typed_field(const tensor_reader *reader) {
  uint8_t *data = arena_alloc(reader->pool, unpack_typed_field(reader, NULL), 1);
  return (byte_span){data, unpack_typed_field(reader, data)};
}

/* Kernels expect a true to be 1. */
static byte_span normalize_booleans(arena *pool, byte_span data) {
  size_t at = 0;
  while (at < data.size && data.data[at] <= 1) at++;
  if (at == data.size) return data;
  uint8_t *copy = arena_copy(pool, data.data, data.size);
  for (; at < data.size; at++) copy[at] = copy[at] != 0;
  return (byte_span){copy, data.size};
}

static void read_tensor(void *state) {
  tensor_reader *reader = state;
  host_tensor *tensor = &reader->tensor;
  read_header(reader);
  size_t unpacked_size = size_in_bytes(reader), bits = (size_t)dtype_bits(tensor->dtype);
  if (bits == 6 && !reader->is_external && !tensor->data.size) bits = 8; /* only raw data packs these */
  size_t size = bits < 8 ? unpacked_size / 8 * bits + (unpacked_size % 8 * bits + 7) / 8 : unpacked_size;
  if (reader->is_external)
    tensor->data = read_external_data(reader, size);
  else if (!tensor->data.size)
    tensor->data = read_typed_field(reader);
  if (tensor->data.size != size)
    arena_fail(reader->pool, TW_BAD_INPUT, "it has %zu bytes of data, and its shape needs %zu",
               tensor->data.size, size);
  if (tensor->dtype == DTYPE_BOOL) tensor->data = normalize_booleans(reader->pool, tensor->data);
  if (bits >= 8) return;
  uint8_t *bytes = arena_alloc(reader->pool, unpacked_size, 1);
  unpack_elements(tensor->dtype, tensor->data.data, unpacked_size, bytes);
  tensor->data = (byte_span){bytes, unpacked_size};
}

/* Of element `i`. Indices are either that, or a row of coordinates. Negative where it is outside. */
static int64_t dense_position(const host_tensor *dense, const host_tensor *indices, int64_t i) {
  int64_t position = 0, width = indices->rank == 2 ? dense->rank : 1;
  for (int64_t axis = 0, index = 0; axis < width; axis++) {
    memcpy(&index, indices->data.data + (size_t)(i * width + axis) * sizeof index, sizeof index);
    if (indices->rank == 1) return index;
    if (index < 0 || index >= dense->dims[axis]) return -1;
    position = position * dense->dims[axis] + index;
  }
  return position;
}

static void read_sparse_tensor(void *state) {
  tensor_reader *reader = state;
  host_tensor *dense = &reader->tensor, values = {.name = ""},
              indices = {"", DTYPE_I64, 1, {0}, {reader->message.data, 0}};
  for (proto_reader in = {.pool = reader->pool, .rest = reader->message}; proto_next(&in);) {
    if (in.field == FIELD_SPARSE_VALUES || in.field == FIELD_SPARSE_INDICES)
      *(in.field == FIELD_SPARSE_VALUES ? &values : &indices) =
          onnx_read_tensor(reader->pool, reader->path, proto_bytes(&in), reader->mapped_files);
    if (in.field == FIELD_SPARSE_DIMS) read_dims(&in, dense);
  }
  dense->name = values.name;
  dense->dtype = values.dtype;
  if (values.rank != 1 || indices.dtype != DTYPE_I64 || indices.dims[0] != values.dims[0] ||
      (indices.rank != 1 && (indices.rank != 2 || indices.dims[1] != dense->rank)))
    arena_fail(reader->pool, TW_BAD_INPUT, "its sparse values and indices do not go together");
  size_t size = size_in_bytes(reader), width = (size_t)dtype_bytes(dense->dtype);
  uint8_t *data = arena_alloc(reader->pool, size, 1);
  for (int64_t i = 0; i < values.dims[0]; i++) {
    size_t position = (size_t)dense_position(dense, &indices, i);
    if (position >= size || position * width >= size)
      arena_fail(reader->pool, TW_BAD_INPUT, "a sparse index is out of range");
    memcpy(data + position * width, values.data.data + (size_t)i * width, width);
  }
  dense->data = (byte_span){data, size};
}

static host_tensor read_with(void (*read)(void *), arena *pool, const char *path, byte_span message,
                             hash_map *mapped_files) {
  hash_map own_files = {.pool = pool};
  tensor_reader reader = {.pool = pool,
                          .path = path,
                          .message = message,
                          .mapped_files = mapped_files ? mapped_files : &own_files,
                          .tensor.name = ""};
  tw_error error;
  if (arena_try(pool, read, &reader, &error))
    arena_fail(pool, error.status, "%s: tensor '%s': %s", path, reader.tensor.name, error.message);
  return reader.tensor;
}

host_tensor onnx_read_tensor(arena *pool, const char *path, byte_span message, hash_map *mapped_files) {
  return read_with(read_tensor, pool, path, message, mapped_files);
}

const char *onnx_external_location(arena *pool, byte_span message) {
  tensor_reader reader = {.pool = pool};
  for (proto_reader in = {.pool = pool, .rest = message}; proto_next(&in);)
    if (in.field == FIELD_EXTERNAL_DATA) read_external_entry(&reader, proto_enter(&in));
  return reader.location;
}

host_tensor onnx_read_sparse_tensor(arena *pool, const char *path, byte_span message,
                                    hash_map *mapped_files) {
  return read_with(read_sparse_tensor, pool, path, message, mapped_files);
}
