/* Composites, and the custom calls that JAX writes for what is no call at all. */
#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/read_back.h"

#include <string.h>

/* An op of CHLO is better than its decomposition, which for top_k is a whole sort. */
value *hlo_composite(builder *t, node *n) {
  (void)t;
  const char *name = read_name(n, need_attr(n, "name"), "");
  const op_row *row = strncmp(name, "chlo.", strlen("chlo.")) == 0 ? hlo_row_named(name) : NULL;
  if (row && (row->import == hlo_top_k || (row->formula && !(row->detail & BROADCASTS))))
    return hlo_import_as(n, row, find_attr(n, "composite_attributes"));
  return inline_function(n, function_named(n, need_attr(n, "decomposition")));
}

/* JAX's message has {0} for the first operand after the condition. Its advice, which follows, is left out. */
static const char *assertion_message(builder *t, const node *n) {
  const char *at = read_name(n, find_attr(n, "error_message"), "a shape assertion fails");
  const char *end = strstr(at, " Using the following");
  text message = {.pool = t->pool};
  for (; *at && at != end; at++) {
    const int position =
        at[0] == '{' && scan_is_digit(at[1]) && at[2] == '}' ? at[1] - '0' + 1 : n->operand_count;
    value *v = position < n->operand_count ? n->operands[position] : NULL;
    const expr *size = v && value_count(t, v) == 1 ? list_known_size(t, v, 0) : NULL;
    text_add(&message, size ? expr_describe(size) : arena_string(t->pool, at, 1));
    at += size ? 2 : 0;
  }
  return text_string(&message);
}

static value *shape_assertion(builder *t, node *n) {
  size_require(t, expr_add_int(condition_of(t, operand_at(n, 0)), -1), assertion_message(t, n));
  const source_op *equality = comparison_behind(n, n->op->operands.items[0], "EQ");
  const expr *sizes[2] = {NULL};
  for (int i = 0; equality && i < 2; i++) {
    value *side = n->frame[equality->operands.items[i]];
    sizes[i] = side->elements ? side->elements[0] : NULL;
  }
  if (sizes[0] && sizes[1]) size_require_equal(t, sizes[0], sizes[1], "sizes");
  return NULL;
}

typedef struct known_call {
  const char *target;
  int fewest_operands;
  value *(*import)(builder *t, node *n);
  const char *op; /* that it stands for, where it has no importer */
} known_call;

static const known_call known_calls[] = {
    {"ApproxTopK", 4, .import = hlo_approximate_top_k},
    {"LayoutConstraint", 1, .import = import_operands},
    {"Sharding", 1, .import = import_operands},
    {"annotate_device_placement", 1, .import = import_operands},
    {"mhlo.erf", 1, .op = "chlo.erf"},
    {"mhlo.tan", 1, .op = "chlo.tan"},
    {"mhlo.topk", 1, .op = "chlo.top_k"},
    {"shape_assertion", 1, .import = shape_assertion},
    {"stablehlo.dynamic_approx_top_k", 5, .import = hlo_approximate_top_k},
    {"stablehlo.dynamic_reduce_window", 7, .import = hlo_dynamic_reduce_window},
    {"stablehlo.dynamic_rng_bit_generator", 2, .import = hlo_rng_bit_generator},
    {"stablehlo.dynamic_top_k", 2, .import = hlo_top_k},
};

static const char *target_of(const node *n) { return read_name(n, find_attr(n, "call_target_name"), ""); }

static const known_call *find_call(const node *n) {
  const char *target = target_of(n);
  for (size_t i = 0; i < COUNT_OF(known_calls); i++)
    if (strcmp(known_calls[i].target, target) == 0) return &known_calls[i];
  return NULL;
}

const char *hlo_find_unsupported_call(node *n) {
  return find_call(n) ? NULL : arena_format(n->program->text.pool, "the custom call @%s", target_of(n));
}

value *hlo_custom_call(builder *t, node *n) {
  const known_call *call = find_call(n);
  if (!call) op_refuse(t, "%s is not supported", hlo_find_unsupported_call(n));
  if (n->operand_count < call->fewest_operands)
    op_fail(t, "@%s needs %d operands", call->target, call->fewest_operands);
  return call->import ? call->import(t, n)
                      : hlo_import_as(n, hlo_row_named(call->op), find_attr(n, "mhlo.attributes"));
}
