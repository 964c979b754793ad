/* tw.contract with up to 16 rows, which takes as long as reading the other operand. This file chooses the
 * variants and their schedules, and stream.h has the kernel.
 *
 * Nothing is summed across workgroups, since that would take a second launch or atomics. So a workgroup takes
 * as few columns as are needed to fill the device, and has the threads to keep its compute unit's share of
 * the loads in flight by itself. */
#include "midend/tensor/few_rows.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/stream.h"

enum {
  USUAL_THREADS = 256,
  MOST_THREADS = 512,
  LINE_BYTES = 128,
  SECTOR_BYTES = 32,
  REGISTER_BYTES = 4,
  FETCHED_SHARE = 8, /* a step's loads take this part of the registers, and two steps are held */
  SUMS_SHARE = 4,
  MOST_LOADS = 16, /* in a step */
  MOST_OWN = 8,
  MOST_ROW_BYTES = 32 << 10, /* in shared memory, which leaves room for the next kernel's workgroup */
  SOME_ROWS = 4,
  BLOCK_ROWS = 32 /* of a stream of packed weights that has more than a few */
};

static int at_most(int value, int limit) { return value < limit ? value : limit; }

static int bits_of_words(const contraction *c, int side) {
  return c->operands[1 - side].region == CONTRACT_RHS ? weight_words_of(c->g->op).bits : 0;
}

/* Other layouts take their operands from shared memory only. */
static bool has_narrow_matrix(const contraction *c) {
  return has_quads(c->matrix) && element_bytes(product_element(c->matrix)) == 2;
}

/* A few compute units may go without, which is better than twice the workgroups. */
static int64_t filling_workgroups(const contraction *c) { return c->g->target->compute_units * 7 / 8; }

static int64_t count_workgroups(const contraction *c, const stream_schedule *s) {
  const int64_t columns = large_size(c->sizes[1 - s->side]), each = stream_columns(s);
  const int64_t blocks = s->rows > FEW_ROWS ? (small_size(c->sizes[s->side]) + s->rows - 1) / s->rows : 1;
  return (c->batch->min > 1 ? small_size(c->batch) : c->batch->divisor) * blocks *
         ((columns + each - 1) / each);
}

static bool fills_device(const contraction *c, const stream_schedule *s) {
  return count_workgroups(c, s) >= filling_workgroups(c);
}

/* More columns for each thread share each load of the rows. */
static void choose_own(const contraction *c, stream_schedule *s, int least, int most) {
  const int rows = s->matrix ? (s->rows + MATRIX_TOGETHER - 1) / MATRIX_TOGETHER : s->rows;
  s->own = most;
  while (s->own > least &&
         (!fills_device(c, s) || s->own * rows > (c->g->target->vector_registers + 1) / SUMS_SHARE))
    s->own /= 2;
}

/* The layout of a matrix instruction, which is also that of packed weights. */
static bool arrange_as_fragments(const contraction *c, const operand *matrix, stream_schedule *s) {
  const bool has_words = bits_of_words(c, s->side);
  const bool is_narrow = has_narrow_matrix(c);
  if (!has_words && (!is_narrow || !expr_is_multiple(c->depth, MATRIX_RUN) ||
                     matrix->width < (matrix->is_transposed ? 2 : MATRIX_RUN)))
    return false;
  s->matrix = is_narrow ? c->matrix : NULL;
  s->across = MATRIX_ACROSS;
  s->together = MATRIX_TOGETHER;
  s->run = MATRIX_RUN;
  const int most = has_words                 ? (s->matrix ? MOST_OWN : MOST_OWN / 2)
                   : matrix->is_transposed   ? at_most(matrix->width, MOST_OWN)
                   : s->rows > MATRIX_ACROSS ? MOST_OWN
                                             : MOST_OWN / 2;
  choose_own(c, s, 2, most);
  /* Multiply-adds can take fewer columns, and keep up with a single row. */
  return has_words || s->rows > 1 || matrix->is_transposed ||
         2 * count_workgroups(c, s) >= filling_workgroups(c);
}

