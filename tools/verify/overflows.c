/* With --precision f16, only the operands of matrix products are narrowed. So the interpreter's results show
 * every overflow at once, including those that an earlier one hides on the device. */
#include "midend/ir/core_ops.h"
#include "tools/verify/searches.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

static const double f16_limit = 65520; /* the least that rounds to infinity */

static double greatest_finite(const tw_tensor *tensor) {
  const size_t count = tensor->dtype == TW_FLOAT32 ? tensor_element_count(tensor) : 0;
  double greatest = 0;
  for (size_t i = 0; i < count; i++) {
    const double magnitude = fabs(tensor_element(tensor, i));
    if (isfinite(magnitude) && magnitude > greatest) greatest = magnitude;
  }
  return greatest;
}

/* The product that has `read` in an operand, or NULL. */
static const ir_op *product_of(const ir_op *read) {
  const ir_op *product = ir_enclosing(read, OP_CONTRACT);
  if (!product) product = ir_enclosing(read, OP_ATTENTION);
  for (int r = 0; read->opcode == OP_EXTRACT && product && product->location && r < product->region_count;
       r++)
    if (ir_ancestor_in(read, product->regions[r]) && !core_signature_of(product->regions[r]).takes_sum)
      return product;
  return NULL;
}

/* A glob that matches this name alone. */
static const char *pattern_for(arena *pool, const char *name) {
  text pattern = {.pool = pool};
  for (; *name; name++) text_format(&pattern, strchr("*?[\\", *name) ? "\\%c" : "%c", *name);
  return text_string(&pattern);
}

static double greatest_in_any_turn(const reference *run, const ir_value *value) {
  double greatest = 0;
  const node_result *result = NULL;
  for (size_t turn = 0; (result = result_in_turn(run, value, turn)); turn++)
    greatest = fmax(greatest, greatest_finite(&result->tensor));
  return greatest;
}

static bool is_kept(const string_list *patterns, const char *node) {
  VEC_FOR_EACH (pattern, patterns)
    if (fnmatch(*pattern, node, 0) == 0) return true;
  return false;
}

void find_overflows(judge *j, bool tries_keeping, verification *found) {
  const reference *run = exact_reference(j);
  string_list kept = {0};
  for (size_t i = 0; i < j->source.options.keep_f32_count; i++)
    VEC_PUSH(j->pool, &kept, j->source.options.keep_f32[i]);
  VEC_FOR_EACH (each, &run->results) {
    const node_result *result = *each;
    const double greatest = result->turn ? 0 : greatest_in_any_turn(run, result->value);
    if (greatest < f16_limit) continue;
    IR_FOR_EACH_USE (use, result->value) {
      const ir_op *product = product_of(use->op);
      if (!product || is_kept(&kept, product->location)) continue;
      VEC_PUSH(j->pool, &found->overflows, (overflow){product->location, result->node, greatest});
      VEC_PUSH(j->pool, &kept, pattern_for(j->pool, product->location));
      VEC_PUSH(j->pool, &found->keep_f32, kept.items[kept.count - 1]);
    }
  }
  if (!tries_keeping || !found->overflows.count) return;
  tw_compile_options options = j->source.options;
  options.keep_f32 = kept.items;
  options.keep_f32_count = kept.count;
  found->keeping = is_right_with(j, options, "keeping them in f32") ? CURE_WORKS : CURE_FAILS;
}
