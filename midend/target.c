#include "midend/target.h"

#include <string.h>

ir_element operand_element(operand_type type) {
  static const ir_element elements[] = {
      [OPERAND_U8] = ELEMENT_I8,   [OPERAND_S8] = ELEMENT_I8,     [OPERAND_S16] = ELEMENT_I16,
      [OPERAND_F16] = ELEMENT_F16, [OPERAND_BF16] = ELEMENT_BF16, [OPERAND_TF32] = ELEMENT_F32,
      [OPERAND_F32] = ELEMENT_F32, [OPERAND_E4M3] = ELEMENT_I8,   [OPERAND_E5M2] = ELEMENT_I8};
  return elements[type];
}

const char *operand_name(operand_type type) {
  static const char *const names[] = {
      [OPERAND_U8] = "u8",     [OPERAND_S8] = "s8",     [OPERAND_S16] = "s16",
      [OPERAND_E4M3] = "e4m3", [OPERAND_E5M2] = "e5m2", [OPERAND_F16] = "f16",
      [OPERAND_BF16] = "bf16", [OPERAND_TF32] = "tf32", [OPERAND_F32] = "f32"};
  return names[type];
}

const product_row *row_named(const target *machine, const char *instruction) {
  for (int i = 0; i < machine->product_count; i++)
    if (strcmp(machine->products[i].instruction, instruction) == 0) return &machine->products[i];
  return NULL;
}

const product_row *find_product_of(const target *machine, operand_type left, operand_type right) {
  for (int i = 0; i < machine->product_count; i++)
    if (machine->products[i].left == left && machine->products[i].right == right)
      return &machine->products[i];
  return NULL;
}

const product_row *find_product(const target *machine, operand_type right) {
  const product_row *best = NULL;
  for (int i = 0; i < machine->product_count; i++)
    if (machine->products[i].right == right && (!best || machine->products[i].rate > best->rate))
      best = &machine->products[i];
  return best;
}

/* 0 where the target gains nothing. */
static int rate_of(const target *machine, precision allowed) {
  static const operand_type operands[] = {[PRECISION_F32] = OPERAND_F32,
                                          [PRECISION_TF32] = OPERAND_TF32,
                                          [PRECISION_INT16] = OPERAND_S16,
                                          [PRECISION_F16] = OPERAND_F16,
                                          [PRECISION_BF16] = OPERAND_BF16};
  const product_row *row = find_product(machine, operands[allowed]);
  return row ? row->rate : allowed == PRECISION_F16 && machine->gains_by_f16_storage;
}

bool takes_precision(const target *machine, precision allowed) { return rate_of(machine, allowed) > 0; }

precision fastest_precision(const target *machine, precision_set permitted) {
  precision best = PRECISION_F32;
  for (precision each = 0; each < PRECISION_COUNT; each++)
    if (permitted >> each & 1 && rate_of(machine, each) > rate_of(machine, best)) best = each;
  return best;
}
