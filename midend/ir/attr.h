/* Attributes are interned: equal attributes are equal pointers. */
#ifndef MIDEND_IR_ATTR_H
#define MIDEND_IR_ATTR_H

#include "midend/ir/type.h"
#include "support/file.h"

/* Code names an attribute by its key, so that a misspelling fails the build. */
typedef enum {
  KEY_NONE, /* ends a list of keys, and stands for any name that the table lacks */
#define KEY(key, name) KEY_##key,
#include "midend/ir/keys.def"
#undef KEY
  IR_KEY_LIMIT
} ir_key;

extern const char *const ir_key_names[IR_KEY_LIMIT];
ir_key ir_key_named(const char *name);

typedef enum {
  ATTR_INT, /* sign-extended from its type; an i1 is 0 or 1 */
  ATTR_FLOAT,
  ATTR_STRING,
  ATTR_NAME, /* of a function: @name */
  ATTR_EXPR,
  ATTR_BLOB, /* a tensor's elements, row-major and little-endian, at any alignment */
  ATTR_ARRAY
} ir_attr_kind;

typedef struct ir_attr {
  ir_attr_kind kind;
  int count;
  union {
    int64_t integer;
    double real;
    const char *string;
    const expr *expr;
    byte_span blob;
    const struct ir_attr *const *items;
  };
} ir_attr;

const ir_attr *attr_int(ir_context *context, int64_t value);
const ir_attr *attr_float(ir_context *context, double value);
const ir_attr *attr_string(ir_context *context, const char *value);
const ir_attr *attr_name(ir_context *context, const char *name);
const ir_attr *attr_expr(ir_context *context, const expr *value);
/* A small blob is copied and compared by content. A large one is compared by address, and its bytes must
 * last as long as context->lasting. */
const ir_attr *attr_blob(ir_context *context, const void *data, size_t size);
const ir_attr *attr_array(ir_context *context, const ir_attr *const *items, int count);
const ir_attr *attr_ints(ir_context *context, const int64_t *values, int count);
const ir_attr *attr_exprs(ir_context *context, const expr *const *values, int count);

#endif
