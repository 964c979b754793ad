/* Reshape. Its list of sizes may hold a -1, which is inferred, and zeros, which copy the input's sizes. */
#include "frontend/onnx/node.h"
#include "frontend/tensor/tied_sizes.h"
#include "midend/ir/expr_terms.h"

/* A size of Reshape's list with a 0 replaced by the size that it copies. */
static ir_value *load_new_size(builder *t, node *n, value *list, int axis, bool allows_zero) {
  const dim_list *old = &n->inputs[0]->shape;
  ir_value *size = list_load_integer(t, list, axis);
  if (allows_zero) return size;
  /* Copying an axis that the input lacks gives a size that is out of range. */
  ir_value *copied = axis < old->count ? scalar_i64(t, old->at[axis]) : scalar_like(t, size, -2);
  return build_select(t->b, scalar_equal(t, size, scalar_like(t, size, 0)), copied, size);
}

/* Gives a symbol to each size that is NULL. The kernel resolves their zeros and the first -1, so that later
 * shapes are made of plain symbols. */
static void read_new_sizes(builder *t, node *n, value *list, bool allows_zero, dim_list *sizes,
                           int unknown_count) {
  size_reader r = begin_sizes(t, unknown_count);
  ir_value *given[IR_MAX_RANK], *is_inferred[IR_MAX_RANK];
  ir_value *one = scalar_constant(t, DTYPE_I64, 1), *others = one, *may_infer = build_bool(t->b, true);
  for (int i = 0; i < sizes->count; i++)
    if (sizes->at[i] && expr_is(sizes->at[i], -1)) may_infer = build_bool(t->b, false);
  for (int i = 0; i < sizes->count; i++) {
    given[i] = load_new_size(t, n, list, i, allows_zero);
    is_inferred[i] = build_and(t->b, may_infer, scalar_equal(t, given[i], scalar_like(t, one, -1)));
    may_infer = build_binary(t->b, OP_XORI, may_infer, is_inferred[i]);
    others = build_binary(t->b, OP_MULI, others, build_binary(t->b, OP_MAXSI, given[i], one));
  }
  ir_value *count = scalar_i64(t, size_product(t, &n->inputs[0]->shape));
  ir_value *inferred = build_binary(t->b, OP_DIVSI, count, others);
  for (int i = 0; i < sizes->count; i++)
    if (!sizes->at[i])
      sizes->at[i] = add_size(&r, build_select(t->b, is_inferred[i], inferred, given[i]),
                              list_label(t, list, i), 0, INT64_MAX);
  end_sizes(&r);
}

/* Both bound a proof, since names may stand on a chain of others as long as the model. */
enum { MAX_FACTORS = 48, MAX_PROOF_STEPS = 64 };

/* Sizes that leave the input empty where any one is 0: its axes, and what those are products of. */
typedef struct factors {
  int count;
  const expr *at[MAX_FACTORS];
} factors;

static void add_factor(factors *list, const expr *size) {
  for (int i = 0; i < list->count; i++)
    if (list->at[i] == size) return;
  if (!expr_is_constant(size) && list->count < MAX_FACTORS) list->at[list->count++] = size;
}

static factors factors_of(const dim_list *shape) {
  factors list = {0};
  for (int i = 0; i < shape->count; i++) add_factor(&list, shape->at[i]);
  for (int i = 0; i < list.count; i++) {
    const expr *size = list.at[i];
    bool is_multiple = size->kind == EXPR_SUM && size->count == 1 && size->constant == 0;
    if (size->kind == EXPR_NAMED) add_factor(&list, size->variable->definition);
    if (size->kind == EXPR_PRODUCT || size->kind == EXPR_MIN || is_multiple)
      for (int j = 0; j < size->count; j++) add_factor(&list, size->operands[j]);
  }
  return list;
}

static bool is_zero_with(const expr *multiple, const expr *size) {
  const expr *zero = expr_constant(size->pool, 0);
  if (expr_is_at_most(multiple, size) || expr_mul(expr_div(multiple, size), size) == multiple) return true;
  return size->kind == EXPR_VARIABLE && expr_replace_atom(multiple, size, zero) == zero;
}

/* Whether the input is sure to be empty where `size` is 0. */
static bool empties(const expr *size, const factors *input, int *steps) {
  if (size->min > 0) return true;
  if (expr_is_constant(size) || --*steps < 0) return false;
  for (int i = 0; i < input->count; i++)
    if (is_zero_with(input->at[i], size)) return true;
  if (size->kind == EXPR_NAMED) return empties(size->variable->definition, input, steps);
  if (size->kind == EXPR_DIV) {
    const expr *dividend = size->operands[0], *divisor = size->operands[1];
    bool is_exact = expr_is(expr_mod(dividend, divisor), 0);
    return empties(is_exact ? dividend : expr_add_int(expr_sub(dividend, divisor), 1), input, steps);
  }
  /* A sum or a maximum is 0 only with all its operands, and a product or a minimum with any one. */
  int emptying = 0;
  for (int i = 0; i < size->count; i++) {
    if (size->kind == EXPR_SUM && (size->coefficients[i] < 0 || size->operands[i]->min < 0)) return false;
    emptying += empties(size->operands[i], input, steps);
  }
  if (size->kind == EXPR_SUM || size->kind == EXPR_MAX) return emptying && size->constant == 0;
  return (size->kind == EXPR_PRODUCT || size->kind == EXPR_MIN) && emptying == size->count;
}

