/* From --target names to target records and the backends that serve them, and --precision names. */
#ifndef DRIVER_TARGETS_H
#define DRIVER_TARGETS_H

#include "midend/backend.h"

typedef struct resolved_target {
  const target *machine;
  const backend *emitter;
} resolved_target;

typedef VEC(resolved_target) resolved_targets;

/* `names` is a comma list, and NULL means "cpu". Each variant appears once, in the order asked for. An
 * unknown name fails with the list of those that this build knows. */
resolved_targets resolve_targets(arena *pool, const char *names);

/* As in --precision, where NULL means f32. False for an unknown name. */
bool find_precision(const char *name, precision *out_precision);
/* As suggest_name. */
const char *suggest_precision(arena *pool, const char *name);
const char *precision_name(precision of);

#endif
