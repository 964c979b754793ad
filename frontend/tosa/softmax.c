/* TOSA has no softmax and no division, so converters write
 *
 *   %e = exp(%x - reduce_max(%x))
 *   %p = %e * reciprocal(reduce_sum(%e))
 *   %y = select(reduce_all(cast(%x) == -inf), 0, %p)       for PyTorch's attention
 *
 * Building those as frontend/tensor's softmax is what lets attention be fused. */
#include "frontend/tensor/reductions.h"
#include "frontend/tosa/ops.h"

#include <math.h>
#include <string.h>

/* The op that gives an operand of `user`, if it has that name. `user` may be NULL. Such an op has been
 * imported, so it has all its operands. */
static const source_op *source_of(const node *n, const source_op *user, int position, const char *name) {
  const source_op *op = user ? n->function->definitions.items[user->operands.items[position]] : NULL;
  return op && strcmp(op->name, name) == 0 ? op : NULL;
}

static attribute attr_of(const node *n, const source_op *op, const char *name) {
  node other = *n;
  other.op = op;
  return find_attr(&other, name);
}

static int64_t axis_of(const node *n, const source_op *reduction) {
  return read_int(n, attr_of(n, reduction, "axis"), UNKNOWN);
}

static bool is_constant(const node *n, const source_op *user, int position, double number) {
  const source_op *constant = source_of(n, user, position, "tosa.const");
  const attribute values = constant ? attr_of(n, constant, "values") : NULL;
  return values && is_filled_with(n, values, number);
}

typedef struct softmax {
  int input; /* a slot, or UNKNOWN */
  int64_t axis;
} softmax;

static softmax match_softmax(const node *n, const source_op *product) {
  const source_op *power = source_of(n, product, 0, "tosa.exp"),
                  *shifted = source_of(n, power, 0, "tosa.sub");
  const source_op *total = source_of(n, source_of(n, product, 1, "tosa.reciprocal"), 0, "tosa.reduce_sum");
  const source_op *peak = source_of(n, shifted, 1, "tosa.reduce_max");
  if (!peak || source_of(n, total, 0, "tosa.exp") != power ||
      peak->operands.items[0] != shifted->operands.items[0] || axis_of(n, peak) != axis_of(n, total))
    return (softmax){.input = UNKNOWN};
  return (softmax){peak->operands.items[0], axis_of(n, peak)};
}

static bool finds_masked_rows(const node *n, const source_op *select, softmax found) {
  const source_op *all = source_of(n, select, 0, "tosa.reduce_all"),
                  *test = source_of(n, all, 0, "tosa.equal");
  if (!test || axis_of(n, all) != found.axis || !is_constant(n, test, 1, -INFINITY) ||
      !is_constant(n, select, 1, 0))
    return false;
  const source_op *cast = source_of(n, test, 0, "tosa.cast");
  const bool widens = cast && n->frame[test->operands.items[0]]->dtype == DTYPE_F64;
  return (widens ? cast : test)->operands.items[0] == found.input;
}

value *as_softmax(builder *t, node *n) {
  const bool is_guarded = n->op->row->import == tosa_select;
  const softmax found = match_softmax(n, is_guarded ? source_of(n, n->op, 2, "tosa.mul") : n->op);
  if (found.input == UNKNOWN || (is_guarded && !finds_masked_rows(n, n->op, found))) return NULL;
  value *x = n->frame[found.input];
  for (int i = 0; is_guarded && i < 2; i++)
    if (!shapes_are_equal(&x->shape, (dim_list[]){shape_broadcast(t, &x->shape, &operand_at(n, i)->shape)}))
      return NULL;
  return compute_softmax(t, x, axis_bit(checked_axis(t, found.axis, x->shape.count)), is_guarded);
}
