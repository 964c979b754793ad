/* What the two forms of tw.attention share: attention.c stages its own tiles, and in crew/attention.c a
 * producer does. */
#ifndef MIDEND_KERNEL_COOPERATIVE_ATTENTION_H
#define MIDEND_KERNEL_COOPERATIVE_ATTENTION_H

#include "midend/kernel/cooperative/shared_product.h"
#include "midend/kernel/cooperative/team.h"
#include "midend/tensor/key_range.h"

enum { ATTENTION_STAGES = 2 }; /* of keys and of values, at the least */

typedef struct attention {
  generator *g;
  const product_row *matrix;
  operand query, key, value, weights;
  const expr *batch, *rows, *keys;
  int depth, columns;         /* rounded up to what a product takes */
  const ir_attr *weight_step; /* or NULL. With it, one step takes all of the keys */
  bool is_partial;            /* the statistics follow the op's last column */
} attention;

/* The extent of the depth or the columns, rounded up to a multiple of `unit`. */
int padded_head_size(const generator *g, dim_group group, int unit);
int ragged_mask_registers(const attention *a, int keys);
int attention_registers(const attention *a, product_schedule tile);
/* The threads that share each row of scores. */
team_schedule row_holders_of(const attention *a, product_schedule tile);
const expr *attention_grid(const attention *a, product_schedule tile);
/* Returns whether its variants take every size. */
bool generate_crew_attention(const attention *plain);

/* softmax.c */

/* The state of one variant as it is emitted. */
typedef struct softmax {
  const attention *a;
  variant *v;
  dim_list batch;
  const expr *first_row;
  int step_keys;
  const expr *skipped_steps, *steps; /* these cover the keys that the rows see */
  key_range *seen;                   /* by held row; NULL where every step is seen whole */
  key_range seen_by_all;             /* of the held rows */
  key_range plain;                   /* to all of the tile's rows; NULLs unless a table gives them */
  team row_holders;
  product scores, result;
  ir_value **rescale;          /* by held row, the factor that the result has yet to get */
  ir_value **highest, **total; /* by held row; each thread totals its own columns until the end */
  double scale;                /* a positive factor of the scores that is left to the exponential */
} softmax;

/* Whether tiles of rows differ in their number of steps. */
bool has_uneven_steps(const attention *a);
void place_softmax(softmax *s, const attention *a, variant *v, product_schedule tile, const expr *number);
void place_attention_tiles(const softmax *s, shared_tile *query, shared_tile *key, shared_tile *value);
int start_softmax(softmax *s, int extra);
/* A step is these three, and then the product of the weights and the values. */
void emit_scores(softmax *s, const expr *step);
void scores_to_weights(softmax *s);
void rescale_result(softmax *s);
void write_attention(softmax *s);

#endif
