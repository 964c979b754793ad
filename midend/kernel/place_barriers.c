/* Puts a barrier wherever two threads could otherwise touch one shared element, and one of them writes it.
 *
 *   scf.for ... {                               scf.for ... {
 *                                                 gpu.barrier       the last iteration may still be reading
 *     memref.store %x, %tile[%thread]     =>      memref.store %x, %tile[%thread]
 *                                                 gpu.barrier
 *     memref.load %tile[31 - %thread]             memref.load %tile[31 - %thread]
 *   }                                           }
 *
 * The pass walks each kernel with the accesses made since the last barrier, and walks a loop twice for those
 * that come round again. An asynchronous copy must follow earlier accesses when it starts, and counts as a
 * write to later ones when it is waited for. */
#include "midend/ir/carried.h"
#include "midend/ir/index.h"
#include "midend/kernel/shared_access.h"
#include "midend/passes.h"

typedef struct footprint {
  shared_access access;
  bool writes;
  /* The first element that each thread touches, with the dimensions that all threads index alike left out;
   * or NULL where that is not known. */
  const int64_t *starts;
  uint64_t ignored_dims;
} footprint;

typedef VEC(const footprint *) footprint_list;

typedef struct placement {
  arena *pool;
  int threads;
  hash_map footprints;     /* by op */
  hash_map uniform;        /* values known to be equal in all threads */
  footprint_list landings; /* of each buffer that asynchronous copies write, all of it */
} placement;

static bool is_uniform(placement *p, const ir_value *value) {
  if (map_get(&p->uniform, value)) return true;
  const ir_op *op = value->op ? value->op : value->block->parent;
  int operands = op->operand_count;
  if (!value->op) {
    if (op->opcode != OP_KERNEL && (op->opcode != OP_FOR || value->position > 0)) return false;
    operands = op->opcode == OP_FOR ? 3 : 0;
  } else if (op->opcode == OP_IF) {
    for (int r = 0; r < op->region_count; r++)
      if (!is_uniform(p, ir_operand(op->regions[r]->last, value->position))) return false;
  } else if (op->opcode == OP_THREAD_ID || op->region_count || ir_has_trait(op, TRAIT_CONVERGENT) ||
             value->type->space == SPACE_PRIVATE) {
    return false;
  }
  for (int i = 0; i < operands; i++)
    if (!is_uniform(p, ir_operand(op, i))) return false;
  map_put(&p->uniform, value, value);
  return true;
}

/* Whether all threads enter the op's regions together, so that a barrier may stand in them. */
static bool is_entered_together(placement *p, const ir_op *op) {
  if (op->opcode == OP_IF) return is_uniform(p, ir_operand(op, 0));
  return op->opcode == OP_FOR && is_uniform(p, op->regions[0]->arguments[0]);
}

typedef struct variable_census {
  placement *placement;
  bool has_thread, has_uniform, has_other;
} variable_census;

static void count_variable(const expr *variable, void *state) {
  variable_census *census = state;
  const ir_value *value = index_value_of(variable);
  if (value && ir_defined_by(value, OP_THREAD_ID))
    census->has_thread = true;
  else if (!value || is_uniform(census->placement, value))
    census->has_uniform = true;
  else
    census->has_other = true;
}

static const int64_t *thread_starts(placement *p, footprint *f) {
  const ir_type *type = f->access.buffer->type;
  if (!ir_defined_by(f->access.buffer, OP_ALLOC) || !ir_type_is_static(type)) return NULL;
  int64_t *starts = ARENA_NEW(p->pool, int64_t, (size_t)p->threads);
  for (int i = 0; i < type->rank; i++) {
    variable_census census = {.placement = p};
    expr_visit_variables(f->access.indices[i], count_variable, &census);
    if (census.has_other || (census.has_uniform && (census.has_thread || i == type->rank - 1))) return NULL;
    f->ignored_dims |= (uint64_t)census.has_uniform << i;
    for (int thread = 0; thread < p->threads; thread++)
      starts[thread] = starts[thread] * type->dims[i]->constant +
                       (census.has_uniform ? 0 : index_for_thread(f->access.indices[i], thread));
  }
  return starts;
}

static const footprint *footprint_of(placement *p, const ir_op *op) {
  footprint *f = map_get(&p->footprints, op);
  shared_access access;
  if (f || !describe_shared_access(op, &access)) return f;
  if (access.buffer->op && ir_get_attr(access.buffer->op, KEY_ORDERED)) return NULL;
  f = ARENA_NEW(p->pool, footprint, 1);
  *f = (footprint){.access = access, .writes = ir_has_trait(op, TRAIT_WRITES)};
  if (op->opcode != OP_LOAD_MATRIX && op->opcode != OP_STORE_MATRIX && op->opcode != OP_GATHER &&
      op->opcode != OP_SCATTER && op->opcode != OP_MASKED_LOAD && op->opcode != OP_MASKED_STORE)
    f->starts = thread_starts(p, f);
  map_put(&p->footprints, op, f);
  return f;
}

