/* Gives kernels 32-bit indices on targets where those are faster. Where that depends on the dimensions, a
 * guarded copy goes before the 64-bit kernel.
 *
 *   tw.dispatch {variants = [@k]}    =>    tw.dispatch {variants = [@k_i32, @k]}
 *                                          gpu.func @k_i32 {guard = 1073741824 - s0 * 64, index_bits = 32}
 *
 * Sums and products may wrap on their way to an address, which is right again if its buffer is small. What
 * must itself fit is every value that is divided, compared, converted or counted up to. */
#include "midend/ir/clone.h"
#include "midend/ir/expr_envelope.h"
#include "midend/ir/index.h"
#include "midend/passes.h"

/* Half the signed range, which leaves room for a last step past a loop's end and for a tile's overhang. */
static const int64_t narrow_limit = INT64_C(1) << 30;
static const int64_t small_limit = INT64_C(1) << 16;

typedef struct sizing {
  ir_context *context;
  hash_map magnitudes;
  const expr *needed; /* over symbols: bounds all that must fit and might not */
  bool is_hopeless;
} sizing;

static const expr *magnitude(sizing *s, const expr *e);

static const expr *give_up(sizing *s) {
  s->is_hopeless = true;
  return ir_int(s->context, 1);
}

static const expr *larger_of(sizing *s, ir_value *a, ir_value *b) {
  const expr *first = magnitude(s, index_expr(a));
  return expr_envelope(first, magnitude(s, index_expr(b)));
}

static const expr *value_magnitude(sizing *s, const expr *variable) {
  const ir_value *value = index_value_of(variable);
  const ir_op *op = value->op ? value->op : value->block->parent;
  if (op->opcode == OP_FOR && !value->op && value->position == 0)
    return larger_of(s, ir_operand(op, 0), ir_operand(op, 1));
  if (variable->min >= 0 && variable->variable->limit) return magnitude(s, variable->variable->limit);
  if (op->opcode == OP_INDEX_CAST && ir_get_expr(op, KEY_LIMIT))
    return magnitude(s, ir_get_expr(op, KEY_LIMIT));
  if (op->opcode == OP_SELECT) return larger_of(s, ir_operand(op, 1), ir_operand(op, 2));
  if (op->opcode != OP_IF) return give_up(s);
  return larger_of(s, ir_operand(op->regions[0]->last, value->position),
                   ir_operand(op->regions[1]->last, value->position));
}

static bool is_within(const expr *e, int64_t limit) { return e->min >= -limit && e->max <= limit; }

/* Refusing large factors keeps the bound's own arithmetic from overflowing. */
static bool has_narrow_terms(const expr *e) {
  for (int i = 0; e->kind == EXPR_SUM && i < e->count; i++)
    if (e->coefficients[i] > narrow_limit || e->coefficients[i] < -narrow_limit) return false;
  return e->constant <= narrow_limit && e->constant >= -narrow_limit;
}

static int64_t absolute(int64_t x) { return x < 0 ? -x : x; }

static const expr *compute_magnitude(sizing *s, const expr *e) {
  if (!has_narrow_terms(e)) return give_up(s);
  if (is_within(e, small_limit)) return ir_int(s->context, e->max > -e->min ? e->max : -e->min);
  if (e->kind == EXPR_VARIABLE && index_value_of(e)) return value_magnitude(s, e);
  if (e->variable) return expr_max(e, expr_mul_int(e, -1));
  if (e->kind == EXPR_MOD) return magnitude(s, e->operands[1]);
  if (e->kind == EXPR_DIV) {
    const expr *dividend = magnitude(s, e->operands[0]), *divisor = e->operands[1];
    return expr_is_constant(divisor) ? expr_ceil_div(dividend, divisor) : dividend;
  }
  const expr *bound = ir_int(s->context, e->kind == EXPR_PRODUCT ? 1 : absolute(e->constant));
  for (int i = 0; i < e->count && has_narrow_terms(bound); i++) {
    const expr *part = magnitude(s, e->operands[i]);
    bound = e->kind == EXPR_SUM       ? expr_add(bound, expr_mul_int(part, absolute(e->coefficients[i])))
            : e->kind == EXPR_PRODUCT ? expr_mul(bound, part)
                                      : expr_envelope(bound, part);
  }
  return has_narrow_terms(bound) ? bound : give_up(s);
}

/* An expression over symbols that is at least the absolute value of `e`. */
static const expr *magnitude(sizing *s, const expr *e) {
  const expr *bound = map_get(&s->magnitudes, e);
  if (!bound) map_put(&s->magnitudes, e, bound = compute_magnitude(s, e));
  return bound;
}

static void require_fit(sizing *s, const expr *e) {
  if (is_within(e, narrow_limit)) return;
  const expr *bound = magnitude(s, e);
  if (bound->max > narrow_limit) s->needed = s->needed ? expr_envelope(s->needed, bound) : bound;
}

