/* Reads linalg ops. A named op gets the maps, the iterators and the body that its name stands for. */
#include "midend/mlir/linalg.h"
#include "midend/mlir/text/readers.h"

#include <string.h>

const char *const named_linalg_ops[] = {"linalg.fill",
                                        "linalg.copy",
                                        "linalg.map",
                                        "linalg.reduce",
                                        "linalg.transpose",
                                        "linalg.broadcast",
                                        "linalg.dot",
                                        "linalg.matvec",
                                        "linalg.matmul",
                                        "linalg.batch_matmul",
                                        "linalg.conv_2d_nchw_fchw",
                                        "linalg.conv_2d_nhwc_hwcf",
                                        NULL};

static bool is_named(const ir_op *op, const char *name) { return strcmp(written_name(op), name) == 0; }

static void read_group(parser *p, ir_op *op) {
  scan_expect(&p->in, '(');
  parse_typed_operands(p, op);
  scan_expect(&p->in, ')');
}

/* Returns the number of outputs. */
static int read_operands(parser *p, ir_op *op) {
  const char *at = p->in.at;
  if (scan_accept_word(&p->in, "ins")) read_group(p, op);
  const int inputs = op->operand_count;
  scan_expect_word(&p->in, "outs");
  read_group(p, op);
  if (op->operand_count == inputs) scan_fail(&p->in, at, "a linalg op needs an output");
  return op->operand_count - inputs;
}

static void read_results(parser *p, ir_op *op, int outputs) {
  for (int i = op->operand_count - outputs; i < op->operand_count; i++)
    if (ir_operand(op, i)->type->kind == TYPE_TENSOR) ir_add_result(op, ir_operand(op, i)->type);
  if (!scan_accept_word(&p->in, "->")) return;
  bool is_list = scan_accept(&p->in, '(');
  for (int i = 0; i < op->result_count; i++) {
    if (i) scan_expect(&p->in, ',');
    parse_type_of(p, op->results[i]);
  }
  if (is_list) scan_expect(&p->in, ')');
}

static void read_body(parser *p, const char *at, ir_op *op, int outputs) {
  ir_block *body = op->regions[0];
  parse_block(p, body);
  if (body->last && body->last->operand_count != outputs)
    scan_fail(&p->in, at, "the body must yield one value per output");
  if (is_named(op, "linalg.map"))
    ir_add_argument(body, p->scalars[ir_operand(op, op->operand_count - 1)->type->element]);
}

static void read_generic(parser *p, ir_op *op) {
  parse_attr_dict(p, op);
  const char *at = p->in.at;
  int outputs = read_operands(p, op);
  if (scan_accept_word(&p->in, "attrs") && scan_accept(&p->in, '=')) parse_attr_dict(p, op);
  ir_set_attr(op, KEY_NAME, NULL);
  read_body(p, at, op, outputs);
  read_results(p, op, outputs);
}

static bool casts_unsigned(const ir_op *op) {
  return ir_get_attr(op, KEY_CAST) == attr_string(op->context, "cast_unsigned");
}

/* Such an op is kept as the linalg.generic that it stands for. */
static void drop_name_if_unsigned(ir_op *op) {
  if (!casts_unsigned(op)) return;
  ir_set_attr(op, KEY_CAST, NULL);
  ir_set_attr(op, KEY_NAME, NULL);
}

