/* Many core ops that differ only in where they load and store, as the steps of an unrolled loop do, are made
 * equal, so that outlining gives them one kernel.
 *
 *   tw.map (%i) { x[5, %i] }      =>      tw.map {offsets = [s1], offset_values = [0]} (%i) { x[s1 + 5, %i] }
 *   tw.map (%i) { x[6, %i] }              tw.map {offsets = [s1], offset_values = [1]} (%i) { x[s1 + 5, %i] }
 */
#include "midend/ir/core_ops.h"
#include "midend/ir/expr_terms.h"
#include "midend/ir/fingerprint.h"
#include "midend/ir/index.h"
#include "midend/passes.h"

/* Fewer kernels than this keep their constants, which LLVM folds into their addresses. */
enum { MIN_DIFFERENT_KERNELS = 8, MAX_OFFSETS = 8 };

typedef struct member {
  ir_op *op;
  VEC(ir_use *) sites; /* the indices whose constant terms the fingerprint left out */
  VEC(int64_t) constants;
} member;

typedef VEC(member) family;

/* A symbol, and its value in each member. */
typedef struct offset {
  const expr *symbol;
  const int64_t *values;
} offset;

static member find_sites(ir_op *op) {
  member found = {.op = op};
  IR_WALK (access, op)
    for (int i = 0; i < access->operand_count; i++) {
      if (!ir_is_movable_index(&access->operands[i])) continue;
      VEC_PUSH(op->context->arena, &found.sites, &access->operands[i]);
      VEC_PUSH(op->context->arena, &found.constants, index_expr(ir_operand(access, i))->constant);
    }
  return found;
}

static bool is_worth_sharing(arena *pool, const family *members) {
  hash_map different = {.pool = pool};
  VEC_FOR_EACH (each, members) {
    VEC_FOR_EACH (constant, &each->constants)
      if (*constant > INT64_MAX / 4 || *constant < INT64_MIN / 4) return false;
    if (each->sites.count)
      map_put_bytes(&different, each->constants.items, each->constants.count * sizeof(int64_t), each);
  }
  return different.count >= MIN_DIFFERENT_KERNELS;
}

static const expr *symbol_for(ir_context *context, const int64_t *values, size_t count) {
  int64_t min = 0, max = 0, divisor = 0;
  for (size_t i = 0; i < count; i++) {
    if (values[i] < min) min = values[i];
    if (values[i] > max) max = values[i];
    divisor = integer_gcd(divisor, values[i]);
  }
  return divisor ? ir_new_symbol(context, "an offset", min, max, divisor) : ir_int(context, 0);
}

static void move_index(ir_use *site, const expr *by) {
  ir_value *old = site->value;
  ir_builder b = builder_before(site->op);
  ir_set_operand(site->op, (int)(site - site->op->operands), build_index(&b, expr_add(index_expr(old), by)));
  if (!old->uses) ir_erase(old->op);
}

static void share(ir_context *context, const family *members) {
  arena *pool = context->arena;
  const member *first = members->items;
  hash_map by_values = {.pool = pool};
  const offset **at_site = ARENA_NEW(pool, const offset *, first->sites.count), *used[MAX_OFFSETS];
  int count = 0;
  for (size_t site = 0; site < first->sites.count; site++) {
    int64_t *values = ARENA_NEW(pool, int64_t, members->count);
    for (size_t i = 0; i < members->count; i++)
      values[i] = members->items[i].constants.items[site] - first->constants.items[site];
    if ((at_site[site] = map_get_bytes(&by_values, values, members->count * sizeof *values))) continue;
    at_site[site] =
        arena_copy(pool, &(offset){symbol_for(context, values, members->count), values}, sizeof(offset));
    map_put_bytes(&by_values, values, members->count * sizeof *values, at_site[site]);
    if (expr_is_constant(at_site[site]->symbol)) continue;
    if (count == MAX_OFFSETS) return;
    used[count++] = at_site[site];
  }
  for (size_t i = 0; i < members->count; i++) {
    const member *each = &members->items[i];
    for (size_t site = 0; site < each->sites.count; site++)
      if (!expr_is_constant(at_site[site]->symbol))
        move_index(each->sites.items[site], expr_add_int(at_site[site]->symbol, -at_site[site]->values[i]));
    const expr *symbols[MAX_OFFSETS], *values[MAX_OFFSETS];
    for (int j = 0; j < count; j++) {
      symbols[j] = used[j]->symbol;
      values[j] = ir_int(context, used[j]->values[i]);
    }
    ir_set_exprs(each->op, KEY_OFFSETS, symbols, count);
    ir_set_exprs(each->op, KEY_OFFSET_VALUES, values, count);
  }
}

void share_kernels(ir_op *module, const pass_options *options) {
  (void)options;
  arena *pool = module->context->arena;
  const ir_op *entry = ir_entry_function(module);
  if (!entry) return;
  ir_fingerprinter printer = {.rule = CAPTURE_BY_POSITION, .omits_offsets = true};
  hash_map by_fingerprint = {.pool = pool};
  VEC(family *) families = {0};
  IR_WALK (op, entry) {
    if (!ir_has_trait(op, TRAIT_CORE) || op->result_count || ir_get_attr(op, KEY_OFFSETS) ||
        ir_enclosing(op, OP_JOINED))
      continue;
    const byte_span key = ir_fingerprint(&printer, op);
    family *members = map_get_bytes(&by_fingerprint, key.data, key.size);
    if (!members) {
      map_put_bytes(&by_fingerprint, key.data, key.size, members = ARENA_NEW(pool, family, 1));
      VEC_PUSH(pool, &families, members);
    }
    VEC_PUSH(pool, members, find_sites(op));
  }
  VEC_FOR_EACH (members, &families)
    if (is_worth_sharing(pool, *members)) share(module->context, *members);
}
