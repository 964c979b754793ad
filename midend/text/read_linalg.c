/* Reads every linalg op, and arithmetic on tensors, as a linalg.generic. */
#include "midend/ir/linalg.h"
#include "midend/ir/plain_index.h"
#include "midend/text/parser.h"

#include <string.h>

typedef struct linalg_operands {
  const char *at;
  ir_value_list values;
  int count, inputs;
} linalg_operands;

static void read_group(parser *p, ir_value_list *values) {
  size_t first = values->count;
  scan_expect(&p->in, '(');
  if (scan_accept(&p->in, ')')) return;
  do VEC_PUSH(p->pool, values, parse_operand(p));
  while (scan_accept(&p->in, ','));
  for (size_t i = first; i < values->count; i++) {
    scan_expect(&p->in, i == first ? ':' : ',');
    parse_type_of(p, values->items[i]);
  }
  scan_expect(&p->in, ')');
}

static linalg_operands read_operands(parser *p) {
  linalg_operands o = {.at = p->in.at};
  if (scan_accept_word(&p->in, "ins")) read_group(p, &o.values);
  o.inputs = (int)o.values.count;
  scan_expect_word(&p->in, "outs");
  read_group(p, &o.values);
  o.count = (int)o.values.count;
  if (o.count == o.inputs) scan_fail(&p->in, o.at, "a linalg op needs an output");
  return o;
}

static ir_value_list read_results(parser *p, const ir_op *op) {
  if (!scan_accept_word(&p->in, "->")) return all_results(op);
  bool is_list = scan_accept(&p->in, '(');
  for (int i = 0; i < op->result_count; i++) {
    if (i) scan_expect(&p->in, ',');
    parse_type_of(p, op->results[i]);
  }
  if (is_list) scan_expect(&p->in, ')');
  return all_results(op);
}

ir_value_list read_generic(parser *p, ir_builder *b, const char *name) {
  (void)name;
  ir_op *op = build_op(b, OP_GENERIC, NULL, 0);
  parse_attr_dict(p, op);
  linalg_operands o = read_operands(p);
  ir_splice_operands(op, 0, 0, o.values.items, o.count);
  if (scan_accept_word(&p->in, "attrs") && scan_accept(&p->in, '=')) parse_attr_dict(p, op);
  parse_block(p, op->regions[0]);
  if (op->regions[0]->last && op->regions[0]->last->operand_count != o.count - o.inputs)
    scan_fail(&p->in, o.at, "the body must yield one value per output");
  for (int i = o.inputs; i < o.count; i++)
    if (o.values.items[i]->type->kind == TYPE_TENSOR) ir_add_result(op, o.values.items[i]->type);
  return read_results(p, op);
}

/* With sign, as named linalg ops convert. */
static ir_value *convert(ir_builder *b, ir_value *x, ir_element to) {
  ir_element from = x->type->element;
  if (from == to) return x;
  if (element_is_float(from))
    return element_is_float(to) ? build_float_cast(b, x, to) : build_cast(b, OP_FPTOSI, x, to);
  if (element_is_float(to)) return build_cast(b, OP_SITOFP, x, to);
  if (from == ELEMENT_INDEX || to == ELEMENT_INDEX) return build_cast(b, OP_INDEX_CAST, x, to);
  return build_cast(b, element_bits(from) < element_bits(to) ? OP_EXTSI : OP_TRUNCI, x, to);
}

/* A digit names a loop, and Y and X the two coordinates of a window. The output's loops come first. */
typedef struct named_product {
  const char *name, *maps[3];
  int rank, window[2][2];
} named_product;

static const named_product products[] = {
    {"linalg.dot", {"0", "0", ""}, 1, {{0}}},
    {"linalg.matvec", {"01", "1", "0"}, 2, {{0}}},
    {"linalg.matmul", {"02", "21", "01"}, 3, {{0}}},
    {"linalg.batch_matmul", {"013", "032", "012"}, 4, {{0}}},
    {"linalg.conv_2d_nchw_fchw", {"04YX", "1456", "0123"}, 7, {{2, 5}, {3, 6}}},
    {"linalg.conv_2d_nhwc_hwcf", {"0YX6", "4563", "0123"}, 7, {{1, 4}, {2, 5}}}};

