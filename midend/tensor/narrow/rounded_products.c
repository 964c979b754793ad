/*   tw.contract lhs { x[%m, %k] } rhs { w[%k, %n] }
 * becomes, for 16-bit words,
 *   %q, %s = tw.map (%m, %k) { %s = norm(x[%m, :]) / 32000; round(x[%m, %k] / %s) }
 *   tw.contract lhs { q[%m, %k] } rhs { the same of w } (%sum : i32) { sitofp(%sum) * s[%m] * t[%n] ... }
 *
 * The norms of a row and a column multiply to less than 2^31, so by Cauchy and Schwarz no sum overflows. A
 * NaN or an infinity makes the scale, and so the row's results, not finite. In a window each pixel has a
 * scale of its own, as has each block of 4-bit weights. Those stay in the operands, and `scaled_runs` tells
 * the generator to apply them after each run of the depth's last index. */
#include "midend/tensor/narrow/rounded_products.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/schedule.h"
#include "midend/tensor/narrow/decoding.h"
#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/operand_copy.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/value_range.h"

#include <float.h>

/* Rounding adds at most half the root of the depth to a norm, which these leave room for. */
enum { COLUMN_NORM = 65000, MAX_WORD_DEPTH = 1 << 18 };
/* Below these, rounding the lhs costs more than the products gain. */
enum { MIN_WORD_COLUMNS = 48, MIN_WORD_DEPTH = 48, MIN_WORD_RUN = 32 };
/* A deeper row is cut into runs with a scale each, which keeps more of its bits. */
enum { LONG_WORD_RUN = 384, SHORT_WORD_RUN = 128, WORD_RUN_STEP = 16, MIN_PADDED_DEPTH = 1024 };
enum { MIN_BLOCK = 16, MAX_BLOCK = 256 };

static ir_value *real(ir_builder *b, double number) {
  return build_float(b, ir_scalar_type(b->context, ELEMENT_F32), number);
}

static ir_value *times(ir_builder *b, ir_value *x, ir_value *y) { return build_binary(b, OP_MULF, x, y); }

/* Whole numbers order sizes as floats do, with NaN above all. */
static ir_value *size_bits(ir_builder *b, ir_value *x) {
  return build_cast(b, OP_BITCAST, build_unary(b, OP_ABSF, x), ELEMENT_I32);
}

static word_scale scale_to(ir_builder *b, ir_value *size, int largest) {
  ir_value *step = times(b, size, real(b, 1.0 / largest));
  return (word_scale){step, build_binary(b, OP_DIVF, real(b, largest), size)};
}

/* A square that underflows is less than FLT_MIN, so the norm is never taken for too small. */
word_scale build_word_scale(ir_builder *b, ir_value *squares, const expr *count, int norm) {
  const double most_lost = FLT_MIN * (double)(count->max < MAX_WORD_DEPTH ? count->max : MAX_WORD_DEPTH);
  return scale_to(b, build_unary(b, OP_SQRT, build_binary(b, OP_ADDF, squares, real(b, most_lost))), norm);
}

ir_value *build_rounded(ir_builder *b, ir_value *x, ir_value *inverse, ir_element element) {
  return build_low_bits(b, build_fma(b, x, inverse, real(b, ROUNDING_SHIFT)), element);
}

typedef struct rounded_copy {
  ir_value *wholes, *scales;
} rounded_copy;

static ir_value *build_whole(ir_builder *b, const operand_copy *copy, const expr *const *indices,
                             word_scale scale, ir_element element) {
  return build_rounded(b, build_float_cast(b, emit_copied_element(b, copy, indices), ELEMENT_F32),
                       scale.inverse, element);
}

/* Without its last two bits, a scale times SUM_BIAS is exact. */
static ir_value *shortened(ir_builder *b, ir_value *scale) {
  ir_value *bits = build_cast(b, OP_BITCAST, scale, ELEMENT_I32);
  return build_cast(b, OP_BITCAST, build_binary(b, OP_ANDI, bits, build_int(b, bits->type, ~3)), ELEMENT_F32);
}

/* The last `run_dims` dimensions share a scale, and each run stores its parts up to `last_part`. Only biased
 * sums need the rhs's zero point. */
