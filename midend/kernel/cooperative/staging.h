/* Moving tiles of a core op's operands into shared memory, ahead of the arithmetic that needs them.
 *
 * A tile lies in shared memory the way its operand lies in global memory, so staging moves whole
 * vectors, unless it is turned for an instruction that has no load to do that. An operand that is only
 * loaded, or zero where it is padding, is copied asynchronously through several stages. Any other is computed
 * into registers a step ahead and then stored.
 */
#ifndef MIDEND_KERNEL_COOPERATIVE_STAGING_H
#define MIDEND_KERNEL_COOPERATIVE_STAGING_H

#include "midend/kernel/generator.h"

/* A region that yields a matrix per batch: `outer` is the side that survives a product over `depth`. */
typedef struct operand {
  int region;
  dim_group outer, depth;
  ir_element element; /* in shared memory */
  bool is_transposed; /* it runs along `outer`, and its tile is [depth, outer] */
  bool is_turned;     /* its tile is [outer, depth] all the same, and is stored an element at a time */
  int width;          /* elements that a thread moves at once */
  int loaded_bytes;   /* of one element in global memory */
  bool is_loaded;     /* as it is, or zero where it is padding */
  bool is_copied;     /* asynchronously */
  bool alternates;    /* it goes through registers into two stages, in turn */
} operand;

ir_element yielded_element(const ir_op *op, int region);
/* What of the region goes into a tile of such elements: its yield, or the byte that it widens. */
ir_value *staged_value(const ir_block *region, ir_element element);
operand describe_operand(const generator *g, int region, dim_group outer, dim_group depth, ir_element element,
                         bool may_transpose);

static inline bool has_transposed_tile(const operand *source) {
  return source->is_transposed && !source->is_turned;
}

/* For an operand that pad-operands has given rows of whole vectors. */
void widen_padded_operand(const generator *g, operand *source);

/* A product deals the lines of a tile out to `holders` threads, `unit` at a time. Staging them in this order
 * gives each thread `run` neighbouring results, to be written as one vector. With 1, 4 and 2:
 *
 *   line of the tile     0 1 2 3 4 5 6 7
 *   its holder           a b c d a b c d
 *   line of the operand  0 2 4 6 1 3 5 7
 *
 * A run of 0 keeps the order. */
typedef struct interleaving {
  int unit, holders, run;
} interleaving;

const expr *interleaved_line(interleaving order, const expr *line);

enum { MAX_TILE_RANK = 4 };

typedef struct shared_tile {
  operand source;
  int outer, depth, stages;
  int panel; /* elements in each piece of its lines, where those are cut; otherwise 0 */
  interleaving order;
  ir_value *buffer;
  const expr *stage; /* the one to read */
  dim_list batch;
  /* Where the tile starts in its operand. In a pipeline one is NULL, and advances by a tile each step. */
  const expr *outer_origin, *depth_origin;
  const expr *skipped_steps; /* before the first; may be NULL */
} shared_tile;

/* Only an operand that is copied has the stages that are asked for. */
shared_tile make_tile(variant *v, const operand *source, int outer, int depth, int stages);
/* One of a single stage, as [stage, panel, line, element], whose lines in a panel follow without a gap. */
shared_tile make_paneled_tile(variant *v, const operand *source, int outer, int depth, int panel);
/* One that a matrix_group reads, as [stage, panel, line, element]. It has no padding. */
shared_tile make_swizzled_tile(variant *v, const target *machine, const operand *source, int outer, int depth,
                               int stages);
/* What make_tile takes, with room for padding. */
int64_t tile_bytes(const operand *source, int outer, int depth, int stages);
/* Registers that each thread spends on staging. */
int tile_registers(const operand *source, int outer, int depth, int threads);
void tile_indices(const shared_tile *tile, const expr *outer, const expr *depth, const expr **out_indices);
int tile_lines(const shared_tile *tile);
/* Where that step's tile starts along one of its operand's two groups. */
const expr *tile_origin(const shared_tile *tile, dim_group group, const expr *step);

/* A guard that holds where both of these do. */
const expr *both_hold(const expr *guard, const expr *other);

/* Past the operand's depth a tile holds zeros, and past its outer extent those or some other line's values.
 */
typedef struct pipeline {
  const generator *generator;
  variant *variant;
  int threads, stages;
  const expr *steps;
  shared_tile *fixed; /* staged once, before the first step; may be NULL */
  shared_tile *tiles[2];
  bool fetches_ahead; /* registers can be spared to hold the next step */
  bool stores_late;   /* they are stored at the end of this one, so that the loop need not carry them */
  int ahead;          /* the steps that tiles which alternate have in registers */
  ir_value_list fetched;
} pipeline;

/* This thread's share of moving that step's tile into `tile->stage`. It needs no steps or tiles of `p`. */
void transfer_tile(pipeline *p, const shared_tile *tile, const expr *step);

/* Starts the first steps' transfers. After this the fixed tile can be read. */
void start_pipeline(pipeline *p);
/* A loop over the steps that carries `values` as begin_loop does. In its body the tiles can be read. */
const expr *begin_steps(pipeline *p, ir_value **values, int count);
void end_steps(pipeline *p, ir_value **values, int count);

/* In place of those three, where both tiles are copied or both alternate, a loop may spread the copies among
 * its arithmetic and put its one barrier where it likes. It has no branch, since a step past the last is
 * filled all the same. It must carry `fetched`, and take `ahead` steps in each turn, so that no register is
 * read until it is needed.
 *
 *   start_copies(p), turn_to_step(p, 0)
 *   for each step: copy_ahead(p, step, each share), turn_to_step(p, step + 1)
 *   finish_copies(p) */
void start_copies(pipeline *p);
/* A share of the copies into the stage that the step before this one was read from. */
void copy_ahead(pipeline *p, const expr *step, int share, int shares);
/* After this the tiles are that step's, and no earlier step's may be read. */
void turn_to_step(pipeline *p, const expr *step);
void finish_copies(pipeline *p);

#endif
