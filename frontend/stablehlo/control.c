/* Branches, loops, tuples and tokens. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/loop.h"
#include "frontend/tensor/read_back.h"

#include <string.h>

value *hlo_token(builder *t, node *n) {
  (void)n;
  return value_of_constant(t, &(host_tensor){.dtype = DTYPE_BOOL, .rank = 1});
}

value *hlo_device_number(builder *t, node *n) { return value_filled(t, result_dtype(n), &(dim_list){0}, 0); }

value *hlo_get_tuple_element(builder *t, node *n) {
  const int_list index = read_ints(n, need_attr(n, "index"));
  const source_type *tuple = n->op->written_operands.count == 1 ? n->op->written_operands.items[0] : NULL;
  if (!tuple || index.count != 1 || (uint64_t)index.at[0] >= tuple->items.count ||
      tuple->items.items[index.at[0]]->tensor_count != n->result_count)
    op_fail(t, "its operand is not a tuple that has such an item");
  int first = 0;
  for (int i = 0; i < index.at[0]; i++) first += tuple->items.items[i]->tensor_count;
  return give_results(n, n->operands + first);
}

value *hlo_if(builder *t, node *n) {
  region_at(n, 1);
  return import_chosen_region(n, expr_sub(size_of(t, 1), condition_of(t, operand_at(n, 0))), NULL, 0);
}

value *hlo_case(builder *t, node *n) {
  value *index = operand_at(n, 0);
  if (index->dtype != DTYPE_I32 || index->shape.count) op_fail(t, "its index must be one int32");
  return import_chosen_region(n, read_back_list(t, index, INT32_MIN, INT32_MAX).at[0], NULL, 0);
}

static int position_in(const slot_list *slots, int slot) {
  for (size_t i = 0; i < slots->count; i++)
    if (slots->items[i] == slot) return (int)i;
  return UNKNOWN;
}

static const source_op *binary_definition(const node *n, int slot, const char *name) {
  const source_op *op = n->function->definitions.items[slot];
  return op && op->operands.count == 2 && strcmp(op->name, name) == 0 ? op : NULL;
}

const source_op *comparison_behind(const node *n, int slot, const char *direction) {
  node test = *n;
  test.op = binary_definition(n, slot, "stablehlo.compare");
  return test.op && strcmp(read_name(&test, find_attr(&test, "comparison_direction"), ""), direction) == 0
             ? test.op
             : NULL;
}

/* What a value in one of a loop's regions is in every iteration, if that is plain to see. */
static value *steady_value(const node *n, const source_block *block, int slot) {
  const int position = position_in(&block->arguments, slot);
  if (position != UNKNOWN)
    return position < n->operand_count && is_loop_invariant(n, position) ? n->operands[position] : NULL;
  node constant = *n;
  constant.op = n->function->definitions.items[slot];
  if (constant.op && constant.op->row->import == import_literal) return import_literal(n->t, &constant);
  VEC_FOR_EACH (op, &block->ops)
    if (*op == constant.op) return NULL;
  return n->frame[slot];
}

/* JAX's scan and fori_loop count up by one while `counter < limit`. Knowing that, the host need not wait for
 * a test after each iteration. Returns NULL for any other loop. */
