/* Turns a region of scalar code per lane into vector ops. What is the same in every lane stays scalar.
 *
 *   tw.lanes {width = 8} (%lane) { y[%i + %lane] = x[%i + %lane] * s[%j] }
 * becomes
 *   vector.store (vector.load x[%i]) * vector.broadcast(s[%j]), y[%i]
 *
 * Inactive lanes, and branches that lanes disagree on, become masks. On a target without masks such a
 * region is left for lower-lanes. */
#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/kernel/expand_index.h"
#include "midend/kernel/lane_analysis.h"
#include "midend/passes.h"

typedef struct vectorizer {
  lane_analysis lanes;
  const target *target;
  ir_builder builder;
  ir_mapping mapping; /* a varying tw.index has no entry: each use expands it as it needs */
  ir_value *mask;     /* NULL where all lanes run */
  const expr *active; /* how many run, where the mask says no more than that; otherwise NULL */
} vectorizer;

static const ir_type *vector_type(const vectorizer *v, ir_element element) {
  return ir_vector_type(v->builder.context, element, v->lanes.width);
}

static const expr *to_copy(const expr *variable, void *state) {
  ir_value *copy = index_value_of(variable) ? map_get(state, index_value_of(variable)) : NULL;
  return copy ? index_expr(copy) : NULL;
}

static const expr *uniform_expr(vectorizer *v, const expr *e) {
  return expr_substitute(e, to_copy, &v->mapping);
}

static ir_value *build_step(vectorizer *v) {
  return build_value(&v->builder, OP_STEP, vector_type(v, ELEMENT_INDEX), NULL, 0);
}

static ir_value *known_vector(const index_expander *expander, const expr *e) {
  vectorizer *v = expander->state;
  if (!expr_is_varying(&v->lanes, e))
    return build_broadcast(&v->builder, build_index(&v->builder, uniform_expr(v, e)), v->lanes.width);
  if (e == v->lanes.lane) return build_step(v);
  return index_value_of(e) ? ir_mapped(&v->mapping, index_value_of(e)) : NULL;
}

static ir_value *index_vector(vectorizer *v, const expr *e) {
  index_expander expander = {&v->builder, vector_type(v, ELEMENT_INDEX), known_vector, v};
  return expand_index(&expander, e);
}

static ir_value *as_vector(vectorizer *v, ir_value *value) {
  if (is_varying(&v->lanes, value) && !map_get(&v->mapping, value)) return index_vector(v, index_expr(value));
  return build_broadcast(&v->builder, ir_mapped(&v->mapping, value), v->lanes.width);
}

static ir_value *shaped_like(vectorizer *v, ir_value *value, const ir_value *model) {
  return is_varying(&v->lanes, model) ? as_vector(v, value) : ir_mapped(&v->mapping, value);
}

/* lane < count, compared in 32 bits so that the mask is as wide as the data that it usually guards. */
static ir_value *first_lanes(vectorizer *v, const expr *count) {
  ir_builder *b = &v->builder;
  ir_value *limit = build_index(b, expr_max_int(expr_min_int(count, v->lanes.width), 0));
  limit = build_broadcast(b, build_cast(b, OP_INDEX_CAST, limit, ELEMENT_I32), v->lanes.width);
  return build_cmpi(b, CMPI_SLT, build_cast(b, OP_INDEX_CAST, build_step(v), ELEMENT_I32), limit);
}

static ir_value *build_not(ir_builder *b, ir_value *x) {
  return build_binary(b, OP_XORI, x, build_int(b, x->type, 1));
}

/* x < y between indices, as a run of lanes where their difference moves evenly. NULL otherwise. */
static ir_value *compare_as_run(vectorizer *v, const ir_op *op) {
  if (op->opcode != OP_CMPI || ir_get_int(op, KEY_PREDICATE, CMPI_EQ) != CMPI_SLT ||
      ir_operand(op, 0)->type->element != ELEMENT_INDEX)
    return NULL;
  const expr *room = expr_sub(index_expr(ir_operand(op, 1)), index_expr(ir_operand(op, 0)));
  const expr *stride = expr_stride(room, v->lanes.lane);
  if (expr_has_varying_data(&v->lanes, room) || !stride || !expr_is_constant(stride) || !stride->constant)
    return NULL;
  room = uniform_expr(v, expr_in_lane(&v->lanes, room, 0));
  if (stride->constant < 0) return first_lanes(v, expr_ceil_div_int(room, -stride->constant));
  return build_not(&v->builder,
                   first_lanes(v, expr_ceil_div(expr_add_int(expr_mul_int(room, -1), 1), stride)));
}