static rounded_copy build_rounded_copy(const operand_copy *copy, int run_dims, ir_element element,
                                       run_part last_part, int64_t zero) {
  ir_builder b = builder_before(copy->region->parent);
  const bool has_sums = last_part >= RUN_START;
  const int outer = copy->dims.count - run_dims;
  const bool is_word = element == ELEMENT_I16;
  const expr *indices[IR_MAX_RANK], *const *run = copy->dims.at + outer;
  begin_map(&b, copy->dims.at, copy->dims.count, indices);
  ir_op *map = b.block->parent;
  dim_list along = {0}, scale_dims = copy->dims;
  for (int i = 0; i < outer; i++) along.at[i] = indices[i];
  begin_reduce(&b, is_word ? OP_ADDF : OP_MAXSI, run, run_dims, along.at + outer);
  ir_value *x = build_float_cast(&b, emit_copied_element(&b, copy, along.at), ELEMENT_F32);
  ir_value *size = end_region_yielding(&b, is_word ? times(&b, x, x) : size_bits(&b, x));
  const word_scale scale =
      is_word ? build_word_scale(&b, size, expr_product(&b.context->exprs, run, run_dims), WORD_NORM)
              : scale_to(&b, build_cast(&b, OP_BITCAST, size, ELEMENT_F32), INT8_MAX);
  ir_value *parts[RUN_SUM + 1] = {is_word ? scale.step : shortened(&b, scale.step)};
  if (has_sums) {
    begin_reduce(&b, OP_ADDI, run, run_dims, along.at + outer);
    /* Each term is too large by the bits that 0 rounds to. */
    ir_value *sum = end_region_yielding(&b, build_whole(&b, copy, along.at, scale, ELEMENT_I32));
    ir_value *excess = build_int(&b, sum->type, (int64_t)ROUNDING_BITS * run[0]->constant);
    ir_value *start = build_binary(&b, OP_SUBI, excess, sum);
    if (last_part == RUN_SUM)
      parts[RUN_SUM] = times(&b, build_cast(&b, OP_SITOFP, start, ELEMENT_F32), real(&b, 1.0 / SUM_UNIT));
    if (last_part >= RUN_OFFSET) {
      start = build_binary(&b, OP_MULI, start, build_int(&b, sum->type, zero));
      start = build_binary(&b, OP_ADDI, start, build_int(&b, sum->type, SUM_BIAS_BITS));
      parts[RUN_OFFSET] = times(&b, parts[RUN_SCALE], real(&b, -SUM_BIAS));
    }
    parts[RUN_START] = build_cast(&b, OP_BITCAST, start, ELEMENT_F32);
  }
  build_store(&b, build_whole(&b, copy, indices, scale, element),
              core_add_result(map, ir_tensor_type(b.context, element, copy->dims.at, copy->dims.count)),
              indices);
  scale_dims.at[outer] = ir_int(b.context, last_part + 1);
  ir_value *scales =
      core_add_result(map, ir_tensor_type(b.context, ELEMENT_F32, scale_dims.at, outer + has_sums));
  for (int i = 0; i <= (int)last_part; i++) {
    along.at[outer] = ir_int(b.context, i);
    build_store(&b, parts[i], scales, along.at);
  }
  end_region(&b);
  inherit_schedule(map, copy->region->parent);
  return (rounded_copy){map->results[0], map->results[1]};
}

/* With the scale, if `is_scaled`. */
static void yield_rounded(ir_block *lhs, const operand_copy *copy, rounded_copy rounded, bool is_scaled) {
  ir_builder b = core_reopen_region(lhs);
  dim_list indices = copy->indices;
  ir_value *element = build_cast(&b, OP_EXTSI, build_load(&b, rounded.wholes, indices.at), ELEMENT_I32);
  indices.at[indices.count - 1] = ir_int(b.context, 0);
  if (is_scaled)
    element = times(&b, build_cast(&b, OP_SITOFP, element, ELEMENT_F32),
                    build_load(&b, rounded.scales, indices.at));
  end_region_with(&b, &element, 1);
}

/* 16-bit words */

/* A window that reads its elements several times is rounded once for each. */
static bool plan_rounded_window(const ir_op *op, operand_copy *out_copy) {
  const ir_block *lhs = op->regions[CONTRACT_LHS];
  const dim_list depth = core_space_of(op).groups[GROUP_DEPTH];
  const expr *run = depth.at[depth.count - 1];
  return depth.count > 1 && expr_is_multiple(run, 2) && run->min >= MIN_WORD_RUN &&
         plan_window_copy(lhs, region_yield(lhs), run, out_copy) && make_depth_contiguous(out_copy) &&
         out_copy->dims.at[out_copy->dims.count - 1]->max <= MAX_WORD_DEPTH;
}

static const expr *extent_of(const ir_op *op, int group) {
  const core_space space = core_space_of(op);
  return dim_list_product(op->context, &space.groups[group]);
}

bool is_large_for_words(const ir_op *op) {
  return extent_of(op, GROUP_COLUMNS)->max >= MIN_WORD_COLUMNS &&
         extent_of(op, GROUP_DEPTH)->max >= MIN_WORD_DEPTH;
}

