/* Pieces of the messages that the commands print. */
#ifndef TOOLS_CLI_WORDING_H
#define TOOLS_CLI_WORDING_H

#include "tools/model/model.h"

#include <stdio.h>

/* "97.5 MiB" */
const char *describe_bytes(arena *pool, double bytes);
/* With "\x1b" and the like for the characters that would control a terminal, which a model's names may hold.
 * A message keeps its line breaks. */
const char *printable_name(arena *pool, const char *name);
void print_message(FILE *stream, const char *message);
/* The bytes of such a character at `at`, or 0. */
int control_length(const char *at);
/* Lists the inputs, outputs, dimensions and targets. */
void model_print(const model *opened);

#endif