static void widen_elementwise(vectorizer *v, const ir_op *op) {
  ir_value *result = compare_as_run(v, op);
  if (!result) {
    ir_mapping operands = {.pool = v->builder.context->arena};
    for (int i = 0; i < op->operand_count; i++)
      map_put(&operands, ir_operand(op, i), as_vector(v, ir_operand(op, i)));
    result = ir_add_result(ir_clone_head(&v->builder, op, &operands),
                           vector_type(v, op->results[0]->type->element));
  }
  map_put(&v->mapping, op->results[0], result);
}

static void widen_extract_lane(vectorizer *v, const ir_op *op) {
  ir_value *source = ir_mapped(&v->mapping, ir_operand(op, 0));
  int64_t *picked = ARENA_NEW(v->builder.context->arena, int64_t, (size_t)v->lanes.width);
  bool is_whole = source->type->lanes == v->lanes.width;
  for (int lane = 0; lane < v->lanes.width; lane++) {
    picked[lane] = expr_in_lane(&v->lanes, index_expr(ir_operand(op, 1)), lane)->constant;
    is_whole &= picked[lane] == lane;
  }
  if (!is_whole) source = build_shuffle(&v->builder, source, source, picked, v->lanes.width);
  map_put(&v->mapping, op->results[0], source);
}

static bool is_contiguous(const vectorizer *v, const expr *offset) {
  const expr *stride = expr_stride(offset, v->lanes.lane);
  return stride && expr_is(stride, 1) && !expr_has_varying_data(&v->lanes, offset);
}

/* The alignment in bytes of a contiguous access that starts at `first`, or 0 if the target cannot do it. */
static int64_t vector_alignment(const vectorizer *v, const ir_value *buffer, const expr *first) {
  int64_t bytes = element_bytes(buffer->type->element), wanted = bytes * v->lanes.width;
  if (!v->target->aligns_vectors) return bytes;
  if (wanted > v->target->vector_bytes) wanted = v->target->vector_bytes;
  return (wanted & (wanted - 1)) == 0 && expr_is_multiple(first, wanted / bytes) ? wanted : 0;
}

/* The access functions store `stored` where it is not NULL, and otherwise return what they load. */
static ir_value *access_contiguous(vectorizer *v, ir_value *buffer, const expr *first, ir_value *stored,
                                   int64_t alignment) {
  ir_builder *b = &v->builder;
  const ir_type *type = vector_type(v, buffer->type->element);
  ir_op *access = NULL;
  if (v->mask) {
    ir_value *operands[] = {buffer, build_index(b, first), v->mask, stored};
    if (!stored) operands[3] = build_zero(b, type);
    access = build_op(b, stored ? OP_MASKED_STORE : OP_MASKED_LOAD, operands, 4);
  } else {
    access = build_access(b, stored ? OP_VECTOR_STORE : OP_VECTOR_LOAD, stored, buffer, &first);
    ir_set_int(access, KEY_ALIGNMENT, alignment);
  }
  return stored ? NULL : ir_add_result(access, type);
}

static ir_value *access_scattered(vectorizer *v, ir_value *buffer, const expr *offset, ir_value *stored) {
  ir_builder *b = &v->builder;
  const ir_type *type = vector_type(v, buffer->type->element);
  ir_value *operands[] = {buffer, build_index(b, ir_int(b->context, 0)), NULL, v->mask, stored};
  operands[2] = index_vector(v, offset);
  if (!stored) operands[4] = build_zero(b, type);
  ir_op *access = build_op(b, stored ? OP_SCATTER : OP_GATHER, operands, 5);
  return stored ? NULL : ir_add_result(access, type);
}

/* The load, from neighbouring elements of a table that stays as it is, whose value `e` merely is. Or NULL. */
static const ir_op *table_read(const vectorizer *v, const expr *e) {
  const ir_value *value = index_value_of(e);
  const ir_op *cast = value ? ir_defined_by(value, OP_INDEX_CAST) : NULL,
              *load = cast ? ir_defined_by(ir_operand(cast, 0), OP_LOAD) : NULL;
  return load && is_read_only_argument(access_target(load)) && is_contiguous(v, access_offset(load)) ? load
                                                                                                     : NULL;
}