/* Neighbouring threads read a line of the cache, or a sector where workgroups are scarce. */
static void arrange_for_multiply_adds(const contraction *c, const operand *matrix, stream_schedule *s) {
  const int subgroup = WORDS_ACROSS * WORDS_ALONG, bytes = matrix->width * matrix->loaded_bytes;
  const int64_t columns = large_size(c->sizes[1 - s->side]);
  s->matrix = NULL;
  if (matrix->is_transposed) {
    s->together = 1;
    s->run = widest_run(c->g->target, ELEMENT_F32);
    while (!expr_is_multiple(c->depth, s->run)) s->run /= 2;
    s->across = 1;
    choose_own(c, s, 1, at_most(matrix->width, MOST_OWN));
    s->across = at_most(LINE_BYTES / (s->own * matrix->loaded_bytes), subgroup);
    while (s->across > 1 &&
           (stream_columns(s) >= 2 * columns ||
            (!fills_device(c, s) && stream_columns(s) * matrix->loaded_bytes > SECTOR_BYTES)))
      s->across /= 2;
    return;
  }
  s->run = matrix->width;
  s->together = at_most(LINE_BYTES / bytes, subgroup);
  while (s->together > 1 && (int64_t)s->together * s->run >= 2 * large_size(c->depth)) s->together /= 2;
  s->across = subgroup / s->together;
  choose_own(c, s, 1, MOST_OWN / 2);
  while (s->across > 1 && !fills_device(c, s) && (int64_t)2 * s->together * s->run <= large_size(c->depth)) {
    s->across /= 2;
    s->together *= 2;
  }
}

static int most_slices(const contraction *c, const stream_schedule *s) {
  const target *machine = c->g->target;
  const int slice = s->across * s->together, sums = s->rows * s->own;
  const bool has_room = sums <= (s->matrix ? FEW_ROWS * 2 : FEW_ROWS);
  int threads = at_most(has_room && !fills_device(c, s) ? MOST_THREADS : USUAL_THREADS, machine->max_threads);
  /* Their sums take no more than half of shared memory, and with no subgroups each thread's go there. */
  const int sharing = s->matrix                         ? s->together
                      : machine->subgroup_size >= slice ? machine->subgroup_size / s->across
                                                        : 1;
  while (threads > slice && threads / sharing * sums * REGISTER_BYTES > machine->shared_bytes / 2)
    threads /= 2;
  return threads / slice;
}

/* The steps and slices that leave the fewest threads past the end of the depth, and of those the largest. */
static void divide_depth(const contraction *c, const operand *matrix, stream_schedule *s) {
  const int bits = bits_of_words(c, s->side), unit = bits ? chunk_runs(bits) : 1;
  const int held_bits = bits ? bits : element_bits(yielded_element(c->g->op, matrix->region));
  const int loads = bits ? 1 : matrix->is_transposed ? s->run : s->own;
  const int registers = (c->g->target->vector_registers + 1) / FETCHED_SHARE;
  /* The rows' runs take registers too, though not for as long. */
  const int row_loads = s->matrix ? (s->rows + MATRIX_ACROSS - 1) / MATRIX_ACROSS : s->rows;
  int most_runs = at_most(registers * WORD_BITS / (s->own * s->run * held_bits), MOST_LOADS * 2 / loads);
  if (s->matrix ? !s->shares_row : bits) most_runs = at_most(most_runs, MOST_LOADS / 2);
  most_runs = at_most(most_runs, MOST_LOADS / row_loads) / unit * unit;
  if (most_runs < unit) most_runs = unit;

  const int slices = most_slices(c, s), least = (WORDS_ACROSS * WORDS_ALONG) / (s->across * s->together);
  const int64_t span = (int64_t)s->together * s->run, runs = (large_size(c->depth) + span - 1) / span;
  stream_schedule tried = *s;
  int64_t lowest = 0;
  for (tried.slices = slices; tried.slices > 0; tried.slices -= least)
    for (tried.runs = most_runs; tried.runs > 0; tried.runs -= unit) {
      const int64_t each = (int64_t)tried.slices * tried.runs,
                    steps = runs > each ? (runs + each - 1) / each : 1;
      /* In loads of one slice: a step waits for memory, and each thread works through its runs. */
      const int64_t cost = steps * (each + (int64_t)slices * most_runs / 2 + tried.runs);
      if (lowest == 0 || cost < lowest) lowest = cost, *s = tried;
    }
}

bool has_room_for_rows(const contraction *c, int side, int count, int64_t taken_bytes) {
  const int64_t room = at_most(c->g->target->shared_bytes / 2, MOST_ROW_BYTES) - taken_bytes;
  const int bytes = count * element_bytes(yielded_element(c->g->op, c->operands[side].region));
  return expr_is_constant(c->depth) && c->depth->constant >= MIN_STREAMED_DEPTH &&
         c->depth->constant <= room / bytes;
}

