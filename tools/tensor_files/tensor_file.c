#include "tools/tensor_files/tensor_file.h"

#include "frontend/onnx/model_proto.h"
#include "frontend/onnx/protobuf.h"
#include "support/path.h"

static named_tensor read_proto(arena *pool, const char *path, byte_span bytes) {
  host_tensor proto = onnx_read_tensor(pool, path, bytes, NULL);
  named_tensor read = {proto.name ? proto.name : "", {.dtype = (int32_t)proto.dtype, .rank = proto.rank}};
  memcpy(read.tensor.shape, proto.dims, (size_t)proto.rank * sizeof *proto.dims);
  read.tensor.data = arena_copy(pool, proto.data.data, proto.data.size);
  return read;
}

tensor_list parse_tensor_file(arena *pool, const char *path, byte_span bytes) {
  if (is_npz(bytes)) return npz_read(pool, path, bytes);
  if (!bytes.size) arena_fail(pool, TW_BAD_INPUT, "%s: the file is empty", path);
  if (!is_npy(bytes) && !has_extension(path, ".pb"))
    arena_fail(pool, TW_BAD_INPUT, "%s: not a .npy, .npz or ONNX .pb tensor file", path);
  tensor_list tensors = {0};
  VEC_PUSH(pool, &tensors,
           is_npy(bytes) ? (named_tensor){"", npy_read(pool, path, bytes)} : read_proto(pool, path, bytes));
  return tensors;
}

tensor_list read_tensor_file(arena *pool, const char *path) {
  return parse_tensor_file(pool, path, file_map(pool, path));
}

tw_tensor read_one_tensor(arena *pool, const char *path, const char *name) {
  tensor_list tensors = read_tensor_file(pool, path);
  VEC_FOR_EACH (each, &tensors)
    if (tensors.count == 1 || strcmp(each->name, name) == 0) return each->tensor;
  arena_fail(pool, TW_BAD_INPUT, "%s: none of its %zu arrays is named '%s'", path, tensors.count, name);
}

/* The two messages number their fields alike. */
static void read_held_tensors(proto_reader in, const char *path, bool is_optional, port_value *value) {
  enum { TENSOR = 3, SEQUENCE = 5 };
  if (!is_optional) value->form = GIVEN_LIST;
  while (proto_next(&in)) {
    if (in.field == TENSOR && in.wire == WIRE_BYTES) {
      VEC_PUSH(in.pool, &value->items, read_proto(in.pool, path, proto_bytes(&in)));
      if (is_optional) value->form = GIVEN_TENSOR;
    } else if (in.field == SEQUENCE && is_optional) {
      read_held_tensors(proto_enter(&in), path, false, value);
    } else if (in.field >= TENSOR) {
      arena_fail(in.pool, TW_BAD_INPUT, "%s: not an ONNX %s of tensors", path,
                 is_optional ? "OptionalProto" : "SequenceProto");
    }
  }
}

port_value read_port_value(arena *pool, const char *path, const port *p) {
  port_value value = {.form = GIVEN_NOTHING};
  if (has_extension(path, ".pb") && !port_is_tensor(p)) {
    read_held_tensors((proto_reader){.pool = pool, .rest = file_map(pool, path)}, path, p->is_optional,
                      &value);
    return value;
  }
  if (p->is_sequence) return (port_value){GIVEN_LIST, read_tensor_file(pool, path)};
  value.form = GIVEN_TENSOR;
  VEC_PUSH(pool, &value.items, (named_tensor){"", read_one_tensor(pool, path, p->tensors->name)});
  return value;
}

tw_tensor read_constant(arena *pool, const char *path, const char *name, const char *model_path) {
  tw_tensor tensor = read_one_tensor(pool, path, name);
  if (!(tensor.flags & TENSOR_IS_UNTYPED)) return tensor;
  const onnx_interface declared = has_extension(model_path, ".mlir")
                                      ? (onnx_interface){0}
                                      : onnx_read_interface(pool, file_map(pool, model_path));
  VEC_FOR_EACH (input, &declared.inputs)
    if (strcmp(input->name, name) == 0) tensor_settle_type(pool, path, &tensor, (int32_t)input->dtype);
  if (tensor.flags & TENSOR_IS_UNTYPED)
    arena_fail(pool, TW_BAD_INPUT,
               "%s holds bytes of no stated type (V1), and the model has no narrow input '%s'", path, name);
  return tensor;
}
