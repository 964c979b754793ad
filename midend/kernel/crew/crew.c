#include "midend/kernel/crew/crew.h"

#include "midend/ir/index.h"

enum {
  REGISTER_STEP = 8,
  LEADER_REGISTERS = 24,  /* of a producer that only has tensor maps */
  PLANNER_REGISTERS = 40, /* of one that also finds each tile's steps, from sizes that vary */
  MOVER_REGISTERS = 104,
  INDEX_REGISTERS = 32,
  COPY_REGISTERS = 4
};

/* The threads that multiply together, which is also how many the producer has. */
static int group_threads(const target *machine) {
  return machine->matrix_group->subgroups * machine->subgroup_size;
}

bool suits_crew(const generator *g, const operand *source, const tensor_map *map) {
  return map->rank || source->width * source->loaded_bytes >= g->target->vector_bytes;
}

/* Registers */

static int producer_registers(bool is_all_mapped) {
  return is_all_mapped ? LEADER_REGISTERS : MOVER_REGISTERS;
}

static int even_share(const target *machine, int consumers) {
  return machine->matrix_group->registers / (consumers + group_threads(machine)) / REGISTER_STEP *
         REGISTER_STEP;
}

static int registers_beside(const target *machine, int consumers, int producer) {
  const int share = even_share(machine, consumers);
  if (share >= machine->vector_registers) return machine->vector_registers;
  const int given = (share - producer) * group_threads(machine) / consumers;
  return share + given / REGISTER_STEP * REGISTER_STEP;
}

int consumer_registers(const target *machine, int consumers, bool is_all_mapped) {
  return registers_beside(machine, consumers, producer_registers(is_all_mapped));
}

/* Even a copy keeps its address and its conditions from step to step. */
int producer_staging(const target *machine, const operand *source, int outer, int depth) {
  const int threads = group_threads(machine);
  return source->is_copied ? outer * depth / source->width / threads * COPY_REGISTERS
                           : tile_registers(source, outer, depth, threads);
}

bool fits_producer(int registers) { return registers + INDEX_REGISTERS <= MOVER_REGISTERS; }

/* Rings */

typedef struct transfers {
  int64_t mapped_bytes;
  bool has_copies, has_stores; /* by each of the producer's threads */
} transfers;

static void add_transfers(transfers *all, const ring *r) {
  for (int i = 0; i < r->count; i++) {
    const shared_tile *tile = &r->tiles[i];
    if (r->maps[i]->rank)
      all->mapped_bytes += (int64_t)tile->outer * tile->depth * element_bytes(tile->source.element);
    else
      *(tile->source.is_copied ? &all->has_copies : &all->has_stores) = true;
  }
}

static transfers transfers_of(const ring *rings, int count) {
  transfers all = {0};
  for (int i = 0; i < count; i++) add_transfers(&all, &rings[i]);
  return all;
}

static bool is_all_mapped(transfers all) { return !all.has_copies && !all.has_stores; }

ring *add_ring(crew *c, int stages, const expr *steps) {
  ring *r = &c->rings[c->ring_count++];
  *r = (ring){.stages = stages, .steps = steps};
  return r;
}

shared_tile *add_ring_tile(crew *c, ring *r, const operand *source, const tensor_map *map, int outer,
                           int depth) {
  shared_tile *tile = &r->tiles[r->count];
  *tile = make_swizzled_tile(&c->variant, c->generator->target, source, outer, depth, r->stages);
  r->maps[r->count] = map;
  r->handles[r->count++] = map->rank ? build_tensor_map(&c->variant.builder, map, tile->buffer) : NULL;
  return tile;
}

/* Right modulo twice the stages, which is all that a stage and its phase depend on. */
static const expr *turn_of(const crew *c, const ring *r, const expr *step) {
  const int period = 2 * r->stages;
  if (r->is_uneven) return expr_add(r->earlier_turns, step);
  return expr_add(expr_mul(expr_mod_int(c->round, period), expr_mod_int(r->steps, period)), step);
}

static ir_op *build_barrier_op(crew *c, ir_opcode opcode, ir_value *barriers, const expr *stage,
                               ir_value *last) {
  ir_op *op = build_access(&c->variant.builder, opcode, NULL, barriers, &stage);
  if (last) ir_add_operand(op, last);
  return op;
}

