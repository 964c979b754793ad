/* Lists of axes and of sizes, from attributes and from operands. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/read_back.h"

/* Sums and products of a few such numbers cannot overflow. */
static const int64_t largest_number = INT64_C(1) << 40;

void add_axis(builder *t, axis_list *list, int64_t axis, int rank) {
  if (axis < 0 || axis >= rank || axis >= MAX_RANK)
    op_fail(t, "axis %lld is out of range for rank %d", (long long)axis, rank);
  if (list->mask & axis_bit((int)axis)) op_fail(t, "axis %lld is named twice", (long long)axis);
  list->mask |= axis_bit((int)axis);
  list->at[list->count++] = (int)axis;
}

int read_axis(const node *n, attribute a, int rank) {
  axis_list one = {0};
  add_axis(n->t, &one, read_int(n, a, 0), rank);
  return one.at[0];
}

axis_list read_axes(const node *n, attribute a, int rank) {
  const int_list numbers = read_ints(n, a);
  axis_list axes = {0};
  for (int i = 0; i < numbers.count; i++) add_axis(n->t, &axes, numbers.at[i], rank);
  return axes;
}

axis_list other_axes(uint32_t mask, int rank) {
  axis_list axes = {.mask = ~mask & axis_range(0, rank)};
  for (int axis = 0; axis < rank; axis++)
    if (axes.mask & axis_bit(axis)) axes.at[axes.count++] = axis;
  return axes;
}

dim_list dims_at(const dim_list *list, const axis_list *axes) {
  dim_list items = {.count = axes->count};
  for (int i = 0; i < axes->count; i++) items.at[i] = list->at[axes->at[i]];
  return items;
}

void dims_place(dim_list *list, const axis_list *axes, const dim_list *items) {
  for (int i = 0; i < axes->count; i++) list->at[axes->at[i]] = items->at[i];
}

static void check_number(builder *t, const char *what, const expr *number, int64_t least) {
  if (number->min > largest_number || number->max < -largest_number)
    op_refuse(t, "%s has a number that is too large", what);
  if (least > INT64_MIN && !expr_is(size_less(t, number, size_of(t, least)), 0))
    size_require(t, expr_add_int(number, -least),
                 arena_format(t->pool, "%s has %s, which is below %lld", what, expr_describe(number),
                              (long long)least));
}

dim_list read_sizes(const node *n, const char *name, int count, int64_t least, int64_t if_absent) {
  builder *t = n->t;
  const int_list numbers = read_ints(n, if_absent == UNKNOWN ? need_attr(n, name) : find_attr(n, name));
  if (numbers.at && numbers.count != count)
    op_fail(t, "'%s' has %d numbers, not %d", name, numbers.count, count);
  dim_list sizes = {0};
  for (int i = 0; i < count; i++) {
    dims_append(t, &sizes, size_of(t, numbers.at ? numbers.at[i] : if_absent));
    check_number(t, name, sizes.at[i], least);
  }
  return sizes;
}

dim_list operand_sizes(const node *n, int position, int count, int64_t least) {
  builder *t = n->t;
  value *list = operand_at(n, position);
  value_expect_integers(t, list);
  const int64_t length = value_count(t, list);
  if (count == UNKNOWN ? length < 0 || length > MAX_RANK : length != count)
    op_fail(t, "operand %d has the shape %s, and must list %s%d sizes", position, shape_text(t, &list->shape),
            count == UNKNOWN ? "at most " : "", count == UNKNOWN ? MAX_RANK : count);
  const size_list read = read_back_list(t, list, least, INT64_MAX);
  dim_list sizes = {0};
  for (int i = 0; i < read.count; i++) {
    dims_append(t, &sizes, read.at[i]);
    check_number(t, arena_format(t->pool, "operand %d", position), read.at[i], least);
  }
  return sizes;
}

void split_pairs(const dim_list *pairs, dim_list *out_firsts, dim_list *out_seconds) {
  const uint32_t evens = UINT32_MAX / 3;
  *out_firsts = dims_pick(pairs, evens);
  *out_seconds = dims_pick(pairs, ~evens);
}
