/* How each of these ops is written: by a format of midend/text/syntax.h, or in a form with its own reader. */
#include "midend/mlir/text/readers.h"
#include "midend/text/syntax.h"

#include <string.h>

static const op_syntax formats[OP_COUNT] = {
    [OP_ALLOCA] = {.format = "($*)$a : $r"},
    [OP_TENSOR_CAST] = {.format = " $v$a : $0 to $r"},
    [OP_MEMREF_CAST] = {.format = " $v$a : $0 to $r"},
    [OP_TENSOR_DIM] = {"$a $v, $v : $0", RESULT_INDEX, KEY_NONE},
    [OP_MEMREF_DIM] = {"$a $v, $v : $0", RESULT_INDEX, KEY_NONE},
    [OP_LINALG_INDEX] = {" $d$a : $r", RESULT_WRITTEN, KEY_DIM},
    [OP_DEALLOC] = {.format = " $v$a : $0"},
    [OP_TO_TENSOR] = {" $v$a : $0", RESULT_TENSOR, KEY_NONE},
    [OP_TO_MEMREF] = {.format = " $v$a : $r"},
};

static op_reader *const readers[OP_COUNT] = {[OP_GENERIC] = read_linalg,
                                             [OP_AFFINE_FOR] = read_affine_for,
                                             [OP_AFFINE_APPLY] = read_affine_apply,
                                             [OP_AFFINE_MIN] = read_affine_apply,
                                             [OP_AFFINE_MAX] = read_affine_apply,
                                             [OP_AFFINE_LOAD] = read_affine_access,
                                             [OP_AFFINE_STORE] = read_affine_access,
                                             [OP_WHILE] = read_while,
                                             [OP_CONDITION] = read_condition,
                                             [OP_CALL] = read_call,
                                             [OP_EXTRACT_SLICE] = read_slice,
                                             [OP_INSERT_SLICE] = read_slice,
                                             [OP_SUBVIEW] = read_slice,
                                             [OP_REINTERPRET] = read_slice,
                                             [OP_PAD] = read_pad,
                                             [OP_TENSOR_EXPAND] = read_reshape,
                                             [OP_TENSOR_COLLAPSE] = read_reshape,
                                             [OP_MEMREF_EXPAND] = read_reshape,
                                             [OP_MEMREF_COLLAPSE] = read_reshape,
                                             [OP_ALLOC_TENSOR] = read_alloc_tensor,
                                             [OP_MATERIALIZE] = read_materialize};

const op_syntax *upstream_syntax(ir_opcode opcode) { return &formats[opcode]; }

const ir_key *upstream_flags(ir_opcode opcode) {
  static const ir_key of_tensor[] = {KEY_RESTRICT, KEY_WRITABLE, KEY_NONE},
                      of_memref[] = {KEY_READ_ONLY, KEY_NONE}, of_pad[] = {KEY_NOFOLD, KEY_NONE};
  if (opcode == OP_TO_TENSOR || opcode == OP_MATERIALIZE) return of_tensor;
  return opcode == OP_TO_MEMREF ? of_memref : opcode == OP_PAD ? of_pad : of_pad + 1;
}

void upstream_name_ops(parser *p) {
  for (const char *const *name = named_linalg_ops; *name; name++) name_op(p, *name, OP_GENERIC);
  name_op(p, "call", OP_CALL);
  name_op(p, "linalg.init_tensor", OP_EMPTY);
  name_op(p, "bufferization.to_buffer", OP_TO_MEMREF);
  name_op(p, "memref.get_global", OP_TO_MEMREF);
}

bool upstream_read_op(parser *p, ir_op *op, const char *name, bool is_quoted) {
  if (op->opcode == OP_TO_MEMREF && strcmp(name, "memref.get_global") == 0) {
    read_get_global(p, op, is_quoted);
    return true;
  }
  op_reader *read = is_quoted ? NULL : readers[op->opcode];
  if (op->opcode == OP_EMPTY && !is_quoted && strcmp(name, ir_op_name(op)) != 0) read = read_init_tensor;
  if (op->opcode == OP_GENERIC && strcmp(name, ir_op_name(op)) != 0) {
    ir_set_string(op, KEY_NAME, name);
    if (is_quoted) read = read_quoted_linalg;
  }
  if (read) read(p, op);
  return read;
}

/* A linalg op's strides may be written as a tensor or as a vector. */
static const ir_attr *parse_vector_as_tensor(parser *p) {
  scanner start = p->in;
  const ir_type *type = parse_constant_type(p);
  scanner end = p->in;
  p->in = start;
  if (type->kind == TYPE_VECTOR)
    type = ir_tensor_type(p->context, type->element, (const expr *[]){ir_int(p->context, type->lanes)}, 1);
  if (!ir_type_is_shaped(type)) scan_fail(&p->in, start.at, "expected a tensor or a vector");
  const ir_attr *value = parse_bracketed_constant(p, type);
  p->in = end;
  return value;
}

const ir_attr *upstream_read_attr(parser *p, const ir_op *op, ir_key key) {
  if (op->opcode == OP_GENERIC && strncmp(p->in.at, "dense<", strlen("dense<")) == 0)
    return parse_vector_as_tensor(p);
  for (const ir_key *each = affine_map_keys(op->opcode); *each; each++) {
    if (*each != key) continue;
    const affine_map map = parse_affine_map(p);
    return attr_affine_map(p->context, &map);
  }
  return NULL;
}
