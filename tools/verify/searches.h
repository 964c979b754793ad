/* The searches that follow a mismatch. Each fills its part of the verification. */
#ifndef TOOLS_VERIFY_SEARCHES_H
#define TOOLS_VERIFY_SEARCHES_H

#include "tools/verify/verify.h"

/* Runs the build again, and compares what each of its kernels writes with the interpreter's results. */
void find_departing_kernel(judge *j, bool lists_all, verification *found);
/* Finds the values that are beyond f16 where a matrix product takes them. With `tries_keeping` it also builds
 * with those products in f32. */
void find_overflows(judge *j, bool tries_keeping, verification *found);
void find_faulty_passes(judge *j, verification *found);

#endif
