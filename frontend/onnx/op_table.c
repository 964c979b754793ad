#include "frontend/onnx/op_table.h"

#include <limits.h>
#include <string.h>

enum { MANY = INT_MAX };

const op_entry onnx_op_table[KIND_COUNT] = {
#define OP(kind, domain, name, first_opset, max_inputs, takes, importer, limits)                             \
  {domain, name, first_opset, max_inputs, TAKES_##takes, import_##importer},
#include "frontend/onnx/ops.def"
};

op_kind onnx_find_op(const char *domain, const char *name, int64_t version) {
  for (const op_entry *op = onnx_op_table; op < onnx_op_table + KIND_COUNT; op++)
    if (strcmp(op->name, name) == 0 && strcmp(op->domain, domain) == 0 && op->first_opset <= version)
      return (op_kind)(op - onnx_op_table);
  return KIND_COUNT;
}
