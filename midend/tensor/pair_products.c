/* Winograd's inner product of 1968 does two terms with one multiplication and two additions:
 *
 *   x0 * w0 + x1 * w1 = (x0 + w1) * (x1 + w0) - x0 * x1 - w0 * w1
 *
 * The excess x0 * x1 is the same for a whole row, and w0 * w1 for a whole column. Every other pair is
 * (x0 - w1) * (w0 - x1), whose excess is negative, so that operands of one sign do not swell the sums. So
 *
 *   tw.contract lhs { x[%m, %k] } rhs { w[%k, %n] }
 * becomes
 *   %y, %s, %e = tw.map (%m, %k) { x[%m, %k] / %s, which has the norm of w's columns; its pairs' products }
 *   tw.contract {paired = 1} lhs { y[%m, %k] } rhs { w[%k, %n] } (%sum) { (%sum - e[%m] - f[%n]) * s[%m] ...
 * }
 *
 * Without the scale, adding a weight to a far larger or smaller input would lose its bits. The weights stay
 * as they are, so other variants share them. */
#include "midend/tensor/pair_products.h"

#include "midend/passes.h"
#include "midend/schedule.h"
#include "midend/tensor/operand_copy.h"
#include "midend/tensor/pairing_weights.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/winograd_exactness.h"

#include <math.h>

/* With fewer rows, reading the weights sets the pace. With fewer columns, the copy costs what is gained. */
enum { MIN_ROWS = 32, MIN_COLUMNS = 256, MIN_DEPTH = 192, MAX_DEPTH = 1 << 16 };

static ir_value *real(ir_builder *b, double number) {
  return build_float(b, ir_scalar_type(b->context, ELEMENT_F32), number);
}

static ir_value *times(ir_builder *b, ir_value *x, ir_value *y) { return build_binary(b, OP_MULF, x, y); }

static ir_value *is_below(ir_builder *b, ir_value *x, double bound) {
  return build_cmpf(b, CMPF_OLT, x, real(b, bound));
}

static bool has_sizes_to_pair(const ir_op *op) {
  if (op->opcode != OP_CONTRACT || ir_get_attr(op, KEY_PRODUCT) || ir_get_attr(op, KEY_PAIRED) ||
      ir_get_attr(op, KEY_PRECISION))
    return false;
  const ir_block *lhs = op->regions[CONTRACT_LHS];
  const core_space space = core_space_of(op);
  const expr *depth = core_group_size(op, GROUP_DEPTH);
  return !space.groups[GROUP_BATCH].count && space.groups[GROUP_DEPTH].count == 1 &&
         depth->min >= MIN_DEPTH && depth->max <= MAX_DEPTH &&
         core_group_size(op, GROUP_ROWS)->max >= MIN_ROWS &&
         core_group_size(op, GROUP_COLUMNS)->min >= MIN_COLUMNS &&
         region_yield(lhs)->type->element == ELEMENT_F32 &&
         region_yield(op->regions[CONTRACT_RHS])->type->element == ELEMENT_F32 &&
         !region_facts_of(lhs).has_check && reads_elements_once(lhs);
}

typedef struct row_scale {
  ir_value *size;    /* what the row is divided by, or 0 in a row of zeros */
  ir_value *inverse; /* 1 over that, or 0 in a row that is not finite */
} row_scale;

/* The row gets that norm. Where squares would leave f32's range, its largest element stands for its own. */
static row_scale build_row_scale(ir_builder *b, const operand_copy *copy, dim_list at, float norm) {
  const int last = copy->dims.count - 1;
  begin_reduce(b, OP_ADDF, copy->dims.at + last, 1, at.at + last);
  ir_value *x = emit_copied_element(b, copy, at.at), *squares = end_region_yielding(b, times(b, x, x));
  begin_reduce(b, OP_MAXSI, copy->dims.at + last, 1, at.at + last);
  x = build_unary(b, OP_ABSF, emit_copied_element(b, copy, at.at));
  ir_value *largest = build_cast(
      b, OP_BITCAST, end_region_yielding(b, build_cast(b, OP_BITCAST, x, ELEMENT_I32)), ELEMENT_F32);

  ir_value *size = build_select(b, is_below(b, largest, 0x1p40), build_unary(b, OP_SQRT, squares), largest);
  size = times(b, build_select(b, is_below(b, largest, 0x1p-40), largest, size), real(b, 1 / norm));
  size = build_select(b, is_below(b, size, 0x1p126), size, real(b, 0x1p126));
  size = build_select(b, is_below(b, size, 0x1p-126), real(b, 0x1p-126), size);
  ir_value *inverse = build_binary(b, OP_DIVF, real(b, 1), size);
  return (row_scale){build_select(b, build_cmpf(b, CMPF_OEQ, largest, real(b, 0)), largest, size),
                     build_select(b, is_below(b, largest, INFINITY), inverse, real(b, 0))};
}

