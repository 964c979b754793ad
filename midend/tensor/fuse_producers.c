/* A map with one reader is computed inside that reader, where that costs less than storing it.
 *
 *   %m = tw.map (%i) { tw.reduce max (%k) { x[%i, %k] } }
 *   %y = tw.map (%i, %j) { exp(x[%i, %j] - m[%i]) }
 * becomes
 *   %y = tw.map (%i, %j) { %m = tw.reduce max (%k) { x[%i, %k] }; exp(x[%i, %j] - %m) }
 *
 * Ops are visited last to first, so a reader has absorbed its own readers by then. That is how all the steps
 * of a softmax or a norm end up in one kernel, however the model spells them. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/ir/work.h"
#include "midend/passes.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"

enum {
  MAX_KERNEL_SIZE = 800,
  MAX_PROLOGUE_ARITHMETIC = 2,
  MAX_ROW_PASSES = 3, /* a norm reads its row for the mean, the variance and the result */
  /* In instructions: storing and reloading an element, and starting a kernel. */
  MEMORY_COST = 8,
  LAUNCH_COST = 20000,
  /* A reduction serializes its row, so a large kernel needs enough rows to share out. */
  MIN_ROWS = 4,
  SMALL_KERNEL_POINTS = 1 << 16
};

typedef uint64_t dim_set;

/* Reads of the producer at one index that a single copy can serve. */
typedef struct read_group {
  ir_op *first;
  ir_op *anchor; /* the copy goes before this op */
} read_group;

typedef struct fusion {
  ir_op *producer, *reader;
  ir_op_list reads;
  VEC(read_group) groups;
} fusion;

static double count_points(const ir_block *region, dim_set dims) {
  const expr *extents[IR_MAX_RANK];
  double points = 1;
  for (int i = core_extents(region, extents) - 1; i >= 0; i--)
    if (dims >> i & 1) points *= (double)expr_estimate(extents[i]);
  return points;
}

static ir_block *region_of(const ir_op *read, const ir_op *reader) {
  while (ir_parent(read) != reader) read = ir_parent(read);
  return read->block;
}

static bool is_foreign_to(ir_value *value, const void *region) { return value->block != region; }

/* Whether the read is unconditional and needs nothing but the indices of the reader's region. */
static bool can_lift(const ir_op *read, const ir_op *reader) {
  for (const ir_op *parent = ir_parent(read); parent != reader; parent = ir_parent(parent))
    if (parent->opcode != OP_REDUCE) return false;
  const expr *indices[IR_MAX_RANK];
  for (int i = access_indices(read, indices) - 1; i >= 0; i--)
    if (expr_has_value(indices[i], is_foreign_to, region_of(read, reader))) return false;
  return true;
}

static read_group *group_for(fusion *f, const ir_op *read) {
  VEC_FOR_EACH (group, &f->groups)
    if (ir_ancestor_in(read, group->anchor->block) && same_indices(read, group->first)) return group;
  return NULL;
}

static bool gather_reads(fusion *f) {
  arena *pool = f->producer->context->arena;
  IR_FOR_EACH_USE (use, f->producer->results[0]) {
    ir_op *reader = use->op->opcode == OP_EXTRACT ? enclosing_core_op(use->op) : NULL;
    if (!reader || reader->block != f->producer->block || (f->reader && reader != f->reader)) return false;
    f->reader = reader;
  }
  /* An update's own loops may read an element any number of times. */
  if (!f->reader || core_updates(f->reader)) return false;
  int size = 0;
  IR_WALK (read, f->reader) {
    size += op_code_size(read);
    if (read->opcode != OP_EXTRACT || access_target(read) != f->producer->results[0]) continue;
    VEC_PUSH(pool, &f->reads, read);
    if (group_for(f, read)) continue;
    ir_op *anchor = can_lift(read, f->reader) ? ir_ancestor_in(read, region_of(read, f->reader)) : read;
    VEC_PUSH(pool, &f->groups, (read_group){read, anchor});
  }
  region_facts facts = region_facts_of(f->producer->regions[0]);
  VEC_FOR_EACH (group, &f->groups) {
    const expr *indices[IR_MAX_RANK];
    if (!indices_stay_small(&facts, indices, access_indices(group->first, indices))) return false;
  }
  return size + (int)f->groups.count * facts.size <= MAX_KERNEL_SIZE;
}

/* False for a read that picks some of the producer's elements: by a condition, a lookup or a slice. */
static bool reads_every_element(const fusion *f, const ir_op *read) {
  double visited = 1;
  for (const ir_op *op = read; op != f->reader; op = ir_parent(op)) {
    if (ir_parent(op) != f->reader && ir_parent(op)->opcode != OP_REDUCE) return false;
    visited *= count_points(op->block, indices_behind(read->results[0], op->block));
  }
  return !access_is_lookup(read) && visited >= count_points(f->producer->regions[0], ~(dim_set)0);
}

/* A bad index must fail the run even where the reader has no use for that element. */
static bool keeps_checks(const fusion *f) {
  if (!region_facts_of(f->producer->regions[0]).has_check) return true;
  VEC_FOR_EACH (group, &f->groups)
    if (reads_every_element(f, group->first)) return true;
  return false;
}

