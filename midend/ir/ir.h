/* Ops, values and blocks. A region is exactly one block, so the two are one struct. */
#ifndef MIDEND_IR_IR_H
#define MIDEND_IR_IR_H

#include "midend/ir/attr.h"
#include "midend/ir/ops.h"

typedef struct ir_op ir_op;
typedef struct ir_block ir_block;
typedef struct ir_use ir_use;

typedef struct ir_value {
  const ir_type *type;
  ir_op *op;       /* whose result it is, or NULL */
  ir_block *block; /* whose argument it is, or NULL */
  int position;    /* among those results or arguments */
  uint32_t scope;  /* the verifier's mark, set while the value is visible */
  int64_t id;      /* in program order at the start of a pass, then in order of creation */
  ir_use *uses;
  const expr *variable; /* index_expr's memo */
} ir_value;

struct ir_use {
  ir_value *value;
  ir_op *op;
  ir_use *next, **link;
};

typedef struct ir_named_attr {
  ir_key key;
  const char *name;
  const ir_attr *value;
} ir_named_attr;

struct ir_op {
  ir_opcode opcode;
  bool is_erased;
  int operand_count, result_count, region_count, attr_count;
  ir_use *operands;
  ir_value **results;
  ir_block **regions;
  ir_named_attr *attrs; /* sorted by name */
  const char *location; /* the ONNX node's name, or NULL */
  int line, column;     /* in the text that it was read from, or 0 */
  ir_context *context;
  ir_block *block;
  ir_op *previous, *next;
};

struct ir_block {
  ir_op *parent;
  ir_op *first, *last;
  int argument_count;
  ir_value **arguments;
};

typedef VEC(ir_op *) ir_op_list;
typedef VEC(ir_value *) ir_value_list;

/* An op in no block, with its table entry's number of empty regions. */
ir_op *ir_create_op(ir_context *context, ir_opcode opcode, const char *location);
ir_value *ir_add_result(ir_op *op, const ir_type *type);
void ir_remove_result(ir_op *op, int position);
ir_value *ir_add_argument(ir_block *block, const ir_type *type);
void ir_remove_argument(ir_block *block, int position);
void ir_set_type(ir_value *value, const ir_type *type);

static inline ir_value *ir_operand(const ir_op *op, int position) { return op->operands[position].value; }
void ir_set_operand(ir_op *op, int position, ir_value *value);
/* Replaces `removed` operands, starting at `position`, by `count` new ones. This moves the op's uses, so
 * do not call it from within IR_FOR_EACH_USE. */
void ir_splice_operands(ir_op *op, int position, int removed, ir_value *const *values, int count);
void ir_add_operand(ir_op *op, ir_value *value);
void ir_replace_uses(ir_value *value, ir_value *replacement);

/* Moves `op` into `block` before `before`, which is NULL for the end. */
void ir_insert(ir_op *op, ir_block *block, ir_op *before);
/* Erased ops stay readable, with is_erased set, so a list from ir_collect stays safe to walk. */
void ir_erase(ir_op *op);
/* Gives the uses of its one result to `replacement`, and erases it. */
void ir_replace_op(ir_op *op, ir_value *replacement);
void ir_replace_results(ir_op *op, ir_value *const *values); /* the same for each result */

/* For names from a text or a plugin, which may have no key. `name` must last as long as the arena. */
const ir_attr *ir_get_named_attr(const ir_op *op, const char *name);
void ir_set_named_attr(ir_op *op, const char *name, const ir_attr *value);
/* Gives `op` an attribute that another op has. */
void ir_copy_attr(ir_op *op, ir_named_attr attr);
void ir_append_item(ir_op *op, ir_key list, const ir_attr *item); /* starts the array if there is none */

/* NULL if absent. Setting NULL removes it. */
static inline const ir_attr *ir_get_attr(const ir_op *op, ir_key key) {
  for (int i = 0; i < op->attr_count; i++)
    if (op->attrs[i].key == key) return op->attrs[i].value;
  return NULL;
}
void ir_set_attr(ir_op *op, ir_key key, const ir_attr *value);
int64_t ir_get_int(const ir_op *op, ir_key key, int64_t if_absent);
void ir_set_int(ir_op *op, ir_key key, int64_t value);
const expr *ir_get_expr(const ir_op *op, ir_key key);
void ir_set_expr(ir_op *op, ir_key key, const expr *value);
const char *ir_get_string(const ir_op *op, ir_key key);
void ir_set_string(ir_op *op, ir_key key, const char *value);
/* Reads an array of expressions and returns how many, 0 if absent. */
int ir_get_exprs(const ir_op *op, ir_key key, const expr **out_values);
void ir_set_exprs(ir_op *op, ir_key key, const expr *const *values, int count);

