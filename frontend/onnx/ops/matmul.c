/* MatMul, Gemm and Einsum. Einsum is one contraction per operand after the first. A label is a batch
 * dimension if both sides and the result have it, a row or a column if one side does, and depth if the result
 * lacks it. */
#include "frontend/onnx/node.h"

#include <string.h>

/* Letters are labels in the order of their codes, and the axes of an ellipsis follow them. */
enum { LETTER_COUNT = 52, LABEL_COUNT = LETTER_COUNT + MAX_RANK };

typedef uint64_t label_set;

typedef struct term {
  value *tensor;
  int count, labels[IR_MAX_RANK];
  label_set set;
} term;

/* An extent, or an index, for each label. */
typedef struct by_label {
  const expr *at[LABEL_COUNT];
} by_label;

static bool has_label(label_set set, int label) { return set >> label & 1; }

static void add_label(builder *t, term *own, int label) {
  if (own->count == MAX_RANK) op_refuse(t, "a rank over %d is not supported", MAX_RANK);
  own->labels[own->count++] = label;
  own->set |= UINT64_C(1) << label;
}

static void add_labels(builder *t, term *own, label_set set) {
  for (int label = 0; label < LABEL_COUNT; label++)
    if (has_label(set, label)) add_label(t, own, label);
}

/* The last `count` axes of an ellipsis. */
static label_set ellipsis_labels(int count) { return count > 0 ? ~UINT64_C(0) << (LABEL_COUNT - count) : 0; }

static term parse_term(builder *t, const char *text_at, size_t length, int ellipsis_count) {
  term own = {0};
  for (size_t i = 0; i < length; i++) {
    char letter = text_at[i];
    if (letter >= 'A' && letter <= 'Z') {
      add_label(t, &own, letter - 'A');
    } else if (letter >= 'a' && letter <= 'z') {
      add_label(t, &own, letter - 'a' + LETTER_COUNT / 2);
    } else if (strncmp(text_at + i, "...", 3) == 0) {
      add_labels(t, &own, ellipsis_labels(ellipsis_count));
      i += 2;
    } else if (letter != ' ') {
      op_fail(t, "its equation has an unexpected '%c'", letter);
    }
  }
  return own;
}

/* Returns the result's term. */
static term parse_equation(builder *t, node *n, const char *equation, term *out_operands) {
  label_set seen = 0, repeated = 0;
  for (int i = 0; i < n->input_count; i++) {
    if (i && *equation++ != ',') op_fail(t, "its equation has too few operands");
    size_t length = strcspn(equation, ",-");
    value *tensor = node_input_alike(n, i);
    term own =
        parse_term(t, equation, length, tensor->shape.count - parse_term(t, equation, length, 0).count);
    value_expect_rank(t, tensor, own.count);
    for (int j = 0; j < own.count; j++) {
      repeated |= seen & UINT64_C(1) << own.labels[j];
      seen |= UINT64_C(1) << own.labels[j];
    }
    own.tensor = tensor;
    out_operands[i] = own;
    equation += length;
  }
  label_set ellipsis = seen & ellipsis_labels(MAX_RANK);
  term result = {0};
  if (!*equation) {
    add_labels(t, &result, ellipsis);
    add_labels(t, &result, seen & ~repeated & ~ellipsis);
    return result;
  }
  if (strncmp(equation, "->", 2) != 0) op_fail(t, "its equation has too many operands");
  result = parse_term(t, equation + 2, strlen(equation + 2), __builtin_popcountll(ellipsis));
  if (result.set & ~seen || __builtin_popcountll(result.set) != result.count)
    op_fail(t, "its result has a label twice, or one that no operand has");
  return result;
}

static dim_list list_of_set(builder *t, const by_label *items, label_set set) {
  dim_list list = {0};
  for (int label = 0; label < LABEL_COUNT; label++)
    if (has_label(set, label)) dims_append(t, &list, items->at[label]);
  return list;
}

static dim_list list_of_term(const by_label *items, const term *own) {
  dim_list list = {.count = own->count};
  for (int i = 0; i < own->count; i++) list.at[i] = items->at[own->labels[i]];
  return list;
}

static void assign(by_label *indices, label_set set, const dim_list *point) {
  for (int label = 0, next = 0; label < LABEL_COUNT && next < point->count; label++)
    if (has_label(set, label)) indices->at[label] = point->at[next++];
}

static ir_value *load_term(builder *t, const term *own, const by_label *extents, const by_label *indices) {
  dim_list shape = list_of_term(extents, own), point = list_of_term(indices, own);
  point = point_broadcast(&own->tensor->shape, &shape, &point);
  return value_load_stored(t, own->tensor, &point);
}