void turn_to_stage(const crew *c, ring *r, const expr *step) {
  for (int i = 0; i < r->count; i++) r->tiles[i].stage = expr_mod_int(turn_of(c, r, step), r->stages);
}

/* Waits for the end of this turn's phase, or of the one before it. That of the first turn has ended. */
static void wait_for_turn(crew *c, ring *r, ir_value *barriers, const expr *step, bool is_previous) {
  const expr *turn = turn_of(c, r, step), *stage = expr_mod_int(turn, r->stages);
  const expr *parity = expr_mod_int(expr_add_int(expr_div_int(turn, r->stages), is_previous), 2);
  build_barrier_op(c, OP_BARRIER_WAIT, barriers, stage, build_index(&c->variant.builder, parity));
  turn_to_stage(c, r, step);
}

static ir_value *is_first(crew *c, const expr *thread) {
  return build_less(&c->variant.builder, thread, ir_int(c->generator->context, 1));
}

static void copy_mapped_tiles(crew *c, const ring *r, const pipeline *p, const expr *step) {
  ir_value *always = build_bool(&c->variant.builder, true);
  ir_set_int(build_barrier_op(c, OP_BARRIER_ARRIVE, r->filled, r->tiles[0].stage, always), KEY_BYTES,
             transfers_of(r, 1).mapped_bytes);
  for (int i = 0; i < r->count; i++)
    if (r->maps[i]->rank) copy_mapped_tile(p, r->maps[i], r->handles[i], &r->tiles[i], step, r->filled);
}

/* A thread that does not arrive must not wait either: it could fall two phases behind. */
void fill_stage(crew *c, ring *r, const expr *step) {
  ir_builder *b = &c->variant.builder;
  const transfers all = transfers_of(r, 1);
  pipeline p = {
      .generator = c->generator, .variant = &c->variant, .threads = group_threads(c->generator->target)};
  if (!is_all_mapped(all)) wait_for_turn(c, r, r->freed, step, true);
  if (all.mapped_bytes) {
    begin_if(b, is_first(c, c->variant.thread));
    if (is_all_mapped(all)) wait_for_turn(c, r, r->freed, step, true);
    copy_mapped_tiles(c, r, &p, step);
    end_region(b);
  }
  for (int i = 0; i < r->count; i++)
    if (!r->maps[i]->rank) transfer_tile(&p, &r->tiles[i], step);
  if (all.has_copies) build_barrier_op(c, OP_ASYNC_ARRIVE, r->filled, r->tiles[0].stage, NULL);
  if (!all.has_stores) return;
  build_op(b, OP_ASYNC_FENCE, NULL, 0);
  build_barrier_op(c, OP_BARRIER_ARRIVE, r->filled, r->tiles[0].stage, build_bool(b, true));
}

/* The threads that started the copies never wait for them, so the fence falls to their readers. */
void await_stage(crew *c, ring *r, const expr *step) {
  wait_for_turn(c, r, r->filled, step, false);
  if (transfers_of(r, 1).has_copies) build_op(&c->variant.builder, OP_ASYNC_FENCE, NULL, 0);
}

ir_value *leads_subgroup(crew *c) {
  return is_first(c, expr_mod_int(c->thread, c->generator->target->subgroup_size));
}

/* For the round before this one. Counting from a whole period earlier lets the first pass. */
void await_turn(crew *c) {
  if (c->teams == 1) return;
  const expr *previous = expr_add_int(c->round, 2 * c->teams - 1);
  ir_value *parity = build_index(&c->variant.builder, expr_mod_int(expr_div_int(previous, c->teams), 2));
  build_barrier_op(c, OP_BARRIER_WAIT, c->multiplied, expr_mod_int(previous, c->teams), parity);
}

void pass_turn(crew *c) {
  if (c->teams > 1)
    build_barrier_op(c, OP_BARRIER_ARRIVE, c->multiplied, expr_mod_int(c->round, c->teams),
                     leads_subgroup(c));
}

void free_stage_before(crew *c, const ring *r, const expr *step) {
  ir_builder *b = &c->variant.builder;
  const expr *lane = expr_mod_int(c->thread, c->generator->target->subgroup_size);
  ir_value *arrives = build_and(b, build_less(b, lane, ir_int(b->context, c->cluster)),
                                build_less(b, ir_int(b->context, 0), step));
  ir_value *rank = c->cluster > 1 ? build_index(b, expr_mod_int(lane, c->cluster)) : NULL;
  const expr *stage = expr_mod_int(expr_add_int(turn_of(c, r, step), r->stages - 1), r->stages);
  ir_op *arrival = build_barrier_op(c, OP_BARRIER_ARRIVE, r->freed, stage, arrives);
  if (rank) ir_add_operand(arrival, rank);
}

