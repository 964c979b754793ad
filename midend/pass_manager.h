/* The one wrapper that skips, verifies or dumps any pass. */
#ifndef MIDEND_PASS_MANAGER_H
#define MIDEND_PASS_MANAGER_H

#include "midend/pipeline.h"

typedef struct pass_manager {
  pass_options options;
  const char *const *disabled;
  size_t disabled_count;
  const char *dump_folder; /* or NULL */
  int dump_count;
} pass_manager;

/* Fails if a disabled pass is unknown or cannot be done without. */
void check_disabled_passes(arena *pool, const pass_manager *manager);
void run_pass(pass_manager *manager, const pass_info *pass, ir_op *module);

/* Runs once, on the module from a frontend. */
void run_shared_pipeline(pass_manager *manager, ir_op *module);
/* Returns a copy of that module, lowered for `machine` as far as backends and the launch plan need. */
ir_op *run_target_pipeline(pass_manager *manager, const ir_op *module, const target *machine);

#endif