/* Sums over the labels that `result` lacks. */
static term reduce_term(builder *t, const term *own, term result, const by_label *extents) {
  dim_list shape = list_of_term(extents, &result), summed = list_of_set(t, extents, own->set & ~result.set);
  dim_list point = begin_tensor(t, &shape);
  by_label indices = {0};
  for (int i = 0; i < result.count; i++) indices.at[result.labels[i]] = point.at[i];
  if (summed.count) {
    point = begin_reduction(t, combination_opcode(COMBINE_ADD, own->tensor->dtype), &summed);
    assign(&indices, own->set & ~result.set, &point);
  }
  ir_value *element = load_term(t, own, extents, &indices);
  result.tensor = end_tensor(t, own->tensor->dtype,
                             summed.count ? end_region_yielding(t->b, scalar_widen(t, element)) : element);
  return result;
}

static term contract_terms(builder *t, const term *lhs, const term *rhs, term result,
                           const by_label *extents) {
  label_set batch = lhs->set & rhs->set & result.set, rows = lhs->set & ~rhs->set & result.set;
  label_set columns = rhs->set & ~lhs->set & result.set, depth = (lhs->set | rhs->set) & ~result.set;
  /* Where the lhs ends in a row, that one goes last, so that a tile's rows lie side by side. */
  const int last = lhs->count ? lhs->labels[lhs->count - 1] : 0;
  const bool ends_in_row = has_label(rows, last);
  rows &= ~(UINT64_C(1) << last);
  core_space space = {{list_of_set(t, extents, batch), list_of_set(t, extents, rows),
                       list_of_set(t, extents, columns), list_of_set(t, extents, depth)}};
  if (ends_in_row) dims_append(t, &space.groups[GROUP_ROWS], extents->at[last]);
  contraction c = begin_contraction(t, &space, lhs->tensor->dtype);
  by_label indices = {0};
  for (int region = CONTRACT_LHS; region <= CONTRACT_EPILOGUE; region++) {
    assign(&indices, batch, &c.batch);
    assign(&indices, rows, &c.rows);
    if (ends_in_row && c.rows.count) indices.at[last] = c.rows.at[c.rows.count - 1];
    assign(&indices, columns, &c.columns);
    assign(&indices, depth, &c.depth);
    if (region != CONTRACT_EPILOGUE)
      contraction_yield(t, &c, load_term(t, region == CONTRACT_LHS ? lhs : rhs, extents, &indices));
  }
  dim_list shape = list_of_term(extents, &result), point = list_of_term(&indices, &result);
  result.tensor = end_contraction(t, &c, c.sum, &shape, &point);
  return result;
}

value *import_einsum(builder *t, node *n) {
  term *operands = ARENA_NEW(t->pool, term, (size_t)n->input_count);
  term result = parse_equation(t, n, node_string(n, "equation", ""), operands), so_far = operands[0];
  by_label extents = {0};
  for (int i = 0; i < n->input_count; i++)
    for (int j = 0; j < operands[i].count; j++) {
      const expr **extent = &extents.at[operands[i].labels[j]], *size = operands[i].tensor->shape.at[j];
      *extent = *extent ? size_broadcast(t, *extent, size) : size;
    }
  for (int i = 1; i < n->input_count; i++) {
    label_set needed = result.set;
    for (int j = i + 1; j < n->input_count; j++) needed |= operands[j].set;
    term partial = {0};
    add_labels(t, &partial, needed & (so_far.set | operands[i].set));
    so_far = contract_terms(t, &so_far, &operands[i], i == n->input_count - 1 ? result : partial, &extents);
  }
  return n->input_count == 1 ? reduce_term(t, &so_far, result, &extents).tensor : so_far.tensor;
}

value *import_matmul(builder *t, node *n) { return compute_matmul(t, n->inputs[0], node_input_alike(n, 1)); }

value *import_gemm(builder *t, node *n) {
  value *lhs = n->inputs[0], *rhs = node_input_alike(n, 1), *addend = node_optional_input_alike(n, 2);
  value_expect_ranks(t, lhs, n->opset < 29 ? 2 : 1, n->opset < 29 ? 2 : MAX_RANK);
  gemm form = {node_int(n, "transA", 0), node_int(n, "transB", 0), node_real(n, "alpha", 1),
               node_real(n, "beta", 1)};
  return compute_gemm(t, lhs, rhs, addend, form);
}
