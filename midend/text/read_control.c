/* Reads affine ops and scf.while as scf.for, arith and memref ops, and a call as its callee's body. */
#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/ir/plain_index.h"
#include "midend/text/parser.h"

#include <string.h>

enum { MAX_INLINED_OPS = 1 << 18 };

static const expr *operand_at(const expr *variable, void *operands) {
  if (variable->variable->kind != VARIABLE_PLACEHOLDER) return NULL;
  return plain_index_expr(((ir_value_list *)operands)->items[variable->variable->ordinal]);
}

/* `map(dimensions)[symbols]`, whose results `combine` joins. */
static ir_value *read_application(parser *p, ir_builder *b,
                                  const expr *(*combine)(const expr *, const expr *)) {
  const char *at = p->in.at;
  int variables = 0;
  const ir_attr *map = parse_affine_map(p, &variables);
  ir_value_list operands = {0};
  parse_operand_list(p, '(', ')', &operands);
  if (*p->in.at == '[') parse_operand_list(p, '[', ']', &operands);
  bool fits = operands.count == (size_t)variables && (map->count == 1 || (combine && map->count));
  VEC_FOR_EACH (operand, &operands) fits &= (*operand)->type == p->scalars[ELEMENT_INDEX];
  if (!fits) scan_fail(&p->in, at, "this map must give one result, and takes %d indices", variables);
  const expr *value = NULL;
  for (int i = 0; i < map->count; i++) {
    const expr *result = expr_substitute(map->items[i]->expr, operand_at, &operands);
    value = value ? combine(value, result) : result;
  }
  return build_plain_index(b, value);
}

ir_value_list read_affine_apply(parser *p, ir_builder *b, const char *name) {
  (void)name;
  return one_result(p, read_application(p, b, NULL));
}

static ir_value *read_bound(parser *p, ir_builder *b, bool is_upper) {
  if (*p->in.at == '%') return parse_operand(p);
  if (scan_is_digit(p->in.at[*p->in.at == '-']))
    return build_int(b, p->scalars[ELEMENT_INDEX], scan_integer(&p->in));
  scan_accept_word(&p->in, is_upper ? "min" : "max");
  return read_application(p, b, is_upper ? expr_min : expr_max);
}

static void skip_result_types(parser *p) {
  if (scan_accept_word(&p->in, "->")) skip_types(p);
}

ir_value_list read_affine_for(parser *p, ir_builder *b, const char *name) {
  scanner *in = &p->in;
  token induction = scan_name(in, '%', "the loop's variable");
  ir_value *bounds[3];
  scan_expect(in, '=');
  bounds[0] = read_bound(p, b, false);
  scan_expect_word(in, "to");
  bounds[1] = read_bound(p, b, true);
  bool has_step = scan_accept_word(in, "step");
  if (has_step && *in->at == '%')
    scan_fail(in, in->at, "the step of '%s' must be a number; use scf.for to step by a value", name);
  bounds[2] = build_int(b, p->scalars[ELEMENT_INDEX], has_step ? scan_integer(in) : 1);
  ir_op *loop = build_op(b, OP_FOR, bounds, 3);
  declare_argument(p, loop->regions[0], induction, bounds[2]->type);
  if (scan_accept_word(in, "iter_args")) {
    for (scan_expect(in, '('); scan_list_continues(in, ')', (size_t)loop->result_count);) {
      token carried = scan_name(in, '%', "the name of a carried value");
      scan_expect(in, '=');
      ir_value *initial = parse_operand(p);
      if (initial->block == loop->regions[0])
        scan_fail(in, carried.start, "an initial value must come from outside the loop");
      ir_add_operand(loop, initial);
      declare_argument(p, loop->regions[0], carried, ir_add_result(loop, initial->type)->type);
    }
  }
  skip_result_types(p);
  parse_block(p, loop->regions[0]);
  parse_attr_dict(p, loop);
  return all_results(loop);
}

ir_value_list read_affine_access(parser *p, ir_builder *b, const char *name) {
  scanner *in = &p->in;
  bool is_store = strcmp(name, "affine.store") == 0;
  ir_value_list operands = one_result(p, parse_operand(p));
  if (is_store) {
    scan_expect(in, ',');
    VEC_PUSH(p->pool, &operands, parse_operand(p));
  }
  const ir_value *buffer = operands.items[is_store];
  p->takes_values = true;
  scan_expect(in, '[');
  for (size_t i = 0; scan_list_continues(in, ']', i); i++)
    VEC_PUSH(p->pool, &operands, build_plain_index(b, parse_expr(p)));
  p->takes_values = false;
  scan_expect(in, ':');
  parse_type_of(p, buffer);
  ir_op *op = build_op(b, is_store ? OP_STORE : OP_LOAD, operands.items, (int)operands.count);
  return one_result(p, is_store ? NULL : ir_add_result(op, p->scalars[buffer->type->element]));
}

