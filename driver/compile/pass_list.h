/* Passes that a user picks, by name or in MLIR's syntax for pipelines. */
#ifndef DRIVER_PASS_LIST_H
#define DRIVER_PASS_LIST_H

#include "midend/pass_manager.h"

typedef struct chosen_pass {
  const pass_info *pass;
  VEC(const char *) switches;
  ir_opcode anchor; /* as in pass_options */
} chosen_pass;

/* Start one as `pass_list list = {.pool = pool, .manager = manager}`. */
typedef struct pass_list {
  arena *pool;
  pass_manager *manager;
  VEC(chosen_pass) passes;
} pass_list;

void pass_list_add(pass_list *list, const char *name, const char *options);
void pass_list_add_pipeline(pass_list *list, const char *pipeline);

/* Passes from the choice of layouts on need a target: `name`, or else the module's, or else the default. */
const target *target_for_passes(arena *pool, const char *name, const ir_op *module);
/* Whether `module` is upstream MLIR, and the list has a pass that takes it only once it is imported. */
bool needs_import(const pass_list *list, const ir_op *module);
/* It runs even if the module is a dump that disables it. */
void run_chosen_pass(pass_manager *manager, const chosen_pass *chosen, ir_op *module);

#endif