typedef struct lane_reader {
  vectorizer *v;
  int number;
} lane_reader;

static const expr *read_in_lane(const expr *variable, void *state) {
  const lane_reader *r = state;
  ir_builder *b = &r->v->builder;
  const ir_op *load = table_read(r->v, variable);
  if (!load) return NULL;
  const expr *at = uniform_expr(r->v, expr_in_lane(&r->v->lanes, access_offset(load), r->number));
  return index_expr(build_cast(b, OP_INDEX_CAST, build_load(b, access_target(load), &at), ELEMENT_INDEX));
}

static bool is_only_in_vector(ir_value *value, const void *state) {
  const vectorizer *v = state;
  const expr *e = index_expr(value);
  return expr_has_varying_data(&v->lanes, e) && (v->target->is_cooperative || !table_read(v, e));
}

/* A CPU loads a table's entry faster than it takes one out of a vector. */
static ir_value *access_each_lane(vectorizer *v, ir_value *buffer, const expr *offset, ir_value *stored) {
  ir_builder *b = &v->builder;
  ir_value *offsets = expr_has_value(offset, is_only_in_vector, v) ? index_vector(v, offset) : NULL;
  ir_value *loaded = stored ? NULL : build_zero(b, vector_type(v, buffer->type->element));
  for (int number = 0; number < (v->mask ? v->active->constant : v->lanes.width); number++) {
    const expr *lane = ir_int(b->context, number);
    const expr *at = offsets ? index_expr(build_extract_lane(b, offsets, lane))
                             : expr_substitute(offset, read_in_lane, &(lane_reader){v, number});
    if (!offsets) at = uniform_expr(v, expr_in_lane(&v->lanes, at, number));
    if (stored)
      build_store(b, build_extract_lane(b, stored, lane), buffer, &at);
    else
      loaded = build_insert_lane(b, build_load(b, buffer, &at), loaded, lane);
  }
  return loaded;
}

/* How far each lane lies from the first, or NULL unless that is constant and never negative. */
static const int64_t *lane_places(const vectorizer *v, const expr *offset, int64_t *out_highest) {
  if (v->target->aligns_vectors || expr_has_varying_data(&v->lanes, offset)) return NULL;
  int64_t *places = ARENA_NEW(v->builder.context->arena, int64_t, (size_t)v->lanes.width);
  const expr *first = expr_in_lane(&v->lanes, offset, 0);
  *out_highest = 0;
  for (int lane = 0; lane < v->lanes.width; lane++) {
    const expr *place = expr_sub(expr_in_lane(&v->lanes, offset, lane), first);
    if (!expr_is_constant(place) || place->constant < 0) return NULL;
    places[lane] = place->constant;
    if (places[lane] > *out_highest) *out_highest = places[lane];
  }
  return places;
}

/* The elements of the vector at `start` that a running lane reads. Each shuffle serves one reader of each. */
static ir_value *mask_of_places(const vectorizer *v, const int64_t *places, int64_t start) {
  /* Beside the mask, where all its loads can share it. */
  ir_builder beside_mask = v->mask->op ? builder_after(v->mask->op) : v->builder, *b = &beside_mask;
  const int width = v->lanes.width;
  int64_t *readers = ARENA_NEW(b->context->arena, int64_t, (size_t)width);
  ir_value *none = build_zero(b, v->mask->type), *mask = none;
  for (int i = 0; i < width; i++) readers[i] = -1;
  for (;;) {
    bool is_read = false;
    for (int i = 0; i < width; i++) {
      while (readers[i] < width && ++readers[i] < width && places[readers[i]] != start + i) continue;
      is_read |= readers[i] < width;
    }
    if (!is_read) return mask;
    mask = build_binary(b, OP_ORI, mask, build_shuffle(b, v->mask, none, readers, width));
  }
}

/* Lanes that lie close together, as at a stride of two, are picked from a few whole vectors. Those are masked
 * or stay between the lowest lane and the highest, and so within the buffer. NULL for any other lanes. */
