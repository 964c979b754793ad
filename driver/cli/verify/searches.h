/* The searches that follow a mismatch. Each prints what it finds. */
#ifndef DRIVER_CLI_VERIFY_SEARCHES_H
#define DRIVER_CLI_VERIFY_SEARCHES_H

#include "driver/cli/verify/judge.h"

/* Runs `built` again, and compares what each of its kernels writes with the interpreter's results. Names the
 * first that departs, or with `lists_all` gives a line to each. */
void find_departing_kernel(judge *j, model *built, bool lists_all);

/* Names the nodes whose values are beyond f16 where a matrix product takes them, and the flags that keep
 * those products in f32. With `tries_flags` it also builds with them. */
void find_overflows(judge *j, bool tries_flags);

/* Names a pass without which the outputs are right. */
void find_faulty_pass(judge *j);

#endif
