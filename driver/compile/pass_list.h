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
/* Whether the list has a pass that finds nothing to work on until `module`, a program in MLIR's own ops, is
 * imported and compiled up to that pass. */
bool needs_import(const pass_list *list, const ir_op *module);
/* Whether such a program is compiled up to this pass, which bufferization then is too. */
bool is_stage_of_compilation(const pass_info *pass);
/* It runs even if the module is a dump that disables it. */
void run_chosen_pass(pass_manager *manager, const chosen_pass *chosen, ir_op *module);

#endif
