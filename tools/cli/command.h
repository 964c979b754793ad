/* A command's description, and the arguments that it was given. */
#ifndef TOOLS_CLI_COMMAND_H
#define TOOLS_CLI_COMMAND_H

#include "tools/model/inputs.h"

#include <stdio.h>

typedef struct flag {
  const char *name;
  const char *value; /* as shown in the help, or NULL for a switch */
  const char *help;
  bool repeats;
} flag;

typedef struct arguments arguments;

enum { MAX_FLAG_GROUPS = 4 };

typedef struct command {
  const char *name;
  const char *file; /* the positional argument as shown in the help, or NULL */
  const char *summary, *examples;
  const flag *flags[MAX_FLAG_GROUPS]; /* each group ends with a flag that has no name */
  bool takes_passes;                  /* as --NAME[=OPTIONS] */
  bool draws_afresh; /* without --seed; the other commands compare runs, so they take seed 0 */
  void (*run)(arguments *given);
} command;

extern const command compile_command, run_command, bench_command, verify_command, tune_command,
    inspect_command, devices_command, opt_command, cache_command;

typedef struct given_flag {
  const char *name, *value; /* a pass has its options as the value */
  bool is_pass;
} given_flag;

struct arguments {
  arena *pool;
  const command *command;
  const char *file;
  VEC(given_flag) flags; /* in the order typed */
  bool loads_plugins;    /* so a flag that is not known may be a pass of theirs */
};

void arguments_parse(arguments *given, char *const *words, int count);
/* NULL if the flag was not given; empty for a switch that was. */
const char *argument_value(const arguments *given, const char *name);
string_list argument_values(const arguments *given, const char *name);
const char *argument_file(arguments *given);
/* A positive count, or 0 if the flag was not given. */
int64_t argument_count(arguments *given, const char *name);
#define usage_fail(given, ...) fail_usage((given)->pool, __VA_ARGS__)

void print_command_help(const command *described);

#endif
