#include "midend/schedule.h"

#include <string.h>

/* Tuning files hold these names. */
const choice_info choice_table[CHOICE_COUNT] = {
    [CHOICE_WINOGRAD] = {"winograd", 1, 4},          [CHOICE_SPLIT_K] = {"split_k", 1, 64},
    [CHOICE_TILE_ROWS] = {"tile_rows", 1, 256},      [CHOICE_TILE_COLUMNS] = {"tile_columns", 1, 256},
    [CHOICE_BLOCK_ROWS] = {"block_rows", 1, 1024},   [CHOICE_BLOCK_COLUMNS] = {"block_columns", 1, 4096},
    [CHOICE_BLOCK_DEPTH] = {"block_depth", 1, 4096}, [CHOICE_STAGES] = {"stages", 2, 8},
};

schedule_choice choice_named(const char *name) {
  schedule_choice choice = 0;
  while (choice < CHOICE_COUNT && strcmp(choice_table[choice].name, name) != 0) choice++;
  return choice;
}

int64_t chosen_or(const ir_op *op, schedule_choice choice, int64_t usual) {
  const choice_info *info = &choice_table[choice];
  const ir_attr *given = ir_get_attr(op, info->name);
  if (!given || given->kind != ATTR_INT) return usual;
  return given->integer < info->least  ? info->least
         : given->integer > info->most ? info->most
                                       : given->integer;
}

void inherit_schedule(ir_op *part, const ir_op *whole) {
  ir_set_attr(part, "tuned_as", ir_get_attr(whole, "tuned_as"));
  for (schedule_choice choice = 0; part->opcode == whole->opcode && choice < CHOICE_COUNT; choice++)
    ir_set_attr(part, choice_table[choice].name, ir_get_attr(whole, choice_table[choice].name));
}
