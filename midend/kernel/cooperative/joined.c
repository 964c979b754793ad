/* tw.joined: products of one single row, as streams (stream.h) in one kernel.
 *
 *   workgroups 0 to 127     start q's loads        norm     q
 *   workgroups 128 to 159   start k's loads        norm     k
 *   or all of them          start gate's and up's  norm     gate, up, and both epilogues
 *
 * The norm goes to shared memory while the first loads are in flight. Maps that are joined with no product
 * just take workgroups side by side. */
#include "midend/buffer/joining.h"
#include "midend/kernel/cooperative/map.h"
#include "midend/kernel/cooperative/stream.h"

enum { MAX_CHAIN = 2 };

/* The products that the same workgroups compute. */
typedef struct chain {
  contraction products[MAX_CHAIN];
  int count;
} chain;

typedef struct joined {
  generator *g;
  generator *norm; /* or NULL */
  VEC(chain) chains;
  int longest; /* of the chains */
  stream_schedule schedule;
  ir_value *shared_rows[MAX_CHAIN], *partials[MAX_CHAIN]; /* a workgroup runs one chain, so all use these */
} joined;

static generator *member_generator(const generator *g, const ir_op *op) {
  generator *member = arena_copy(g->context->arena, g, sizeof *g);
  member->op = op;
  member->space = core_space_of(op);
  return member;
}

static void find_members(joined *j) {
  const ir_op *last = NULL;
  IR_FOR_EACH_OP (op, j->g->op->regions[0]) {
    if (op->opcode == OP_MAP) j->norm = member_generator(j->g, op);
    if (op->opcode != OP_CONTRACT) continue;
    if (!last || are_independent(last, op)) VEC_PUSH(j->g->context->arena, &j->chains, (chain){0});
    chain *own = &j->chains.items[j->chains.count - 1];
    if (own->count == MAX_CHAIN) ir_fail(op, TW_UNSUPPORTED, "over two joined products depend on each other");
    own->products[own->count++] = describe_contraction(member_generator(j->g, op));
    if (own->count > j->longest) j->longest = own->count;
    last = op;
  }
}

static int row_side(const contraction *c) {
  return c->groups[SIDE_ROWS] == GROUP_ROWS ? SIDE_ROWS : SIDE_COLUMNS;
}

/* That of one product with all their columns. A norm's team is a power of two. */
static void choose_schedule(joined *j) {
  contraction all = j->chains.items[0].products[0];
  const int side = row_side(&all);
  all.sizes[1 - side] = ir_int(j->g->context, 0);
  VEC_FOR_EACH (each, &j->chains)
    all.sizes[1 - side] =
        expr_add(all.sizes[1 - side], core_group_size(each->products->g->op, GROUP_COLUMNS));
  const ir_op *normed = j->g->op->regions[0]->first;
  const int64_t taken_bytes = normed->opcode == OP_ALLOC ? ir_type_bytes(normed->results[0]->type)->min : 0;
  const bool is_row_there = j->norm && core_group_size(j->norm->op, GROUP_EXTENTS) == all.depth;
  j->schedule =
      choose_stream(&all, side, 1, is_row_there || has_room_for_rows(&all, side, j->longest, taken_bytes));
  if (is_row_there) j->schedule.shares_row = false;
  while (j->norm && j->schedule.slices & (j->schedule.slices - 1)) j->schedule.slices++;
}

static stream_schedule schedule_of(const joined *j, const contraction *c) {
  stream_schedule s = j->schedule;
  s.side = row_side(c);
  return s;
}

static const expr *chain_grid(const joined *j, const chain *each) {
  const stream_schedule s = schedule_of(j, each->products);
  return stream_grid(each->products, &s, ir_int(j->g->context, 1));
}

/* The variant's own copy of a member. */
static const ir_op *copy_of(const joined *j, const variant *v, const ir_op *member) {
  const ir_op *copy = v->op->regions[0]->first;
  for (const ir_op *op = j->g->op->regions[0]->first; op != member; op = op->next) copy = copy->next;
  return copy;
}

static void emit_chain(joined *j, variant *v, const chain *each, const expr *workgroup) {
  stream streams[MAX_CHAIN];
  for (int i = 0; i < each->count; i++) {
    const contraction *c = &each->products[i];
    const stream_schedule s = schedule_of(j, c);
    streams[i] = start_stream(c, &s, v, copy_of(j, v, c->g->op), workgroup, ir_int(j->g->context, 1));
  }
  fetch_for_epilogue(streams);
  if (j->norm) emit_single_row(j->norm, v, copy_of(j, v, j->norm->op), stream_threads(&j->schedule));
  for (int i = 0; i < each->count; i++) {
    streams[i].shared_row = j->shared_rows[i];
    streams[i].partials = j->partials[i];
    run_stream(&streams[i]);
    j->shared_rows[i] = streams[i].shared_row;
    j->partials[i] = streams[i].partials;
  }
  finish_streams(streams, each->count);
}

/* Opens an `if` for the next `count` workgroups. Returns this one's number among them, with bounds that let
 * indices simplify. */
static const expr *begin_workgroups(variant *v, const expr **first, const expr *count) {
  ir_builder *b = &v->builder;
  const expr *own = expr_sub(v->workgroup, *first);
  begin_if(b, build_and(b, build_less(b, ir_int(b->context, -1), own), build_less(b, own, count)));
  *first = expr_add(*first, count);
  return expr_max_int(expr_is_constant(count) ? expr_min_int(own, count->constant - 1) : own, 0);
}

static void generate_joined_maps(const joined *j) {
  const expr *first = ir_int(j->g->context, 0), *grid = first;
  IR_FOR_EACH_OP (op, j->g->op->regions[0])
    if (op->opcode == OP_MAP) grid = expr_add(grid, point_grid(member_generator(j->g, op)));
  variant v = begin_variant(j->g, "points", NULL, grid, point_threads(j->g));
  IR_FOR_EACH_OP (op, j->g->op->regions[0]) {
    if (op->opcode != OP_MAP) continue;
    const generator *member = member_generator(j->g, op);
    emit_points(member, &v, copy_of(j, &v, op), begin_workgroups(&v, &first, point_grid(member)));
    end_region(&v.builder);
  }
}

void generate_joined(generator *g) {
  joined j = {.g = g};
  if (!ir_holds(g->op, OP_CONTRACT)) {
    generate_joined_maps(&j);
    return;
  }
  find_members(&j);
  choose_schedule(&j);
  const expr *first = ir_int(g->context, 0), *grid = first;
  VEC_FOR_EACH (each, &j.chains) grid = expr_add(grid, chain_grid(&j, each));
  variant v = begin_variant(g, "row", NULL, grid, stream_threads(&j.schedule));
  ir_builder *b = &v.builder;
  ir_set_int(ir_parent(v.op), KEY_STREAMS,
             resident_workgroups(j.chains.items->products, &j.schedule, j.longest));
  ir_op *row = v.op->regions[0]->first;
  if (row->opcode == OP_ALLOC) {
    const ir_type *type = row->results[0]->type;
    ir_replace_uses(row->results[0], variant_buffer(&v, type->element, &type->dims[0]->constant, 1, false));
  }
  for (size_t i = 0; i < j.chains.count; i++) {
    const expr *count = chain_grid(&j, &j.chains.items[i]);
    emit_chain(&j, &v, &j.chains.items[i], begin_workgroups(&v, &first, count));
    end_region(b);
  }
}