/* Applies the map that the properties at `properties` hold under `key` to the operands from `*next` on. */
static dim_list apply_property(parser *p, const char *properties, const char *key, const ir_op *op,
                               int *next) {
  scanner *in = &p->in, end = *in;
  in->at = strstr(properties, "<{");
  if (in->at) in->at = strstr(in->at, key);
  if (!in->at || in->at > end.at) scan_fail(&end, properties, "it needs the property '%s'", key);
  scan_expect_word(in, key);
  scan_expect(in, '=');
  int variables = 0;
  const ir_attr *map = parse_affine_map(p, &variables);
  *in = end;
  ir_value_list operands = {0};
  for (; variables && *next < op->operand_count && ir_operand(op, *next)->type == p->scalars[ELEMENT_INDEX];
       variables--)
    VEC_PUSH(p->pool, &operands, ir_operand(op, (*next)++));
  if (variables || map->count > IR_MAX_RANK) scan_fail(in, properties, "the operands do not fit '%s'", key);
  dim_list results = {.count = map->count};
  for (int i = 0; i < map->count; i++)
    results.at[i] = expr_substitute(map->items[i]->expr, operand_at, &operands);
  return results;
}

static ir_value *build_extremum(parser *p, ir_builder *b, const char *at, dim_list values, bool is_upper) {
  if (!values.count) scan_fail(&p->in, at, "the map must give a result");
  for (int i = 1; i < values.count; i++)
    values.at[0] = (is_upper ? expr_min : expr_max)(values.at[0], values.at[i]);
  return build_plain_index(b, values.at[0]);
}

static ir_value_list finish_quoted_loop(parser *p, ir_builder *b, const char *at, const ir_op *head) {
  int next = 0;
  ir_value *bounds[3];
  bounds[0] = build_extremum(p, b, at, apply_property(p, at, "lowerBoundMap", head, &next), false);
  bounds[1] = build_extremum(p, b, at, apply_property(p, at, "upperBoundMap", head, &next), true);
  bounds[2] = build_int(b, p->scalars[ELEMENT_INDEX], ir_get_int(head, "step", 1));
  ir_op *loop = build_op(b, OP_FOR, bounds, 3);
  for (; next < head->operand_count; next++) {
    ir_add_operand(loop, ir_operand(head, next));
    ir_add_result(loop, ir_operand(head, next)->type);
  }
  scan_expect(&p->in, '(');
  parse_block(p, loop->regions[0]);
  scan_expect(&p->in, ')');
  return all_results(loop);
}

static ir_value_list build_quoted_access(parser *p, ir_builder *b, const char *at, const ir_op *head,
                                         bool is_store) {
  int next = 1 + is_store;
  if (head->operand_count < next) scan_fail(&p->in, at, "it needs a memref");
  ir_value *operands[2 + IR_MAX_RANK] = {ir_operand(head, 0), ir_operand(head, is_store)};
  dim_list indices = apply_property(p, at, "map", head, &next);
  for (int i = 0; i < indices.count; i++) operands[1 + is_store + i] = build_plain_index(b, indices.at[i]);
  ir_op *op = build_op(b, is_store ? OP_STORE : OP_LOAD, operands, 1 + is_store + indices.count);
  return one_result(p, is_store ? NULL : ir_add_result(op, p->scalars[operands[0]->type->element]));
}

ir_value_list read_quoted_affine(parser *p, ir_builder *b, const char *name) {
  const char *at = p->in.at;
  ir_op *head = parse_generic_head(p, b, OP_DISPATCH); /* any op without regions */
  int next = 0;
  ir_value_list results;
  if (strcmp(name, "affine.for") == 0)
    results = finish_quoted_loop(p, b, at, head);
  else if (strcmp(name, "affine.apply") == 0)
    results = one_result(p, build_extremum(p, b, at, apply_property(p, at, "map", head, &next), false));
  else
    results = build_quoted_access(p, b, at, head, strcmp(name, "affine.store") == 0);
  skip_generic_operand_types(p, head);
  skip_types(p);
  ir_erase(head);
  return results;
}

