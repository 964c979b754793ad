#include "midend/schedule.h"

/* Tuning files hold these names. */
const choice_info choice_table[CHOICE_COUNT] = {
    [CHOICE_WINOGRAD] = {KEY_WINOGRAD, 1, 4},
    [CHOICE_SPLIT_K] = {KEY_SPLIT_K, 1, 64},
    [CHOICE_TILE_ROWS] = {KEY_TILE_ROWS, 1, 256},
    [CHOICE_TILE_COLUMNS] = {KEY_TILE_COLUMNS, 1, 256},
    [CHOICE_BLOCK_ROWS] = {KEY_BLOCK_ROWS, 1, 1024},
    [CHOICE_BLOCK_COLUMNS] = {KEY_BLOCK_COLUMNS, 1, 4096},
    [CHOICE_BLOCK_DEPTH] = {KEY_BLOCK_DEPTH, 1, 4096},
    [CHOICE_STAGES] = {KEY_STAGES, 2, 8},
    [CHOICE_CLUSTER] = {KEY_CLUSTER, 1, 2},
    [CHOICE_BULK_STORES] = {KEY_BULK_STORES, 1, 2},
};

schedule_choice choice_named(const char *name) {
  schedule_choice choice = 0;
  while (choice < CHOICE_COUNT && choice_table[choice].key != ir_key_named(name)) choice++;
  return choice;
}

int64_t chosen_or(const ir_op *op, schedule_choice choice, int64_t usual) {
  const choice_info *info = &choice_table[choice];
  const ir_attr *given = ir_get_attr(op, info->key);
  if (!given || given->kind != ATTR_INT) return usual;
  return given->integer < info->least  ? info->least
         : given->integer > info->most ? info->most
                                       : given->integer;
}

void inherit_schedule(ir_op *part, const ir_op *whole) {
  ir_set_attr(part, KEY_TUNED_AS, ir_get_attr(whole, KEY_TUNED_AS));
  for (schedule_choice choice = 0; part->opcode == whole->opcode && choice < CHOICE_COUNT; choice++)
    ir_set_attr(part, choice_table[choice].key, ir_get_attr(whole, choice_table[choice].key));
}
