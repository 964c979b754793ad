/* The supported ops of the ai.onnx domain, from ops.def. */
#ifndef FRONTEND_ONNX_OP_TABLE_H
#define FRONTEND_ONNX_OP_TABLE_H

#include "frontend/onnx/tensor_proto.h"

enum { NEWEST_OPSET = 29, OP_MAX_FIXED_OUTPUTS = 4 };

typedef enum {
#define ONNX_OP(name, ...) KIND_##name,
#include "frontend/onnx/ops.def"
#undef ONNX_OP
  KIND_COUNT
} op_kind;

typedef enum {
  TAKES_BOOL = 1 << 0,
  TAKES_INTEGER = 1 << 1,
  TAKES_FLOAT = 1 << 2,
  TAKES_NUMBER = TAKES_INTEGER | TAKES_FLOAT,
  TAKES_ANY = TAKES_BOOL | TAKES_NUMBER
} type_class;

struct node;
/* Sets the node's outputs. */
typedef void op_importer(struct node *n);

typedef struct op_entry {
  const char *name;
  int first_opset, max_inputs;
  type_class takes;
  op_importer *import;
} op_entry;

extern const op_entry onnx_op_table[KIND_COUNT];
/* KIND_COUNT for an unknown name. */
op_kind onnx_find_op(const char *name);

#define ONNX_OP(name, first_opset, max_inputs, takes, importer, limits) op_importer import_##importer;
#include "frontend/onnx/ops.def"
#undef ONNX_OP

#endif