static ir_value *make_barriers(crew *c, int stages, int arrivals) {
  ir_value *barriers = variant_buffer(&c->variant, ELEMENT_I64, (int64_t[]){stages}, 1, false);
  for (int stage = 0; stage < stages; stage++)
    ir_set_int(build_barrier_op(c, OP_BARRIER_INIT, barriers, ir_int(c->generator->context, stage), NULL),
               KEY_ARRIVALS, arrivals);
  return barriers;
}

static int team_subgroups(const crew *c) {
  return c->consumers / c->teams / c->generator->target->subgroup_size;
}

static void start_rings(crew *c) {
  ir_builder *b = &c->variant.builder;
  const target *machine = c->generator->target;
  begin_if(b, is_first(c, c->thread));
  for (ring *r = c->rings; r < c->rings + c->ring_count; r++) {
    const transfers all = transfers_of(r, 1);
    r->filled = make_barriers(
        c, r->stages, (all.mapped_bytes > 0) + (all.has_copies + all.has_stores) * group_threads(machine));
    r->freed = make_barriers(c, r->stages, team_subgroups(c) * c->cluster);
  }
  if (c->teams > 1) c->multiplied = make_barriers(c, c->teams, team_subgroups(c));
  build_op(b, OP_ASYNC_FENCE, NULL, 0);
  end_region(b);
  build_op(b, OP_BARRIER, NULL, 0);
  if (c->cluster > 1) build_op(b, OP_CLUSTER_BARRIER, NULL, 0);
}

/* The two sides */

void begin_crew(crew *c, generator *g, const int *size, const expr *guard, const expr *tiles,
                int team_threads, int teams) {
  const int consumers = team_threads * teams, threads = consumers + group_threads(g->target);
  *c = (crew){.generator = g,
              .variant = begin_variant(g,
                                       arena_format(g->context->arena, "crew_%dx%d%s", size[0], size[1],
                                                    teams > 1 ? "_alternating" : ""),
                                       guard, tiles, threads),
              .teams = teams,
              .consumers = consumers,
              .cluster = 1,
              .tiles = tiles};
  ir_builder *b = &c->variant.builder;
  ir_op *kernel = ir_enclosing(c->variant.op, OP_KERNEL);
  ir_set_int(kernel, KEY_PERSISTENT, 1);
  if (guard) ir_set_int(kernel, KEY_OPTIONAL, 1);
  ir_value *subgroup = build_value(b, OP_SUBGROUP_ID, ir_scalar_type(g->context, ELEMENT_INDEX), NULL, 0);
  ir_set_int(subgroup->op, KEY_UPPER_BOUND, threads / g->target->subgroup_size);
  c->subgroup = index_expr(subgroup);
  c->consumer = expr_min_int(c->subgroup, consumers / g->target->subgroup_size - 1);
  c->thread = c->variant.thread;
  c->workgroups = build_position(b, OP_GRID_DIM);
}

void join_cluster(crew *c, int crews) {
  c->cluster = crews;
  ir_op *kernel = ir_enclosing(c->variant.op, OP_KERNEL);
  ir_set_int(kernel, KEY_CLUSTER, crews);
  ir_set_string(kernel, KEY_SYM_NAME,
                arena_format(kernel->context->arena, "%s_cluster", ir_get_string(kernel, KEY_SYM_NAME)));
}

ir_value *is_last_tile(crew *c) {
  return build_less(&c->variant.builder, expr_add_int(c->tiles, -1), expr_add(c->tile, c->tile_stride));
}

/* A crew's barriers must outlive the others' last arrivals. */
static void await_cluster(crew *c) {
  begin_if(&c->variant.builder, is_last_tile(c));
  for (ring *r = c->rings; r < c->rings + c->ring_count; r++)
    for (int stage = 0; stage < r->stages; stage++)
      wait_for_turn(c, r, r->freed, expr_add_int(r->steps, stage), true);
  end_region(&c->variant.builder);
}