/* The host computes the parts of a size, in 64 bits. */
static void require_exact_parts(sizing *s, const expr *e) {
  for (int i = 0; !e->is_size && i < e->count; i++) {
    if (e->kind != EXPR_SUM && e->kind != EXPR_PRODUCT) require_fit(s, e->operands[i]);
    require_exact_parts(s, e->operands[i]);
  }
}

static void size_operands(sizing *s, const ir_op *op) {
  for (int i = 0, addresses = 0; i < op->operand_count; i++, addresses--) {
    ir_value *operand = ir_operand(op, i);
    if (operand->type->kind == TYPE_MEMREF) {
      if (operand->type->element == ELEMENT_INDEX) give_up(s);
      require_fit(s, ir_type_span(operand->type));
      if (ir_has_trait(op, TRAIT_INDEXED)) addresses = operand->type->rank + 1;
    } else if (operand->type->element == ELEMENT_INDEX) {
      const expr *e = index_expr(operand);
      require_exact_parts(s, e);
      if (addresses <= 0) require_fit(s, e);
    }
  }
}

/* At least 0 where 32 bits are enough, or NULL if they never provably are. */
static const expr *narrow_guard(const ir_op *kernel) {
  sizing s = {.context = kernel->context, .magnitudes = {.pool = kernel->context->arena}};
  const expr *grid = ir_get_expr(kernel, KEY_GRID);
  if (!grid) return NULL;
  require_fit(&s, expr_mul_int(grid, ir_get_int(kernel, KEY_THREADS, 1)));
  IR_WALK (op, kernel)
    if (op->opcode != OP_INDEX) size_operands(&s, op);
  if (s.is_hopeless) return NULL;
  if (!s.needed) return ir_int(s.context, 0);
  return s.needed->min > narrow_limit ? NULL : expr_sub(ir_int(s.context, narrow_limit), s.needed);
}

static void add_guard(ir_op *kernel, const expr *guard) {
  const expr *own_guard = ir_get_expr(kernel, KEY_GUARD);
  ir_set_expr(kernel, KEY_GUARD, own_guard ? expr_min(own_guard, guard) : guard);
}

/* They only shorten a kernel's start, and hold its first loads in registers that 64-bit indices need. */
static void drop_prefetches(ir_op *kernel) {
  ir_op_list ops = ir_collect(kernel);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_PREFETCH) ir_erase(*op);
}

/* Returns the name of the guarded copy, where one is needed. An optional variant needs no 64-bit form. */
static const ir_attr *narrow_kernel(ir_op *kernel) {
  const expr *guard = ir_get_attr(kernel, KEY_INDEX_BITS) ? NULL : narrow_guard(kernel);
  if (!guard) return NULL;
  if (expr_is_nonnegative(guard) || ir_get_int(kernel, KEY_OPTIONAL, 0)) {
    if (!expr_is_nonnegative(guard)) add_guard(kernel, guard);
    ir_set_int(kernel, KEY_INDEX_BITS, 32);
    return NULL;
  }
  ir_builder b = builder_before(kernel);
  ir_mapping mapping = {.pool = b.context->arena};
  ir_op *copy = ir_clone(&b, kernel, &mapping);
  const char *name = arena_format(b.context->arena, "%s_i32", ir_get_string(kernel, KEY_SYM_NAME));
  ir_set_string(copy, KEY_SYM_NAME, name);
  add_guard(copy, guard);
  ir_set_int(copy, KEY_INDEX_BITS, 32);
  ir_set_int(kernel, KEY_INDEX_BITS, 64);
  drop_prefetches(kernel);
  return attr_name(b.context, name);
}

static void add_variants(ir_op *dispatch, const hash_map *copies) {
  const ir_attr *variants = ir_get_attr(dispatch, KEY_VARIANTS);
  const ir_attr **names = ARENA_NEW(dispatch->context->arena, const ir_attr *, 2 * (size_t)variants->count);
  int count = 0;
  for (int i = 0; i < variants->count; i++) {
    const ir_attr *copy = map_get_string(copies, variants->items[i]->string);
    if (copy) names[count++] = copy;
    names[count++] = variants->items[i];
  }
  ir_set_attr(dispatch, KEY_VARIANTS, attr_array(dispatch->context, names, count));
}

void narrow_indices(ir_op *module, const pass_options *options) {
  if (!options->target || options->target->index_bits != 32) return;
  hash_map copies = {.pool = module->context->arena};
  IR_FOR_EACH_OP (kernel, module->regions[0])
    if (kernel->opcode == OP_KERNEL)
      map_put_string(&copies, ir_get_string(kernel, KEY_SYM_NAME), narrow_kernel(kernel));
  IR_WALK (op, module)
    if (op->opcode == OP_DISPATCH) add_variants(op, &copies);
}
