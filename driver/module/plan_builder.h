/* From a lowered module and its code to the launch plan that the runtime follows. */
#ifndef DRIVER_MODULE_PLAN_BUILDER_H
#define DRIVER_MODULE_PLAN_BUILDER_H

#include "driver/module/module_writer.h"
#include "driver/module/signature.h"
#include "midend/backend.h"

/* What the descriptor says of a target. */
typedef struct plan_summary {
  const char *target, *precision;
  const char *unused[PRECISION_COUNT]; /* why, for each permitted precision that went unused */
  int64_t dispatches, weight_bytes;
  int64_t arena_bytes, peak_live_bytes; /* -1 where unbounded */
  const char **pasts;                   /* per output, the input that it may continue in place, or NULL */
} plan_summary;

/* Adds the plan, the code and the weights as sections. The caller sets the summary's precisions. */
plan_summary add_plan(module_writer *writer, const model_signature *signature, const ir_op *module,
                      const target *machine, const target_code *code);

/* The most that a size can be, or -1 if it is unbounded. */
static inline int64_t largest_size(const expr *size) {
  return size->max == INT64_MAX ? -1 : size->max < 0 ? 0 : size->max;
}

#endif