typedef struct window_steps {
  int64_t strides[2], dilations[2];
} window_steps;

static void read_window_steps(parser *p, window_steps *steps) {
  scanner *in = &p->in;
  if (!scan_accept(in, '{')) return;
  for (size_t i = 0; scan_list_continues(in, '}', i); i++) {
    int64_t *pair = scan_accept_word(in, "strides")     ? steps->strides
                    : scan_accept_word(in, "dilations") ? steps->dilations
                                                        : NULL;
    if (!pair) scan_fail_expected(in, "'strides' or 'dilations'");
    const char *at = in->at;
    int64_t values[IR_MAX_RANK] = {0};
    scan_expect(in, '=');
    scan_expect_word(in, "dense");
    scan_expect(in, '<');
    if (*in->at == '[')
      parse_integers(p, values);
    else
      values[0] = values[1] = scan_integer(in);
    if (values[0] < 1 || values[1] < 1 || values[2]) scan_fail(in, at, "expected two positive numbers");
    memcpy(pair, values, sizeof steps->strides);
    scan_expect(in, '>');
    scan_expect(in, ':');
    parse_type(p);
  }
}

static const ir_attr *product_map(ir_context *context, const named_product *product, int operand,
                                  const window_steps *steps) {
  const expr *indices[4];
  int count = 0;
  for (const char *letter = product->maps[operand]; *letter; letter++) {
    int axis = *letter == 'X';
    const expr *output = ir_placeholder(context, product->window[axis][0]),
               *tap = ir_placeholder(context, product->window[axis][1]);
    indices[count++] = scan_is_digit(*letter) ? ir_placeholder(context, *letter - '0')
                                              : expr_add(expr_mul_int(output, steps->strides[axis]),
                                                         expr_mul_int(tap, steps->dilations[axis]));
  }
  return attr_exprs(context, indices, count);
}

static const named_product *product_named(const char *name) {
  for (size_t i = 0; i < COUNT_OF(products); i++)
    if (strcmp(products[i].name, name) == 0) return &products[i];
  return NULL;
}

ir_value_list read_named_linalg(parser *p, ir_builder *b, const char *name) {
  const named_product *product = product_named(name);
  window_steps steps = {{1, 1}, {1, 1}};
  read_window_steps(p, &steps);
  linalg_operands o = read_operands(p);
  if (o.inputs != (product ? 2 : 1) || o.count != o.inputs + 1)
    scan_fail(&p->in, o.at, "'%s' takes %s and one output", name, product ? "two inputs" : "one input");
  const ir_attr *maps[3];
  for (int i = 0; product && i < 3; i++) maps[i] = product_map(p->context, product, i, &steps);
  ir_op *op = product ? begin_generic(b, o.values.items, maps, 3, 1, product->rank,
                                      UINT64_MAX << strlen(product->maps[2]))
                      : begin_pointwise(b, o.values.items, 2);
  ir_value **arguments = op->regions[0]->arguments;
  ir_element element = arguments[o.inputs]->type->element;
  ir_value *value = convert(b, arguments[0], element);
  if (product) {
    bool is_float = element_is_float(element);
    value = build_binary(b, is_float ? OP_MULF : OP_MULI, value, convert(b, arguments[1], element));
    value = build_binary(b,
                         is_float                ? OP_ADDF
                         : element == ELEMENT_I1 ? OP_ORI
                                                 : OP_ADDI,
                         arguments[2], value);
  }
  end_region_with(b, &value, 1);
  return read_results(p, op);
}

/* The `{ arith.addf }` of the short form, or NULL. */
static const ir_op_info *read_payload(parser *p) {
  if (!scan_accept(&p->in, '{')) return NULL;
  token name = scan_word(&p->in, "an op");
  const ir_op_info *info = map_get_bytes(&p->opcodes, name.start, (size_t)name.length);
  if (!info || !(info->traits & TRAIT_ELEMENTWISE))
    scan_fail(&p->in, name.start, "'%.*s' cannot stand here; write the body out", name.length, name.start);
  if (*p->in.at == '{') scan_skip_brackets(&p->in);
  scan_expect(&p->in, '}');
  return info;
}

