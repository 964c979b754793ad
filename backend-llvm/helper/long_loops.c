/* The runtime looks for a cancellation between workgroups, but one workgroup can run for ever. So each nest
 * that may be long tests a flag, once per turn of a loop whose turns are short. The hot loop of a product or
 * a map steps through a buffer, whose size bounds it, and is left alone. */
#include "backend-llvm/helper/translate.h"

#include <math.h>

enum { TURNS_IN_A_BUFFER = 1 << 20, MOST_UNWATCHED_TURNS = 1 << 22, MAX_INDEX_DEPTH = 4 };

static bool runs_in_every_turn(const ir_op *op, const ir_op *loop) {
  while (op != loop)
    if ((op = ir_parent(op))->opcode != OP_FOR) return false;
  return true;
}

static bool steps_through_a_buffer(const ir_value *index, const ir_op *loop, int depth) {
  IR_FOR_EACH_USE (use, index) {
    const ir_op *user = use->op;
    if (!runs_in_every_turn(user, loop)) continue;
    if (ir_has_trait(user, TRAIT_INDEXED) && user->opcode != OP_PREFETCH) return true;
    if ((user->opcode == OP_ADDI || user->opcode == OP_MULI) && depth < MAX_INDEX_DEPTH &&
        steps_through_a_buffer(user->results[0], loop, depth + 1))
      return true;
  }
  return false;
}

static double most_turns(const ir_op *loop) {
  int64_t lower, upper, step;
  const double turns = ir_match_int(ir_operand(loop, FOR_LOWER), &lower) &&
                               ir_match_int(ir_operand(loop, FOR_UPPER), &upper) &&
                               ir_match_int(ir_operand(loop, FOR_STEP), &step) && step > 0 && upper > lower
                           ? ((double)upper - (double)lower) / (double)step
                           : HUGE_VAL;
  return turns > TURNS_IN_A_BUFFER && steps_through_a_buffer(loop->regions[0]->arguments[0], loop, 0)
             ? TURNS_IN_A_BUFFER
             : turns;
}

/* Returns how many turns `op` may take without looking at the flag. */
static double mark_long_loops(const ir_op *op, hash_map *marked) {
  double turns = 0;
  for (int i = 0; i < op->region_count; i++)
    IR_FOR_EACH_OP (nested, op->regions[i]) turns += mark_long_loops(nested, marked);
  if (op->opcode != OP_FOR) return turns;
  turns = most_turns(op) * (1 + turns);
  if (turns <= MOST_UNWATCHED_TURNS) return turns;
  map_put(marked, op, op);
  return 0;
}

hash_map find_long_loops(arena *pool, const ir_op *kernel) {
  hash_map marked = {.pool = pool};
  mark_long_loops(kernel, &marked);
  return marked;
}
