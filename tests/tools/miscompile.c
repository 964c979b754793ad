/* A plugin that plants a fault after the pass AFTER, in each op named OP that came from the node NODE: the
 * op's first operand is multiplied by FACTOR. Where that is 0, its last two operands change places instead.
 */
#include <string.h>
#include <tilewright/plugin.h>

#ifndef FACTOR
#define FACTOR 1.25
#endif

static void plant(tw_ir *ir, tw_op *op) {
  if (FACTOR == 0) {
    int last = 0;
    while (ir->operand(op, last + 1)) last++;
    tw_value *moved = ir->operand(op, last);
    ir->set_operand(ir, op, last, ir->operand(op, last - 1));
    ir->set_operand(ir, op, last - 1, moved);
    return;
  }
  tw_value *operand = ir->operand(op, 0);
  const tw_type *type = ir->type(operand);
  if (!strstr(ir->type_name(ir, type), "f32")) return;
  tw_op *factor = ir->create(ir, op, "arith.constant", NULL, 0, type);
  ir->set_float(ir, factor, "value", FACTOR);
  tw_value *pair[] = {operand, ir->result(factor, 0)};
  ir->set_operand(ir, op, 0, ir->result(ir->create(ir, op, "arith.mulf", pair, 2, type), 0));
}

static const char *visit(tw_ir *ir, tw_op *op) {
  for (int region = 0; region < ir->region_count(op); region++)
    for (tw_op *nested = ir->first(op, region); nested; nested = ir->next(nested)) visit(ir, nested);
  if (!strcmp(ir->name(op), OP) && ir->location(op) && !strcmp(ir->location(op), NODE)) plant(ir, op);
  return NULL;
}

static const char *do_nothing(tw_ir *ir, tw_op *op) {
  (void)ir, (void)op;
  return NULL;
}

static const tw_pass passes[] = {{"miscompile", "Plant a fault", AFTER, visit},
                                 {"innocent", "Change nothing", "import", do_nothing}};

const tw_plugin tw_pass_plugin = {TW_PLUGIN_VERSION, 2, passes};