/* An infinity stays, beside zeros, so that its own weight alone gives its sign. */
static ir_value *emit_scaled(ir_builder *b, const operand_copy *copy, const expr *const *at,
                             row_scale scale) {
  ir_value *x = emit_copied_element(b, copy, at);
  return build_select(b, is_below(b, build_unary(b, OP_ABSF, x), INFINITY), times(b, x, scale.inverse), x);
}

static ir_value *build_row_excess(ir_builder *b, const operand_copy *copy, dim_list at, row_scale scale) {
  const int last = copy->dims.count - 1;
  const expr *steps = expr_mul_int(expr_div_int(copy->dims.at[last], PAIRED_RUN), 2), *step;
  begin_reduce(b, OP_ADDF, &steps, 1, &step);
  ir_value *pair[2];
  for (int i = 0; i < 2; i++) {
    at.at[last] = expr_add_int(expr_mul_int(step, PAIRED_STEP), i);
    pair[i] = emit_scaled(b, copy, at.at, scale);
  }
  ir_value *is_added = build_less(b, expr_mod_int(step, 2), ir_int(b->context, 1));
  ir_value *product =
      times(b, times(b, pair[0], pair[1]), build_select(b, is_added, real(b, 1), real(b, -1)));
  return end_region_yielding(b,
                             build_select(b, build_cmpf(b, CMPF_ORD, product, product), product, real(b, 0)));
}

enum { SCALED_ROWS, ROW_SIZES, ROW_EXCESSES };

static ir_op *build_scaled_copy(const operand_copy *copy, float norm) {
  ir_builder b = builder_before(copy->region->parent);
  dim_list at = {copy->dims.count, {0}};
  begin_map(&b, copy->dims.at, at.count, at.at);
  ir_op *map = b.block->parent;
  const row_scale scale = build_row_scale(&b, copy, at, norm);
  ir_value *excess = build_row_excess(&b, copy, at, scale);
  ir_value *results[] = {emit_scaled(&b, copy, at.at, scale), scale.size, excess};
  b.location = NULL; /* what is stored is no node's result, though it may have the size of one */
  for (int i = SCALED_ROWS; i <= ROW_EXCESSES; i++) {
    const ir_type *type =
        ir_tensor_type(b.context, ELEMENT_F32, copy->dims.at, at.count - (i != SCALED_ROWS));
    build_store(&b, results[i], core_add_result(map, type), at.at);
  }
  end_region(&b);
  inherit_schedule(map, copy->region->parent);
  return map;
}

static void correct_sums(ir_op *op, const ir_op *rows, const pairing_weights *weights) {
  const core_space space = core_space_of(op), point = core_point_of(core_epilogue(op));
  const dim_list *columns = &space.groups[GROUP_COLUMNS];
  ir_builder b = builder_before(op);
  ir_value *table = build_tensor_constant(
      &b, ir_tensor_type(b.context, ELEMENT_F32, columns->at, columns->count), weights->excesses);

  ir_value *sum = region_sum(core_epilogue(op));
  const ir_op_list users = users_of(sum);
  const expr *const *row = point.groups[GROUP_ROWS].at;
  b = builder_at_start(core_epilogue(op));
  ir_value *rest = build_binary(&b, OP_SUBF, sum, build_load(&b, rows->results[ROW_EXCESSES], row));
  rest = build_binary(&b, OP_SUBF, rest, build_load(&b, table, point.groups[GROUP_COLUMNS].at));
  redirect_users(&users, sum, times(&b, rest, build_load(&b, rows->results[ROW_SIZES], row)));
}

static void pair(ir_op *op, const pairing_weights *weights) {
  ir_block *lhs = op->regions[CONTRACT_LHS];
  const operand_copy copy = plan_whole_copy(lhs, region_yield(lhs), core_group_size(op, GROUP_DEPTH));
  const ir_op *rows = build_scaled_copy(&copy, weights->norm);
  ir_builder b = core_reopen_region(lhs);
  ir_value *element = build_load(&b, rows->results[SCALED_ROWS], copy.indices.at);
  end_region_with(&b, &element, 1);
  correct_sums(op, rows, weights);
  ir_set_int(op, KEY_PAIRED, 1);
}

bool has_product_to_pair(const ir_op *module) {
  IR_WALK (op, module)
    if (has_sizes_to_pair(op) && measure_for_pairing(op, &(pairing_weights){0})) return true;
  return false;
}

void pair_products(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->paired_product) return;
  const hash_map before_steps = values_before_steps(module);
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    pairing_weights weights;
    if (!(*op)->is_erased && has_sizes_to_pair(*op) &&
        !map_get(&before_steps, region_sum(core_epilogue(*op))) && measure_for_pairing(*op, &weights))
      pair(*op, &weights);
  }
}
