/* Cuts the entry's buffers from one arena. Buffers that are never live together may share bytes.
 *
 *   %a = memref.alloc()                  %arena = tw.arena {peak_live = 512}
 *   %b = memref.alloc()          =>      %a = memref.view %arena[0] {live_range = [0, 2]}
 *   %c = memref.alloc()                  %b = memref.view %arena[256] {live_range = [1, 3]}
 *                                        %c = memref.view %arena[0] {live_range = [2, 4]}
 *
 * A step is an op of the entry that touches memory. A buffer is live from the first step that uses it
 * until the last one has finished, and throughout any tw.loop that uses it from outside. Buffers whose
 * sizes are known only once an op has bound a symbol share an arena of their own, made after that op. */
#include "midend/buffer/packing.h"
#include "midend/buffer/step_sizes.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/passes.h"

#include <stdlib.h>

enum { CACHE_LINE_BYTES = 64, GPU_SEGMENT_BYTES = 256 };
/* A buffer that grows with a cache, such as a mask, does so by this much, and so seldom moves the others. */
enum { GROWTH_BYTES = 64 << 10 };

typedef struct step_span {
  int start, end; /* end is 0 while it is empty */
} step_span;

typedef struct planned_buffer {
  ir_op *allocation;
  step_span live;
  const expr *bytes;
  size_t binder; /* the position of the op after which its size is known, plus 1; or 0 */
  size_t order;  /* of first use */
  bool escapes;
} planned_buffer;

typedef VEC(planned_buffer *) buffer_list;

typedef struct planner {
  arena *pool;
  ir_op_list ops;
  hash_map spans;   /* by op */
  hash_map binders; /* by symbol: its op's entry in `ops` */
  size_t latest_binder;
  int step;
  step_sizes sizes;
} planner;

static void number_steps(planner *p, const ir_block *block) {
  IR_FOR_EACH_OP (op, block) {
    step_span span = {p->step, 0};
    for (int i = 0; is_host_flow(op) && i < op->region_count; i++) number_steps(p, op->regions[i]);
    if (!is_host_flow(op)) p->step += (ir_nested_traits(op) & (TRAIT_READS | TRAIT_WRITES)) != 0;
    span.end = p->step > span.start ? p->step : span.start + 1;
    map_put(&p->spans, op, arena_copy(p->pool, &span, sizeof span));
  }
}

static void note_binder(const expr *symbol, void *state) {
  planner *p = state;
  ir_op *const *binder = map_get(&p->binders, symbol);
  if (binder && (size_t)(binder - p->ops.items) >= p->latest_binder)
    p->latest_binder = (size_t)(binder - p->ops.items) + 1;
}

static planned_buffer *new_buffer(planner *p, ir_op *allocation) {
  p->latest_binder = 0;
  const expr *bytes = ir_type_bytes(allocation->results[0]->type);
  if (p->binders.count) expr_visit_variables(bytes, note_binder, p);
  if (follows_length(&p->sizes, bytes))
    bytes = expr_mul_int(expr_ceil_div_int(bytes, GROWTH_BYTES), GROWTH_BYTES);
  return arena_copy(p->pool,
                    &(planned_buffer){.allocation = allocation, .bytes = bytes, .binder = p->latest_binder},
                    sizeof(planned_buffer));
}

static void keep_live(const planner *p, planned_buffer *buffer, const ir_op *user) {
  for (const ir_op *op = user; op && op->block != buffer->allocation->block; op = ir_parent(op))
    if (ir_parent(op) && ir_parent(op)->opcode == OP_LOOP) user = ir_parent(op);
  const step_span *span = map_get(&p->spans, user);
  if (!buffer->live.end) buffer->live.start = span->start;
  if (span->end > buffer->live.end) buffer->live.end = span->end;
}

static buffer_list find_live_ranges(planner *p) {
  hash_map owners = {.pool = p->pool};
  buffer_list buffers = {0};
  VEC_FOR_EACH (each, &p->ops) {
    ir_op *op = *each;
    const ir_attr *symbols = symbols_bound_by(op);
    for (int i = 0; symbols && i < symbols->count; i++) map_put(&p->binders, symbols->items[i]->expr, each);
    if (op->opcode == OP_ALLOC) map_put(&owners, op->results[0], new_buffer(p, op));
    if (is_host_flow(op)) continue;
    IR_WALK (nested, op)
      for (int i = 0; i < nested->operand_count; i++) {
        planned_buffer *buffer = map_get(&owners, ir_operand(nested, i));
        if (!buffer) continue;
        if (!buffer->live.end) {
          buffer->order = buffers.count;
          VEC_PUSH(p->pool, &buffers, buffer);
        }
        keep_live(p, buffer, op);
        if (ir_has_trait(nested, TRAIT_VIEW))
          map_put(&owners, nested->results[0], buffer);
        else if (!ir_has_trait(nested, TRAIT_READS | TRAIT_WRITES | TRAIT_INDEXED))
          buffer->escapes = true;
      }
  }
  return buffers;
}

