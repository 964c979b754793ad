/* Frees each buffer after the last use of anything that may be a view of it, unless it is returned or is
 * freed already. A buffer that a branch gives is first allocated before that branch, and one that a loop
 * carries is freed by the next iteration.
 *
 *   %a = memref.alloc(); use(%a); other()    =>    %a = memref.alloc(); use(%a); memref.dealloc %a; other()
 */
#include "midend/ir/carried.h"
#include "midend/ir/functions.h"
#include "midend/ir/sizes.h"
#include "midend/passes.h"

typedef struct lifetime {
  const ir_block *block;
  hash_map users, aliases;
  int yield_count;
  bool is_given_away;
} lifetime;

static void follow(lifetime *life, const ir_value *buffer);

static void follow_all(lifetime *life, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (values[i]->type->kind == TYPE_MEMREF) follow(life, values[i]);
}

static void follow(lifetime *life, const ir_value *buffer) {
  if (map_get(&life->aliases, buffer)) return;
  map_put(&life->aliases, buffer, buffer);
  IR_FOR_EACH_USE (use, buffer) {
    const ir_op *op = use->op;
    map_put(&life->users, ir_ancestor_in(op, life->block), op);
    life->is_given_away |= op->opcode == OP_DEALLOC || op->opcode == OP_TO_TENSOR;
    if (ir_has_trait(op, TRAIT_TERMINATOR) && op->block == life->block) {
      life->yield_count++;
      continue;
    }
    if (ir_has_trait(op, TRAIT_TERMINATOR)) op = ir_parent(op);
    follow_all(life, op->results, op->result_count);
    for (int r = 0; r < op->region_count; r++)
      follow_all(life, op->regions[r]->arguments, op->regions[r]->argument_count);
  }
}

static bool can_leave_branch(const ir_op *allocation) {
  const ir_op *branch = ir_parent(allocation);
  for (int i = 0; i < allocation->operand_count; i++)
    if (ir_is_inside(ir_operand(allocation, i), branch)) return false;
  return allocation->opcode == OP_ALLOC && branch->opcode == OP_IF;
}

static lifetime lifetime_of(const ir_value *buffer) {
  const ir_block *block = ir_value_block(buffer);
  arena *pool = block->parent->context->arena;
  lifetime life = {.block = block, .users.pool = pool, .aliases.pool = pool};
  follow(&life, buffer);
  return life;
}

static bool ends_in_its_block(const lifetime *life) { return !life->is_given_away && !life->yield_count; }

/* `is_owned` is NULL if it always is. */
static void build_release(const lifetime *life, ir_value *buffer, ir_value *is_owned) {
  ir_op *last = life->block->last;
  while (last != buffer->op && !map_get(&life->users, last)) last = last->previous;
  ir_builder b = last ? builder_after(last) : builder_at_start(buffer->block);
  if (is_owned) begin_if(&b, is_owned);
  build_op(&b, OP_DEALLOC, &buffer, 1);
  if (is_owned) end_region(&b);
}

/* Each iteration frees what the one before it allocated. A carried flag tells that from the initial buffer.
 */
static void free_in_next_iteration(ir_op *loop, int position) {
  ir_value *previous = carried_argument(loop, position), *result = loop->results[position];
  const lifetime within = lifetime_of(previous), after = lifetime_of(result);
  if (!ends_in_its_block(&within)) return;
  const ir_type *flag = ir_scalar_type(loop->context, ELEMENT_I1);
  ir_builder b = builder_before(loop);
  ir_add_operand(loop, build_zero(&b, flag));
  ir_add_operand(carried_yield(loop), build_int(&b, flag, 1));
  build_release(&within, previous, ir_add_argument(loop->regions[0], flag));
  ir_value *has_run = ir_add_result(loop, flag);
  if (ends_in_its_block(&after)) build_release(&after, result, has_run);
}

static void free_after_last_use(ir_value *buffer) {
  ir_op *op = buffer->op, *parent = ir_parent(op);
  const lifetime life = lifetime_of(buffer);
  if (life.is_given_away) return;
  if (!life.yield_count) {
    build_release(&life, buffer, NULL);
  } else if (can_leave_branch(op)) {
    ir_insert(op, parent->block, parent);
    free_after_last_use(buffer);
  } else if (life.yield_count == 1 && is_loop(parent) && parent->opcode != OP_WHILE) {
    for (int i = 0; i < carried_count(parent); i++)
      if (ir_operand(carried_yield(parent), i) == buffer) free_in_next_iteration(parent, i);
  }
}

/* Whether the callee allocates this result, and gives it once. */
static bool is_callers_own(const ir_op *call, int position) {
  const ir_op *end = callee_of(call)->regions[0]->last;
  for (int i = 0; i < position; i++)
    if (ir_operand(end, i) == ir_operand(end, position)) return false;
  return ir_defined_by(ir_operand(end, position), OP_ALLOC);
}

void deallocate_buffers(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    for (int i = 0; i < (*op)->result_count; i++)
      if ((*op)->opcode == OP_CALL ? is_callers_own(*op, i)
                                   : (*op)->opcode == OP_ALLOC && is_in_source_function(*op))
        free_after_last_use((*op)->results[i]);
}
