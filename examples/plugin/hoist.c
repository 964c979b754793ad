/* Loop-invariant code motion for affine.for, as a plugin.
 *
 *   affine.for %i { affine.for %j { %s = %x * %x; %r = %s * a[%i]; use(%r, %j) } }
 * becomes
 *   %s = %x * %x; affine.for %i { affine.for %j { %r = %s * a[%i]; use(%r, %j) } }
 *
 * Only ops without effects move. Such an op is safe to run even where the loop would not have run.
 * `opt` shows the program as it is written. `compile` has made each affine.for an scf.for by now. */
#include <string.h>
#include <tilewright/plugin.h>

static bool is_invariant(tw_ir *ir, const tw_op *op, const tw_op *loop) {
  if (ir->effects(op) || ir->region_count(op)) return false;
  for (int i = 0; ir->operand(op, i); i++)
    if (ir->is_inside(ir->operand(op, i), loop)) return false;
  return true;
}

/* In program order, so an op whose operands have just left can follow them. */
static void hoist_out_of(tw_ir *ir, tw_op *loop) {
  for (tw_op *op = ir->first(loop, 0), *next; op; op = next) {
    next = ir->next(op);
    if (is_invariant(ir, op, loop)) ir->move_before(ir, op, loop);
  }
}

/* Inner loops first, so what leaves one can go on to leave the next. */
static void hoist_within(tw_ir *ir, tw_op *op) {
  for (int region = 0; region < ir->region_count(op); region++)
    for (tw_op *nested = ir->first(op, region); nested; nested = ir->next(nested)) hoist_within(ir, nested);
  if (strcmp(ir->name(op), "affine.for") == 0 || strcmp(ir->name(op), "scf.for") == 0) hoist_out_of(ir, op);
}

static const char *run(tw_ir *ir, tw_op *module) {
  hoist_within(ir, module);
  return NULL;
}

static const tw_pass passes[] = {{"hoist-affine", "Hoist invariant arithmetic out of loops", "import", run}};

const tw_plugin tw_pass_plugin = {TW_PLUGIN_VERSION, 1, passes};
