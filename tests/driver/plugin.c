/* A plugin whose pass is the macro BODY, run on each arith.addf. */
#include <string.h>
#include <tilewright/plugin.h>

#ifndef VERSION
#define VERSION TW_PLUGIN_VERSION
#endif
#ifndef NAME
#define NAME "rewrite"
#endif
#ifndef AFTER
#define AFTER "import"
#endif
#ifndef BODY
#define BODY (void)0
#endif

static const char *visit(tw_ir *ir, tw_op *op) {
  for (int region = 0; region < ir->region_count(op); region++)
    for (tw_op *nested = ir->first(op, region), *next; nested; nested = next) {
      next = ir->next(nested);
      const char *problem = visit(ir, nested);
      if (problem) return problem;
    }
  if (strcmp(ir->name(op), "arith.addf") != 0) return NULL;
  BODY;
  return NULL;
}

static const tw_pass passes[] = {{NAME, "Rewrite each sum", AFTER, visit}};

const tw_plugin tw_pass_plugin = {VERSION, 1, passes};