ir_value_list read_condition(parser *p, ir_builder *b, const char *name) {
  const char *at = p->in.at;
  ir_value_list values = {0};
  parse_operand_list(p, '(', ')', &values);
  if (values.count != 1 || values.items[0]->type != p->scalars[ELEMENT_I1])
    scan_fail(&p->in, at, "'%s' takes one i1", name);
  for (bool has_more = *p->in.at == '%'; has_more; has_more = scan_accept(&p->in, ','))
    VEC_PUSH(p->pool, &values, parse_operand(p));
  for (size_t i = 1; i < values.count; i++) {
    scan_expect(&p->in, i == 1 ? ':' : ',');
    parse_type_of(p, values.items[i]);
  }
  return all_results(build_op(b, OP_YIELD, values.items, (int)values.count));
}

static ir_value_list inline_region(parser *p, ir_builder *b, const char *at, const ir_block *region,
                                   ir_value *const *arguments, size_t count) {
  ir_mapping mapping = {.pool = p->pool};
  bool fits = count == (size_t)region->argument_count;
  for (size_t i = 0; fits && i < count; i++) {
    fits = arguments[i]->type == region->arguments[i]->type;
    map_put(&mapping, region->arguments[i], arguments[i]);
  }
  if (!fits) scan_fail(&p->in, at, "each region of 'scf.while' must give the types that the other takes");
  ir_inline_block(b, region, &mapping);
  ir_value_list given = {0};
  for (int i = 0; i < region->last->operand_count; i++)
    VEC_PUSH(p->pool, &given, ir_mapped(&mapping, ir_operand(region->last, i)));
  return given;
}

/* The test is copied, so a loop within it would double at each level. */
static ir_block *read_test(parser *p, ir_builder *b, ir_value_list *initial) {
  scanner *in = &p->in;
  const char *at = in->at;
  VEC(token) names = {0};
  for (bool has_list = scan_accept(in, '('); has_list && scan_list_continues(in, ')', names.count);) {
    VEC_PUSH(p->pool, &names, scan_name(in, '%', "the name of a carried value"));
    scan_expect(in, '=');
    VEC_PUSH(p->pool, initial, parse_operand(p));
  }
  scan_expect(in, ':');
  scan_skip_brackets(in);
  skip_result_types(p);
  ir_block *test = build_op(b, OP_MAP, NULL, 0)->regions[0];
  for (size_t i = 0; i < names.count; i++) declare_argument(p, test, names.items[i], initial->items[i]->type);
  parse_block(p, test);
  if (test->last->opcode != OP_YIELD || !test->last->operand_count)
    scan_fail(in, at, "the first region must end with 'scf.condition'");
  IR_WALK (op, test->parent)
    if (ir_get_attr(op, "tw.stops")) scan_fail(in, at, "the first region of 'scf.while' cannot hold another");
  return test;
}

/* test; for ever { if (goes_on) { body; test } }, where `tw.stops` lets a backend leave once nothing changes.
 */
ir_value_list read_while(parser *p, ir_builder *b, const char *name) {
  scanner *in = &p->in;
  const char *at = in->at;
  ir_value_list initial = {0};
  ir_block *test = read_test(p, b, &initial);
  ir_value_list state = inline_region(p, b, at, test, initial.items, initial.count);
  int count = (int)state.count;
  begin_loop(b, ir_int(p->context, 0), ir_int(p->context, INT64_MAX), 1, state.items, count);
  ir_set_int(b->block->parent, "tw.stops", 1);
  ir_block *body = begin_if(b, state.items[0])->regions[0];
  scan_expect_word(in, "do");
  size_t outer_names = p->scope.count, named = 0;
  scan_expect(in, '{');
  if (*in->at == '^') {
    scan_name(in, '^', "a label");
    for (bool has_list = scan_accept(in, '(');
         has_list && scan_list_continues(in, ')', named) && ++named < state.count;) {
      bind_value(p, scan_name(in, '%', "the name of an argument"), state.items[named]);
      scan_expect(in, ':');
      parse_type_of(p, state.items[named]);
    }
    if (named + 1 != state.count)
      scan_fail(in, at, "the second region of '%s' must take what 'scf.condition' gives", name);
    scan_expect(in, ':');
  }
  parse_block_ops(p, body, outer_names);
  ir_op *yield = body->last;
  ir_value_list yielded = {0};
  for (int i = 0; i < yield->operand_count; i++) VEC_PUSH(p->pool, &yielded, ir_operand(yield, i));
  ir_erase(yield);
  begin_else(b, inline_region(p, b, at, test, yielded.items, yielded.count).items, count);
  ir_op *loop = end_region_with(b, end_region_with(b, state.items, count)->results, count);
  ir_erase(test->parent);
  return (ir_value_list){loop->results + 1, state.count - 1, 0};
}