static inline const char *ir_op_name(const ir_op *op) { return ir_info(op->opcode)->name; }
/* The same, but a named linalg op has its own. */
const char *written_name(const ir_op *op);
/* Whether it is one of the ops of midend/mlir. */
static inline bool ir_is_upstream(const ir_op *op) { return op->opcode >= OP_FIRST_UPSTREAM; }
/* The opcode that must end a region. */
ir_opcode ir_terminator_of(const ir_block *region);
/* Whether the op's table entry has any of `traits`. */
static inline bool ir_has_trait(const ir_op *op, unsigned traits) {
  return ir_info(op->opcode)->traits & traits;
}
/* Its table entry's traits, and for a linalg op on buffers, reading and writing. */
unsigned ir_traits(const ir_op *op);
/* The traits of the op and of every op nested in it, terminators aside. */
unsigned ir_nested_traits(const ir_op *op);

static inline ir_op *ir_parent(const ir_op *op) { return op->block ? op->block->parent : NULL; }
static inline ir_block *ir_value_block(const ir_value *value) {
  return value->op ? value->op->block : value->block;
}
/* The op that made `value`, if it has this opcode, and otherwise NULL. */
static inline ir_op *ir_defined_by(const ir_value *value, ir_opcode opcode) {
  return value->op && value->op->opcode == opcode ? value->op : NULL;
}
static inline bool ir_is_index(const ir_value *value) {
  return value->type->kind == TYPE_SCALAR && value->type->element == ELEMENT_INDEX;
}
static inline bool ir_has_one_use(const ir_value *value) { return value->uses && !value->uses->next; }
/* `op` itself or its ancestor that stands directly in `block`, or NULL. */
ir_op *ir_ancestor_in(const ir_op *op, const ir_block *block);
/* `op` itself or its nearest ancestor with this opcode, or NULL. */
ir_op *ir_enclosing(const ir_op *op, ir_opcode opcode);
/* Whether `value` is defined in one of the regions of `op`, at any depth. */
bool ir_is_inside(const ir_value *value, const ir_op *op);
/* Whether `root`, or an op at any depth of it, has this opcode. */
bool ir_holds(const ir_op *root, ir_opcode opcode);

/* A module's first func.func, and its function with a given sym_name. NULL if there is none. */
ir_op *ir_entry_function(const ir_op *module);
ir_op *ir_find_function(const ir_op *module, const char *name);

/* The op after `op` in a walk of `root`: parents first, in program order. */
ir_op *ir_walk_in_or_out(const ir_op *op, const ir_op *root);
static inline ir_op *ir_walk_next(const ir_op *op, const ir_op *root) {
  if (op->region_count || (op != root && !op->next)) return ir_walk_in_or_out(op, root);
  return op == root ? NULL : op->next;
}
/* A snapshot of that walk, `root` first, for passes that add and erase ops as they go. */
ir_op_list ir_collect(ir_op *root);
/* Numbers values in program order and forgets their bounds, so that a pass depends on the text of its
 * input and not on its history. */
void ir_renumber(ir_op *root);

/* Fails with "node 'NAME': ..." where the op has a location, and otherwise with its place in the text. */
_Noreturn void ir_fail(const ir_op *op, tw_status status, const char *format, ...) PRINTF_LIKE(3);

/* In these three the body may erase or move the current op, or set the current use. */
#define IR_FOR_EACH_OP(op, block)                                                                            \
  for (ir_op *op = (block)->first, *op##_next; op && (op##_next = op->next, true); op = op##_next)
#define IR_FOR_EACH_OP_REVERSE(op, block)                                                                    \
  for (ir_op *op = (block)->last, *op##_next; op && (op##_next = op->previous, true); op = op##_next)
#define IR_FOR_EACH_USE(use, value)                                                                          \
  for (ir_use *use = (value)->uses, *use##_next; use && (use##_next = use->next, true); use = use##_next)
/* The body must leave the current op in place. */
#define IR_WALK(op, root) for (ir_op *op = (ir_op *)(root); op; op = ir_walk_next(op, root))

#endif