static ir_value *load_and_shuffle(vectorizer *v, ir_value *buffer, const expr *offset) {
  enum { MAX_PARTS = 5 };
  ir_builder *b = &v->builder;
  const int width = v->lanes.width, bytes = element_bytes(buffer->type->element);
  int64_t highest = 0;
  const int64_t *places = lane_places(v, offset, &highest), parts = highest / width + 1;
  if (!places || parts > MAX_PARTS || (parts > 2 && 2 * parts > width)) return NULL;
  if (v->mask && !masks_cheaply(v->target, buffer->type->element)) return NULL;
  const expr *first = uniform_expr(v, expr_in_lane(&v->lanes, offset, 0));
  vectorizer part = *v;
  if (!v->mask && highest + 1 < width) { /* repeated elements, from one shorter vector */
    if (!highest || highest & (highest + 1)) return NULL;
    part.lanes.width = (int)highest + 1;
    ir_value *all = access_contiguous(&part, buffer, first, NULL, bytes);
    return build_shuffle(b, all, all, places, width);
  }
  int64_t *picks = ARENA_NEW(b->context->arena, int64_t, (size_t)width);
  ir_value *picked = NULL;
  for (int64_t i = 0; i < parts; i++) {
    const int64_t start = v->mask || i + 1 < parts ? i * width : highest + 1 - width;
    if (v->mask) part.mask = mask_of_places(v, places, start);
    ir_value *loaded = access_contiguous(&part, buffer, expr_add_int(first, start), NULL, bytes);
    for (int lane = 0; lane < width; lane++)
      picks[lane] = places[lane] / width == i ? places[lane] - start + width
                    : i == 1                  ? places[lane] % width
                                              : lane;
    picked = i || parts == 1 ? build_shuffle(b, i ? picked : loaded, loaded, picks, width) : loaded;
  }
  return picked;
}

static ir_value *access_apart(vectorizer *v, ir_value *buffer, const expr *offset, ir_value *stored) {
  ir_value *picked = stored ? NULL : load_and_shuffle(v, buffer, offset);
  if (picked) return picked;
  const bool knows_lanes = !v->mask || (v->active && expr_is_constant(v->active));
  return (knows_lanes ? access_each_lane : access_scattered)(v, buffer, offset, stored);
}

static ir_value *access_at(vectorizer *v, ir_value *buffer, const expr *offset, ir_value *stored) {
  const expr *first = is_contiguous(v, offset) ? uniform_expr(v, expr_in_lane(&v->lanes, offset, 0)) : NULL;
  int64_t alignment = first ? vector_alignment(v, buffer, first) : 0;
  return alignment ? access_contiguous(v, buffer, first, stored, alignment)
                   : access_apart(v, buffer, offset, stored);
}

/* Names stay closed, since the dispatches that share a kernel give it their values and not their parts. */
static const expr *one_for_step(const expr *part, void *step) {
  return part == step ? expr_constant(part->pool, 1) : NULL;
}

/* Along an axis that the run may broadcast, the lanes are either neighbours or all one element. NULL for any
 * other load. */
static ir_value *load_maybe_broadcast(vectorizer *v, ir_value *buffer, const expr *offset) {
  ir_builder *b = &v->builder;
  const expr *step = expr_stride(offset, v->lanes.lane), *zero = ir_int(b->context, 0);
  if (!step || !expr_is_switch(step) || expr_has_varying_data(&v->lanes, offset)) return NULL;
  if (v->mask && !v->active) return NULL; /* the first lane may not run */
  ir_value *is_moving = build_less(b, zero, step);
  if (v->mask)
    is_moving = build_binary(b, OP_ORI, is_moving, build_less(b, v->active, ir_int(b->context, 1)));
  const expr *first = expr_in_lane(&v->lanes, offset, 0);
  begin_if(b, is_moving);
  const expr *moving = expr_add(expr_substitute_parts(first, one_for_step, (void *)step), v->lanes.lane);
  ir_value *loaded = access_at(v, buffer, moving, NULL);
  begin_else(b, &loaded, 1);
  first = uniform_expr(v, first);
  return end_region_yielding(b, build_broadcast(b, build_load(b, buffer, &first), v->lanes.width));
}

