/* From --target names to target records and the backends that serve them, and --precision names. */
#ifndef DRIVER_MODULE_TARGETS_H
#define DRIVER_MODULE_TARGETS_H

#include "midend/backend.h"

typedef struct resolved_target {
  const target *machine;
  const backend *emitter;
  const char *assembler; /* the path of the one to run on its code, or NULL */
} resolved_target;

typedef VEC(resolved_target) resolved_targets;

/* `names` is a comma list, and NULL means "cpu". Each variant appears once, in the order asked for. An
 * unknown name fails with the list of those that this build knows. */
resolved_targets resolve_targets(arena *pool, const char *names);
/* The one of those that has just that name, or else the only one, or else NULL. */
const target *single_variant(arena *pool, const char *names);
/* The same, with each variant whose further instructions the module would not use replaced by a plainer one.
 */
resolved_targets useful_targets(const ir_op *module, const resolved_targets *targets,
                                precision_set permitted);

/* NULL means f32. False for an unknown name. */
bool find_precision(const char *name, precision *out_precision);
const char *precision_name(precision of);
/* As in --precision: a comma list, or NULL for none. */
precision_set parse_precisions(arena *pool, const char *names);
const char *describe_precisions(arena *pool, precision_set permitted);
/* Why a target made no use of a permitted precision in a module that it has lowered, or NULL if it did. */
const char *why_unused(const ir_op *lowered, const target *machine, precision_set permitted,
                       precision unused);

#endif
