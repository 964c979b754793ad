/* A region compiled into steps, each of which works on a block of up to MAX_LANES points at once.
 *
 * A block is a tile of the innermost dimensions, so a lane's distance from the block's first point is the
 * same in every block. A linear index is therefore one number per block plus a table that is made once:
 *
 *   extents [100, 3]   tile [85, 3]   index j * 100 + i   =   first_i + {0, 100, 200, 1, 101, 201, 2, ...} */
#ifndef MIDEND_INTERPRETER_PROGRAM_H
#define MIDEND_INTERPRETER_PROGRAM_H

#include "midend/interpreter/interpreter.h"
#include "midend/interpreter/lanes.h"

struct interpreter {
  ir_context *context;
  int64_t *symbols;
  hash_map named; /* the values of names, since a symbol was last bound */
  hash_map data;
  hash_map unshared; /* values whose data came from a tensor.insert, and is no other live value's */
  arena *scratch;    /* lasts for one op, and is what its failures go through */
  int64_t max_iterations, iterations;
  interpreter_observer *observe;
  void *observer;
};

/* One op that is run in the scratch arena. */
typedef struct evaluation {
  interpreter *machine;
  const ir_op *op;
  int64_t counter; /* of a tw.loop */
  bool is_taken;   /* whether a host op's condition held */
} evaluation;

typedef struct dimension {
  int64_t extent;
  int64_t first;         /* at lane 0 of the current block */
  int tile, lane_stride; /* a lane is at first + lane / lane_stride % tile */
} dimension;

typedef struct linear_term {
  uint64_t coefficient;
  const int64_t *source;
} linear_term;

typedef struct linear_form {
  uint64_t constant;
  VEC(linear_term) per_block; /* sources are the `first` of dimensions */
  VEC(linear_term) per_lane;  /* sources are registers */
  int64_t *table;
  int64_t least, most; /* in the table */
} linear_form;

typedef enum {
  STEP_COMPUTE,
  STEP_LINEAR,
  STEP_FLOOR_DIVIDE,
  STEP_MODULO,
  STEP_CHECK,
  STEP_LOAD,
  STEP_STORE,
  STEP_IF,
  STEP_FOR,
  STEP_REDUCE
} step_kind;

typedef VEC(struct step *) step_list;
typedef VEC(lane *) register_list;

typedef struct step_region {
  step_list steps;
  register_list yields;
  lane *mask; /* room for the lanes that run it */
} step_region;

typedef struct step {
  step_kind kind;
  const ir_op *op; /* for messages */
  lane *result;    /* also the induction variable of a loop, and the accumulator of a reduction */
  const lane *operands[3];
  lane_op compute;

  linear_form form;
  void *data;
  int64_t size; /* in elements, or the limit of a check */
  ir_element element;
  bool has_word_runs; /* in the table of its form */

  step_region regions[2];
  register_list results, initial; /* of a branch or a loop */
  dimension *dimensions;          /* of a reduction */
  int rank;
  bool is_once_per_row;
} step;

typedef struct program {
  interpreter *machine;
  step_list steps;
  int lanes;
  /* Outermost first. Reductions directly in the region depend on the first `row_rank` alone. */
  dimension dimensions[IR_MAX_RANK];
  int rank, row_rank;
  dimension *swept; /* if not NULL, it moves on from block to block before any other does */
} program;

/* The type in which sums of such elements are kept. */
static inline ir_element widest_element(ir_element element) {
  return element_is_float(element) ? ELEMENT_F64 : ELEMENT_I64;
}

/* A region of a core op. `sums` and `out_yields` are NULL, or hold a widest element for each point. */
program *compile_region(interpreter *machine, const ir_block *region, const void *sums, void *out_yields);
/* One op without regions, whose result already has its data. */
program *compile_single_op(interpreter *machine, const ir_op *op);
void run_program(program *p);

tw_status run_op(interpreter *machine, const ir_op *op, tw_error *out_error);
tw_status run_region(interpreter *machine, const ir_block *region, tw_error *out_error);
tw_status run_host_op(interpreter *machine, const ir_op *op, tw_error *out_error);
/* `body` takes the evaluation, and may fail through interpreter_fail. */
tw_status run_in_scratch(void (*body)(void *), evaluation *e, tw_error *out_error);

void run_contract(interpreter *machine, const ir_op *op);
void run_attention(interpreter *machine, const ir_op *op);

/* These evaluate expressions over symbols for `op`, and fail in its name. */
int64_t evaluate_expr(interpreter *machine, const ir_op *op, const expr *e);
int64_t evaluate_product(interpreter *machine, const ir_op *op, const expr *const *extents, int count);
/* In elements, with the gaps of a strided buffer. */
int64_t evaluate_storage(interpreter *machine, const ir_op *op, const ir_type *type);
/* Fails where a loop might never end. */
void count_iteration(interpreter *machine, const ir_op *loop, int64_t stride);
_Noreturn void interpreter_fail(interpreter *machine, const ir_op *op, tw_status status, const char *message);

#endif