static void widen_access(vectorizer *v, const ir_op *op) {
  ir_value *buffer = access_target(op),
           *stored = op->opcode == OP_STORE ? as_vector(v, ir_operand(op, 0)) : NULL;
  if (buffer->type->rank != 1) ir_fail(op, TW_BAD_INPUT, "vectorize needs flatten-memrefs to run first");
  const expr *offset = access_offset(op);
  ir_value *loaded = stored ? NULL : load_maybe_broadcast(v, buffer, offset);
  if (!loaded) loaded = access_at(v, buffer, offset, stored);
  if (loaded) map_put(&v->mapping, op->results[0], loaded);
}

static void widen_block(vectorizer *v, const ir_block *block);

static ir_value **widen_yields(vectorizer *v, const ir_block *block) {
  widen_block(v, block);
  const ir_op *owner = block->parent;
  ir_value **values = ARENA_NEW(v->builder.context->arena, ir_value *, (size_t)owner->result_count);
  for (int i = 0; i < owner->result_count; i++) {
    ir_value *yielded = ir_operand(block->last, i);
    values[i] = owner == v->lanes.op ? as_vector(v, yielded) : shaped_like(v, yielded, owner->results[i]);
  }
  return values;
}

static void map_results(vectorizer *v, const ir_op *op, ir_value *const *values) {
  for (int i = 0; i < op->result_count; i++) map_put(&v->mapping, op->results[i], values[i]);
}

static bool has_unmasked_fault(const vectorizer *v, const ir_block *block) {
  IR_FOR_EACH_OP (top, block)
    IR_WALK (op, top) {
      bool is_uniform = true;
      for (int i = 0; i < op->operand_count; i++) is_uniform &= !is_varying(&v->lanes, ir_operand(op, i));
      if (is_uniform && ir_has_trait(op, TRAIT_MAY_FAULT)) return true;
    }
  return false;
}

/* Folding halves is the form that LLVM makes one test of. */
static ir_value *any_lane(vectorizer *v) {
  ir_builder *b = &v->builder;
  const int width = v->lanes.width;
  int64_t *picks = ARENA_NEW(b->context->arena, int64_t, (size_t)width);
  ir_value *any = v->mask;
  for (int rest = width; rest > 1;) {
    rest = (rest + 1) / 2;
    for (int lane = 0; lane < width; lane++) picks[lane] = (lane + rest) % width;
    any = build_binary(b, OP_ORI, any, build_shuffle(b, any, any, picks, width));
  }
  return build_extract_lane(b, any, ir_int(b->context, 0));
}

/* A scalar access has no mask, so a block that holds one is skipped when no lane runs it. `runs` says when
 * one does, if the caller knows. */
static ir_value **widen_under_mask(vectorizer *v, const ir_block *block, ir_value *mask, ir_value *runs) {
  ir_builder *b = &v->builder;
  ir_value *outer = v->mask;
  v->mask = build_and(b, outer, mask);
  bool is_guarded = has_unmasked_fault(v, block);
  if (is_guarded) begin_if(b, runs ? runs : any_lane(v));
  ir_value **values = widen_yields(v, block);
  int count = block->parent->result_count;
  if (is_guarded) {
    begin_else(b, values, count);
    for (int i = 0; i < count; i++) values[i] = build_zero(b, values[i]->type);
    end_loop(b, values, count);
  }
  v->mask = outer;
  return values;
}

/* The load of a branch that only pads one read, or NULL. */
static const ir_op *padded_load(const ir_op *branch) {
  const ir_op *load =
      branch->result_count == 1 ? ir_defined_by(ir_operand(branch->regions[0]->last, 0), OP_LOAD) : NULL;
  if (!load || load->block != branch->regions[0]) return NULL;
  IR_WALK (op, branch)
    if (op != branch && op != load && op->opcode != OP_INDEX && op->opcode != OP_CONSTANT &&
        op->opcode != OP_SCF_YIELD)
      return NULL;
  return load;
}

/* Known from its type, or from another read that runs whenever `op` does. */
static bool holds_a_vector(const vectorizer *v, const ir_value *buffer, const ir_op *op) {
  if (buffer->type->dims[0]->min >= v->lanes.width) return true;
  for (; op != v->lanes.op; op = ir_parent(op))
    IR_FOR_EACH_OP (other, op->block)
      if (other->opcode == OP_LOAD && access_target(other) == buffer &&
          is_contiguous(v, access_offset(other)))
        return true;
  return false;
}