bool suits_words(const ir_op *op) {
  const ir_block *rhs = op->regions[CONTRACT_RHS];
  const region_facts weights = region_facts_of(rhs);
  const expr *depth = extent_of(op, GROUP_DEPTH), *columns = extent_of(op, GROUP_COLUMNS);
  operand_copy copy;
  if (!weights.is_constant || weights.has_check || !expr_is_constant(expr_mul(depth, columns)) ||
      !largest_read(rhs) || stored_bits(access_target(largest_read(rhs))) < 16 ||
      region_facts_of(op->regions[CONTRACT_LHS]).has_check)
    return false;
  return is_large_for_words(op) && depth->constant <= MAX_WORD_DEPTH &&
         (plan_rounded_window(op, &copy) || reads_elements_once(op->regions[CONTRACT_LHS]));
}

typedef struct column_scales {
  const ir_block *rhs;
  uint64_t indices;
  ir_value *table;
} column_scales;

/* For the largest norm of any run, which is the depth's last `run_dims` indices. No word may be too large by
 * itself either. No square of a float overflows or underflows in f64. */
static column_scales build_column_scales(const ir_block *rhs, int run_dims) {
  column_scales scales = {rhs, ~indices_of_group(rhs, GROUP_DEPTH), NULL};
  const dim_list depth = core_space_of(rhs->parent).groups[GROUP_DEPTH];
  const int outer = depth.count - run_dims;
  core_space point;
  ir_builder b;
  begin_table(&b, rhs, scales.indices, &point);
  ir_value *sizes[2];
  for (int i = 0; i < 2; i++) {
    if (outer) begin_reduce(&b, OP_MAXIMUMF, depth.at, outer, point.groups[GROUP_DEPTH].at);
    begin_reduce(&b, i ? OP_MAXIMUMF : OP_ADDF, depth.at + outer, run_dims,
                 point.groups[GROUP_DEPTH].at + outer);
    ir_value *w = build_float_cast(&b, emit_value_at(&b, region_yield(rhs), rhs, &point), ELEMENT_F64);
    ir_value *squares = end_region_yielding(&b, times(&b, w, w));
    sizes[i] = build_unary(&b, OP_SQRT, outer ? end_region_yielding(&b, squares) : squares);
    sizes[i] = build_binary(&b, OP_DIVF, sizes[i], build_float(&b, w->type, i ? WORD_NORM : COLUMN_NORM));
  }
  ir_value *scale = build_float_cast(&b, build_binary(&b, OP_MAXIMUMF, sizes[0], sizes[1]), ELEMENT_F32);
  scales.table = end_map(&b, build_binary(&b, OP_MAXIMUMF, scale, real(&b, FLT_MIN)));
  ir_set_int(scales.table->op, KEY_FOLD, 1);
  return scales;
}

typedef struct word_scales {
  column_scales columns;
  ir_value *rows;
} word_scales;

static ir_value *emit_column_scale(ir_builder *b, const column_scales *scales, const core_space *point) {
  return read_table(b, scales->table, scales->rhs, scales->indices, point);
}

static ir_value *emit_word_scales(ir_builder *b, const core_space *point, const void *state) {
  const word_scales *scales = state;
  const ir_block *lhs = scales->columns.rhs->parent->regions[CONTRACT_LHS];
  ir_value *row = read_table(b, scales->rows, lhs, ~indices_of_group(lhs, GROUP_DEPTH), point);
  return times(b, row, emit_column_scale(b, &scales->columns, point));
}

static void round_weights(ir_block *rhs, const column_scales *scales, bool stays_real) {
  const core_space point = core_point_of(rhs);
  ir_builder b = builder_before(rhs->last);
  ir_value *w = build_float_cast(&b, region_yield(rhs), ELEMENT_F32);
  w = build_low_bits(&b,
                     build_binary(&b, OP_ADDF,
                                  build_binary(&b, OP_DIVF, w, emit_column_scale(&b, scales, &point)),
                                  real(&b, ROUNDING_SHIFT)),
                     ELEMENT_I16);
  ir_set_operand(rhs->last, 0, stays_real ? build_cast(&b, OP_SITOFP, w, ELEMENT_F32) : w);
}

static ir_op *cut_into_runs(ir_op *op) {
  const dim_list depth = core_space_of(op).groups[GROUP_DEPTH];
  if (depth.count != 1 || depth.at[0]->constant <= LONG_WORD_RUN) return op;
  for (int64_t run = LONG_WORD_RUN; run >= SHORT_WORD_RUN; run -= WORD_RUN_STEP)
    if (depth.at[0]->constant % run == 0) return split_last_depth(op, run);
  if (depth.at[0]->constant < MIN_PADDED_DEPTH) return op;
  const expr *padded = expr_mul_int(expr_ceil_div_int(depth.at[0], SHORT_WORD_RUN), SHORT_WORD_RUN);
  return split_last_depth(lengthen_depth(op, padded, true), SHORT_WORD_RUN);
}

