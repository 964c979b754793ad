/* Ties an output that starts as an input, such as a decoder's cache, to that input. The runtime may then give
 * the two the same memory, with room for more rows, and only the rows that differ are computed.
 *
 *   tw.map {extents = [8, s0 + 1, 64]} (%h, %r, %c) { %out[%h, %r, %c] = %r < s0 ? %past[%h, %r, %c] : f(%r)
 * } becomes %old, %new = tw.grow %past, (tw.place %out) {dim = 1, from = s0, symbols = [s1, s2, s3]}
 *   tw.branch {condition = s3 - 1} {
 *     tw.map {extents = [8, 1, 64]} (%h, %r, %c) { %new[%h, s0 + %r, %c] = f(s0 + %r) }
 *   } {
 *     the first map, from %old to %new
 *   }
 *
 * A scatter into an input starts with a copy, and there it is the copy that may be left out. */
#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/region_facts.h"

/* A tied output costs its plan the replay of whole runs, and may have strides. Lists and matrices are spared.
 */
enum { LEAST_RANK = 3 };

typedef struct cache {
  ir_op *writer; /* a map, or a copy */
  ir_value *past, *present;
  int axis;
  const expr *first; /* the rows before it are the past's */
  ir_op *choice;     /* the map's scf.if between those and the others */
  ir_value *row;     /* the map's index along the axis */
} cache;

static const expr *length_of(const cache *c, const ir_value *buffer) { return buffer->type->dims[c->axis]; }

/* The size below which `row` must be for the first region of an scf.if to run, or NULL. */
static const expr *row_limit(const ir_op *choice, ir_value *row) {
  const ir_op *test = choice ? ir_defined_by(ir_operand(choice, 0), OP_CMPI) : NULL;
  if (!test || ir_get_int(test, KEY_PREDICATE, 0) != CMPI_SLT || ir_operand(test, 0) != row) return NULL;
  const expr *limit = index_expr(ir_operand(test, 1));
  return expr_has_values(limit) ? NULL : expr_max_int(limit, 0);
}

static bool match_map(cache *c) {
  const ir_op *store = pointwise_store(c->writer);
  c->choice = store ? ir_defined_by(ir_operand(store, 0), OP_IF) : NULL;
  if (!c->choice || c->choice->block != store->block || c->choice->result_count != 1) return false;
  const ir_op *load = ir_defined_by(region_yield(c->choice->regions[0]), OP_LOAD);
  if (!load) return false;
  c->past = access_target(load);
  c->present = access_target(store);
  if (c->past->type->rank != c->present->type->rank) return false;
  IR_FOR_EACH_USE (use, c->past)
    if (use->op->opcode != OP_LOAD || !ir_ancestor_in(use->op, store->block) || !same_indices(use->op, store))
      return false;
  for (int i = 0; i < store->block->argument_count && !c->first; i++) {
    c->axis = i;
    c->row = store->block->arguments[i];
    c->first = row_limit(c->choice, c->row);
  }
  /* An output that is longer than a past of fixed length can never come back as one. */
  return c->first &&
         (!expr_is_constant(length_of(c, c->past)) || length_of(c, c->past) == length_of(c, c->present));
}

/* A run that is cut short may be repeated, so what it does to the past must not depend on what that held. */
static bool match_copy(cache *c) {
  c->past = ir_operand(c->writer, 0);
  c->present = ir_operand(c->writer, 1);
  c->first = ir_int(c->writer->context, 0);
  const ir_op *update = NULL;
  IR_FOR_EACH_USE (use, c->present)
    if (use->op->opcode == OP_STORE && ir_ancestor_in(use->op, c->writer->block))
      update = enclosing_core_op(use->op);
  if (!update || !core_updates(update) || !ir_has_one_use(c->past)) return false;
  IR_FOR_EACH_USE (use, c->present)
    if (use->op->opcode == OP_LOAD && enclosing_core_op(use->op) == update) return false;
  return true;
}

/* Whether, on the writer's side of any branch, only kernels touch the output, and only one of them stores. */
static bool is_plainly_used(const cache *c) {
  const ir_block *block = c->writer->block;
  const ir_op *storing = c->writer->opcode == OP_MAP ? c->writer : NULL;
  IR_FOR_EACH_USE (use, c->present) {
    const ir_op *user = ir_ancestor_in(use->op, block);
    if (!user && ir_ancestor_in(use->op, block->parent->block) != block->parent) return false;
    if (!user || use->op == c->writer || use->op->opcode == OP_LOAD) continue;
    if (use->op->opcode != OP_STORE || user->opcode != OP_MAP || (storing && user != storing)) return false;
    storing = user;
  }
  return true;
}

/* What follows the branch would read the output as if it were dense. And an output has only one past. */
static bool is_only_placed(const ir_value *output) {
  IR_FOR_EACH_USE (use, output) {
    if (use->op->opcode != OP_PLACE) return false;
    const ir_use *placed = use->op->results[0]->uses;
    if (placed && placed->op->opcode == OP_GROW) return false;
  }
  return true;
}