/* How often a copy would run. In a map, what ignores the inner dimensions is hoisted out of their loops. */
static double count_runs(const fusion *f, const read_group *group) {
  const ir_block *region = region_of(group->first, f->reader);
  ir_op *top = ir_ancestor_in(group->anchor, region);
  dim_set dims = ~(dim_set)0;
  if (f->reader->opcode == OP_MAP && top == group->anchor) {
    dims = indices_behind(group->first->results[0], region);
    for (int shift = 1; shift < 64; shift *= 2) dims |= dims >> shift;
  } else if (top->opcode == OP_REDUCE) {
    dims = indices_behind(top->results[0], region);
  }
  double runs = count_points(region, dims);
  for (const ir_op *parent = ir_parent(group->anchor); parent != f->reader; parent = ir_parent(parent))
    if (parent->opcode == OP_REDUCE) runs *= count_points(parent->regions[0], ~(dim_set)0);
  return runs;
}

static bool reduction_fits(const fusion *f) {
  const ir_block *body = f->reader->regions[0], *own = f->producer->regions[0];
  ir_op *read = f->groups.items[0].first;
  if (f->reader->opcode != OP_MAP || f->groups.count != 1 || !can_lift(read, f->reader)) return false;
  double own_points = count_points(own, ~(dim_set)0);
  IR_FOR_EACH_OP (op, own)
    if (op->opcode == OP_REDUCE && count_points(own, indices_behind(op->results[0], own)) != own_points)
      return false;
  dim_set rows = indices_behind(read->results[0], body);
  IR_FOR_EACH_OP (op, body)
    if (op->opcode == OP_REDUCE && indices_behind(op->results[0], body) != rows) return false;
  double row_count = count_points(body, rows);
  if (row_count > own_points) return false;
  return row_count >= MIN_ROWS || count_points(body, ~(dim_set)0) <= SMALL_KERNEL_POINTS;
}

/* As an activation does with a depthwise convolution. That saves the same kernel as moving it into the next
 * product would, and leaves that product an operand which it can read in place. */
static bool can_absorb_reduction(const ir_op *map) {
  IR_FOR_EACH_OP (read, map->regions[0]) {
    fusion f = {.producer = read->opcode == OP_EXTRACT ? access_target(read)->op : NULL};
    if (f.producer && pointwise_write(f.producer) && region_facts_of(f.producer->regions[0]).has_reduction &&
        region_run_count(f.producer->regions[0]) == region_run_count(map->regions[0]) && gather_reads(&f) &&
        keeps_checks(&f) && reduction_fits(&f))
      return true;
  }
  return false;
}

static bool is_worth_fusing(const fusion *f, bool only_elementwise) {
  region_facts facts = region_facts_of(f->producer->regions[0]);
  double points = count_points(f->producer->regions[0], ~(dim_set)0), runs = 0;
  bool into_rows = f->reader->opcode == OP_MAP && region_facts_of(f->reader->regions[0]).has_reduction;
  /* Bytes are left for the epilogue of whatever computes them, which would otherwise store floats. */
  if (only_elementwise)
    return f->producer->results[0]->type->element != ELEMENT_I8 && f->reader->opcode == OP_MAP &&
           !into_rows && !facts.has_reduction && f->groups.count == 1 &&
           f->groups.items[0].anchor->block == f->reader->regions[0] &&
           count_points(f->reader->regions[0], ~(dim_set)0) == points;
  if (facts.has_reduction) return reduction_fits(f);

  bool into_operand = false;
  VEC_FOR_EACH (group, &f->groups) {
    const ir_block *region = region_of(group->first, f->reader);
    into_operand |= f->reader->opcode != OP_MAP && !core_signature_of(region).takes_sum;
    runs += count_runs(f, group);
  }
  /* A matrix kernel loads each operand tile several times. */
  if (into_operand)
    return facts.arithmetic <= MAX_PROLOGUE_ARITHMETIC && !facts.has_branch && !facts.has_check &&
           runs <= points && !can_absorb_reduction(f->producer);
  if (into_rows && runs <= points * (double)f->groups.count && f->groups.count <= MAX_ROW_PASSES) return true;
  return (runs - points) * (facts.arithmetic + facts.reads) <= points * MEMORY_COST + LAUNCH_COST;
}

static void fuse(fusion *f) {
  ir_value **copies = ARENA_NEW(f->reader->context->arena, ir_value *, f->groups.count);
  for (size_t i = 0; i < f->groups.count; i++) {
    const expr *indices[IR_MAX_RANK];
    access_indices(f->groups.items[i].first, indices);
    ir_builder b = builder_before(f->groups.items[i].anchor);
    copies[i] = inline_element(&b, f->producer, indices);
  }
  VEC_FOR_EACH (read, &f->reads)
    ir_replace_uses((*read)->results[0], copies[group_for(f, *read) - f->groups.items]);
  VEC_FOR_EACH (read, &f->reads) ir_erase(*read);
  ir_erase(f->producer);
}

static void fuse_all(ir_op *module, bool only_elementwise) {
  ir_op_list ops = ir_collect(module);
  for (size_t i = ops.count; i-- > 0;) {
    fusion f = {.producer = ops.items[i]};
    if (f.producer->is_erased || !pointwise_write(f.producer)) continue;
    if (gather_reads(&f) && keeps_checks(&f) && is_worth_fusing(&f, only_elementwise)) fuse(&f);
  }
}

void fuse_elementwise(ir_op *module, const pass_options *options) {
  (void)options;
  fuse_all(module, true);
}

void fuse_producers(ir_op *module, const pass_options *options) {
  (void)options;
  fuse_all(module, false);
}