static void finish_body(parser *p, ir_builder *b, ir_op *op, const ir_op_info *payload,
                        ir_value *const *operands, int count) {
  ir_block *body = op->regions[0];
  if (payload) {
    ir_value *value = build_value(b, (ir_opcode)(payload - ir_op_table),
                                  body->arguments[op->operand_count - 1]->type, operands, count);
    end_region_with(b, &value, 1);
    return;
  }
  body->argument_count = 0;
  parse_arguments(p, body);
  parse_block(p, body);
}

ir_value_list read_map(parser *p, ir_builder *b, const char *name) {
  const ir_op_info *payload = read_payload(p);
  linalg_operands o = read_operands(p);
  if (o.count != o.inputs + 1) scan_fail(&p->in, o.at, "'%s' has one output", name);
  ir_op *op = begin_pointwise(b, o.values.items, o.count);
  finish_body(p, b, op, payload, op->regions[0]->arguments, o.inputs);
  if (!payload) ir_add_argument(op->regions[0], p->scalars[o.values.items[o.inputs]->type->element]);
  return all_results(op);
}

static int read_axes(parser *p, const char *key, int rank, int64_t *out_axes, uint64_t *out_set) {
  const char *at = p->in.at;
  scan_expect_word(&p->in, key);
  scan_expect(&p->in, '=');
  int count = parse_integers(p, out_axes);
  *out_set = 0;
  for (int i = 0; i < count; i++) {
    if (out_axes[i] < 0 || out_axes[i] >= rank || *out_set >> out_axes[i] & 1)
      scan_fail(&p->in, at, "'%s' must list different axes below %d", key, rank);
    *out_set |= UINT64_C(1) << out_axes[i];
  }
  return count;
}

static const ir_attr *map_without(ir_context *context, int rank, uint64_t left_out) {
  const expr *loops[IR_MAX_RANK];
  int count = 0;
  for (int i = 0; i < rank; i++)
    if (!(left_out >> i & 1)) loops[count++] = ir_placeholder(context, i);
  return attr_exprs(context, loops, count);
}

ir_value_list read_reduce(parser *p, ir_builder *b, const char *name) {
  const ir_op_info *payload = read_payload(p);
  linalg_operands o = read_operands(p);
  if (o.count != 2 * o.inputs) scan_fail(&p->in, o.at, "'%s' needs an output per input", name);
  int rank = o.values.items[0]->type->rank;
  int64_t axes[IR_MAX_RANK];
  uint64_t reduced = 0;
  read_axes(p, "dimensions", rank, axes, &reduced);
  const ir_attr **maps = ARENA_NEW(p->pool, const ir_attr *, o.values.count);
  for (int i = 0; i < o.count; i++) maps[i] = map_without(p->context, rank, i < o.inputs ? 0 : reduced);
  ir_op *op = begin_generic(b, o.values.items, maps, o.count, o.inputs, rank, reduced);
  ir_value **arguments = op->regions[0]->arguments;
  finish_body(p, b, op, payload, (ir_value *[]){arguments[1], arguments[0]}, 2);
  return all_results(op);
}

ir_value_list read_transpose(parser *p, ir_builder *b, const char *name) {
  bool is_broadcast = strcmp(name, "linalg.broadcast") == 0;
  linalg_operands o = read_operands(p);
  if (o.count != 2 || o.inputs != 1) scan_fail(&p->in, o.at, "'%s' takes one input and one output", name);
  int rank = o.values.items[1]->type->rank;
  int64_t axes[IR_MAX_RANK];
  uint64_t set = 0;
  int count = read_axes(p, is_broadcast ? "dimensions" : "permutation", rank, axes, &set);
  if (!is_broadcast && count != rank) scan_fail(&p->in, o.at, "'permutation' must list every axis");
  const expr *loops[IR_MAX_RANK];
  for (int i = 0; i < count; i++) loops[axes[i]] = ir_placeholder(p->context, i);
  const ir_attr *maps[] = {is_broadcast ? map_without(p->context, rank, set)
                                        : attr_exprs(p->context, loops, rank),
                           linalg_identity_map(p->context, rank)};
  ir_op *op = begin_generic(b, o.values.items, maps, 2, 1, rank, 0);
  return all_results(end_region_with(b, op->regions[0]->arguments, 1));
}