static bool is_cache(cache *c) {
  if (c->writer->opcode == OP_MAP ? !match_map(c) : c->writer->opcode != OP_COPY || !match_copy(c))
    return false;
  const ir_type *past = c->past->type, *present = c->present->type;
  const ir_op *place = ir_defined_by(c->present, OP_PLACE);
  if (!is_entry_input(c->past) || past->rank < LEAST_RANK || past->rank != present->rank ||
      !(place ? is_only_placed(ir_operand(place, 0)) : is_entry_output(c->present)))
    return false;
  return is_plainly_used(c);
}

static void replace_in(const ir_block *block, ir_value *old, ir_value *replacement) {
  IR_FOR_EACH_USE (use, old)
    if (use->op != replacement->op && ir_ancestor_in(use->op, block))
      ir_set_operand(use->op, (int)(use - use->op->operands), replacement);
}

/* An output that one side of a branch places must be placed by the other too. */
static ir_value *place_output(const cache *c) {
  const ir_op *parent = ir_parent(c->writer);
  ir_value *own = NULL;
  for (int i = 0; i < parent->region_count; i++) {
    ir_block *block = parent->regions[i];
    ir_builder b = block == c->writer->block ? builder_before(c->writer) : builder_at_start(block);
    ir_value *placed = build_place(&b, c->present, NULL, c->present->type);
    replace_in(block, c->present, placed);
    if (block == c->writer->block) own = placed;
  }
  return own;
}

/* Whether each item keeps its own number of the past's rows there, as in GroupQueryAttention and no Concat.
 */
static bool is_ragged(const cache *c, const ir_block *block) {
  IR_FOR_EACH_USE (use, c->past) {
    const ir_op *guard = ir_parent(use->op);
    if (guard->opcode == OP_IF && guard->block == block && !row_limit(guard, c->row)) return true;
  }
  return false;
}

/* Rows that the map only clears are left as they are if the past has them, as the spare rows of a buffer. */
static const expr *last_row(const cache *c) {
  const expr *length = length_of(c, c->present);
  const ir_op *rest = ir_defined_by(region_yield(c->choice->regions[1]), OP_IF);
  const expr *end = row_limit(rest, c->row);
  if (!end || !ir_defined_by(region_yield(rest->regions[1]), OP_CONSTANT) || !is_ragged(c, rest->regions[0]))
    return length;
  const expr *grows = expr_min_int(expr_max_int(expr_sub(length, length_of(c, c->past)), 0), 1);
  return expr_min(length, expr_max(end, expr_mul(length, grows)));
}

static void build_changed_rows(ir_builder *b, const cache *c, const expr *end, ir_value *old,
                               ir_value *rows) {
  const ir_block *body = c->writer->regions[0];
  const expr *extents[IR_MAX_RANK], *point[IR_MAX_RANK];
  const int rank = core_extents(body, extents);
  extents[c->axis] = expr_max_int(expr_sub(end, c->first), 0);
  begin_map(b, extents, rank, point);
  point[c->axis] = expr_add(point[c->axis], c->first);
  ir_mapping mapping = {.pool = b->context->arena};
  map_put(&mapping, old, rows);
  for (int i = 0; i < rank; i++) map_put(&mapping, body->arguments[i], build_index(b, point[i]));
  for (const ir_op *op = body->first; op != body->last; op = op->next) {
    if (op == c->choice)
      map_put(&mapping, op->results[0], ir_inline_block(b, op->regions[1], &mapping));
    else
      ir_clone(b, op, &mapping);
  }
  const ir_block *made = end_region(b)->regions[0];
  IR_FOR_EACH_OP_REVERSE (op, made)
    if ((op->opcode == OP_CMPI || op->opcode == OP_INDEX) && !op->results[0]->uses) ir_erase(op);
}

static void tie(cache *c) {
  const bool is_map = c->writer->opcode == OP_MAP;
  const expr *end = is_map ? last_row(c) : NULL;
  if (!ir_defined_by(c->present, OP_PLACE)) c->present = place_output(c);
  ir_builder b = builder_before(c->writer);
  const ir_op *grow = build_grow(&b, c->past, c->present, c->axis, c->first);
  replace_in(b.block, c->past, grow->results[0]);
  replace_in(b.block, c->present, grow->results[1]);
  begin_host_branch(&b, expr_add_int(symbols_bound_by(grow)->items[GROW_IS_IN_PLACE]->expr, -1));
  if (is_map) build_changed_rows(&b, c, end, grow->results[0], grow->results[1]);
  begin_host_else(&b);
  ir_insert(c->writer, b.block, NULL);
  end_region(&b);
}

void grow_caches(ir_op *module, const pass_options *options) {
  (void)options;
  const ir_op *entry = ir_entry_function(module);
  const ir_op_list ops = entry ? collect_host_level(entry) : (ir_op_list){0};
  VEC_FOR_EACH (op, &ops) {
    const ir_op *parent = ir_parent(*op);
    cache c = {.writer = *op};
    if ((parent == entry || (parent->opcode == OP_BRANCH && ir_parent(parent) == entry)) && is_cache(&c))
      tie(&c);
  }
}
