/* Checking a run's inputs against the model, and reading strided ones. */
#ifndef RUNTIME_SESSION_INPUTS_H
#define RUNTIME_SESSION_INPUTS_H

#include "runtime/module/plan.h"

/* Checks types and shapes, and gives the size of each dimension. */
tw_status bind_inputs(const model_interface *interface, const tw_tensor *inputs, int64_t *out_dims,
                      tw_error *out_error);

/* The bytes that a tensor's elements cover, counted from its first element. */
typedef struct byte_range {
  int64_t begin, end;
} byte_range;

/* These take a tensor that is not empty. */
bool tensor_is_dense(const tw_tensor *tensor);
/* False where the strides overflow. */
bool tensor_range(const tw_tensor *tensor, byte_range *out_range);
/* Copies the elements in row-major order. `first` is where the first of them is on the host. */
void tensor_gather(const tw_tensor *tensor, const char *first, char *to);

#endif