static const expr *count_iterations(builder *t, const node *n) {
  const source_block *test = region_at(n, 0), *body = region_at(n, 1);
  const size_t count = (size_t)n->operand_count;
  if (test->results.count != 1 || test->ops.count > 2 || test->arguments.count != count ||
      body->arguments.count != count || body->results.count != count)
    return NULL;
  const source_op *less = comparison_behind(n, test->results.items[0], "LT");
  const int counter = less ? position_in(&test->arguments, less->operands.items[0]) : UNKNOWN;
  const source_op *sum =
      counter == UNKNOWN ? NULL : binary_definition(n, body->results.items[counter], "stablehlo.add");
  if (!sum || sum->operands.items[0] != body->arguments.items[counter]) return NULL;
  value *parts[] = {n->operands[counter], steady_value(n, test, less->operands.items[1]),
                    steady_value(n, body, sum->operands.items[1])};
  for (size_t i = 0; i < COUNT_OF(parts); i++)
    if (!parts[i] || parts[i]->shape.count || (parts[i]->dtype != DTYPE_I32 && parts[i]->dtype != DTYPE_I64))
      return NULL;
  if (list_known_size(t, parts[2], 0) != size_of(t, 1)) return NULL;
  const int64_t most = parts[0]->dtype == DTYPE_I32 ? INT32_MAX : INT64_MAX;
  const expr *first = read_back_list(t, parts[0], -most - 1, most).at[0];
  const expr *limit = read_back_list(t, parts[1], -most - 1, most).at[0];
  const bool may_overflow = most == INT64_MAX && first->min < 0;
  return may_overflow || limit->min < INT32_MIN ? NULL : size_max(t, expr_sub(limit, first), size_of(t, 0));
}

value *hlo_while(builder *t, node *n) { return import_conditional_loop(n, count_iterations(t, n)); }

/* The operands are the inputs and then the initial values, and the results the outputs and then the last
 * values. */
typedef struct scan {
  node *n;
  int input_count, carried_count, axis;
} scan;

static void scan_iteration(iteration *step, void *state) {
  const scan *s = state;
  node *n = s->n;
  value **arguments = ARENA_NEW(n->t->pool, value *, (size_t)n->operand_count);
  for (int i = 0; i < n->operand_count; i++)
    arguments[i] = i < s->input_count ? value_at(n->t, n->operands[i], s->axis, step->counter)
                                      : step->carried[i - s->input_count];
  value **results = import_region(n, region_at(n, 0), arguments, n->operand_count, n->result_count);
  for (int i = 0; i < n->result_count; i++)
    step->results[(i + s->carried_count) % n->result_count] = results[i];
}

/* An input has one axis more than its argument. */
static int count_scanned(const node *n) {
  const source_block *body = region_at(n, 0);
  int count = 0;
  while (count < n->operand_count && (size_t)count < body->arguments.count &&
         n->function->types.items[body->arguments.items[count]]->rank == n->operands[count]->shape.count - 1)
    count++;
  return count;
}

value *hlo_scan(builder *t, node *n) {
  scan s = {n, .input_count = count_scanned(n), .axis = read_axis(n, need_attr(n, "dimension"), MAX_RANK)};
  s.carried_count = n->operand_count - s.input_count;
  const int output_count = n->result_count - s.carried_count;
  if (output_count < 0) op_fail(t, "it has fewer results than initial values");
  const uint32_t reversed = read_int(n, find_attr(n, "is_reverse"), 0) ? axis_bit(s.axis) : 0;
  const expr *length = s.input_count ? NULL : read_sizes(n, "scan_dim_size", 1, 0, UNKNOWN).at[0];
  for (int i = 0; i < s.input_count; i++) {
    value_expect_ranks(t, n->operands[i], s.axis + 1, MAX_RANK);
    const expr *own = n->operands[i]->shape.at[s.axis];
    length = length ? size_require_equal(t, length, own, "the lengths of the inputs") : own;
    n->operands[i] = value_reversed(t, n->operands[i], reversed);
  }
  value **results = compute_loop(t, &(loop){length, NULL, n->operands + s.input_count, s.carried_count,
                                            output_count, scan_iteration, &s});
  for (int i = 0; i < n->result_count; i++) {
    value *y = results[(i + s.carried_count) % n->result_count];
    if (i < output_count) value_expect_ranks(t, y, s.axis + 1, MAX_RANK);
    if (i < output_count && s.axis) y = value_with_axis_moved(t, y, 0, s.axis);
    n->results[i] = i < output_count ? value_reversed(t, y, reversed) : y;
  }
  return n->results[0];
}