typedef struct callee {
  const char *arguments; /* where its list of them starts, or NULL if it is not defined */
  bool is_being_read;
} callee;

static callee *callee_named(parser *p, const char *name) {
  return map_get_bytes(&p->callees, name, scan_word_length(name));
}

static bool is_in_comment(const parser *p, const char *at) {
  while (at > p->in.start && at[-1] != '\n' && strncmp(at, "//", 2) != 0) at--;
  return strncmp(at, "//", 2) == 0;
}

void find_callees(parser *p) {
  for (const char *at = p->in.start; (at = strstr(at, "call @"));) {
    at += strlen("call @");
    if (!is_in_comment(p, at))
      map_put_bytes(&p->callees, at, scan_word_length(at), ARENA_NEW(p->pool, callee, 1));
  }
  for (const char *at = p->in.start; p->callees.count && (at = strstr(at, "func.func")); at++) {
    const char *name = strchr(at, '@');
    callee *found = name && !is_in_comment(p, at) ? callee_named(p, name + 1) : NULL;
    if (found) found->arguments = name + 1 + scan_word_length(name + 1);
  }
}

static void skip_to_body(parser *p) {
  skip_result_types(p);
  if (scan_accept_word(&p->in, "attributes")) scan_skip_brackets(&p->in);
  if (*p->in.at != '{') scan_fail(&p->in, p->in.token_end, "a function needs a body");
}

bool skip_callee(parser *p) {
  scanner *in = &p->in, start = *in;
  if (!scan_accept_word(in, "func.func") || !scan_accept_word(in, "private") || !scan_accept(in, '@') ||
      !callee_named(p, in->at)) {
    *in = start;
    return false;
  }
  scan_word(in, "a name");
  scan_skip_brackets(in);
  skip_to_body(p);
  scan_skip_brackets(in);
  if (scan_accept_word(in, "loc")) scan_skip_brackets(in);
  return true;
}

/* Reading the body again for each call gives its question marks the caller's sizes. */
static ir_value_list read_body(parser *p, ir_builder *b, const char *call, const ir_value_list *arguments) {
  scanner *in = &p->in;
  size_t count = 0;
  for (scan_expect(in, '('); scan_list_continues(in, ')', count) && ++count <= arguments->count;) {
    bind_value(p, scan_name(in, '%', "the name of an argument"), arguments->items[count - 1]);
    scan_expect(in, ':');
    parse_type_of(p, arguments->items[count - 1]);
    if (*in->at == '{') scan_skip_brackets(in);
    if (scan_accept_word(in, "loc")) scan_skip_brackets(in);
  }
  if (count != arguments->count) scan_fail(in, call, "this call has the wrong number of arguments");
  skip_to_body(p);
  ir_op *holder = build_op(b, OP_MAP, NULL, 0); /* any op with one region that is not isolated */
  ir_block *body = holder->regions[0];
  parse_block(p, body);
  if (body->last->opcode != OP_RETURN) scan_fail(in, call, "this function does not end with a return");
  ir_value_list results = {0};
  for (int i = 0; i < body->last->operand_count; i++) VEC_PUSH(p->pool, &results, ir_operand(body->last, i));
  while (body->first != body->last) ir_insert(body->first, holder->block, holder);
  ir_erase(holder);
  return results;
}

ir_value_list read_call(parser *p, ir_builder *b, const char *name) {
  scanner *in = &p->in;
  const char *at = in->at;
  scan_expect(in, '@');
  callee *function = callee_named(p, in->at);
  if (!function || !function->arguments) scan_fail(in, at, "'%s' names a function that is not defined", name);
  if (function->is_being_read) scan_fail(in, at, "recursive calls are not supported");
  if (p->positions.count > MAX_INLINED_OPS)
    scan_fail(in, at, "inlining the calls gives over %d ops", MAX_INLINED_OPS);
  scan_word(in, "a name");
  ir_value_list arguments = {0};
  parse_operand_list(p, '(', ')', &arguments);
  scan_expect(in, ':');
  scan_skip_brackets(in);
  skip_result_types(p);
  scanner after = *in;
  hash_map names = p->names;
  size_t scope = p->scope.count;
  p->names = (hash_map){.pool = p->pool};
  in->at = function->arguments;
  scan_advance(in, 0);
  function->is_being_read = true;
  ir_value_list results = read_body(p, b, at, &arguments);
  function->is_being_read = false;
  p->names = names;
  p->scope.count = scope;
  *in = after;
  return results;
}
