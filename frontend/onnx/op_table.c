#include "frontend/onnx/op_table.h"

#include <limits.h>
#include <string.h>

enum { MANY = INT_MAX };

const op_entry onnx_op_table[KIND_COUNT] = {
#define ONNX_OP(name, first_opset, max_inputs, takes, importer, limits)                                      \
  {#name, first_opset, max_inputs, TAKES_##takes, import_##importer},
#include "frontend/onnx/ops.def"
#undef ONNX_OP
};

op_kind onnx_find_op(const char *name) {
  int kind = 0;
  while (kind < KIND_COUNT && strcmp(onnx_op_table[kind].name, name) != 0) kind++;
  return (op_kind)kind;
}
