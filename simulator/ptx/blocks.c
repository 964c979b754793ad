/* Basic blocks and their ranks. The ranks are a weak topological order (Bourdoncle, 1993), which depends
 * on the control flow graph alone and not on where the blocks lie in the text. */
#include "ptx/decoder.h"

#include <limits.h>

typedef struct ranking {
  kernel *function;
  int *number; /* depth-first; 0 before a visit, INT_MAX once ranked */
  int *stack;
  int stack_size, last_number, next_rank;
} ranking;

static int visit(ranking *state, int block);

/* Returns the lowest number that the block's successors lead to. */
static int visit_successors(ranking *state, int block) {
  const kernel *function = state->function;
  int end = function->blocks[block].end, successors[2], count = 0, lowest = INT_MAX;
  const instruction *last = &function->instructions[end - 1];
  if (last->kind == KIND_BRANCH) successors[count++] = function->block_of[last->offset];
  if (last->guarded || last->kind < KIND_BRANCH) successors[count++] = function->block_of[end];
  for (int index = 0; index < count; index++) {
    int next = successors[index], reached = state->number[next] ? state->number[next] : visit(state, next);
    if (reached < lowest) lowest = reached;
  }
  return lowest;
}

static int visit(ranking *state, int block) {
  int own = state->number[block] = ++state->last_number;
  state->stack[state->stack_size++] = block;
  int lowest = visit_successors(state, block);
  if (lowest < own) return lowest;
  for (int member; (member = state->stack[--state->stack_size]) != block;) state->number[member] = 0;
  state->number[block] = INT_MAX;
  if (lowest == own) {
    /* A loop: with its header out of the way, rank the inside afresh. */
    state->function->blocks[block].loop_end = state->next_rank--;
    visit_successors(state, block);
  }
  state->function->blocks[block].rank = state->next_rank--;
  return INT_MAX;
}

void find_blocks(kernel *function, pool *scratch) {
  int count = function->instruction_count;
  bool *starts = POOL_NEW(scratch, bool, count + 1);
  starts[0] = true;
  for (int index = 0; index < count; index++) {
    const instruction *op = &function->instructions[index];
    if (op->kind == KIND_BRANCH) starts[op->offset] = true;
    if (op->kind >= KIND_BRANCH) starts[index + 1] = true;
  }
  pool *memory = &function->module->memory;
  function->block_of = POOL_NEW(memory, int, count);
  for (int index = 0; index < count; index++) {
    if (starts[index]) POOL_APPEND(memory, function->blocks, function->block_count)->first = index;
    function->block_of[index] = function->block_count - 1;
    function->blocks[function->block_count - 1].end = index + 1;
  }
  ranking state = {.function = function,
                   .number = POOL_NEW(scratch, int, function->block_count),
                   .stack = POOL_NEW(scratch, int, function->block_count),
                   .next_rank = 2 * function->block_count};
  visit(&state, 0);
}
