/* How each op is written. The printer and the parser both follow one format string, so they cannot drift.
 *
 *   $v  the next operand                     $0 to $3  the type of that $v
 *   $i  the indices of the operand before    $r        the result's type
 *   $*  all other operands                   $c        the type of $0 and a comma, if it is a vector
 *   $o  the same in parentheses, if any      $n        the value of the op's inline attribute
 *   $a  flags and all other attributes       $p        that attribute as a comparison's predicate
 *   $d  the inline attribute, as an integer  $k        that attribute as a constant, with the result's type
 *
 * Anything else stands for itself. An op with no format has a form of its own if it holds control flow, and
 * otherwise this one, so a new op needs no entry:
 *
 *   name operands {attributes} (arguments) { region } ... : result types
 */
#ifndef MIDEND_TEXT_SYNTAX_H
#define MIDEND_TEXT_SYNTAX_H

#include "midend/ir/ir.h"

enum { SYNTAX_NAMED_OPERANDS = 4 };

/* Where the result's type comes from when the format does not write it. */
typedef enum {
  RESULT_WRITTEN,
  RESULT_INDEX,
  RESULT_MASK,    /* an i1 per lane of $0 */
  RESULT_ELEMENT, /* of $0 */
  RESULT_TENSOR,  /* with the shape of $0 */
  RESULT_SECOND,  /* $1 */
  RESULT_SHUFFLED /* an element of $0 per item of the inline attribute */
} result_rule;

typedef struct op_syntax {
  const char *format;
  result_rule result;
  ir_key inline_attr;
} op_syntax;

op_syntax syntax_of(ir_opcode opcode);
/* The predicates of arith.cmpi or arith.cmpf by number, ending in NULL. */
const char *const *syntax_predicates(ir_opcode opcode);
/* The label of a region of an op that has several, or NULL. */
const char *syntax_region_label(ir_opcode opcode, int region);
/* The terminator that goes unwritten in a region when it has no operands, or OP_COUNT. */
ir_opcode syntax_implicit_terminator(const ir_block *region);

/* The file under `folder` that dense_resource<name> stands for. */
const char *syntax_resource_path(arena *pool, const char *folder, const char *name);
/* A constant written as one repeated element takes at most this much memory. */
enum { SYNTAX_MAX_SPLAT_BYTES = 1 << 28 };

#endif
