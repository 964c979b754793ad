/* Lays out the register file. PTX has a register per result, thousands in an unrolled loop, so those that
 * live within one block share their slots: that keeps a warp in the host's first-level cache. */
#include "ptx/decoder.h"

typedef struct lifetime {
  int first, last; /* instructions */
  bool seen, placed, block_local;
} lifetime;

typedef struct layout {
  kernel *function;
  value *values;
  lifetime *lifetimes;
  uint32_t *free_slots[2]; /* narrow and wide, which must not mix: a lane may only ever touch its own bytes */
  int free_count[2];
} layout;

static void note_use(layout *state, int position, operand use) {
  const kernel *function = state->function;
  lifetime *life = &state->lifetimes[use.at];
  if (!life->seen) *life = (lifetime){.first = position, .seen = true, .block_local = true};
  if (life->first == position && (!use.written || function->instructions[position].guarded))
    life->block_local = false;
  if (function->block_of[life->first] != function->block_of[position]) life->block_local = false;
  life->last = position;
}

static void place(layout *state, uint32_t index) {
  value *item = &state->values[index];
  lifetime *life = &state->lifetimes[index];
  if (life->placed) return;
  life->placed = true;
  if (life->block_local && state->free_count[item->wide]) {
    item->offset = state->free_slots[item->wide][--state->free_count[item->wide]];
  } else {
    item->offset = state->function->register_bytes;
    state->function->register_bytes += LANES * (item->wide ? 8 : 4);
  }
  kernel *function = state->function;
  if (item->kind != VALUE_REGISTER)
    *POOL_APPEND(&function->module->memory, function->constants, function->constant_count) = *item;
}

static void place_operands(layout *state, int position) {
  instruction *op = &state->function->instructions[position];
  int count = op->operand_count + op->guarded;
  for (int index = 0; index < count; index++) place(state, op->operands[index].at);
  for (int index = 0; index < count; index++) {
    operand *use = &op->operands[index];
    lifetime *life = &state->lifetimes[use->at];
    use->at = state->values[use->at].offset;
    if (!life->block_local || life->last != position) continue;
    life->block_local = false;
    state->free_slots[use->wide][state->free_count[use->wide]++] = use->at;
  }
}

void assign_registers(kernel *function, value *values, int value_count, pool *scratch) {
  layout state = {
      .function = function,
      .values = values,
      .lifetimes = POOL_NEW(scratch, lifetime, value_count),
      .free_slots = {POOL_NEW(scratch, uint32_t, value_count), POOL_NEW(scratch, uint32_t, value_count)}};
  for (int position = 0; position < function->instruction_count; position++) {
    const instruction *op = &function->instructions[position];
    for (int index = 0; index < op->operand_count + op->guarded; index++)
      note_use(&state, position, op->operands[index]);
  }
  function->steps = POOL_NEW(&function->module->memory, step, function->instruction_count);
  for (int position = 0; position < function->instruction_count; position++) {
    place_operands(&state, position);
    const instruction *op = &function->instructions[position];
    step *quick = &function->steps[position];
    if (!op->compute || op->execute) continue;
    if (!op->guarded) quick->compute = op->compute;
    for (int index = 0; index < op->operand_count; index++) quick->at[index] = op->operands[index].at;
  }
}
