/* The attributes that each op is known to have. An op may carry others, of any kind. */
#ifndef MIDEND_IR_ATTR_RULES_H
#define MIDEND_IR_ATTR_RULES_H

#include "midend/ir/attr.h"
#include "midend/ir/ops.h"

enum { IR_MAX_LANES = 1024 };

typedef struct attr_rule {
  ir_key key;
  bool is_required;
  bool is_list; /* an array whose items are as below */
  ir_attr_kind kind;
  int64_t min, max; /* of an integer */
} attr_rule;

/* Ends with a rule that has no key. */
const attr_rule *attr_rules_of(ir_opcode opcode);
/* NULL for an attribute with no rule. */
const attr_rule *attr_rule_for(ir_opcode opcode, ir_key key);

#endif