static int by_arena_then_start(const void *left, const void *right) {
  const planned_buffer *a = *(planned_buffer *const *)left, *b = *(planned_buffer *const *)right;
  if (a->binder != b->binder) return a->binder < b->binder ? -1 : 1;
  if (a->live.start != b->live.start) return a->live.start < b->live.start ? -1 : 1;
  return a->order < b->order ? -1 : a->order > b->order;
}

static void replace_by_view(ir_op *allocation, ir_value *scratch, const live_range *range) {
  ir_builder b = builder_before(allocation);
  ir_value *operands[2 + IR_MAX_RANK] = {scratch, build_index(&b, range->offset)};
  for (int i = 0; i < allocation->operand_count; i++) operands[2 + i] = ir_operand(allocation, i);
  ir_value *view =
      build_value(&b, OP_VIEW, allocation->results[0]->type, operands, 2 + allocation->operand_count);
  ir_set_attr(view->op, KEY_LIVE_RANGE, attr_ints(b.context, (int64_t[]){range->start, range->end}, 2));
  ir_set_attr(view->op, KEY_REASON, ir_get_attr(allocation, KEY_REASON));
  ir_replace_op(allocation, view);
}

typedef packing packer(ir_context *context, live_range *ranges, int count, int64_t alignment);

static packing lay_end_to_end(ir_context *context, live_range *ranges, int count, int64_t alignment) {
  packing plan = {.bytes = ir_int(context, 0)};
  for (int i = 0; i < count; i++) {
    ranges[i].offset = plan.bytes;
    plan.bytes = expr_shortened(
        expr_add(plan.bytes, expr_mul_int(expr_ceil_div_int(ranges[i].bytes, alignment), alignment)));
  }
  return plan;
}

static void plan_arena(ir_builder b, planned_buffer *const *buffers, size_t count, packer *pack,
                       int64_t alignment) {
  ir_context *context = b.context;
  live_range *ranges = ARENA_NEW(context->arena, live_range, count);
  ir_op_list allocations = {0};
  for (size_t i = 0; i < count; i++) {
    const planned_buffer *buffer = buffers[i];
    if (buffer->escapes) continue;
    ranges[allocations.count] = (live_range){buffer->live.start, buffer->live.end, buffer->bytes, NULL};
    VEC_PUSH(context->arena, &allocations, buffer->allocation);
  }
  if (!allocations.count) return;
  packing plan = pack(context, ranges, (int)allocations.count, alignment);
  const ir_type *type = ir_memref_type(context, ELEMENT_I8, &plan.bytes, 1, SPACE_UNASSIGNED);
  ir_value *scratch = build_value(&b, OP_ARENA, type, NULL, 0);
  ir_set_expr(scratch->op, KEY_PEAK_LIVE, plan.peak_live);
  for (size_t i = 0; i < allocations.count; i++) replace_by_view(allocations.items[i], scratch, &ranges[i]);
}

static ir_builder where_sizes_are_known(ir_op *entry, ir_op *binder) {
  if (binder && binder->opcode != OP_LOOP) return builder_after(binder);
  return builder_at_start((binder ? binder : entry)->regions[0]);
}

static void plan_arenas(ir_op *module, const pass_options *options, packer *pack) {
  ir_op *entry = ir_entry_function(module);
  if (!entry) return;
  planner p = {.pool = module->context->arena,
               .ops = collect_host_level(entry),
               .sizes = find_step_sizes(module, options)};
  p.spans.pool = p.binders.pool = p.pool;
  number_steps(&p, entry->regions[0]);
  buffer_list buffers = find_live_ranges(&p);
  if (buffers.count) qsort(buffers.items, buffers.count, sizeof(planned_buffer *), by_arena_then_start);
  bool has_many_threads = options->target && options->target->is_cooperative;
  for (size_t first = 0, end = 0; first < buffers.count; first = end) {
    const size_t binder = buffers.items[first]->binder;
    while (end < buffers.count && buffers.items[end]->binder == binder) end++;
    plan_arena(where_sizes_are_known(entry, binder ? p.ops.items[binder - 1] : NULL), buffers.items + first,
               end - first, pack, has_many_threads ? GPU_SEGMENT_BYTES : CACHE_LINE_BYTES);
  }
}

void plan_memory(ir_op *module, const pass_options *options) {
  plan_arenas(module, options, pack_live_ranges);
}

void place_buffers(ir_op *module, const pass_options *options) {
  plan_arenas(module, options, lay_end_to_end);
}
