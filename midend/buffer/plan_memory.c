/* Cuts the entry's buffers from one arena. Buffers that are never live together may share bytes.
 *
 *   %a = memref.alloc()                  %arena = tw.arena {peak_live = 512}
 *   %b = memref.alloc()          =>      %a = memref.view %arena[0] {live_range = [0, 2]}
 *   %c = memref.alloc()                  %b = memref.view %arena[256] {live_range = [1, 3]}
 *                                        %c = memref.view %arena[0] {live_range = [2, 4]}
 *
 * A step is an op of the entry that touches memory. A buffer is live from the first step that uses it
 * until the last one has finished. */
#include "midend/buffer/packing.h"
#include "midend/ir/index.h"
#include "midend/passes.h"

enum { CACHE_LINE_BYTES = 64, GPU_SEGMENT_BYTES = 256 };

typedef struct planned_buffer {
  ir_op *allocation;
  int start, end; /* end is 0 until it is used */
  bool escapes;
} planned_buffer;

typedef VEC(planned_buffer *) buffer_list;

/* In order of first use. */
static buffer_list find_live_ranges(const ir_block *body) {
  arena *pool = body->parent->context->arena;
  hash_map owners = {.pool = pool};
  buffer_list buffers = {0};
  int step = 0;
  IR_FOR_EACH_OP (op, body) {
    if (op->opcode == OP_ALLOC)
      map_put(&owners, op->results[0],
              arena_copy(pool, &(planned_buffer){.allocation = op}, sizeof(planned_buffer)));
    IR_WALK (nested, op)
      for (int i = 0; i < nested->operand_count; i++) {
        planned_buffer *buffer = map_get(&owners, ir_operand(nested, i));
        if (!buffer) continue;
        if (!buffer->end) {
          buffer->start = step;
          VEC_PUSH(pool, &buffers, buffer);
        }
        buffer->end = step + 1;
        if (ir_has_trait(nested, TRAIT_VIEW))
          map_put(&owners, nested->results[0], buffer);
        else if (!ir_has_trait(nested, TRAIT_READS | TRAIT_WRITES | TRAIT_INDEXED))
          buffer->escapes = true;
      }
    step += (ir_nested_traits(op) & (TRAIT_READS | TRAIT_WRITES)) != 0;
  }
  return buffers;
}

static void replace_by_view(ir_op *allocation, ir_value *scratch, const live_range *range) {
  ir_builder b = builder_before(allocation);
  ir_value *operands[2 + IR_MAX_RANK] = {scratch, build_index(&b, range->offset)};
  for (int i = 0; i < allocation->operand_count; i++) operands[2 + i] = ir_operand(allocation, i);
  ir_value *view =
      build_value(&b, OP_VIEW, allocation->results[0]->type, operands, 2 + allocation->operand_count);
  ir_set_attr(view->op, "live_range", attr_ints(b.context, (int64_t[]){range->start, range->end}, 2));
  ir_set_attr(view->op, "reason", ir_get_attr(allocation, "reason"));
  ir_replace_op(allocation, view);
}

void plan_memory(ir_op *module, const pass_options *options) {
  ir_context *context = module->context;
  ir_op *entry = ir_entry_function(module);
  if (!entry) return;
  buffer_list buffers = find_live_ranges(entry->regions[0]);
  live_range *ranges = ARENA_NEW(context->arena, live_range, buffers.count);
  ir_op_list allocations = {0};
  VEC_FOR_EACH (each, &buffers) {
    const planned_buffer *buffer = *each;
    if (buffer->escapes) continue;
    const expr *bytes = ir_type_bytes(buffer->allocation->results[0]->type);
    ranges[allocations.count] = (live_range){buffer->start, buffer->end, bytes, NULL};
    VEC_PUSH(context->arena, &allocations, buffer->allocation);
  }
  if (!allocations.count) return;
  bool has_many_threads = options->target && options->target->max_threads > 1;
  packing plan = pack_live_ranges(context, ranges, (int)allocations.count,
                                  has_many_threads ? GPU_SEGMENT_BYTES : CACHE_LINE_BYTES);
  ir_builder b = builder_at_start(entry->regions[0]);
  const ir_type *type = ir_memref_type(context, ELEMENT_I8, &plan.bytes, 1, SPACE_UNASSIGNED);
  ir_value *scratch = build_value(&b, OP_ARENA, type, NULL, 0);
  ir_set_expr(scratch->op, "peak_live", plan.peak_live);
  for (size_t i = 0; i < allocations.count; i++) replace_by_view(allocations.items[i], scratch, &ranges[i]);
}
