/* The small product by which the runtime checks a matrix instruction before it trusts it. Its kernel takes
 * one buffer:
 *
 *   bytes   left  [TRIAL_LINES][TRIAL_DEPTH]
 *   bytes   right [TRIAL_LINES][TRIAL_DEPTH]
 *
 * and writes the sums to another, as f32 [TRIAL_LINES][TRIAL_LINES]. Every operand type holds a byte exactly,
 * and f32 any of the sums. One more line follows, of zeros. A thread whose shuffle gives it the value of the
 * wrong thread sets the first of those to 1. */
#ifndef SUPPORT_TRIAL_H
#define SUPPORT_TRIAL_H

enum { TRIAL_LINES = 32, TRIAL_DEPTH = 64 };
/* In place of an instruction's name. */
#define PLAIN_TRIAL "multiply-adds"

#endif