/* The inputs of an elementwise op become those of a new linalg.generic, and then its body's arguments. */
static ir_op *begin_elementwise(parser *p, ir_builder *b, ir_value_list *operands, ir_element element) {
  const ir_type *type = ir_type_with_element(p->context, operands->items[operands->count - 1]->type, element);
  VEC_PUSH(p->pool, operands, build_plain_allocation(b, type));
  ir_op *map = begin_pointwise(b, operands->items, (int)operands->count);
  memcpy(operands->items, map->regions[0]->arguments, operands->count * sizeof(ir_value *));
  return map;
}

ir_op *map_over_tensors(parser *p, const char *at, ir_op *op) {
  if (op->result_count != 1) scan_fail(&p->in, at, "'%s' has one result", ir_op_name(op));
  ir_builder b = builder_before(op);
  ir_value_list operands = {0};
  for (int i = 0; i < op->operand_count; i++) VEC_PUSH(p->pool, &operands, ir_operand(op, i));
  ir_op *map = begin_elementwise(p, &b, &operands, op->results[0]->type->element);
  ir_splice_operands(op, 0, op->operand_count, operands.items, op->operand_count);
  op->results[0]->type = p->scalars[op->results[0]->type->element];
  ir_insert(op, b.block, NULL);
  end_region_with(&b, op->results, 1);
  return map;
}

static ir_value *build_rounded_quotient(ir_builder *b, ir_value *x, ir_value *y, bool rounds_up) {
  ir_value *zero = build_zero(b, x->type), *quotient = build_binary(b, OP_DIVSI, x, y);
  ir_value *rest = build_binary(b, OP_REMSI, x, y), *is_inexact = build_cmpi(b, CMPI_NE, rest, zero);
  ir_value *moves = build_cmpi(b, rounds_up ? CMPI_SGE : CMPI_SLT, build_binary(b, OP_XORI, rest, y), zero);
  ir_value *moved = build_binary(b, OP_ADDI, quotient, build_int(b, x->type, rounds_up ? 1 : -1));
  return build_select(b, build_and(b, is_inexact, moves), moved, quotient);
}

static ir_value *build_derived(ir_builder *b, const char *name, ir_value *x, ir_value *y) {
  static const double log2_e = 1.4426950408889634, log10_e = 0.4342944819032518;
  if (strstr(name, "divsi")) return build_rounded_quotient(b, x, y, strstr(name, "ceil") != NULL);
  if (strstr(name, "absi"))
    return build_binary(b, OP_MAXSI, x, build_binary(b, OP_SUBI, build_zero(b, x->type), x));
  if (strstr(name, "numf")) {
    ir_value *extremum = build_binary(b, strstr(name, "max") ? OP_MAXIMUMF : OP_MINIMUMF, x, y);
    extremum = build_select(b, build_cmpf(b, CMPF_UNO, y, y), x, extremum);
    return build_select(b, build_cmpf(b, CMPF_UNO, x, x), y, extremum);
  }
  if (strstr(name, "log")) {
    ir_value *scale = build_float(b, x->type, strstr(name, "log2") ? log2_e : log10_e);
    return build_binary(b, OP_MULF, build_unary(b, OP_LOG, x), scale);
  }
  bool is_tangent = strstr(name, "tan") != NULL;
  ir_value *numerator = is_tangent ? build_unary(b, OP_SIN, x) : build_float(b, x->type, 1);
  return build_binary(b, OP_DIVF, numerator, build_unary(b, is_tangent ? OP_COS : OP_SQRT, x));
}

ir_value_list read_derived_math(parser *p, ir_builder *b, const char *name) {
  ir_value_list operands = one_result(p, parse_operand(p));
  if (strncmp(name, "arith.", strlen("arith.")) == 0) {
    scan_expect(&p->in, ',');
    VEC_PUSH(p->pool, &operands, parse_operand(p));
  }
  if (scan_accept_word(&p->in, "fastmath")) scan_skip_brackets(&p->in);
  scan_expect(&p->in, ':');
  size_t last = operands.count - 1;
  const ir_type *type = operands.items[last]->type;
  parse_type_like(p, type);
  ir_op *map = type->kind == TYPE_TENSOR ? begin_elementwise(p, b, &operands, type->element) : NULL;
  ir_value *value = build_derived(b, name, operands.items[0], operands.items[last]);
  return one_result(p, map ? end_region_yielding(b, value) : value);
}

