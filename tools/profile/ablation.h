/* What each optional pass is worth: the model is built without it, and timed beside the default. */
#ifndef DRIVER_CLI_ABLATION_H
#define DRIVER_CLI_ABLATION_H

#include "tools/cli/model.h"

/* Follows --ablate and --ablate-together, and prints a table, or JSON with --json. */
void run_ablation(arguments *given, model *usual, const tensor_list *inputs);

#endif
