/* Reads affine maps, as attributes and as layouts. */
#include "midend/mlir/linalg.h"
#include "midend/mlir/text/readers.h"

static const expr *parse_map_variable(parser *p) {
  token name = scan_word(&p->in, "an expression");
  const expr *variable = map_get_bytes(p->variables, name.start, (size_t)name.length);
  if (!variable)
    scan_fail(&p->in, name.start, "'%.*s' is not a variable of this map", name.length, name.start);
  return variable;
}

static void parse_map_variables(parser *p, char closer, hash_map *variables, int *count) {
  for (size_t i = 0; scan_list_continues(&p->in, closer, i); i++) {
    token name = scan_word(&p->in, "the name of a variable");
    if (*count == IR_MAX_RANK) scan_fail(&p->in, name.start, "a map has at most %d variables", IR_MAX_RANK);
    map_put_bytes(variables, name.start, (size_t)name.length, ir_placeholder(p->context, (*count)++));
  }
}

affine_map parse_affine_map(parser *p) {
  scanner *in = &p->in, after;
  bool is_alias = enter_alias(p, &after);
  hash_map *variables = arena_copy(p->pool, &(hash_map){.pool = p->pool}, sizeof(hash_map));
  affine_map map = {0};
  scan_expect_word(in, "affine_map");
  scan_expect(in, '<');
  scan_expect(in, '(');
  parse_map_variables(p, ')', variables, &map.variables);
  map.dimensions = map.variables;
  if (scan_accept(in, '[')) parse_map_variables(p, ']', variables, &map.variables);
  scan_expect_word(in, "->");
  VEC(const expr *) results = {0};
  p->read_variable = parse_map_variable;
  p->variables = variables;
  for (scan_expect(in, '('); scan_list_continues(in, ')', results.count);)
    VEC_PUSH(p->pool, &results, parse_expr(p));
  p->read_variable = NULL;
  scan_expect(in, '>');
  if (is_alias) *in = after;
  map.results = attr_exprs(p->context, results.items, (int)results.count);
  return map;
}

/* A map that permutes the axes of a static shape lists them from the outermost to the innermost. */
static bool take_permutation(parser *p, const ir_attr *map, written_type *type) {
  const expr *stride = ir_int(p->context, 1);
  uint64_t seen = 0;
  if (map->count != type->rank) return false;
  for (int i = map->count - 1; i >= 0; i--) {
    int axis = linalg_loop_of(map->items[i]);
    if (axis < 0 || axis >= type->rank || seen >> axis & 1 || !type->dims[axis]) return false;
    seen |= UINT64_C(1) << axis;
    type->strides[axis] = stride;
    stride = expr_mul(stride, type->dims[axis]);
  }
  type->has_layout = true;
  type->offset = ir_int(p->context, 0);
  return true;
}

/* A layout written as a map must say what strided<> can. */
void upstream_read_layout(parser *p, written_type *type) {
  const char *at = p->in.at;
  affine_map written = parse_affine_map(p);
  const ir_attr *map = written.results;
  int variables = written.variables;
  if (variables == type->rank && map == linalg_map_without(p->context, type->rank, 0)) return;
  if (variables == type->rank && take_permutation(p, map, type)) return;
  const expr *rest = map->count == 1 && variables >= type->rank ? map->items[0]->expr : NULL;
  for (int i = 0; rest && i < type->rank; i++) {
    const expr *index = ir_placeholder(p->context, i), *stride = expr_stride(rest, index);
    rest = stride ? expr_sub(rest, expr_mul(stride, index)) : NULL;
    type->strides[i] = stride && expr_is_constant(stride) ? stride : NULL;
  }
  if (!rest)
    scan_fail(
        &p->in, at,
        "a layout must be the identity, a permutation of static axes, or one sum of indices times strides");
  type->has_layout = true;
  type->offset = expr_is_constant(rest) ? rest : NULL;
}

const ir_attr *upstream_read_map(parser *p) { return parse_affine_map(p).results; }