ir_op *round_to_words(ir_op *op, int step) {
  const int old_dims = ir_get_attr(op, KEY_DEPTH)->count;
  op = cut_into_runs(op);
  ir_block *lhs = op->regions[CONTRACT_LHS], *rhs = op->regions[CONTRACT_RHS];
  const dim_list depth = core_space_of(op).groups[GROUP_DEPTH];
  const expr *last = expr_mul_int(expr_ceil_div_int(depth.at[depth.count - 1], step), step);
  operand_copy copy;
  const bool is_cut = depth.count > old_dims, is_window = !is_cut && plan_rounded_window(op, &copy),
             has_runs = is_cut || is_window;
  if (!is_window) copy = plan_whole_copy(lhs, region_yield(lhs), last);
  const rounded_copy rounded =
      build_rounded_copy(&copy, has_runs ? 1 : depth.count, ELEMENT_I16, RUN_SCALE, 0);
  const word_scales scales = {build_column_scales(rhs, has_runs ? 1 : depth.count), rounded.scales};
  round_weights(rhs, &scales.columns, has_runs);
  yield_rounded(lhs, &copy, rounded, has_runs);
  if (!has_runs) {
    sum_in_integers(core_epilogue(op), emit_word_scales, &scales);
    return lengthen_depth(op, last, false);
  }
  ir_value *sum = region_sum(core_epilogue(op));
  const ir_op_list users = users_of(sum);
  const core_space point = core_point_of(core_epilogue(op));
  ir_builder b = builder_at_start(core_epilogue(op));
  redirect_users(&users, sum, times(&b, sum, emit_column_scale(&b, &scales.columns, &point)));
  ir_set_int(op, KEY_SCALED_RUNS, 1);
  return op;
}

/* Quantized weights */

int64_t find_weight_blocks(const ir_op *op) {
  const ir_block *rhs = op->regions[CONTRACT_RHS];
  const dim_list depth = core_space_of(op).groups[GROUP_DEPTH];
  const scaled_form form = match_scaled(region_yield(rhs));
  if (depth.count != 1 || !expr_is_constant(depth.at[0]) || !match_whole(form.whole).byte || !form.scale ||
      !region_facts_of(rhs).is_constant || region_facts_of(op->regions[CONTRACT_LHS]).has_check)
    return 0;
  ir_value *scale = ir_defined_by(form.scale, OP_EXTF) ? ir_operand(form.scale->op, 0) : form.scale;
  if (!ir_defined_by(scale, OP_EXTRACT)) return 0;
  int64_t block = access_period(scale->op, rhs->arguments[rhs->argument_count - 1]);
  if (!block || block > MAX_BLOCK) block = block % MAX_BLOCK ? 0 : MAX_BLOCK;
  while (block >= MIN_BLOCK && depth.at[0]->constant % block) block = block % 2 ? 0 : block / 2;
  return block % MIN_BLOCK ? 0 : block;
}

static run_part last_part_for(ir_value *whole, int64_t block, const target *machine, int64_t *out_zero) {
  const ir_value *zero = match_whole(whole).zero;
  if (!machine->has_fma || !zero ||
      block * INT8_MAX * interval_magnitude(integer_range(whole)) > MAX_BIASED_SUM)
    return RUN_START;
  if (ir_match_int(zero, out_zero)) return RUN_OFFSET;
  *out_zero = COMMON_ZERO;
  return interval_within(integer_range(whole), byte_interval(true)) ? RUN_SUM : RUN_START;
}

ir_op *round_to_blocks(ir_op *op, int64_t block, const product_row *row, const target *machine) {
  op = split_last_depth(op, block);
  ir_block *lhs = op->regions[CONTRACT_LHS], *rhs = op->regions[CONTRACT_RHS];
  const bool keeps_zero_point = row->right == OPERAND_U8;
  const operand_copy copy = plan_whole_copy(lhs, region_yield(lhs), ir_int(op->context, block));
  const scaled_form form = match_scaled(region_yield(rhs));
  int64_t zero = 0;
  const run_part last_part = keeps_zero_point ? last_part_for(form.whole, block, machine, &zero) : RUN_SCALE;
  yield_rounded(lhs, &copy, build_rounded_copy(&copy, 1, operand_element(row->left), last_part, zero), true);
  ir_builder b = builder_before(rhs->last);
  ir_value *whole = keeps_zero_point           ? form.whole
                    : row->right == OPERAND_S8 ? build_low_byte(&b, form.whole)
                                               : build_cast(&b, OP_TRUNCI, form.whole, ELEMENT_I16);
  ir_set_operand(rhs->last, 0, times(&b, build_cast(&b, OP_SITOFP, whole, ELEMENT_F32), form.scale));
  ir_set_int(op, KEY_SCALED_RUNS, 1);
  return op;
}
