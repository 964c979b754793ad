/* The descriptor: the JSON that tells a caller how to use a module. */
#ifndef DRIVER_MODULE_DESCRIPTOR_H
#define DRIVER_MODULE_DESCRIPTOR_H

#include "driver/module/plan_builder.h"

/* `metadata` is JSON, or NULL. */
byte_span write_descriptor(arena *pool, const model_signature *signature, const char *metadata,
                           const plan_summary *targets, size_t target_count);

#endif