/* Whether a size and the next cut an axis into blocks, as h / 7 and 7 do. With no -1 to take up a remainder,
 * the blocks must fill the axis. */
static bool counts_blocks(node *n, const dim_list *sizes, int axis) {
  for (int i = 0; i < sizes->count; i++)
    if (!sizes->at[i] || expr_is(sizes->at[i], -1)) return false;
  const expr *block = axis + 1 < sizes->count ? sizes->at[axis + 1] : NULL;
  const dim_list *old = &n->inputs[0]->shape;
  for (int i = 0; block && expr_is_constant(block) && block->constant > 0 && i < old->count; i++)
    if (expr_div(old->at[i], block) == sizes->at[axis]) return true;
  return false;
}

/* A size that is computed from dimensions copies too where it turns out to be 0. Nearly always it is 0 only
 * when there are no elements to place, and then it stays as it is, so that it still equals its source. */
static const expr *copying_at_zero(builder *t, node *n, const dim_list *sizes, int axis) {
  const dim_list *old = &n->inputs[0]->shape;
  const expr *size = sizes->at[axis];
  if (expr_is(size, 0) && axis >= old->count) op_fail(t, "a 0 copies axis %d, which the input lacks", axis);
  if (expr_is(size, 0)) return old->at[axis];
  if (expr_is_constant(size) || axis >= old->count || counts_blocks(n, sizes, axis)) return size;
  factors input = factors_of(old);
  add_factor(&input, size_product(t, old));
  if (empties(size, &input, &(int){MAX_PROOF_STEPS})) return size;
  size_require_valid(t, size);
  return expr_max(size, expr_mul(old->at[axis], size_less(t, size, size_of(t, 1))));
}

/* Whether the sizes are all known, and multiply to the input's count whatever the dimensions. */
static bool keeps_count(builder *t, node *n, const dim_list *sizes) {
  for (int i = 0; i < sizes->count; i++)
    if (!sizes->at[i] || expr_is(sizes->at[i], 0)) return false;
  return size_product(t, sizes) == size_product(t, &n->inputs[0]->shape);
}

/* Where the input is empty, a 0 that was left as it is gives another shape than a copy would. That matters
 * only if the copy's shape is valid, since an author who meant the 0 is otherwise served better. */
static void refuse_other_empty_shapes(builder *t, node *n, const dim_list *sizes) {
  const dim_list *old = &n->inputs[0]->shape;
  const expr *one = size_of(t, 1), *least_copied = one, *agrees = size_of(t, 0);
  for (int i = 0; i < sizes->count; i++) {
    const expr *size = sizes->at[i], *source = i < old->count ? old->at[i] : NULL;
    if (!size) return;
    if (expr_is(size, -1)) {
      least_copied = size_of(t, 0);
    } else if (!source || size->min > 0 || size == source) {
      least_copied = expr_min(least_copied, size);
    } else {
      least_copied = expr_min(least_copied, expr_max(size, source));
      if (!is_zero_with(source, size))
        agrees = expr_min(agrees, expr_max(expr_add_int(size, -1), expr_mul_int(source, -1)));
    }
  }
  size_require(
      t, expr_max(agrees, expr_sub(least_copied, one)),
      "its input is empty, and a computed size of 0 would copy one that is not; set allowzero, or fix "
      "the sizes when compiling");
}

/* With no zero left to copy. */
static dim_list new_sizes(builder *t, node *n, value *list, bool allows_zero) {
  int count = node_list_length(n, list), unknown_count = 0;
  dim_list given = {0};
  fold_with_interpreter(t, list);
  for (int i = 0; i < count; i++) {
    dims_append(t, &given, list_known_size(t, list, i));
    unknown_count += !given.at[i];
  }
  const expr *listed = size_of(t, 1);
  for (int i = 0; i < count; i++)
    if (given.at[i] && !expr_is_constant(given.at[i])) listed = expr_mul(listed, given.at[i]);
  assume_sizes_cancel(t, size_product(t, &n->inputs[0]->shape), listed);
  dim_list sizes = given;
  bool may_copy = !allows_zero && !keeps_count(t, n, &given);
  for (int i = 0; may_copy && i < count; i++)
    if (given.at[i]) sizes.at[i] = copying_at_zero(t, n, &given, i);
  if (!allows_zero) refuse_other_empty_shapes(t, n, &sizes);
  if (unknown_count) read_new_sizes(t, n, list, allows_zero, &sizes, unknown_count);
  return sizes;
}

value *import_reshape(builder *t, node *n) {
  const dim_list sizes = new_sizes(t, n, node_input(n, 1), node_int(n, "allowzero", 0));
  return value_reshaped_to_fit(t, n->inputs[0], &sizes);
}
