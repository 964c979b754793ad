#include "midend/tensor/few_rows.h"

enum {
  MAX_DEPTH = 1 << 16, /* beyond it a thread's chain of additions rounds too much */
  REGISTERS_PER_ROW = 12
};

static int most_streamed_rows(const target *machine) {
  return machine->vector_registers >= FEW_ROWS * REGISTERS_PER_ROW ? FEW_ROWS : FEW_ROWS / 2;
}

int streamed_rows(const ir_op *op, dim_group few, const target *machine) {
  const expr *depth = core_group_size(op, GROUP_DEPTH);
  if (ir_get_attr(op, KEY_WORDS)) return few == GROUP_ROWS ? most_streamed_rows(machine) : 1;
  const bool gains =
      ir_get_attr(op, KEY_DEPTH)->count == 1 && depth->min >= MIN_STREAMED_DEPTH && depth->max <= MAX_DEPTH &&
      core_group_size(op, few == GROUP_ROWS ? GROUP_COLUMNS : GROUP_ROWS)->max >= MIN_STREAMED_COLUMNS &&
      !ir_get_attr(op, KEY_PRODUCT) && core_sum_element(op) == ELEMENT_F32;
  return gains ? most_streamed_rows(machine) : 1;
}

static bool is_always_few(const ir_op *op, dim_group few, const target *machine) {
  return core_group_size(op, few)->max <= streamed_rows(op, few, machine);
}

dim_group few_rows_group(const ir_op *op, const target *machine) {
  return !is_always_few(op, GROUP_ROWS, machine) && is_always_few(op, GROUP_COLUMNS, machine) ? GROUP_COLUMNS
                                                                                              : GROUP_ROWS;
}

const expr *is_tiled(const ir_op *op, const target *machine) {
  const dim_group few = few_rows_group(op, machine);
  return expr_add_int(core_group_size(op, few), -streamed_rows(op, few, machine) - 1);
}
