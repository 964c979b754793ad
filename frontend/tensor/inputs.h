/* The model's inputs, after --shape, --dim and --const. */
#ifndef FRONTEND_TENSOR_INPUTS_H
#define FRONTEND_TENSOR_INPUTS_H

#include "frontend/tensor/dtype.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/value_kind.h"
#include "tilewright/compiler.h"

typedef VEC(const char *) name_list;

typedef struct input_options {
  const tw_dim_option *dims;
  size_t dim_count;
  const tw_shape_option *shapes;
  size_t shape_count;
  const host_tensor *constants; /* --const: each replaces the input of its name */
  size_t constant_count;
  const char *const *outputs; /* --keep-output */
  size_t output_count;
  bool refuses_rank_guesses; /* for a caller that cannot compile again when a run breaks one */
} input_options;

typedef struct declared_dim {
  int64_t size;     /* negative where it is dynamic */
  const char *name; /* or NULL */
  bool is_hint;     /* the name does not promise that other axes of that name have the same size */
} declared_dim;

typedef struct declared_input {
  const char *name;
  value_kind kind; /* the dtype and the shape of a sequence are its items' */
  bool holds_tensors, has_shape, has_default;
  int64_t dtype;
  VEC(declared_dim) dims;
} declared_input;

typedef VEC(declared_input) declared_input_list;

typedef struct model_input {
  const char *name;
  data_type dtype;
  dim_list shape;              /* constants and bare symbols */
  const host_tensor *constant; /* from --const, or NULL */
  value_kind kind;
  bool has_rank;             /* only the items of a sequence may lack one */
  dim_list tensor_shapes[2]; /* of the tensors that stand for a sequence or an optional */
} model_input;

typedef VEC(model_input) model_input_list;

/* Declares the symbols. An input that has a default is left out, unless --const replaces it. */
model_input_list resolve_inputs(ir_context *context, const declared_input_list *declared,
                                const input_options *options);

#endif
