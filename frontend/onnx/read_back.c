#include "frontend/onnx/read_back.h"

#include "frontend/onnx/fold.h"
#include "frontend/onnx/region.h"
#include "frontend/onnx/scalar.h"
#include "midend/ir/host_flow.h"

const expr *new_size(node *n, const char *label, int64_t min, int64_t max) {
  /* A range of one value would make a constant of every expression that holds the symbol, checks too. */
  return ir_new_symbol(n->b->context, label, min, max > min ? max : min + 1, 1);
}

/* Operands that give sizes follow the data, so the last one that is not known is taken to decide it. */
static const expr *new_computed_size(node *n, const char *label, int64_t min, int64_t max) {
  const expr *symbol = new_size(n, label, min, max);
  for (int i = 0; i < n->input_count; i++)
    if (n->inputs[i] && !value_is_known(n->inputs[i])) map_put(&n->importer->origins, symbol, n->inputs[i]);
  return symbol;
}

size_reader begin_sizes(node *n, int count) {
  dim_list shape = dims_of(size_of(n, count));
  return (size_reader){.n = n, .position = begin_tensor(n, &shape).at[0]};
}

const expr *add_size(size_reader *r, ir_value *scalar, const char *label, int64_t min, int64_t max) {
  node *n = r->n;
  if (r->element) {
    ir_value *is_earlier = build_less(n->b, r->position, size_of(n, (int64_t)r->symbols.count));
    scalar = build_select(n->b, is_earlier, r->element, scalar);
  }
  r->element = scalar;
  VEC_PUSH(n->pool, &r->symbols, new_computed_size(n, label, min, max));
  return r->symbols.items[r->symbols.count - 1];
}

void end_sizes(size_reader *r) {
  ir_value *sizes = end_map(r->n->b, r->element);
  build_read_sizes(r->n->b, sizes, r->symbols.items, (int)r->symbols.count);
}

ir_value *list_load(node *n, value *list, int position) {
  dim_list point = dim_list_delinearize(&list->shape, size_of(n, position));
  return value_load(n, list, &point);
}

ir_value *list_load_integer(node *n, value *list, int position) {
  const expr *known = list_known_size(n, list, position);
  if (known) return scalar_of_index(n, known, ONNX_INT64);
  return scalar_convert(n, list_load(n, list, position), list->dtype, ONNX_INT64);
}

const expr *list_known_size(node *n, value *list, int position) {
  return dtype_is_float(list->dtype) ? NULL : fold_element(n, list, position).numerator;
}

const char *list_label(node *n, const value *list, int position) {
  const name_list *names = &n->importer->current->inputs;
  const char *name = list->source ? list->source : "input";
  for (int i = 0; i < n->input_count && (size_t)i < names->count; i++)
    if (n->inputs[i] == list) name = names->items[i];
  return list->shape.count ? arena_format(n->pool, "%s[%d]", name, position) : name;
}

/* With nothing to leave out or convert, no kernel is needed. */
static void read_in_place(node *n, value *list, const expr **sizes, int64_t min, int64_t max) {
  int count = (int)value_count(n, list);
  for (int i = 0; i < count; i++) sizes[i] = new_size(n, list_label(n, list, i), min, max);
  build_read_sizes(n->b, list->tensor, sizes, count);
}

size_list read_back_list(node *n, value *list, int64_t min, int64_t max) {
  int count = (int)value_count(n, list), unknown_count = 0;
  const expr **sizes = map_get(&n->importer->reads, list);
  if (sizes) return (size_list){count, sizes};
  fold_with_interpreter(n, list);
  sizes = ARENA_NEW(n->pool, const expr *, (size_t)count + 1);
  for (int i = 0; i < count; i++) unknown_count += !(sizes[i] = list_known_size(n, list, i));
  if (!unknown_count) return (size_list){count, sizes};
  if (unknown_count == count && list->dtype == ONNX_INT64) {
    read_in_place(n, list, sizes, min, max);
  } else {
    size_reader r = begin_sizes(n, unknown_count);
    for (int i = 0; i < count; i++)
      if (!sizes[i]) sizes[i] = add_size(&r, list_load_integer(n, list, i), list_label(n, list, i), min, max);
    end_sizes(&r);
  }
  for (int i = 0; i < count; i++)
    if (!list_known_size(n, list, i)) map_put(&n->importer->origins, sizes[i], list);
  region_learn(n, &n->importer->reads, list, sizes);
  return (size_list){count, sizes};
}

const expr *read_back_count(node *n, value *count, const char *label, int64_t max) {
  if (fold_with_interpreter(n, count)) return list_known_size(n, count, 0);
  const expr *symbol = new_computed_size(n, label, 0, max);
  build_read_sizes(n->b, count->tensor, &symbol, 1);
  return symbol;
}

static void refuse_symbol(const expr *symbol, void *state) {
  node *n = state;
  const value *list = map_get(&n->importer->origins, symbol);
  if (list) node_refuse_unknown(n, list, "its rank");
}

void refuse_if_read_back(node *n, const expr *size) { expr_visit_variables(size, refuse_symbol, n); }
