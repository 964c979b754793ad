/* The passes that `opt` is asked for, as flags or in MLIR's syntax for pipelines. */
#ifndef DRIVER_CLI_PASS_LIST_H
#define DRIVER_CLI_PASS_LIST_H

#include "driver/cli/command.h"
#include "midend/pass_manager.h"

typedef struct chosen_pass {
  const pass_info *pass;
  string_list switches;
} chosen_pass;

typedef VEC(chosen_pass) pass_list;

/* In the order typed. */
pass_list read_pass_list(arguments *given, const pass_manager *manager);
void print_known_passes(const pass_manager *manager);

#endif
