/* All that the core asks of midend/mlir, which defines these functions. The core cannot include that folder,
 * so it knows an op from there only by its traits and through these hooks. A hook that returns a bool tells
 * whether it has dealt with the op, and one that returns a pointer gives NULL where it has nothing to say. */
#ifndef MIDEND_IR_UPSTREAM_H
#define MIDEND_IR_UPSTREAM_H

#include "midend/ir/builder.h"
#include "midend/ir/level.h"

struct attr_rule;
struct op_syntax;
struct parser;
struct printer;
struct rewriter;
struct written_type;

/* Facts */
unsigned upstream_traits(const ir_op *op); /* those that depend on its operands and attributes */
ir_opcode upstream_terminator(const ir_block *region);
bool upstream_loop_runs(const ir_op *loop); /* at least once, for certain */

/* The verifier. Each of the last four returns what is wrong. */
const struct attr_rule *upstream_attr_rules(ir_opcode opcode);
const char *upstream_verify_op(const ir_op *op);
const char *upstream_verify_on_tensors(const ir_op *arithmetic);
const char *upstream_verify_call(const ir_op *call, const ir_op *callee);
/* Adds both layouts if an operand of `giver`, from `first` on, lies otherwise than its value must. */
const char *upstream_with_layouts(const char *problem, const ir_op *giver, int first, ir_value *const *values,
                                  int count);

/* Text. A reader starts after the name, which is quoted in the generic form. */
const struct op_syntax *upstream_syntax(ir_opcode opcode);
const ir_key *upstream_flags(ir_opcode opcode); /* the attributes written as bare words, up to KEY_NONE */
void upstream_name_ops(struct parser *p);       /* by their further names */
bool upstream_read_declaration(struct parser *p, const char *name, bool is_quoted);
bool upstream_read_op(struct parser *p, ir_op *op, const char *name, bool is_quoted);
const ir_attr *upstream_read_attr(struct parser *p, const ir_op *op, ir_key key);
const ir_attr *upstream_read_map(struct parser *p);
void upstream_read_layout(struct parser *p, struct written_type *type);
const expr *upstream_size_of(ir_value *index); /* if it follows from the dimensions of other values */
bool upstream_print_op(struct printer *p, const ir_op *op);

/* Rewriting */
ir_value *upstream_fold(ir_builder *b, const ir_op *op); /* a value that can stand for its one result */
void upstream_spell_indices(ir_op *root);                /* replaces each tw.index by arith ops */
/* tensor.empty or memref.alloc of `type`, with the sizes of `like`, which may take dim ops. */
ir_value *upstream_allocate_like(ir_builder *b, const ir_type *type, ir_value *like);

/* The bufferizer's analysis. The second says whether the write misses each element that the read needs, in
 * every iteration of `loop`, which may be NULL. */
bool upstream_use_is_read(const ir_use *use);
bool upstream_keeps_apart(const ir_use *read, const ir_use *write, const ir_op *loop);

/* Its rewriting. The first runs before the analysis, and decides whether the function keeps its tensors. */
void upstream_prepare_function(struct rewriter *r, ir_op *function);
bool upstream_bufferize_argument(struct rewriter *r, ir_value *argument);
bool upstream_bufferize_op(struct rewriter *r, ir_op *op);
bool upstream_bufferize_nested(struct rewriter *r, ir_op *op, ir_op *top);
/* Makes the function's callers allocate its results. Returns false if they could not know the sizes. */
bool upstream_pass_results(const ir_op *function);

#endif
