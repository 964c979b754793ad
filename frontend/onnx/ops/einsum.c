/* Einsum, as one contraction per operand after the first. A label is a batch dimension if both sides and the
 * result have it, a row or a column if one side does, and depth if the result lacks it. */
#include "frontend/onnx/ops/contraction.h"

#include <string.h>

/* Letters are labels in the order of their codes, and the axes of an ellipsis follow them. */
enum { LETTER_COUNT = 52, LABEL_COUNT = LETTER_COUNT + ONNX_MAX_RANK };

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

static void add_label(node *n, term *t, int label) {
  if (t->count == ONNX_MAX_RANK) node_refuse(n, "a rank over %d is not supported", ONNX_MAX_RANK);
  t->labels[t->count++] = label;
  t->set |= UINT64_C(1) << label;
}

static void add_labels(node *n, term *t, label_set set) {
  for (int label = 0; label < LABEL_COUNT; label++)
    if (has_label(set, label)) add_label(n, t, label);
}

/* The last `count` axes of an ellipsis. */
static label_set ellipsis_labels(int count) { return count > 0 ? ~UINT64_C(0) << (LABEL_COUNT - count) : 0; }

static term parse_term(node *n, const char *text_at, size_t length, int ellipsis_count) {
  term t = {0};
  for (size_t i = 0; i < length; i++) {
    char letter = text_at[i];
    if (letter >= 'A' && letter <= 'Z') {
      add_label(n, &t, letter - 'A');
    } else if (letter >= 'a' && letter <= 'z') {
      add_label(n, &t, letter - 'a' + LETTER_COUNT / 2);
    } else if (strncmp(text_at + i, "...", 3) == 0) {
      add_labels(n, &t, ellipsis_labels(ellipsis_count));
      i += 2;
    } else if (letter != ' ') {
      node_fail(n, "its equation has an unexpected '%c'", letter);
    }
  }
  return t;
}

/* Returns the result's term. */
static term parse_equation(node *n, const char *equation, term *out_operands) {
  label_set seen = 0, repeated = 0;
  for (int i = 0; i < n->input_count; i++) {
    if (i && *equation++ != ',') node_fail(n, "its equation has too few operands");
    size_t length = strcspn(equation, ",-");
    value *tensor = node_input_alike(n, i);
    term t = parse_term(n, equation, length, tensor->shape.count - parse_term(n, equation, length, 0).count);
    node_expect_rank(n, tensor, t.count, t.count);
    for (int j = 0; j < t.count; j++) {
      repeated |= seen & UINT64_C(1) << t.labels[j];
      seen |= UINT64_C(1) << t.labels[j];
    }
    t.tensor = tensor;
    out_operands[i] = t;
    equation += length;
  }
  label_set ellipsis = seen & ellipsis_labels(ONNX_MAX_RANK);
  term result = {0};
  if (!*equation) {
    add_labels(n, &result, ellipsis);
    add_labels(n, &result, seen & ~repeated & ~ellipsis);
    return result;
  }
  if (strncmp(equation, "->", 2) != 0) node_fail(n, "its equation has too many operands");
  result = parse_term(n, equation + 2, strlen(equation + 2), __builtin_popcountll(ellipsis));
  if (result.set & ~seen || __builtin_popcountll(result.set) != result.count)
    node_fail(n, "its result has a label twice, or one that no operand has");
  return result;
}

static dim_list list_of_set(node *n, const by_label *items, label_set set) {
  dim_list list = {0};
  for (int label = 0; label < LABEL_COUNT; label++)
    if (has_label(set, label)) dims_append(n, &list, items->at[label]);
  return list;
}

static dim_list list_of_term(const by_label *items, const term *t) {
  dim_list list = {.count = t->count};
  for (int i = 0; i < t->count; i++) list.at[i] = items->at[t->labels[i]];
  return list;
}

