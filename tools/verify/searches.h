/* The searches that follow a mismatch. Each prints what it finds. */
#ifndef DRIVER_CLI_VERIFY_SEARCHES_H
#define DRIVER_CLI_VERIFY_SEARCHES_H

#include "tools/verify/judge.h"

/* Runs `built` again, and compares what each of its kernels writes with the interpreter's results. With
 * `lists_all` it gives a line to each, and where the build `is_wrong` it names the first that departs. */
void find_departing_kernel(judge *j, model *built, bool lists_all, bool is_wrong);

/* Names the nodes whose values are beyond f16 where a matrix product takes them, and the flags that keep
 * those products in f32. With `tries_flags` it also builds with them. */
void find_overflows(judge *j, bool tries_flags);

/* Names a pass without which the outputs are right. */
void find_faulty_pass(judge *j);

#endif