static uint64_t axes_in(parser *p, const char *at, const ir_op *op, const char *key, int rank,
                        const expr **out_loops) {
  const ir_attr *axes = ir_get_attr(op, key);
  uint64_t set = 0;
  if (!axes || axes->kind != ATTR_ARRAY) scan_fail(&p->in, at, "it needs the attribute '%s'", key);
  for (int i = 0; i < axes->count; i++) {
    int64_t axis = axes->items[i]->kind == ATTR_INT ? axes->items[i]->integer : -1;
    if (axis < 0 || axis >= rank || set >> axis & 1)
      scan_fail(&p->in, at, "'%s' must list different axes below %d", key, rank);
    set |= UINT64_C(1) << axis;
    out_loops[axis] = ir_placeholder(p->context, i);
  }
  return set;
}

static void take_steps(parser *p, const char *at, const ir_attr *pair, int64_t *out_steps) {
  if (!pair) return;
  bool is_pair = pair->kind == ATTR_BLOB && pair->blob.size == 2 * sizeof *out_steps;
  if (is_pair) memcpy(out_steps, pair->blob.data, pair->blob.size);
  if (!is_pair || out_steps[0] < 1 || out_steps[1] < 1)
    scan_fail(&p->in, at, "strides and dilations are two positive i64");
}

/* The generic form spells the body out, and leaves only the maps to the name. */
ir_value_list read_quoted_linalg(parser *p, ir_builder *b, const char *name) {
  const char *at = p->in.at;
  ir_op *head = parse_generic_head(p, b, OP_GENERIC);
  const named_product *product = product_named(name);
  int count = head->operand_count;
  bool reduces = strcmp(name, "linalg.reduce") == 0;
  if (!count || (product && count != 3)) scan_fail(&p->in, at, "'%s' has the wrong number of operands", name);
  int outputs = reduces ? count / 2 : 1,
      rank = product ? product->rank : ir_operand(head, reduces ? 0 : count - 1)->type->rank;
  window_steps steps = {{1, 1}, {1, 1}};
  take_steps(p, at, ir_get_attr(head, "strides"), steps.strides);
  take_steps(p, at, ir_get_attr(head, "dilations"), steps.dilations);
  const expr *loops[IR_MAX_RANK];
  uint64_t reductions = product   ? UINT64_MAX << strlen(product->maps[2])
                        : reduces ? axes_in(p, at, head, "dimensions", rank, loops)
                                  : 0;
  const ir_attr **maps = ARENA_NEW(p->pool, const ir_attr *, (size_t)count);
  ir_value **operands = ARENA_NEW(p->pool, ir_value *, (size_t)count);
  for (int i = 0; i < count; i++) {
    operands[i] = ir_operand(head, i);
    maps[i] = product ? product_map(p->context, product, i, &steps)
                      : map_without(p->context, ir_type_is_shaped(operands[i]->type) ? rank : 0,
                                    i < count - outputs ? 0 : reductions);
  }
  if (strcmp(name, "linalg.broadcast") == 0)
    maps[0] = map_without(p->context, rank, axes_in(p, at, head, "dimensions", rank, loops));
  if (strcmp(name, "linalg.transpose") == 0) {
    if (axes_in(p, at, head, "permutation", rank, loops) != (UINT64_C(1) << rank) - 1)
      scan_fail(&p->in, at, "'permutation' must list every axis");
    maps[0] = attr_exprs(p->context, loops, rank);
  }
  ir_op *op = begin_generic(b, operands, maps, count, outputs, rank, reductions);
  op->regions[0]->argument_count = 0;
  scan_expect(&p->in, '(');
  parse_block(p, op->regions[0]);
  scan_expect(&p->in, ')');
  if (strcmp(name, "linalg.map") == 0)
    ir_add_argument(op->regions[0], p->scalars[operands[count - 1]->type->element]);
  skip_generic_operand_types(p, head);
  skip_types(p);
  ir_erase(head);
  return all_results(op);
}
