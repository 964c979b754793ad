/* The choices in a schedule that a tuning file may make in place of the cost models.
 *
 * A choice is an attribute of a contraction or an attention op, named as in the table. A generator takes the
 * nearest that it can honour, so no choice makes a program wrong or stops it compiling. */
#ifndef MIDEND_SCHEDULE_H
#define MIDEND_SCHEDULE_H

#include "midend/ir/ir.h"
#include "midend/target.h"

typedef enum {
  CHOICE_WINOGRAD,
  CHOICE_SPLIT_K,
  CHOICE_TILE_ROWS,
  CHOICE_TILE_COLUMNS,
  CHOICE_BLOCK_ROWS,
  CHOICE_BLOCK_COLUMNS,
  CHOICE_BLOCK_DEPTH,
  CHOICE_STAGES,
  CHOICE_CLUSTER,
  CHOICE_BULK_STORES,
  CHOICE_COUNT
} schedule_choice;

typedef struct choice_info {
  ir_key key;
  int least, most;
} choice_info;

extern const choice_info choice_table[CHOICE_COUNT];
/* CHOICE_COUNT for an unknown name. */
schedule_choice choice_named(const char *name);

/* 0 where a choice is left to the cost model. */
typedef struct tuned_schedule {
  int choices[CHOICE_COUNT];
} tuned_schedule;

typedef struct tuned_kernel {
  const char *target;
  precision used;
  const char *shape;
  tuned_schedule chosen;
  double speedup; /* over the default, as measured; 0 if unknown */
} tuned_kernel;

typedef struct tuning {
  VEC(tuned_kernel) kernels;
} tuning;

/* The op's own choice, or else `usual`. */
int64_t chosen_or(const ir_op *op, schedule_choice choice, int64_t usual);
/* `part` does some of the work of `whole`: it counts towards its time, and a contraction takes its choices.
 */
void inherit_schedule(ir_op *part, const ir_op *whole);

#endif
