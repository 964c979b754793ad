#include "midend/ir/level.h"

#include <string.h>

static const char *const names[] = {"upstream", "mixed", "tensor", "buffer", "kernel"};

const char *ir_level_name(ir_level level) { return names[__builtin_ctz(level)]; }

ir_level ir_level_of(const ir_op *op) {
  const ir_op *module = ir_enclosing(op, OP_MODULE);
  const char *name = module ? ir_get_string(module, KEY_LEVEL) : NULL;
  for (size_t i = 0; name && i < COUNT_OF(names); i++)
    if (strcmp(name, names[i]) == 0) return (ir_level)(1 << i);
  return name ? 0 : LEVEL_TENSOR;
}

bool ir_is_source(const ir_op *op) { return ir_level_of(op) & LEVEL_SOURCE && ir_enclosing(op, OP_FUNC); }

void ir_set_level(ir_op *module, ir_level level) { ir_set_string(module, KEY_LEVEL, ir_level_name(level)); }

void ir_infer_level(ir_op *module) {
  const bool is_upstream = module->regions[0]->first && !ir_find_misfit(module, LEVEL_UPSTREAM);
  bool is_imported = ir_get_attr(module, KEY_NEXT_PASS) || (!is_upstream && ir_get_attr(module, KEY_TARGET));
  IR_FOR_EACH_OP (function, module->regions[0]) is_imported |= ir_get_attr(function, KEY_INPUT_NAMES) != NULL;
  ir_set_level(module, is_imported ? LEVEL_TENSOR : is_upstream ? LEVEL_UPSTREAM : LEVEL_MIXED);
}

void ir_advance_level(ir_op *module, ir_level level) {
  if (ir_level_of(module) & LEVEL_SOURCE) return;
  const ir_op *op = ir_find_misfit(module, level);
  if (op)
    ir_fail(op, TW_UNSUPPORTED, "this '%s' cannot reach the %s level", written_name(op),
            ir_level_name(level));
  ir_set_level(module, level);
}

static bool has_tensor(ir_value *const *values, int count) {
  while (count && values[count - 1]->type->kind != TYPE_TENSOR) count--;
  return count;
}

bool ir_fits_level(const ir_op *op, ir_level level) {
  if (level == LEVEL_MIXED || level == LEVEL_TENSOR) return true;
  if (level == LEVEL_UPSTREAM)
    return strncmp(ir_op_name(op), "tw.", 3) != 0 && !ir_get_attr(op, KEY_INPUT_NAMES);
  if (level == LEVEL_KERNEL && (ir_has_trait(op, TRAIT_CORE) || ir_is_upstream(op))) return false;
  return !has_tensor(op->results, op->result_count) &&
         !(op->region_count && has_tensor(op->regions[0]->arguments, op->regions[0]->argument_count));
}

const ir_op *ir_find_misfit(const ir_op *module, ir_level level) {
  if (level == LEVEL_MIXED || level == LEVEL_TENSOR) return NULL;
  IR_WALK (op, module)
    if (!ir_fits_level(op, level)) return op;
  return NULL;
}
