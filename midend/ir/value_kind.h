/* What a model's value is. The IR has only tensors, and names the kinds of the entry's inputs and outputs. */
#ifndef MIDEND_IR_VALUE_KIND_H
#define MIDEND_IR_VALUE_KIND_H

/* Two bits. */
typedef enum { VALUE_TENSOR, VALUE_SEQUENCE, VALUE_OPTIONAL, VALUE_OPTIONAL_SEQUENCE } value_kind;

/* What tensor `position` of those that stand for an input or an output is, after a comma; or nothing. */
static inline const char *value_kind_remark(value_kind kind, int position) {
  static const char *const remarks[][2] = {
      [VALUE_TENSOR] = {""},
      [VALUE_SEQUENCE] = {", the elements of a sequence", ", the shapes of a sequence"},
      [VALUE_OPTIONAL] = {", an optional"},
      [VALUE_OPTIONAL_SEQUENCE] = {", the elements of an optional sequence",
                                   ", the shapes of an optional sequence"}};
  return remarks[kind][position];
}

#endif