/* Reads the buffer's start where the branch is not taken. The code stays in one block, so a window's many
 * loads can be scheduled between their uses. Masked loads would too, but are slow when they load nothing. */
static bool widen_without_branching(vectorizer *v, const ir_op *branch) {
  const ir_op *load = v->target->aligns_vectors || v->mask ? NULL : padded_load(branch);
  if (!load || !is_contiguous(v, access_offset(load)) || !holds_a_vector(v, access_target(load), branch))
    return false;
  ir_builder *b = &v->builder;
  ir_value *condition = ir_mapped(&v->mapping, ir_operand(branch, 0)), *buffer = access_target(load);
  ir_value *wanted = build_index(b, uniform_expr(v, expr_in_lane(&v->lanes, access_offset(load), 0)));
  const expr *first = index_expr(build_select(b, condition, wanted, build_zero(b, wanted->type)));
  ir_value *loaded = access_contiguous(v, buffer, first, NULL, vector_alignment(v, buffer, first));
  ir_value *fill = widen_yields(v, branch->regions[1])[0];
  map_put(&v->mapping, branch->results[0],
          build_select(b, build_broadcast(b, condition, v->lanes.width), loaded, fill));
  return true;
}

/* Gathers the terms of a conjunction: those that lanes agree on, and the others. */
static void split_condition(vectorizer *v, ir_value *condition, ir_value **uniform, ir_value **varying) {
  if (!is_varying(&v->lanes, condition))
    *uniform = build_and(&v->builder, *uniform, ir_mapped(&v->mapping, condition));
  else if (!ir_defined_by(condition, OP_ANDI))
    *varying = build_and(&v->builder, *varying, as_vector(v, condition));
  else
    for (int i = 0; i < 2; i++) split_condition(v, ir_operand(condition->op, i), uniform, varying);
}

/* A strided read under padding has to shuffle its mask. If the test of its row stays out of that mask, the
 * rows of a window share the shuffles. */
static bool widen_strided_padding(vectorizer *v, const ir_op *branch) {
  const ir_op *load = padded_load(branch);
  int64_t highest = 0;
  if (v->target->is_cooperative || !load || !lane_places(v, access_offset(load), &highest) ||
      highest < v->lanes.width)
    return false;
  ir_builder *b = &v->builder;
  ir_value *uniform = NULL, *outer = v->mask, *mask = outer;
  split_condition(v, ir_operand(branch, 0), &uniform, &mask);
  if (!uniform) return false;
  const expr *active = v->active;
  ir_value *fill = widen_yields(v, branch->regions[1])[0];
  begin_if(b, uniform);
  v->active = NULL, v->mask = mask;
  ir_value *loaded = build_select(b, mask, widen_yields(v, branch->regions[0])[0], fill);
  v->active = active, v->mask = outer;
  begin_else(b, &loaded, 1);
  map_put(&v->mapping, branch->results[0], end_region_yielding(b, fill));
  return true;
}

static void widen_branch(vectorizer *v, const ir_op *op) {
  ir_builder *b = &v->builder;
  if (!is_varying(&v->lanes, ir_operand(op, 0))) {
    if (widen_without_branching(v, op)) return;
    begin_if(b, ir_mapped(&v->mapping, ir_operand(op, 0)));
    begin_else(b, widen_yields(v, op->regions[0]), op->result_count);
    map_results(v, op, end_region_with(b, widen_yields(v, op->regions[1]), op->result_count)->results);
    return;
  }
  if (widen_strided_padding(v, op)) return;
  ir_value *condition = as_vector(v, ir_operand(op, 0));
  const expr *active = v->active;
  v->active = NULL;
  ir_value **taken = widen_under_mask(v, op->regions[0], condition, NULL);
  ir_value **otherwise = widen_under_mask(v, op->regions[1], build_not(b, condition), NULL);
  v->active = active;
  for (int i = 0; i < op->result_count; i++) taken[i] = build_select(b, condition, taken[i], otherwise[i]);
  map_results(v, op, taken);
}

