/* A model's inputs, outputs and dimensions, read from its entry function. All targets share them. */
#ifndef DRIVER_MODULE_SIGNATURE_H
#define DRIVER_MODULE_SIGNATURE_H

#include "midend/ir/ir.h"
#include "midend/ir/value_kind.h"

typedef struct signature_tensor {
  const char *name;
  int32_t dtype;
  const ir_type *type;
  value_kind kind;                  /* a sequence goes on in the next tensor, which has its shapes */
  const ir_attr *const *item_sizes; /* of an input sequence whose items have one rank; -1 where they vary */
  int item_rank;
} signature_tensor;

typedef struct signature_dim {
  const char *name;
  const struct signature_dim *first; /* of those that have this name, which all have one range */
  const expr_variable *symbol;
  int64_t number;
} signature_dim;

typedef VEC(signature_tensor) signature_tensors;

typedef struct model_signature {
  signature_tensors inputs, outputs;
  bool takes_run_key; /* as an argument between the inputs and the outputs, which callers do not see */
  VEC(const signature_dim *) dims;
  hash_map dims_by_symbol;
  const ir_attr *assumptions, *assumed_inputs; /* or NULL */
} model_signature;

/* The tw_dtype of an input or output that names none. */
extern const int32_t default_dtypes[ELEMENT_COUNT];
/* Names an entry's inputs arg0, arg1, ... and its outputs result0, result1, ..., unless it has names. */
void give_default_names(ir_op *entry);
model_signature read_signature(const ir_op *entry);
/* NULL unless `size` is a bare symbol that some input binds. */
const signature_dim *signature_dim_of(const model_signature *signature, const expr *size);
/* The name that `size` goes by where all the dimensions of each name are equal, or NULL. */
const char *signature_name_of(const model_signature *signature, const expr *size);
/* The module's interface section. */
byte_span encode_signature(arena *pool, const model_signature *signature);

#endif
