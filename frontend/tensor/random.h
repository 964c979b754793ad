/* Random ops keep no state. A number is a hash of the op's key, the iteration of each loop around the op, and
 * the element's position, so every device draws the same. All of these emit code for one element. */
#ifndef FRONTEND_TENSOR_RANDOM_H
#define FRONTEND_TENSOR_RANDOM_H

#include "frontend/tensor/scalar.h"

ir_value *random_key_of_seed(builder *t, uint64_t seed);
/* From the run's key: one more input, which the runtime fills. Ops differ by their locations and by `name`.
 */
ir_value *random_key_of_run(builder *t, const char *name);

/* An i64. Each `stream` is independent of the others. */
ir_value *random_bits(builder *t, ir_value *key, const expr *position, int stream);
/* In [0, 1). `dtype` is float32 or float64. */
ir_value *random_uniform(builder *t, ir_value *key, const expr *position, int stream, data_type dtype);
/* With mean 0 and deviation 1. It takes streams 0 and 1. */
ir_value *random_normal(builder *t, ir_value *key, const expr *position, data_type dtype);

#endif