static void widen_loop(vectorizer *v, const ir_op *op) {
  ir_mapping operands = {.pool = v->builder.context->arena};
  for (int i = 0; i < 3; i++)
    map_put(&operands, ir_operand(op, i), ir_mapped(&v->mapping, ir_operand(op, i)));
  ir_value **initial = ARENA_NEW(operands.pool, ir_value *, (size_t)op->result_count);
  for (int i = 0; i < op->result_count; i++)
    initial[i] = shaped_like(v, ir_operand(op, 3 + i), op->results[i]);
  ir_op *loop = ir_clone_head(&v->builder, op, &operands);
  const ir_block *body = op->regions[0];
  map_put(&v->mapping, body->arguments[0], ir_add_argument(loop->regions[0], body->arguments[0]->type));
  for (int i = 0; i < op->result_count; i++) {
    ir_set_operand(loop, 3 + i, initial[i]);
    map_put(&v->mapping, body->arguments[1 + i], ir_add_argument(loop->regions[0], initial[i]->type));
    ir_add_result(loop, initial[i]->type);
  }
  v->builder = builder_at_end(loop->regions[0]);
  map_results(v, op, end_region_with(&v->builder, widen_yields(v, body), op->result_count)->results);
}

static void widen_block(vectorizer *v, const ir_block *block) {
  for (const ir_op *op = block->first; op != block->last; op = op->next) {
    bool varies = false;
    for (int i = 0; i < op->operand_count; i++) varies |= is_varying(&v->lanes, ir_operand(op, i));
    v->builder.location = op->location;
    if (op->opcode == OP_IF) {
      widen_branch(v, op);
    } else if (op->opcode == OP_FOR) {
      widen_loop(v, op);
    } else if (op->opcode == OP_INDEX) {
      if (!is_varying(&v->lanes, op->results[0]))
        map_put(&v->mapping, op->results[0],
                build_index(&v->builder, uniform_expr(v, index_expr(op->results[0]))));
    } else if (!varies) {
      ir_clone(&v->builder, op, &v->mapping);
    } else if (op->opcode == OP_EXTRACT_LANE) {
      widen_extract_lane(v, op);
    } else {
      (ir_has_trait(op, TRAIT_INDEXED) ? widen_access : widen_elementwise)(v, op);
    }
  }
}

static bool is_inside(ir_value *value, const void *op) { return ir_is_inside(value, op); }

/* Lanes that must run one by one can still share their last store. No load then waits for the lane before. */
static void widen_last_store(vectorizer *v, ir_op *op) {
  ir_op *yield = op->regions[0]->last, *store = yield->previous;
  if (op->operand_count || !store || store->opcode != OP_STORE || access_target(store)->type->rank != 1 ||
      !is_contiguous(v, access_offset(store)))
    return;
  const expr *first = expr_in_lane(&v->lanes, access_offset(store), 0);
  if (expr_has_value(first, is_inside, op)) return;
  const int64_t alignment = vector_alignment(v, access_target(store), first);
  if (!alignment) return;
  ir_add_operand(yield, ir_operand(store, 0));
  ir_value *vector = ir_add_result(op, vector_type(v, ir_operand(store, 0)->type->element));
  v->builder = builder_after(op);
  access_contiguous(v, access_target(store), first, vector, alignment);
  ir_erase(store);
}

static void vectorize_lanes(ir_op *op, const target *machine) {
  vectorizer v = {analyze_lanes(op), machine, builder_before(op), {.pool = op->context->arena}, NULL, NULL};
  if (!v.lanes.is_vectorizable || (v.lanes.needs_masks && !machine->has_masks)) {
    if (machine->is_cooperative && v.lanes.width > 1) widen_last_store(&v, op);
    return;
  }
  const expr *active = op->operand_count ? index_expr(ir_operand(op, 0)) : NULL;
  ir_value **vectors = NULL;
  if (active && !expr_is_at_most(ir_int(op->context, v.lanes.width), active)) {
    ir_value *runs = build_less(&v.builder, ir_int(op->context, 0), active);
    v.active = active;
    vectors = widen_under_mask(&v, op->regions[0], first_lanes(&v, active), runs);
  } else {
    vectors = widen_yields(&v, op->regions[0]);
  }
  ir_replace_results(op, vectors);
}

void vectorize(ir_op *module, const pass_options *options) {
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if (!(*op)->is_erased && (*op)->opcode == OP_LANES) vectorize_lanes(*op, options->target);
}
