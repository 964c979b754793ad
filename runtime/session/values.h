/* A plan's values, for the current dimensions and variables.
 *
 * A value comes after those that it is made of, and before the steps that use it. So a step needs only a
 * prefix of them, and setting a variable spoils only those from its first mention on. */
#ifndef RUNTIME_SESSION_VALUES_H
#define RUNTIME_SESSION_VALUES_H

#include "runtime/module/plan.h"

typedef struct plan_values {
  const launch_plan *plan;
  int64_t *dims; /* the interface's, and then the plan's variables */
  int64_t *numbers;
  bool *overflows;
  uint32_t *first_mentions; /* per dimension or variable */
  uint32_t dim_count;       /* of the interface */
  uint32_t known_count;
  bool gave_overflow; /* set by value_of, and cleared by whoever reports it */
} plan_values;

/* Fills a zeroed struct, which must be freed even if this returns false, for lack of memory. */
bool values_create(const launch_plan *plan, uint32_t dim_count, plan_values *out_values);
void values_free(plan_values *values);

/* Returns whether that changed it. */
bool values_set(plan_values *values, uint32_t dim, int64_t number);
/* Brings the first `count` values up to date. A constant always is. */
void values_evaluate(plan_values *values, uint32_t count);

/* An overflow counts only once it is used, so that a branch which is not taken cannot fail the run. */
static inline int64_t value_of(plan_values *values, int64_t id) {
  values->gave_overflow |= values->overflows[id];
  return values->numbers[id];
}

#endif