static void assign(by_label *indices, label_set set, const dim_list *point) {
  for (int label = 0, next = 0; label < LABEL_COUNT && next < point->count; label++)
    if (has_label(set, label)) indices->at[label] = point->at[next++];
}

static ir_value *load_term(node *n, const term *t, const by_label *extents, const by_label *indices) {
  dim_list shape = list_of_term(extents, t), point = list_of_term(indices, t);
  point = point_broadcast(&t->tensor->shape, &shape, &point);
  return value_load_stored(n, t->tensor, &point);
}

/* Sums over the labels that `result` lacks. */
static term reduce_term(node *n, const term *t, term result, const by_label *extents) {
  dim_list shape = list_of_term(extents, &result), summed = list_of_set(n, extents, t->set & ~result.set);
  dim_list point = begin_tensor(n, &shape);
  by_label indices = {0};
  for (int i = 0; i < result.count; i++) indices.at[result.labels[i]] = point.at[i];
  if (summed.count) {
    point = begin_reduction(n, combination_opcode(COMBINE_ADD, t->tensor->dtype), &summed);
    assign(&indices, t->set & ~result.set, &point);
  }
  ir_value *element = load_term(n, t, extents, &indices);
  result.tensor = end_tensor(n, t->tensor->dtype,
                             summed.count ? end_region_yielding(n->b, scalar_widen(n, element)) : element);
  return result;
}

static term contract_terms(node *n, const term *lhs, const term *rhs, term result, const by_label *extents) {
  label_set batch = lhs->set & rhs->set & result.set, rows = lhs->set & ~rhs->set & result.set;
  label_set columns = rhs->set & ~lhs->set & result.set, depth = (lhs->set | rhs->set) & ~result.set;
  core_space space = {0};
  space.groups[GROUP_BATCH] = list_of_set(n, extents, batch);
  space.groups[GROUP_ROWS] = list_of_set(n, extents, rows);
  space.groups[GROUP_COLUMNS] = list_of_set(n, extents, columns);
  space.groups[GROUP_DEPTH] = list_of_set(n, extents, depth);
  contraction c = begin_contraction(n, &space, lhs->tensor->dtype);
  by_label indices = {0};
  for (int region = CONTRACT_LHS; region <= CONTRACT_EPILOGUE; region++) {
    assign(&indices, batch, &c.batch);
    assign(&indices, rows, &c.rows);
    assign(&indices, columns, &c.columns);
    assign(&indices, depth, &c.depth);
    if (region != CONTRACT_EPILOGUE)
      contraction_yield(n, &c, load_term(n, region == CONTRACT_LHS ? lhs : rhs, extents, &indices));
  }
  dim_list shape = list_of_term(extents, &result), point = list_of_term(&indices, &result);
  result.tensor = end_contraction(n, &c, c.sum, &shape, &point);
  return result;
}

void import_einsum(node *n) {
  term *operands = ARENA_NEW(n->pool, term, (size_t)n->input_count);
  term result = parse_equation(n, node_string(n, "equation", ""), operands), so_far = operands[0];
  by_label extents = {0};
  for (int i = 0; i < n->input_count; i++)
    for (int j = 0; j < operands[i].count; j++) {
      const expr **extent = &extents.at[operands[i].labels[j]], *size = operands[i].tensor->shape.at[j];
      *extent = *extent ? size_broadcast(n, *extent, size) : size;
    }
  for (int i = 1; i < n->input_count; i++) {
    label_set needed = result.set;
    for (int j = i + 1; j < n->input_count; j++) needed |= operands[j].set;
    term partial = {0};
    add_labels(n, &partial, needed & (so_far.set | operands[i].set));
    so_far = contract_terms(n, &so_far, &operands[i], i == n->input_count - 1 ? result : partial, &extents);
  }
  n->outputs[0] = n->input_count == 1 ? reduce_term(n, &so_far, result, &extents).tensor : so_far.tensor;
}
