/* Reads the custom forms of affine ops, scf.while and calls. */
#include "midend/ir/affine.h"
#include "midend/text/parser.h"

static void add_operands(ir_op *op, const ir_value_list *values) {
  ir_splice_operands(op, op->operand_count, 0, values->items, (int)values->count);
}

static void set_map(ir_op *op, int which, const affine_map *map, const ir_value_list *operands) {
  ir_set_attr(op, affine_map_keys(op->opcode)[which], attr_affine_map(op->context, map));
  add_operands(op, operands);
}

/* `map(dimensions)[symbols]` */
static void read_application(parser *p, ir_op *op, int which) {
  const char *at = p->in.at;
  affine_map map = parse_affine_map(p);
  ir_value_list operands = {0};
  parse_operand_list(p, '(', ')', &operands);
  if (*p->in.at == '[') parse_operand_list(p, '[', ']', &operands);
  if (operands.count != (size_t)map.variables)
    scan_fail(&p->in, at, "this map takes %d indices", map.variables);
  set_map(op, which, &map, &operands);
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
  ir_value_list operands = one_result(p, *p->in.at == '%' ? parse_operand(p) : NULL);
  const expr *bound =
      operands.count ? ir_placeholder(p->context, 0) : ir_int(p->context, scan_integer(&p->in));
  affine_map map = {.variables = (int)operands.count, .results = attr_exprs(p->context, &bound, 1)};
  set_map(loop, is_upper, &map, &operands);
}

/* `(%a = %x, ...)`: the values become operands, and the names arguments of the first region. */
static void read_carried(parser *p, ir_op *loop, const token *induction, bool has_list) {
  scanner *in = &p->in;
  VEC(token) names = {0};
  ir_value_list initial = {0};
  if (has_list) scan_expect(in, '(');
  while (has_list && scan_list_continues(in, ')', names.count)) {
    VEC_PUSH(p->pool, &names, scan_name(in, '%', "the name of a carried value"));
    scan_expect(in, '=');
    VEC_PUSH(p->pool, &initial, parse_operand(p));
  }
  add_operands(loop, &initial);
  if (induction) declare_argument(p, loop->regions[0], *induction, p->scalars[ELEMENT_INDEX]);
  for (size_t i = 0; i < names.count; i++)
    declare_argument(p, loop->regions[0], names.items[i], initial.items[i]->type);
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
  read_carried(p, loop, &induction, scan_accept_word(in, "iter_args"));
  if (scan_accept_word(in, "->")) parse_generic_results(p, loop);
  parse_block(p, loop->regions[0]);
  parse_attr_dict(p, loop);
}

static const expr *renumbered(const expr *variable, void *variables) {
  return variable->variable->kind == VARIABLE_PLACEHOLDER
             ? ((const expr **)variables)[variable->variable->ordinal]
             : NULL;
}

/* `[%i + 1, symbol(%n)]`. Values are numbered as they come, and then the dimensions are put first. */
static void read_subscripts(parser *p, ir_op *op) {
  subscript_values named = {0};
  VEC(const expr *) results = {0};
  p->subscripts = &named;
  for (scan_expect(&p->in, '['); scan_list_continues(&p->in, ']', results.count);)
    VEC_PUSH(p->pool, &results, parse_expr(p));
  p->subscripts = NULL;
  affine_map map = {.variables = named.count};
  const expr *variables[IR_MAX_RANK];
  ir_value_list operands = {0};
  for (int are_symbols = 0; are_symbols < 2; are_symbols++) {
    map.dimensions = (int)operands.count;
    for (int i = 0; i < named.count; i++) {
      if (named.is_symbol[i] != are_symbols) continue;
      variables[i] = ir_placeholder(p->context, (int)operands.count);
      VEC_PUSH(p->pool, &operands, named.values[i]);
    }
  }
  VEC_FOR_EACH (result, &results) *result = expr_substitute(*result, renumbered, variables);
  map.results = attr_exprs(p->context, results.items, (int)results.count);
  set_map(op, 0, &map, &operands);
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
  for (bool has_more = *p->in.at == '%'; has_more; has_more = scan_accept(&p->in, ','))
    ir_add_operand(op, parse_operand(p));
  for (int i = 1; i < op->operand_count; i++) {
    scan_expect(&p->in, i == 1 ? ':' : ',');
    parse_type_of(p, ir_operand(op, i));
  }
}

void read_while(parser *p, ir_op *loop) {
  read_carried(p, loop, NULL, *p->in.at == '(');
  parse_generic_operand_types(p, loop);
  parse_generic_results(p, loop);
  parse_block(p, loop->regions[0]);
  scan_expect_word(&p->in, "do");
  parse_block(p, loop->regions[1]);
  if (scan_accept_word(&p->in, "attributes")) parse_attr_dict(p, loop);
}

void read_call(parser *p, ir_op *call) {
  ir_set_attr(call, KEY_CALLEE, attr_name(p->context, parse_symbol_name(p)));
  ir_value_list arguments = {0};
  parse_operand_list(p, '(', ')', &arguments);
  add_operands(call, &arguments);
  parse_generic_operand_types(p, call);
  parse_generic_results(p, call);
}
