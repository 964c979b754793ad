/* The tensors that a run takes, in the descriptor's order. */
#ifndef DRIVER_CLI_INPUTS_H
#define DRIVER_CLI_INPUTS_H

#include "tools/cli/model.h"

/* Reads the --input files. An input that they leave out has a dtype of 0. */
tensor_list read_inputs(arguments *given, const model *opened);
/* Fails if any input is left out. */
void require_inputs(const model *opened, const tensor_list *inputs);
/* Fills those inputs with seeded values, sized by --dim and --shape or by a guess. */
void make_up_inputs(arguments *given, model *opened, tensor_list *inputs);

/* The element type of an input in the descriptor. */
int32_t described_dtype(const model *opened, const cJSON *input);

#endif
