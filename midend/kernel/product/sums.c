#include "midend/kernel/product/sums.h"

#include "midend/kernel/product/fragments.h"
#include "midend/tensor/region_values.h"

enum { MAX_RIGHT_OPERANDS = 64 };

const product_row *named_product(const ir_op *op, const target *machine) {
  const char *name = ir_get_string(op, KEY_PRODUCT);
  if (ir_get_attr(op, KEY_PAIRED)) {
    if (!machine->paired_product) ir_fail(op, TW_UNSUPPORTED, "%s has no paired product", machine->name);
    if (ir_get_attr(op, KEY_DEPTH)->count != 1)
      ir_fail(op, TW_BAD_INPUT, "'paired' needs a depth of one index");
    return machine->paired_product;
  }
  const product_row *row = name ? row_named(machine, name) : NULL;
  if (name && !row) ir_fail(op, TW_UNSUPPORTED, "%s has no product '%s'", machine->name, name);
  return row;
}

ir_value *as_operand(ir_builder *b, ir_value *element, ir_element wanted) {
  if (element_is_float(wanted)) return build_float_cast(b, element, wanted);
  element = unwidened(element);
  return element->type->element == wanted ? element : build_cast(b, OP_TRUNCI, element, wanted);
}

static bool is_for_subgroups(const product_sums *sums) { return sums->product && sums->product->c.count; }

/* A vector instruction takes this many rows, and so its register holds that many times fewer columns. */
static int rows_together(const product_sums *sums) {
  return sums->product && !is_for_subgroups(sums) ? sums->product->m : 1;
}

product_sums start_sums(ir_builder *b, const product_row *product, int rows, int vectors, int lanes) {
  product_sums sums = {product, rows, vectors, lanes, {0}};
  const int m = rows_together(&sums);
  ir_value *zero = build_zero(b, ir_vector_type(b->context, product_sum_element(product), lanes));
  for (int i = 0; i < (rows + m - 1) / m * m * vectors; i++) VEC_PUSH(b->context->arena, &sums.held, zero);
  return sums;
}

static ir_value *build_dot(ir_builder *b, const product_row *product, ir_value *left, ir_value *right,
                           ir_value *sum) {
  sum = build_value(b, OP_DOT, sum->type, (ir_value *[]){left, right, sum}, 3);
  ir_set_string(sum->op, KEY_INSTRUCTION, product->instruction);
  ir_set_int(sum->op, KEY_ROWS, product->m);
  if (product->left == OPERAND_U8) ir_set_int(sum->op, KEY_LEFT_UNSIGNED, 1);
  return sum;
}

void add_paired_step(ir_builder *b, product_sums *sums, const step_operands *operands, ir_opcode join) {
  operand_registers right[MAX_RIGHT_OPERANDS];
  ir_value **sum = sums->held.items;
  for (int i = 0; i < sums->vectors; i++)
    right[i] = operands->right(b, i * sums->lanes, sums->lanes, operands->state);
  for (int row = 0; row < sums->rows; row++) {
    operand_registers left = operands->left(b, row, 1, operands->state);
    for (int k = 0; k < PAIRED_STEP; k++) left.at[k] = build_broadcast(b, left.at[k], sums->lanes);
    for (int i = 0; i < sums->vectors; i++, sum++) {
      ir_value *first = build_binary(b, join, left.at[0], right[i].at[1]);
      ir_value *second = build_binary(b, join, right[i].at[0], left.at[1]);
      *sum = build_fma(b, first, second, build_fma(b, left.at[2], right[i].at[2], *sum));
    }
  }
}

void add_step(ir_builder *b, product_sums *sums, const step_operands *operands) {
  if (is_for_subgroups(sums)) {
    add_fragment_steps(b, sums, operands, 1);
    return;
  }
  const int m = rows_together(sums), columns = sums->lanes / m, count = sums->vectors * m;
  ir_value *right[MAX_RIGHT_OPERANDS], **sum = sums->held.items;
  for (int i = 0; i < count; i++) right[i] = operands->right(b, i * columns, columns, operands->state).at[0];
  for (int row = 0; row < sums->rows; row += m) {
    ir_value *left = operands->left(b, row, m, operands->state).at[0];
    if (!sums->product) left = build_broadcast(b, left, sums->lanes);
    for (int i = 0; i < count; i++, sum++)
      *sum = sums->product ? build_dot(b, sums->product, left, right[i], *sum)
                           : build_fma(b, left, right[i], *sum);
  }
}

ir_value *sums_at(ir_builder *b, const product_sums *sums, int row, int vector) {
  const int m = rows_together(sums), columns = sums->lanes / m;
  ir_value *const *held = &sums->held.items[(row / m * sums->vectors + vector) * m];
  if (m == 1) return *held;
  int64_t picks[MAX_RIGHT_OPERANDS];
  for (int i = 0; i < sums->lanes; i++)
    picks[i] = i / columns * sums->lanes + row % m * columns + i % columns;
  return build_shuffle(b, held[0], held[1], picks, sums->lanes);
}

void set_sums(product_sums *sums, int row, int vector, ir_value *value) {
  sums->held.items[row * sums->vectors + vector] = value;
}

ir_value *gather_vector(ir_builder *b, ir_value *const *elements, int count, int stride) {
  if (count == 1) return *elements;
  ir_value *vector = build_zero(b, ir_vector_type(b->context, (*elements)->type->element, count));
  for (int i = 0; i < count; i++)
    vector = build_insert_lane(b, elements[i * stride], vector, ir_int(b->context, i));
  return vector;
}

ir_value *neighbouring_sums(ir_builder *b, const product_sums *sums, int row, int column, int count) {
  return gather_vector(b, &sums->held.items[row * sums->vectors + column], count, 1);
}

product_sums join_lanes(ir_builder *b, const product_sums *sums, int lanes) {
  product_sums joined = {sums->product, sums->rows, sums->vectors / lanes, lanes, {0}};
  for (size_t i = 0; i < sums->held.count; i += (size_t)lanes)
    VEC_PUSH(b->context->arena, &joined.held, gather_vector(b, sums->held.items + i, lanes, 1));
  return joined;
}

void split_lanes(ir_builder *b, const product_sums *joined, product_sums *sums) {
  for (int i = 0; i < (int)sums->held.count; i++)
    sums->held.items[i] =
        build_extract_lane(b, joined->held.items[i / joined->lanes], ir_int(b->context, i % joined->lanes));
}
