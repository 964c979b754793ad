/* A product of a few rows by a matrix that goes from memory straight to registers, and is read once.
 *
 * A workgroup takes some columns, at every depth. Its threads stand side by side across those columns, and
 * behind one another along the depth. With `across` 2 and `together` 2:
 *
 *   depth           0   1 run  2   3     4 ...
 *   `own` columns   t0  t1     t0  t1    t4  t5  t4  t5
 *   `own` columns   t2  t3     t2  t3    t6  t7  t6  t7
 *                   one slice of 2 runs  the next slice
 *
 * A step is `runs` runs of each thread, and all the loads of one step are in flight while the step before is
 * multiplied. At the end the slices' sums are added through shared memory, in a fixed order.
 *
 * With a matrix instruction, the matrix is its left operand and the rows are its 8 columns. The order of the
 * depth does not matter to a sum, so a thread's run of 16 bytes is its fragment as it lies, whatever depths
 * the instruction takes that for. */
#ifndef MIDEND_KERNEL_COOPERATIVE_STREAM_H
#define MIDEND_KERNEL_COOPERATIVE_STREAM_H

#include "midend/kernel/cooperative/contraction.h"
#include "midend/kernel/cooperative/word_decoding.h"

enum { MATRIX_ACROSS = 8, MATRIX_TOGETHER = 4, MATRIX_RUN = 8 };

typedef struct stream_schedule {
  const product_row *matrix; /* NULL for multiply-adds */
  int side;                  /* of the contraction, that has the few rows */
  int rows;                  /* of a workgroup */
  bool is_transposed;        /* the matrix runs along its columns */
  bool shares_row;           /* a single row is read from shared memory */
  int across, together, slices;
  int own, run, runs;
} stream_schedule;

static inline int stream_threads(const stream_schedule *s) { return s->across * s->together * s->slices; }
static inline int stream_columns(const stream_schedule *s) { return s->across * s->own; }
static inline int stream_step(const stream_schedule *s) { return s->slices * s->runs * s->together * s->run; }

typedef struct stream {
  const contraction *c;
  stream_schedule s;
  variant *variant;
  const ir_op *op; /* the variant's copy */
  weight_words words;
  dim_list batch;
  const expr *first_row, *first_column;
  const expr *rows; /* that there are, in all */
  ir_value_list fetched;
  product_sums sums;
  ir_value *shared_row, *partials; /* made when first needed, unless another workgroup's are put here */
  ir_value **early_loads;          /* of the epilogue */
} stream;

/* For that many rows in all. */
const expr *stream_grid(const contraction *c, const stream_schedule *s, const expr *rows);
/* Starts the first step's loads of the matrix, which need not wait for the rows. */
stream start_stream(const contraction *c, const stream_schedule *s, variant *v, const ir_op *op,
                    const expr *workgroup, const expr *rows);
/* Loads what the epilogue will need, where a thread has one result. Nothing in the kernel may write that
 * before. */
void fetch_for_epilogue(stream *t);
/* Multiplies all the steps, and leaves the slices' sums in shared memory. */
void run_stream(stream *t);
/* Runs the epilogues of streams that have one schedule and the same points, in turn at each point. */
void finish_streams(const stream *streams, int count);

/* Adds a run of each of a thread's columns, times a run of each of its rows, by a matrix instruction. The
 * first list has those columns' registers in turn. */
void multiply_runs(ir_builder *b, product_sums *sums, ir_value *const *columns, ir_value *const *rows);
/* The registers for that of `count` columns, from one chunk for each two. */
ir_value **decode_runs(ir_builder *b, const weight_words *w, ir_value *const *chunks, int count, int run,
                       ir_element element);

/* In few_rows.c. The last two are for workgroups that run `count` streams, and the last gives a kernel's
 * `streams`. */
stream_schedule choose_stream(const contraction *c, int side, int rows, bool shares_row);
bool has_room_for_rows(const contraction *c, int side, int count, int64_t taken_bytes);
int resident_workgroups(const contraction *c, const stream_schedule *s, int count);

/* In word_tiles.c. `side` has the rows, and a thread takes `own` columns. */
bool copies_word_tiles(const contraction *c, int side); /* asynchronously */
const expr *word_tile_grid(const contraction *c, int side, int own);
void generate_word_tiles(const contraction *c, int side, int own, const expr *guard);

#endif
