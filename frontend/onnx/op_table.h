/* The supported ops, from ops.def. */
#ifndef FRONTEND_ONNX_OP_TABLE_H
#define FRONTEND_ONNX_OP_TABLE_H

#include "frontend/tensor/value.h"

enum { NEWEST_OPSET = 29, OP_MAX_FIXED_OUTPUTS = 4 };

typedef enum {
#define OP(kind, ...) kind,
#include "frontend/onnx/ops.def"
  KIND_COUNT
} op_kind;

typedef enum {
  TAKES_BOOL = 1 << 0,
  TAKES_INTEGER = 1 << 1,
  TAKES_FLOAT = 1 << 2,
  TAKES_NARROW = 1 << 3,
  TAKES_COMPOUND = 1 << 4, /* sequences and optionals */
  TAKES_NUMBER = TAKES_INTEGER | TAKES_FLOAT,
  TAKES_ANY = TAKES_BOOL | TAKES_NUMBER,
  TAKES_INTEGER_OR_NARROW = TAKES_INTEGER | TAKES_NARROW,
  TAKES_NUMBER_OR_NARROW = TAKES_NUMBER | TAKES_NARROW,
  TAKES_ANY_OR_NARROW = TAKES_ANY | TAKES_NARROW,
  TAKES_ANY_VALUE = TAKES_ANY_OR_NARROW | TAKES_COMPOUND
} type_class;

struct node;
/* Returns the node's first output, and sets any others. */
typedef value *op_importer(builder *t, struct node *n);

typedef struct op_entry {
  const char *domain, *name;
  int first_opset, max_inputs;
  type_class takes;
  op_importer *import;
} op_entry;

extern const op_entry onnx_op_table[KIND_COUNT];
/* KIND_COUNT where that version of the domain has no such op that is supported. */
op_kind onnx_find_op(const char *domain, const char *name, int64_t version);

#define OP(kind, domain, name, first_opset, max_inputs, takes, importer, limits)                             \
  op_importer import_##importer;
#include "frontend/onnx/ops.def"

#endif