static bool conflicts(const placement *p, const footprint *a, const footprint *b) {
  if (storage_of(a->access.buffer) != storage_of(b->access.buffer) || !(a->writes || b->writes)) return false;
  if (!a->starts || !b->starts || a->ignored_dims != b->ignored_dims) return true;
  if (a == b) return false; /* a store that races with itself is not for a barrier to mend */
  for (int one = 0; one < p->threads; one++) {
    uint64_t lowest = (uint64_t)(a->starts[one] - b->access.run + 1);
    uint64_t span = (uint64_t)(a->access.run + b->access.run - 1);
    for (int other = 0; other < p->threads; other++)
      if ((uint64_t)b->starts[other] - lowest < span && other != one) return true;
  }
  return false;
}

static void add_footprint(placement *p, footprint_list *list, const footprint *f) {
  VEC_FOR_EACH (known, list)
    if (*known == f) return;
  VEC_PUSH(p->pool, list, f);
}

static void add_footprints(placement *p, footprint_list *list, footprint_list more) {
  VEC_FOR_EACH (f, &more) add_footprint(p, list, *f);
}

static bool must_wait(placement *p, const ir_op *root, footprint_list pending) {
  IR_WALK (op, root) {
    const footprint *f = footprint_of(p, op);
    if (!f) continue;
    VEC_FOR_EACH (earlier, &pending)
      if (conflicts(p, *earlier, f)) return true;
  }
  return false;
}

static void place_in_block(placement *p, const ir_block *block, footprint_list *pending, bool is_together);

static void place_in_regions(placement *p, const ir_op *op, footprint_list *pending, bool is_together) {
  footprint_list after = {0};
  for (int r = 0; r < op->region_count; r++) {
    footprint_list inside = {0};
    add_footprints(p, &inside, *pending);
    place_in_block(p, op->regions[r], &inside, is_together);
    if (op->opcode == OP_FOR && is_together) place_in_block(p, op->regions[r], &inside, is_together);
    add_footprints(p, &after, inside);
  }
  if (op->opcode == OP_FOR && !loop_is_known_to_run(op)) add_footprints(p, &after, *pending);
  *pending = after;
}

static void place_in_block(placement *p, const ir_block *block, footprint_list *pending, bool is_together) {
  IR_FOR_EACH_OP (op, block) {
    /* One barrier before a whole region is cheaper than one inside, unless that is there already. */
    if (!ir_holds(op, OP_BARRIER) && must_wait(p, op, *pending)) {
      if (!is_together)
        ir_fail(op, TW_UNSUPPORTED,
                "threads exchange values through shared memory where only some of them run");
      ir_builder b = builder_before(op);
      build_op(&b, OP_BARRIER, NULL, 0);
      pending->count = 0;
    }
    if (op->opcode == OP_BARRIER) pending->count = 0;
    if (op->opcode == OP_ASYNC_WAIT) add_footprints(p, pending, p->landings);
    if (op->region_count) place_in_regions(p, op, pending, is_together && is_entered_together(p, op));
    const footprint *f = footprint_of(p, op);
    if (f && op->opcode != OP_ASYNC_COPY) add_footprint(p, pending, f);
  }
}

static void place_in_kernel(const ir_op *kernel) {
  arena *pool = kernel->context->arena;
  placement p = {pool, (int)ir_get_int(kernel, KEY_THREADS, 1), {.pool = pool}, {.pool = pool}, {0}};
  if (p.threads == 1) return;
  IR_WALK (op, kernel) {
    if (op->opcode != OP_ASYNC_COPY || map_get(&p.footprints, access_target(op))) continue;
    footprint *landing = ARENA_NEW(pool, footprint, 1);
    *landing = (footprint){.access.buffer = access_target(op), .writes = true};
    map_put(&p.footprints, access_target(op), landing);
    VEC_PUSH(pool, &p.landings, landing);
  }
  place_in_block(&p, kernel->regions[0], &(footprint_list){0}, true);
}

void place_barriers(ir_op *module, const pass_options *options) {
  (void)options;
  IR_FOR_EACH_OP (op, module->regions[0])
    if (op->opcode == OP_KERNEL) place_in_kernel(op);
}
