/* tw.contract and tw.attention, straight from their definitions: each operand region is tabulated with the
 * summed dimensions last, and every sum is then a dot product of two rows. */
#include "midend/interpreter/program.h"
#include "midend/ir/core_ops.h"
#include "midend/tensor/attention_facts.h"

#include <math.h>

static size_t group_size(interpreter *machine, const ir_op *op, dim_group group) {
  const expr *extents[IR_MAX_RANK];
  int count = ir_get_exprs(op, dim_group_key(group), extents);
  return (size_t)evaluate_product(machine, op, extents, count);
}

/* One f64 or i64 for each point of the region. */
static void *allocate_table(interpreter *machine, const ir_block *region) {
  const expr *extents[IR_MAX_RANK];
  int rank = core_extents(region, extents);
  return arena_alloc(machine->scratch, (size_t)evaluate_product(machine, region->parent, extents, rank),
                     sizeof(lane));
}

static void *tabulate(interpreter *machine, const ir_block *region, const void *sums) {
  void *table = allocate_table(machine, region);
  run_program(compile_region(machine, region, sums, table));
  return table;
}

static double dot_floats(const double *x, const double *y, size_t count) {
  double sums[4] = {0};
  size_t i = 0;
  for (; i + COUNT_OF(sums) <= count; i += COUNT_OF(sums))
    for (size_t j = 0; j < COUNT_OF(sums); j++) sums[j] += x[i + j] * y[i + j];
  for (double *sum = sums; i < count; i++) *sum++ += x[i] * y[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static double sum_pair_excesses(const double *x, const double *y, size_t count) {
  double sum = 0;
  for (size_t i = 0; i < count - count % PAIRED_RUN; i += PAIRED_STEP)
    if (isfinite(x[i]) == isfinite(x[i + 1]))
      sum += (i % PAIRED_RUN ? -1 : 1) * (x[i] * x[i + 1] + y[i] * y[i + 1]);
  return sum;
}

static uint64_t dot_integers(const uint64_t *x, const uint64_t *y, size_t count) {
  uint64_t sum = 0;
  for (size_t i = 0; i < count; i++) sum += x[i] * y[i];
  return sum;
}

/* The sum at each point of `user`, whose groups are batch, rows and one more. */
static void *multiply(interpreter *machine, const ir_block *user, const void *lhs, const void *rhs,
                      dim_group summed) {
  const ir_op *op = user->parent;
  size_t batch = group_size(machine, op, GROUP_BATCH), rows = group_size(machine, op, GROUP_ROWS);
  size_t columns = group_size(machine, op, core_signature_of(user).groups[2]),
         depth = group_size(machine, op, summed);
  bool is_float = element_is_float(user->arguments[user->argument_count - 1]->type->element);
  const bool is_paired = is_float && ir_get_attr(op, KEY_PAIRED);
  void *sums = allocate_table(machine, user);
  for (size_t row = 0; columns && row < batch * rows; row++)
    for (size_t column = 0; column < columns; column++) {
      arena_check_stop(machine->context->arena);
      size_t left = row * depth, right = (row / rows * columns + column) * depth, at = row * columns + column;
      if (is_float)
        ((double *)sums)[at] = dot_floats((const double *)lhs + left, (const double *)rhs + right, depth);
      else
        ((uint64_t *)sums)[at] =
            dot_integers((const uint64_t *)lhs + left, (const uint64_t *)rhs + right, depth);
      if (is_paired)
        ((double *)sums)[at] +=
            sum_pair_excesses((const double *)lhs + left, (const double *)rhs + right, depth);
    }
  return sums;
}

static void finish(interpreter *machine, const ir_op *op, const void *lhs, const void *rhs,
                   dim_group summed) {
  const void *sums = multiply(machine, core_epilogue(op), lhs, rhs, summed);
  run_program(compile_region(machine, core_epilogue(op), sums, NULL));
}

void run_contract(interpreter *machine, const ir_op *op) {
  const void *lhs = tabulate(machine, op->regions[CONTRACT_LHS], NULL);
  finish(machine, op, lhs, tabulate(machine, op->regions[CONTRACT_RHS], NULL), GROUP_DEPTH);
}

static void exponentiate(double *row, size_t count, double *out_statistics) {
  double greatest = -INFINITY, sum = 0;
  for (size_t i = 0; i < count; i++)
    if (row[i] > greatest || isnan(row[i])) greatest = row[i];
  for (size_t i = 0; i < count; i++) sum += row[i] = exp(row[i] - (greatest == -INFINITY ? 0 : greatest));
  out_statistics[PARTIAL_MAXIMUM] = greatest;
  out_statistics[PARTIAL_TOTAL] = sum;
}

static void softmax(double *row, size_t count, zeroed_rows zeroed) {
  double statistics[PARTIAL_COLUMNS];
  exponentiate(row, count, statistics);
  const double sum = statistics[PARTIAL_TOTAL];
  bool is_zero = (zeroed && sum == 0) || (zeroed == ZERO_NAN_ROWS && isnan(sum));
  for (size_t i = 0; i < count; i++) row[i] = is_zero ? 0 : row[i] / sum;
}

/* Gives each row's weights before they are divided, and the statistics that take the place of its last sums.
 */
static void finish_partly(interpreter *machine, const ir_op *op, double *weights, size_t rows, size_t keys) {
  const size_t columns = group_size(machine, op, GROUP_COLUMNS);
  double *statistics = ARENA_NEW(machine->scratch, double, rows *PARTIAL_COLUMNS);
  for (size_t row = 0; row < rows; row++)
    exponentiate(weights + row * keys, keys, statistics + row * PARTIAL_COLUMNS);
  const void *values = tabulate(machine, op->regions[ATTENTION_VALUE], NULL);
  double *sums = multiply(machine, core_epilogue(op), weights, values, GROUP_KEYS);
  for (size_t row = 0; row < rows; row++)
    for (size_t i = 0; i < PARTIAL_COLUMNS; i++)
      sums[(row + 1) * columns - PARTIAL_COLUMNS + i] = statistics[row * PARTIAL_COLUMNS + i];
  run_program(compile_region(machine, core_epilogue(op), sums, NULL));
}

void run_attention(interpreter *machine, const ir_op *op) {
  const ir_block *score = op->regions[ATTENTION_SCORE];
  const void *query = tabulate(machine, op->regions[ATTENTION_QUERY], NULL);
  const void *key = tabulate(machine, op->regions[ATTENTION_KEY], NULL);
  double *weights = tabulate(machine, score, multiply(machine, score, query, key, GROUP_DEPTH));
  size_t rows = group_size(machine, op, GROUP_BATCH) * group_size(machine, op, GROUP_ROWS);
  size_t keys = group_size(machine, op, GROUP_KEYS);
  if (ir_get_attr(op, KEY_PARTIAL)) {
    finish_partly(machine, op, weights, rows, keys);
    return;
  }
  for (size_t row = 0; keys && row < rows; row++)
    softmax(weights + row * keys, keys, ir_get_int(op, KEY_ZERO_MASKED_ROWS, ZERO_NO_ROWS));
  const ir_attr *unit = ir_get_attr(op, KEY_WEIGHT_STEP);
  for (size_t i = 0; unit && i < rows * keys; i++)
    weights[i] = fmin(nearbyint(weights[i] / unit->real), (double)ir_get_int(op, KEY_LIMIT, 0));
  finish(machine, op, weights, tabulate(machine, op->regions[ATTENTION_VALUE], NULL), GROUP_KEYS);
}
