/* Reads the custom forms of affine ops, scf.while and calls. */
#include "midend/ir/index.h"
#include "midend/mlir/text/readers.h"

static void set_map(ir_op *op, int which, const affine_map *map) {
  ir_set_attr(op, affine_map_keys(op->opcode)[which], attr_affine_map(op->context, map));
}

/* `map(dimensions)[symbols]` */
static void read_application(parser *p, ir_op *op, int which) {
  const char *at = p->in.at;
  affine_map map = parse_affine_map(p);
  const int first = op->operand_count;
  parse_operand_list(p, op, '(', ')');
  if (*p->in.at == '[') parse_operand_list(p, op, '[', ']');
  if (op->operand_count - first != map.variables)
    scan_fail(&p->in, at, "this map takes %d indices", map.variables);
  set_map(op, which, &map);
}

void read_affine_apply(parser *p, ir_op *op) {
  read_application(p, op, 0);
  parse_attr_dict(p, op);
  ir_add_result(op, p->scalars[ELEMENT_INDEX]);
}

static void read_bound(parser *p, ir_op *loop, bool is_upper) {
  if (*p->in.at != '%' && !scan_is_digit(p->in.at[*p->in.at == '-'])) {
    scan_accept_word(&p->in, is_upper ? "min" : "max");
    read_application(p, loop, is_upper);
    return;
  }
  const bool is_value = *p->in.at == '%';
  if (is_value) ir_add_operand(loop, parse_operand(p));
  const expr *bound = is_value ? ir_placeholder(p->context, 0) : ir_int(p->context, scan_integer(&p->in));
  affine_map map = {.variables = is_value, .results = attr_exprs(p->context, &bound, 1)};
  set_map(loop, is_upper, &map);
}

void read_affine_for(parser *p, ir_op *loop) {
  scanner *in = &p->in;
  token induction = scan_name(in, '%', "the loop's variable");
  scan_expect(in, '=');
  read_bound(p, loop, false);
  scan_expect_word(in, "to");
  read_bound(p, loop, true);
  bool has_step = scan_accept_word(in, "step");
  if (has_step && *in->at == '%')
    scan_fail(in, in->at, "the step of 'affine.for' must be a number; use scf.for to step by a value");
  ir_set_int(loop, KEY_STEP, has_step ? scan_integer(in) : 1);
  declare_argument(p, loop->regions[0], induction, p->scalars[ELEMENT_INDEX]);
  if (scan_accept_word(in, "iter_args")) parse_carried(p, loop);
  if (scan_accept_word(in, "->")) parse_generic_results(p, loop);
  parse_block(p, loop->regions[0]);
  parse_attr_dict(p, loop);
}

/* The values that the subscripts of an affine access name. Placeholder i stands for value i. */
typedef struct subscript_values {
  int count;
  ir_value *values[IR_MAX_RANK];
  bool is_symbol[IR_MAX_RANK];
} subscript_values;

static const expr *parse_subscript_value(parser *p) {
  subscript_values *named = p->variables;
  bool is_symbol = scan_accept_word(&p->in, "symbol");
  if (is_symbol) scan_expect(&p->in, '(');
  const char *at = p->in.at;
  ir_value *value = parse_operand(p);
  if (is_symbol) scan_expect(&p->in, ')');
  int position = 0;
  while (position < named->count &&
         (named->values[position] != value || named->is_symbol[position] != is_symbol))
    position++;
  if (position == IR_MAX_RANK) scan_fail(&p->in, at, "a map has at most %d variables", IR_MAX_RANK);
  named->values[position] = value;
  named->is_symbol[position] = is_symbol;
  named->count += position == named->count;
  return ir_placeholder(p->context, position);
}

/* `[%i + 1, symbol(%n)]`. Values are numbered as they come, and then the dimensions are put first. */
static void read_subscripts(parser *p, ir_op *op) {
  subscript_values named = {0};
  VEC(const expr *) results = {0};
  p->read_variable = parse_subscript_value;
  p->variables = &named;
  for (scan_expect(&p->in, '['); scan_list_continues(&p->in, ']', results.count);)
    VEC_PUSH(p->pool, &results, parse_expr(p));
  p->read_variable = NULL;
  affine_map map = {.variables = named.count};
  const expr *variables[IR_MAX_RANK];
  for (int are_symbols = 0, count = 0; are_symbols < 2; are_symbols++) {
    map.dimensions = count;
    for (int i = 0; i < named.count; i++) {
      if (named.is_symbol[i] != are_symbols) continue;
      variables[i] = ir_placeholder(p->context, count++);
      ir_add_operand(op, named.values[i]);
    }
  }
  VEC_FOR_EACH (result, &results) *result = fill_placeholders(*result, variables);
  map.results = attr_exprs(p->context, results.items, (int)results.count);
  set_map(op, 0, &map);
}

void read_affine_access(parser *p, ir_op *op) {
  if (op->opcode == OP_AFFINE_STORE) {
    ir_add_operand(op, parse_operand(p));
    scan_expect(&p->in, ',');
  }
  ir_value *buffer = parse_operand(p);
  ir_add_operand(op, buffer);
  read_subscripts(p, op);
  parse_attr_dict(p, op);
  scan_expect(&p->in, ':');
  parse_type_of(p, buffer);
  if (op->opcode == OP_AFFINE_LOAD) ir_add_result(op, p->scalars[buffer->type->element]);
}

void read_condition(parser *p, ir_op *op) {
  scan_expect(&p->in, '(');
  ir_add_operand(op, parse_operand(p));
  scan_expect(&p->in, ')');
  parse_attr_dict(p, op);
  parse_typed_operands(p, op);
}

void read_while(parser *p, ir_op *loop) {
  if (*p->in.at == '(') parse_carried(p, loop);
  parse_generic_operand_types(p, loop);
  parse_generic_results(p, loop);
  parse_block(p, loop->regions[0]);
  scan_expect_word(&p->in, "do");
  parse_block(p, loop->regions[1]);
  if (scan_accept_word(&p->in, "attributes")) parse_attr_dict(p, loop);
}

void read_call(parser *p, ir_op *call) {
  ir_set_attr(call, KEY_CALLEE, attr_name(p->context, parse_symbol_name(p)));
  parse_operand_list(p, call, '(', ')');
  parse_generic_operand_types(p, call);
  parse_generic_results(p, call);
}
