/* The one wrapper that skips, verifies or dumps any pass, and the pipeline as a list of steps.
 *
 * A step's label is its pass's name, with "#N" on the Nth run of that pass. A dump holds the label of its
 * next step and the options in force, so compiling it takes up the work where it stood:
 *
 *   module attributes {tw.next_pass = "cse#3", tw.precision = "f16", tw.target = "cuda:sm_80"} { ... }
 */
#ifndef MIDEND_PASS_MANAGER_H
#define MIDEND_PASS_MANAGER_H

#include "midend/pipeline.h"

/* A pass from outside the table. */
typedef struct added_pass {
  pass_info info;    /* with no function of its own */
  const char *after; /* the label of the step that it follows, or "import" */
  void (*run)(const struct added_pass *self, ir_op *module);
  const void *state;
} added_pass;

typedef struct pipeline_step {
  const pass_info *pass;
  const char *label;
} pipeline_step;

typedef struct pass_manager {
  pass_options options;
  const char *const *disabled;
  size_t disabled_count;
  const char *dump_folder; /* or NULL */
  int dump_count;
  void (*observe)(void *observer, const char *pass, const ir_op *module); /* after each pass; or NULL */
  void *observer;
  void (*announce)(void *listener, size_t step); /* before each step of the pipeline; or NULL */
  void *listener;
  VEC(const added_pass *) added;
  VEC(const pass_info *) passes; /* the table's, then the added ones */
  VEC(pipeline_step) steps;
  size_t shared_count; /* of the steps that run once for all targets */
} pass_manager;

/* Lists the passes and the steps. Fails if an added pass has a taken name or an unknown place, or if a
 * disabled one is unknown or cannot be done without. */
void prepare_passes(arena *pool, pass_manager *manager);
/* Finds added passes too. NULL if there is none. */
const pass_info *find_known_pass(const pass_manager *manager, const char *name);

/* Whether `module` is at the pass's level, or at an earlier one and holds nothing that the pass's rules out.
 * Upstream MLIR can stand only for the kernel level in that way. */
bool pass_takes(const pass_info *pass, const ir_op *module);
/* Fails unless it does. If `module` is a dump and this is its next pass, its place moves on by one step. */
void run_pass(pass_manager *manager, const pass_info *pass, ir_op *module);

/* Runs the steps between the module's place, or the start, and the next run of `pass`, if one is left. */
void run_steps_up_to(pass_manager *manager, const pass_info *pass, ir_op *module);

/* Runs once, on the module from a frontend, or on a dump. `path` is for messages. */
void run_shared_pipeline(pass_manager *manager, ir_op *module, const char *path);
/* Returns that module lowered for `machine`, as far as backends and the launch plan need. It is a copy,
 * unless `module` is a dump that was made for `machine`. */
ir_op *run_target_pipeline(pass_manager *manager, ir_op *module, const target *machine);

#endif