stream_schedule choose_stream(const contraction *c, int side, int rows, bool shares_row) {
  /* Its runs are as wide as memory allows, whatever type they are multiplied in. */
  const operand *given = &c->operands[1 - side];
  const operand matrix = describe_operand(c->g, given->region, given->outer, GROUP_DEPTH, ELEMENT_I8, true);
  stream_schedule s = {.side = side, .rows = rows, .is_transposed = matrix.is_transposed};
  if (!arrange_as_fragments(c, &matrix, &s)) arrange_for_multiply_adds(c, &matrix, &s);
  s.shares_row = rows == 1 && shares_row;
  divide_depth(c, &matrix, &s);
  return s;
}

/* A second workgroup, of this kernel or of the next, loads while the first adds up its sums. */
int resident_workgroups(const contraction *c, const stream_schedule *s, int count) {
  const bool is_light =
      s->matrix && (bits_of_words(c, s->side) ? s->rows == 1 && count == 1 : s->rows <= MATRIX_ACROSS);
  return is_light && stream_threads(s) <= USUAL_THREADS ? 2 : 1;
}

/* Variants */

static void generate_stream(const contraction *c, const stream_schedule *s, const expr *guard) {
  generator *g = c->g;
  const expr *rows = c->sizes[s->side], *known = s->rows == 1 ? ir_int(g->context, 1) : rows;
  if (s->rows > 1 && s->rows <= FEW_ROWS) known = expr_min_int(rows, s->rows);
  const char *suffix = s->rows == 1 ? "row" : arena_format(g->context->arena, "%d_rows", s->rows);
  variant v = begin_variant(g, suffix, guard, stream_grid(c, s, rows), stream_threads(s));
  if (guard) ir_set_int(ir_parent(v.op), KEY_OPTIONAL, 1);
  ir_set_int(ir_parent(v.op), KEY_STREAMS, resident_workgroups(c, s, 1));
  stream t = start_stream(c, s, &v, v.op, v.workgroup, known);
  fetch_for_epilogue(&t);
  run_stream(&t);
  finish_streams(&t, 1);
}

/* Each serves the sizes that the one before leaves, up to its own rows. Returns whether they serve all. */
static bool generate_streams(const contraction *c, int side, int most) {
  const expr *rows = c->sizes[side];
  const int64_t fewest = rows->min > rows->divisor ? rows->min : rows->divisor;
  const bool has_room = has_room_for_rows(c, side, 1, 0);
  const stream_schedule last =
      choose_stream(c, side, rows->max < most ? (rows->max ? (int)rows->max : 1) : most, has_room);
  const int fewer[] = {1, last.matrix ? MATRIX_ACROSS : SOME_ROWS};
  for (size_t i = 0; i < COUNT_OF(fewer); i++) {
    if (fewer[i] < fewest || fewer[i] >= last.rows) continue;
    const stream_schedule s = choose_stream(c, side, fewer[i], has_room);
    /* Otherwise the variant for eight rows does just the same. */
    if (!s.matrix || s.rows > 1 || s.shares_row)
      generate_stream(c, &s, expr_sub(ir_int(c->g->context, s.rows), rows));
  }
  const bool serves_all = rows->max <= last.rows;
  if (serves_all || last.rows >= fewest)
    generate_stream(c, &last, serves_all ? NULL : expr_sub(ir_int(c->g->context, last.rows), rows));
  return serves_all;
}

/* Packed weights by more rows: the largest tile that fills the device, or else blocks of rows that stream. */
static bool generate_decoding(const contraction *c, int side) {
  if (!bits_of_words(c, side) || !has_narrow_matrix(c)) return false;
  /* The wider tile has no registers left for operands on their way to shared memory. */
  for (int own = copies_word_tiles(c, side) ? MOST_OWN : MOST_OWN / 2; own >= MOST_OWN / 2; own /= 2) {
    const expr *fills = both_hold(expr_add_int(word_tile_grid(c, side, own), -filling_workgroups(c)),
                                  expr_add_int(c->sizes[side], -BLOCK_ROWS - 1));
    if (fills->max < 0) continue;
    generate_word_tiles(c, side, own, fills->min < 0 ? fills : NULL);
    if (fills->min >= 0) return true;
    ir_set_int(c->g->variants.items[c->g->variants.count - 1], KEY_OPTIONAL, 1);
  }
  const stream_schedule s = choose_stream(c, side, BLOCK_ROWS, false);
  generate_stream(c, &s, NULL);
  return true;
}

bool generate_few_rows(const contraction *c) {
  const int rows = c->groups[SIDE_ROWS] == GROUP_ROWS ? SIDE_ROWS : SIDE_COLUMNS;
  const dim_group few = few_rows_group(c->g->op, c->g->target);
  const int side = few == GROUP_ROWS ? rows : 1 - rows;
  return generate_streams(c, side, streamed_rows(c->g->op, few, c->g->target)) || generate_decoding(c, rows);
}
