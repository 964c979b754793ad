#include "frontend/tensor/read_back.h"

#include "frontend/tensor/fold.h"
#include "frontend/tensor/region.h"
#include "frontend/tensor/scalar.h"
#include "midend/ir/host_flow.h"

const expr *new_size(builder *t, const char *label, int64_t min, int64_t max) {
  /* A range of one value would make a constant of every expression that holds the symbol, checks too. */
  return ir_new_symbol(t->b->context, label, min, max > min ? max : min + 1, 1);
}

/* Operands that give sizes follow the data, so the last one that is not known is taken to decide it. */
static const expr *new_computed_size(builder *t, const char *label, int64_t min, int64_t max) {
  const expr *symbol = new_size(t, label, min, max);
  for (int i = 0; i < t->operand_count; i++)
    if (t->operands[i] && !value_is_known(t->operands[i]))
      map_put(&t->facts->origins, symbol, t->operands[i]);
  return symbol;
}

size_reader begin_sizes(builder *t, int count) {
  dim_list shape = dims_of(size_of(t, count));
  return (size_reader){.t = t, .position = begin_tensor(t, &shape).at[0]};
}

const expr *add_size(size_reader *r, ir_value *scalar, const char *label, int64_t min, int64_t max) {
  builder *t = r->t;
  if (r->element) {
    ir_value *is_earlier = build_less(t->b, r->position, size_of(t, (int64_t)r->symbols.count));
    scalar = build_select(t->b, is_earlier, r->element, scalar);
  }
  r->element = scalar;
  VEC_PUSH(t->pool, &r->symbols, new_computed_size(t, label, min, max));
  return r->symbols.items[r->symbols.count - 1];
}

void end_sizes(size_reader *r) {
  ir_value *sizes = end_map(r->t->b, r->element);
  build_read_sizes(r->t->b, sizes, r->symbols.items, (int)r->symbols.count);
}

ir_value *list_load(builder *t, value *list, int position) {
  dim_list point = dim_list_delinearize(&list->shape, size_of(t, position));
  return value_load(t, list, &point);
}

ir_value *list_load_integer(builder *t, value *list, int position) {
  const expr *known = list_known_size(t, list, position);
  if (known) return scalar_i64(t, known);
  return scalar_convert(t, list_load(t, list, position), list->dtype, DTYPE_I64);
}

const expr *list_known_size(builder *t, value *list, int position) {
  return dtype_is_float(list->dtype) ? NULL : fold_element(t, list, position).numerator;
}

const char *list_label(builder *t, const value *list, int position) {
  const char *name = list->source ? list->source : "input";
  for (int i = 0; i < t->operand_count; i++)
    if (t->operands[i] == list) name = t->operand_names[i];
  return list->shape.count ? arena_format(t->pool, "%s[%d]", name, position) : name;
}

/* With nothing to leave out or convert, no kernel is needed. */
static void read_in_place(builder *t, value *list, const expr **sizes, int64_t min, int64_t max) {
  int count = (int)value_count(t, list);
  for (int i = 0; i < count; i++) sizes[i] = new_size(t, list_label(t, list, i), min, max);
  build_read_sizes(t->b, list->tensor, sizes, count);
}

size_list read_back_list(builder *t, value *list, int64_t min, int64_t max) {
  int count = (int)value_count(t, list), unknown_count = 0;
  const expr **sizes = map_get(&t->facts->reads, list);
  if (sizes) return (size_list){count, sizes};
  fold_with_interpreter(t, list);
  sizes = ARENA_NEW(t->pool, const expr *, (size_t)count + 1);
  for (int i = 0; i < count; i++) unknown_count += !(sizes[i] = list_known_size(t, list, i));
  if (!unknown_count) return (size_list){count, sizes};
  if (unknown_count == count && list->dtype == DTYPE_I64) {
    read_in_place(t, list, sizes, min, max);
  } else {
    size_reader r = begin_sizes(t, unknown_count);
    for (int i = 0; i < count; i++)
      if (!sizes[i]) sizes[i] = add_size(&r, list_load_integer(t, list, i), list_label(t, list, i), min, max);
    end_sizes(&r);
  }
  for (int i = 0; i < count; i++)
    if (!list_known_size(t, list, i)) map_put(&t->facts->origins, sizes[i], list);
  region_learn(t, &t->facts->reads, list, sizes);
  return (size_list){count, sizes};
}

const expr *read_back_count(builder *t, value *count, const char *label, int64_t max) {
  if (fold_with_interpreter(t, count)) return list_known_size(t, count, 0);
  const expr *symbol = new_computed_size(t, label, 0, max);
  build_read_sizes(t->b, count->tensor, &symbol, 1);
  return symbol;
}

static void refuse_symbol(const expr *symbol, void *state) {
  builder *t = state;
  const value *list = map_get(&t->facts->origins, symbol);
  if (list) value_refuse_unknown(t, list, "its rank");
}

static void refuse_if_read_back(builder *t, const expr *size) {
  expr_visit_variables(size, refuse_symbol, t);
}

void value_refuse_unknown(builder *t, const value *v, const char *what) {
  for (int64_t i = 0; v->elements && i < value_count(t, v); i++) refuse_if_read_back(t, v->elements[i]);
  if (v->source && !v->elements)
    refuse_until(t->pool, REMEDY_BIND_INPUT, v->source,
                 arena_format(t->pool, "%s depends on the values in the input '%s'", what, v->source));
  refuse_until(t->pool, REMEDY_FIX_SIZES, NULL,
               arena_format(t->pool, "%s depends on sizes or values that only the run knows", what));
}

typedef struct input_search {
  builder *t;
  const char *found;
} input_search;

static void find_input(const expr *symbol, void *state) {
  input_search *search = state;
  const value *list = map_get(&search->t->facts->origins, symbol);
  if (list && !search->found) search->found = list->source;
}

const char *input_behind(builder *t, const expr *size) {
  input_search search = {t, NULL};
  expr_visit_variables(size, find_input, &search);
  return search.found;
}

void refuse_open_size(builder *t, const expr *size, const char *cause) {
  refuse_if_read_back(t, size);
  const char *name = expr_describe(size);
  refuse_until(t->pool, REMEDY_FIX_SIZES, name, arena_format(t->pool, cause, name));
}
