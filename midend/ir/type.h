/* Types are interned: equal types are equal pointers. */
#ifndef MIDEND_IR_TYPE_H
#define MIDEND_IR_TYPE_H

#include "midend/ir/context.h"

/* Integers have no sign; ops do. An i1 takes one byte in memory. */
typedef enum {
  ELEMENT_I1,
  ELEMENT_I8,
  ELEMENT_I16,
  ELEMENT_I32,
  ELEMENT_I64,
  ELEMENT_INDEX,
  ELEMENT_F16,
  ELEMENT_BF16,
  ELEMENT_F32,
  ELEMENT_F64,
  ELEMENT_COUNT
} ir_element;

typedef enum { TYPE_SCALAR, TYPE_VECTOR, TYPE_TENSOR, TYPE_MEMREF } ir_type_kind;

/* Numbered as in MLIR's GPU lowerings. */
typedef enum { SPACE_UNASSIGNED = 0, SPACE_GLOBAL = 1, SPACE_SHARED = 3, SPACE_PRIVATE = 5 } ir_space;

typedef struct ir_type {
  ir_type_kind kind;
  ir_element element;
  int lanes; /* of a vector, and otherwise 1 */
  int rank;
  const expr *const *dims;
  const expr *const *strides; /* in elements; row-major for a tensor */
  const expr *offset;         /* in elements; NULL for a scalar or a vector */
  ir_space space;
} ir_type;

const ir_type *ir_scalar_type(ir_context *context, ir_element element);
/* One lane gives the scalar type. */
const ir_type *ir_vector_type(ir_context *context, ir_element element, int lanes);
const ir_type *ir_tensor_type(ir_context *context, ir_element element, const expr *const *dims, int rank);
/* Dense and row-major. */
const ir_type *ir_memref_type(ir_context *context, ir_element element, const expr *const *dims, int rank,
                              ir_space space);
/* Interns a changed copy of a type. NULL strides mean row-major, and a NULL offset 0. */
const ir_type *ir_intern_type(ir_context *context, ir_type type);
const ir_type *ir_type_with_element(ir_context *context, const ir_type *type, ir_element element);

static inline bool ir_type_is_shaped(const ir_type *type) { return type->kind >= TYPE_TENSOR; }
bool ir_type_is_static(const ir_type *type);
bool ir_type_is_dense(const ir_type *type);
bool have_same_dims(const ir_type *type, const ir_type *other);
/* Whether two types print the same but for their #tw.shape, which is all that MLIR asks. */
bool types_look_alike(const ir_type *type, const ir_type *other);
const expr *ir_type_element_count(const ir_type *type);
/* Elements, and bytes, from the start of the storage to the end of its last row, padding included. */
const expr *ir_type_span(const ir_type *type);
const expr *ir_type_bytes(const ir_type *type);

const char *element_name(ir_element element);
int element_bits(ir_element element); /* 64 for index */
int element_bytes(ir_element element);
static inline bool element_is_float(ir_element element) { return element >= ELEMENT_F16; }

#endif