/* As the named op whose body is being built converts. */
static ir_value *convert(ir_builder *b, ir_value *x, ir_element to) {
  ir_element from = x->type->element;
  bool is_unsigned = casts_unsigned(b->block->parent);
  if (from == to) return x;
  if (element_is_float(from))
    return element_is_float(to) ? build_float_cast(b, x, to)
                                : build_cast(b, is_unsigned ? OP_FPTOUI : OP_FPTOSI, x, to);
  if (element_is_float(to)) return build_cast(b, is_unsigned ? OP_UITOFP : OP_SITOFP, x, to);
  if (from == ELEMENT_INDEX || to == ELEMENT_INDEX) return build_cast(b, OP_INDEX_CAST, x, to);
  return build_cast(b,
                    element_bits(from) > element_bits(to) ? OP_TRUNCI
                    : is_unsigned                         ? OP_EXTUI
                                                          : OP_EXTSI,
                    x, to);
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

static const named_product *product_of(const ir_op *op) {
  for (size_t i = 0; i < COUNT_OF(products); i++)
    if (is_named(op, products[i].name)) return &products[i];
  return NULL;
}

/* Turns a tensor of two numbers, by default ones, into a list. */
static void take_steps(parser *p, const char *at, ir_op *op, ir_key key, int64_t *out_steps) {
  const ir_attr *pair = ir_get_attr(op, key);
  bool is_pair = pair && pair->kind == ATTR_BLOB && pair->blob.size == 2 * sizeof *out_steps;
  out_steps[0] = out_steps[1] = !pair;
  if (is_pair) memcpy(out_steps, pair->blob.data, pair->blob.size);
  if (out_steps[0] < 1 || out_steps[1] < 1)
    scan_fail(&p->in, at, "'%s' must be two positive i64", ir_key_names[key]);
  ir_set_attr(op, key, attr_ints(p->context, out_steps, 2));
}

static void set_product_maps(parser *p, const char *at, ir_op *op, const ir_attr **out_maps) {
  const named_product *product = product_of(op);
  int64_t strides[2] = {1, 1}, dilations[2] = {1, 1};
  if (product->window[0][0]) {
    take_steps(p, at, op, KEY_STRIDES, strides);
    take_steps(p, at, op, KEY_DILATIONS, dilations);
  }
  for (int operand = 0; operand < 3; operand++) {
    dim_list indices = {0};
    for (const char *letter = product->maps[operand]; *letter; letter++) {
      int axis = *letter == 'X';
      const expr *output = ir_placeholder(p->context, product->window[axis][0]),
                 *tap = ir_placeholder(p->context, product->window[axis][1]);
      indices.at[indices.count++] = scan_is_digit(*letter) ? ir_placeholder(p->context, *letter - '0')
                                                           : expr_add(expr_mul_int(output, strides[axis]),
                                                                      expr_mul_int(tap, dilations[axis]));
    }
    out_maps[operand] = attr_exprs(p->context, indices.at, indices.count);
  }
}

static ir_key axes_key(const ir_op *op) {
  if (is_named(op, "linalg.transpose")) return KEY_PERMUTATION;
  return is_named(op, "linalg.reduce") || is_named(op, "linalg.broadcast") ? KEY_DIMENSIONS : KEY_NONE;
}

/* The axes that the op lists, as a set. The i-th of them gets loop i in `out_loops`. */
static uint64_t listed_axes(parser *p, const char *at, const ir_op *op, int rank, const expr **out_loops) {
  const ir_attr *axes = ir_get_attr(op, axes_key(op));
  uint64_t set = 0;
  if (!axes || axes->kind != ATTR_ARRAY)
    scan_fail(&p->in, at, "it needs the attribute '%s'", ir_key_names[axes_key(op)]);
  for (int i = 0; i < axes->count; i++) {
    int64_t axis = axes->items[i]->kind == ATTR_INT ? axes->items[i]->integer : -1;
    if (axis < 0 || axis >= rank || set >> axis & 1)
      scan_fail(&p->in, at, "'%s' must list different axes below %d", ir_key_names[axes_key(op)], rank);
    set |= UINT64_C(1) << axis;
    out_loops[axis] = ir_placeholder(p->context, i);
  }
  if (is_named(op, "linalg.transpose") && axes->count != rank)
    scan_fail(&p->in, at, "'permutation' must list every axis");
  return set;
}

static void set_named_maps(parser *p, const char *at, ir_op *op, int outputs) {
  const named_product *product = product_of(op);
  bool reduces = is_named(op, "linalg.reduce");
  int count = op->operand_count, inputs = reduces                      ? outputs
                                          : is_named(op, "linalg.map") ? count - 1
                                          : product                    ? 2
                                                                       : 1;
  if (!count || count != inputs + outputs || (outputs != 1 && !reduces))
    scan_fail(&p->in, at, "'%s' has the wrong number of inputs or outputs", written_name(op));
  int rank = product ? product->rank : ir_operand(op, reduces ? 0 : count - 1)->type->rank;
  const expr *loops[IR_MAX_RANK];
  uint64_t axes = axes_key(op) ? listed_axes(p, at, op, rank, loops) : 0;
  uint64_t reductions = product ? UINT64_MAX << strlen(product->maps[2]) : reduces ? axes : 0;
  const ir_attr **maps = ARENA_NEW(p->pool, const ir_attr *, (size_t)count);
  for (int i = 0; i < count; i++)
    maps[i] = linalg_map_without(p->context, ir_type_is_shaped(ir_operand(op, i)->type) ? rank : 0,
                                 i < inputs ? 0 : reductions);
  if (product) set_product_maps(p, at, op, maps);
  if (is_named(op, "linalg.broadcast")) maps[0] = linalg_map_without(p->context, rank, axes);
  if (is_named(op, "linalg.transpose")) maps[0] = attr_exprs(p->context, loops, rank);
  linalg_set_loops(op, maps, rank, reductions);
}

/* The `{ arith.addf }` of the short form, as an op that has only its attributes yet; or NULL. */
static ir_op *read_payload(parser *p) {
  if (!scan_accept(&p->in, '{')) return NULL;
  token name = scan_word(&p->in, "an op");
  const ir_op_info *info = map_get_bytes(&p->opcodes, name.start, (size_t)name.length);
  if (!info || !(info->traits & TRAIT_ELEMENTWISE))
    scan_fail(&p->in, name.start, "'%.*s' cannot stand here; write the body out", name.length, name.start);
  ir_op *payload = ir_create_op(p->context, info->opcode, NULL);
  parse_attr_dict(p, payload);
  scan_expect(&p->in, '}');
  return payload;
}

static void build_named_body(ir_op *op, const ir_op *payload) {
  ir_block *body = op->regions[0];
  for (int i = 0; i < op->operand_count; i++)
    ir_add_argument(body, ir_scalar_type(op->context, ir_operand(op, i)->type->element));
  ir_builder b = builder_at_end(body);
  ir_value **arguments = body->arguments, *output = arguments[op->operand_count - 1];
  ir_element element = output->type->element;
  ir_value *value = payload ? NULL : convert(&b, arguments[0], element);
  if (payload) {
    bool reduces = is_named(op, "linalg.reduce");
    value = build_value(&b, payload->opcode, output->type,
                        reduces ? (ir_value *[]){output, arguments[0]} : arguments,
                        reduces ? 2 : op->operand_count - 1);
    ir_set_attr(value->op, KEY_PREDICATE, ir_get_attr(payload, KEY_PREDICATE));
  } else if (product_of(op)) {
    bool is_float = element_is_float(element);
    value = build_binary(&b, is_float ? OP_MULF : OP_MULI, value, convert(&b, arguments[1], element));
    value = build_binary(&b, is_float ? OP_ADDF : element == ELEMENT_I1 ? OP_ORI : OP_ADDI, output, value);
  }
  end_region_with(&b, &value, 1);
}

static void read_named(parser *p, ir_op *op) {
  bool has_body = is_named(op, "linalg.map") || is_named(op, "linalg.reduce");
  const ir_op *payload = has_body ? read_payload(p) : NULL;
  parse_attr_dict(p, op);
  const char *at = p->in.at;
  int outputs = read_operands(p, op);
  if (axes_key(op)) {
    scan_expect_word(&p->in, ir_key_names[axes_key(op)]);
    scan_expect(&p->in, '=');
    parse_attr(p, op, ir_key_names[axes_key(op)]);
  }
  set_named_maps(p, at, op, outputs);
  if (has_body && !payload) {
    parse_arguments(p, op->regions[0]);
    read_body(p, at, op, outputs);
  } else {
    build_named_body(op, payload);
  }
  read_results(p, op, outputs);
  drop_name_if_unsigned(op);
}

void read_linalg(parser *p, ir_op *op) { (ir_get_attr(op, KEY_NAME) ? read_named : read_generic)(p, op); }

/* The generic form spells the body out, and leaves only the maps to the name. */
void read_quoted_linalg(parser *p, ir_op *op) {
  const char *at = p->in.at;
  parse_generic_head(p, op);
  int outputs = is_named(op, "linalg.reduce") ? op->operand_count / 2 : 1;
  set_named_maps(p, at, op, outputs);
  scan_expect(&p->in, '(');
  read_body(p, at, op, outputs);
  scan_expect(&p->in, ')');
  parse_generic_operand_types(p, op);
  parse_generic_results(p, op);
  drop_name_if_unsigned(op);
}