static int kept_by_producer(const crew *c) {
  const bool is_mapped = is_all_mapped(transfers_of(c->rings, c->ring_count));
  for (int i = 0; is_mapped && i < c->ring_count; i++)
    if (c->rings[i].is_uneven && !expr_is_constant(c->tiles)) return PLANNER_REGISTERS;
  return producer_registers(is_mapped);
}

static void set_registers(crew *c, int count) {
  const int share = even_share(c->generator->target, c->consumers);
  if (share >= c->generator->target->vector_registers) return;
  ir_op *op = build_op(&c->variant.builder, OP_SET_REGISTERS, NULL, 0);
  ir_set_int(op, KEY_FROM, share);
  ir_set_int(op, KEY_TO, count);
}

static const expr *begin_tiles(crew *c, const expr *team, int teams) {
  ir_builder *b = &c->variant.builder;
  c->tile_stride = expr_mul_int(c->workgroups, teams);
  ir_value *stride = build_index(b, c->tile_stride);
  ir_value *turns[MAX_RINGS];
  int count = 0;
  for (int i = 0; i < c->ring_count; i++)
    if (c->rings[i].is_uneven) turns[count++] = build_zero(b, ir_scalar_type(b->context, ELEMENT_I32));
  const expr *tile =
      begin_loop(b, expr_add(c->variant.workgroup, expr_mul(team, c->workgroups)), c->tiles, 1, turns, count);
  ir_set_operand(b->block->parent, 2, stride);
  c->tile = tile;
  c->round = expr_div(tile, c->workgroups);
  count = 0;
  for (ring *r = c->rings; r < c->rings + c->ring_count; r++) {
    if (!r->is_uneven) continue;
    ir_value *earlier = build_cast(b, OP_INDEX_CAST, turns[count++], ELEMENT_INDEX);
    ir_set_expr(earlier->op, KEY_LIMIT, ir_int(b->context, (int64_t)2 * r->stages)); /* for narrow-indices */
    r->earlier_turns = index_expr(earlier);
  }
  return tile;
}

static void end_tiles(crew *c) {
  ir_builder *b = &c->variant.builder;
  ir_value *turns[MAX_RINGS];
  int count = 0;
  for (const ring *r = c->rings; r < c->rings + c->ring_count; r++) {
    if (!r->is_uneven) continue;
    const expr *next = expr_mod_int(turn_of(c, r, r->steps), (int64_t)2 * r->stages);
    turns[count++] = build_cast(b, OP_INDEX_CAST, build_index(b, next), ELEMENT_I32);
  }
  end_loop(b, turns, count);
}

const expr *begin_producer(crew *c) {
  ir_builder *b = &c->variant.builder;
  const target *machine = c->generator->target;
  const bool has_one_thread = is_all_mapped(transfers_of(c->rings, c->ring_count));
  start_rings(c);
  begin_if(b, build_less(b, ir_int(b->context, c->consumers / machine->subgroup_size - 1), c->subgroup));
  set_registers(c, kept_by_producer(c));
  c->variant.thread = expr_mod_int(c->thread, group_threads(machine));
  begin_if(b, has_one_thread ? is_first(c, c->variant.thread) : build_bool(b, true));
  if (has_one_thread) c->variant.thread = ir_int(b->context, 0);
  return begin_tiles(c, ir_int(b->context, 0), 1);
}

const expr *begin_consumers(crew *c) {
  ir_builder *b = &c->variant.builder;
  const target *machine = c->generator->target;
  const transfers all = transfers_of(c->rings, c->ring_count);
  if (c->cluster > 1) await_cluster(c);
  end_tiles(c);
  if (all.has_copies) { /* a thread outlives its copies */
    build_op(b, OP_ASYNC_COMMIT, NULL, 0);
    ir_set_int(build_op(b, OP_ASYNC_WAIT, NULL, 0), KEY_PENDING, 0);
  }
  end_region(b);
  begin_else(b, NULL, 0);
  set_registers(c, registers_beside(machine, c->consumers, kept_by_producer(c)));
  const expr *team = expr_mod_int(expr_div_int(c->subgroup, team_subgroups(c)), c->teams);
  c->variant.thread = expr_mod_int(c->thread, c->consumers / c->teams);
  c->subgroup = expr_mod_int(c->subgroup, team_subgroups(c));
  return begin_tiles(c, team, c->teams);
}

void end_crew(crew *c) {
  end_tiles(c);
  end_region(&c->variant.builder);
}
