/* Running an op's epilogue on the sums of a product.
 *
 * A load cannot pass a store that might touch its element, so a plain epilogue would wait for memory once for
 * each sum. Here the held columns go in bands, and a band's loads are made before the stores of the band
 * before it. Those of the first two can be made even before the product. */
#ifndef MIDEND_KERNEL_COOPERATIVE_EPILOGUE_H
#define MIDEND_KERNEL_COOPERATIVE_EPILOGUE_H

#include "midend/kernel/cooperative/shared_product.h"

/* Where a product's tile lies among the op's results. */
typedef struct tile_place {
  dim_list batch;
  dim_group groups[2]; /* by side */
  const expr *origins[2];
} tile_place;

/* What takes the results in place of the epilogue's one store. Rows and columns count the held ones. */
struct epilogue;
typedef struct result_sink {
  int batch; /* of columns, a power of two */
  void (*put)(const struct epilogue *e, int row, int column, const expr *lane, ir_value *value);
  void (*end_batch)(const struct epilogue *e, int first_column);
} result_sink;

typedef struct epilogue {
  const result_sink *sink; /* or NULL */
  const generator *generator;
  product *product;
  tile_place place;
  int width, band;   /* in held columns: of one access, and of one band */
  bool doubles;      /* neighbouring threads trade sums for longer runs */
  bool realigns;     /* they pass sums on, to write whole sectors of rows that start anywhere */
  bool may_lie_past; /* the last row, even where the rows are a whole number of tiles; set by the caller */
  ir_op_list loads;
  ir_value **fetched; /* by load, held row and held column */
  int fetched_columns;
} epilogue;

/* The run of columns that the epilogue writes as one vector. */
int epilogue_width(const generator *g, dim_group columns);
/* Whether a matrix instruction's sums can be written as vectors although that run is 1. */
bool can_realign(const generator *g, dim_group columns);

/* `registers` are those that it may fill with what it loads ahead. */
epilogue plan_epilogue(const generator *g, product *p, const tile_place *place, int registers);
epilogue plan_epilogue_into(const result_sink *sink, const generator *g, product *p, const tile_place *place,
                            int registers);
void fetch_first_bands(epilogue *e);
/* For each sum that lies within the op's extents. */
void emit_epilogue(epilogue *e);

#endif
