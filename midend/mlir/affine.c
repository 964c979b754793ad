#include "midend/mlir/affine.h"

#include "midend/ir/index.h"
#include "midend/ir/verify.h"

enum { FIELD_DIMENSIONS, FIELD_VARIABLES, FIELD_RESULTS, FIELD_COUNT };

const ir_key *affine_map_keys(ir_opcode opcode) {
  static const ir_key bounds[] = {KEY_LOWER_BOUND_MAP, KEY_UPPER_BOUND_MAP, KEY_NONE},
                      one[] = {KEY_MAP, KEY_NONE};
  switch (opcode) {
  case OP_AFFINE_FOR: return bounds;
  case OP_AFFINE_APPLY:
  case OP_AFFINE_MIN:
  case OP_AFFINE_MAX:
  case OP_AFFINE_LOAD:
  case OP_AFFINE_STORE: return one;
  default: return one + 1;
  }
}

const ir_attr *attr_affine_map(ir_context *context, const affine_map *map) {
  const ir_attr *fields[] = {attr_int(context, map->dimensions), attr_int(context, map->variables),
                             map->results};
  return attr_array(context, fields, FIELD_COUNT);
}

bool attr_is_affine_map(const ir_attr *attr) {
  if (!attr || attr->kind != ATTR_ARRAY || attr->count != FIELD_COUNT) return false;
  const ir_attr *dimensions = attr->items[FIELD_DIMENSIONS], *variables = attr->items[FIELD_VARIABLES],
                *results = attr->items[FIELD_RESULTS];
  bool fits = dimensions->kind == ATTR_INT && variables->kind == ATTR_INT && results->kind == ATTR_ARRAY &&
              dimensions->integer >= 0 && dimensions->integer <= variables->integer &&
              variables->integer <= IR_MAX_RANK && results->count <= IR_MAX_RANK;
  for (int i = 0; fits && i < results->count; i++)
    fits = results->items[i]->kind == ATTR_EXPR &&
           expr_is_closed(results->items[i]->expr, (int)variables->integer);
  return fits;
}

affine_map affine_map_of(const ir_op *op, int which) {
  const ir_attr *const *fields = ir_get_attr(op, affine_map_keys(op->opcode)[which])->items;
  int first = which ? affine_map_of(op, 0).variables : ir_info(op->opcode)->target + 1;
  return (affine_map){(int)fields[FIELD_DIMENSIONS]->integer, (int)fields[FIELD_VARIABLES]->integer,
                      fields[FIELD_RESULTS], first};
}

static const expr *operand_for(const expr *variable, void *operands) {
  return index_expr(((const ir_use *)operands)[variable->variable->ordinal].value);
}

dim_list affine_results(const ir_op *op, int which) {
  affine_map map = affine_map_of(op, which);
  dim_list results = {.count = map.results->count};
  for (int i = 0; i < results.count; i++) {
    results.at[i] = map.results->items[i]->expr;
    if (map.variables)
      results.at[i] = expr_substitute(results.at[i], operand_for, op->operands + map.first_operand);
  }
  return results;
}

const expr *affine_extremum(const ir_op *op, int which, bool is_least) {
  dim_list results = affine_results(op, which);
  for (int i = 1; i < results.count; i++)
    results.at[0] = (is_least ? expr_min : expr_max)(results.at[0], results.at[i]);
  return results.at[0];
}
