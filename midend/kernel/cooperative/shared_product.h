/* The product of two shared tiles, summed in registers by matrix instructions or by multiply-adds.
 *
 * Either way a thread holds the sums where a few rows cross a few columns, so softmax and epilogues are
 * written once, over those lists, and do not know which instructions made the sums. */
#ifndef MIDEND_KERNEL_COOPERATIVE_SHARED_PRODUCT_H
#define MIDEND_KERNEL_COOPERATIVE_SHARED_PRODUCT_H

#include "midend/kernel/cooperative/staging.h"
#include "midend/kernel/product/fragments.h"

typedef struct product_schedule {
  int size[2];  /* of the workgroup's tile, by side */
  int parts[2]; /* that each side is cut into: for subgroups with a matrix shape, and otherwise for threads */
} product_schedule;

/* The lines of one side that a thread holds, relative to the tile. Each `run` of them are neighbours. */
typedef struct held_lines {
  int count, run;
  const expr **at;
  const expr *part; /* of this thread or its subgroup */
} held_lines;

typedef struct product {
  variant *variant;
  const target *target;
  const product_row *matrix; /* NULL for multiply-adds */
  product_schedule schedule;
  held_lines lines[2];
  product_sums sums; /* of one lane, for the held lines */
} product;

/* The matrix instruction that may multiply these regions of the kernel's op, or NULL. */
const product_row *choose_matrix_product(const generator *g, const int *regions, int count);
/* Whether the target's matrix_group can take its place. */
bool has_group_product(const target *machine, const product_row *matrix);
/* How far a tile is from the size that tuning chose for the op; 0 for every tile if it chose none. */
int distance_from_chosen(const ir_op *op, product_schedule tile);
int product_threads(const product_row *matrix, product_schedule schedule);
/* That each thread may use. */
int product_registers(const target *machine, const product_row *matrix);
/* Whether each part of the tile is a whole number of the instruction's. */
bool holds_whole_instructions(const product_row *matrix, product_schedule schedule);
/* describe_operand, for an operand of that instruction, which may be NULL. */
operand describe_factor(const generator *g, const product_row *matrix, int region, dim_group outer,
                        dim_group depth, bool may_transpose);
/* make_tile, for the columns of a product. */
shared_tile make_column_tile(variant *v, const product_row *matrix, const operand *source, int outer,
                             int depth, int stages);

/* The order of columns that gives each thread runs of up to `wanted_run`. */
interleaving column_order(const product_row *matrix, product_schedule schedule, int wanted_run);
/* Sums of zero, for tiles laid out as these. It may interleave `columns` for runs of up to `wanted_run`. */
product make_product(variant *v, const target *machine, const product_row *matrix, product_schedule schedule,
                     const shared_tile *rows, shared_tile *columns, int wanted_run);
void multiply_tiles(product *p, const shared_tile *rows, const shared_tile *columns);
/* An instruction with a hidden layout leaves sums that can only be carried or added to. This gives them their
 * places, after which they cannot be added to. For any other it does nothing. */
static inline bool hides_sums(const product_row *matrix) {
  return matrix && matrix->loading == LOADING_HIDDEN;
}
void reveal_sums(product *p);
/* multiply_tiles, for float sums of such an instruction that have their places already. */
void add_to_revealed_sums(product *p, const shared_tile *rows, const shared_tile *columns);
int64_t revealing_bytes(const product_row *matrix, product_schedule schedule); /* of shared memory */
static inline ir_value *sum_at(const product *p, int row, int column) {
  return sums_at(&p->variant->builder, &p->sums, row, column);
}
/* The sums as few values, for a loop to carry: vectors where the target multiplies those, or an instruction
 * takes them. */
product_sums pack_sums(const product *p);

/* With a matrix shape only. Fragments are a thread's registers of one side, for one instruction's depth. */
void hold_matrix_lines(product *p, int side, interleaving order);
int matrix_holders(const product_row *matrix); /* threads that share a row of sums */
int holder_stride(const product_row *matrix);  /* from one of them to the next */
int matrix_run(const product_row *matrix);     /* neighbouring sums that one instruction gives a thread */
int fragment_count(const product *p, int side);
ir_value **load_fragments(const product *p, int side, const shared_tile *tile, int depth);
/* Whether each thread holds just the sums that the next needs. `matrix` may be NULL. */
bool takes_sums_as_fragments(const product_row *matrix);
/* The sums of `p`, from column `depth` on, as the row fragments of another product. The tile that gave `p`
 * its columns must be in fragment_order. */
ir_value **sums_as_fragments(const product *p, int depth);
interleaving fragment_order(const product_row *matrix);
void multiply_fragments(product *p, ir_value *const *rows, ir_value *const *columns);
void multiply_by_tile(product *p, ir_value *const *rows, const shared_tile *columns, int depth);
void multiply_matrix_tiles(product *p, const shared_tile *rows, const shared_tile *columns);
/* With quads only. Doubles the run of the held columns. Neighbouring threads must then trade the sums of each
 * column. */
void double_matrix_run(product *p);
void trade_sums(product *p, int start, int end);

#endif
