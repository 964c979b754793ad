/* Gives each contraction and attention op the choices that a tuning file holds for its shape.
 *
 *   tw.contract {rows = [s0], columns = [768], depth = [3072]}
 * becomes
 *   tw.contract {..., tuned_as = "linear f32 rows=? columns=768 depth=3072", block_depth = 256}
 *
 * A shape says nothing of names, epilogues or weights' values, so one model's tuning serves another. */
#include "midend/passes.h"
#include "midend/schedule.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/winograd.h"
#include "support/opencl_limits.h"

#include <inttypes.h>
#include <string.h>

static const char *kind_of(const ir_op *op, const core_space *space) {
  if (op->opcode == OP_ATTENTION) return "attention";
  if (is_sliding_window(op, space)) return "conv3x3";
  return region_facts_of(op->regions[CONTRACT_RHS]).is_constant ? "linear" : "matmul";
}

/* Tuning files hold these. */
static const char *shape_of(const ir_op *op) {
  const core_space space = core_space_of(op);
  text out = {.pool = op->context->arena};
  text_format(&out, "%s %s", kind_of(op, &space),
              element_name(ir_operand(op->regions[0]->last, 0)->type->element));
  for (dim_group group = 0; group < GROUP_COUNT; group++)
    for (int i = 0; i < space.groups[group].count; i++) {
      const expr *size = space.groups[group].at[i];
      if (i)
        text_add(&out, "x");
      else
        text_format(&out, " %s=", ir_key_names[dim_group_key(group)]);
      if (expr_is_constant(size))
        text_format(&out, "%" PRId64, size->constant);
      else
        text_add(&out, "?");
    }
  return out.data;
}

void apply_tuning(ir_op *module, const pass_options *options) {
  if (!options->tuning || !options->target) return;
  hash_map by_shape = {.pool = module->context->arena};
  const precision used = taken_precision(options);
  VEC_FOR_EACH (kernel, &options->tuning->kernels)
    if (is_variant(kernel->target, options->target->name) && kernel->used == used)
      map_put_string(&by_shape, kernel->shape, kernel);
  IR_WALK (op, module) {
    if (op->opcode != OP_CONTRACT && op->opcode != OP_ATTENTION) continue;
    const char *shape = shape_of(op);
    const tuned_kernel *kernel = map_get_string(&by_shape, shape);
    ir_set_string(op, KEY_TUNED_AS, shape);
    for (schedule_choice choice = 0; kernel && choice < CHOICE_COUNT; choice++)
      if (kernel->chosen.choices[choice])
        ir_set_int(op, choice_table[choice].key, kernel->chosen.choices[choice]);
  }
}
