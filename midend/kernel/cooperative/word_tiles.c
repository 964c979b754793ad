/* tw.contract of many rows by packed weights (weight_words.h), with matrix instructions.
 *
 *   for each step along the depth:
 *     copy a later step's tile of the rows, and its words, to shared memory
 *     load the next step's scales into registers, and its words where nothing is copied asynchronously
 *     each subgroup decodes its own columns, and multiplies all of the tile's rows by them
 *
 * So a weight is decoded once for all those rows, and never lies in memory as a float. The rows are read from
 * their tile in the runs of stream.h, and not as the instruction's own fragments. */
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/stream.h"

#include <string.h>

enum {
  TILE_ROWS = 64,
  STEP_DEPTH = 64,
  SUBGROUPS = 4,
  MOST_STAGES = 4,
  PANEL = MATRIX_TOGETHER * MATRIX_RUN
};

typedef struct word_tile {
  const contraction *c;
  int side, own; /* the side that has the rows, and the columns of a thread */
  variant variant;
  weight_words words;
  const expr *first_row, *first_column; /* of this subgroup */
  shared_tile rows;
  ir_value *staged_words; /* by stage, chunk and thread; or NULL */
  pipeline staging;
} word_tile;

static int tile_columns(int own) { return SUBGROUPS * MATRIX_ACROSS * own; }

const expr *word_tile_grid(const contraction *c, int side, int own) {
  return expr_mul(expr_ceil_div_int(c->sizes[side], TILE_ROWS),
                  expr_ceil_div_int(c->sizes[1 - side], tile_columns(own)));
}

static operand describe_rows(const contraction *c, int side) {
  const operand *given = &c->operands[side];
  return describe_operand(c->g, given->region, given->outer, GROUP_DEPTH, given->element, false);
}

bool copies_word_tiles(const contraction *c, int side) { return describe_rows(c, side).is_copied; }

static int chunks_per_step(const word_tile *t) { return STEP_DEPTH / chunk_depth(t->words.bits); }
static int own_tiles(const word_tile *t) { return t->own / WORD_COLUMNS; }
/* A step's chunks are numbered by depth, and then by tile. */
static int own_chunks(const word_tile *t) { return chunks_per_step(t) * own_tiles(t); }

/* The lines of a panel are read side by side. A spare one puts the next panel in the other banks. */
static void make_tiles(word_tile *t) {
  const operand source = describe_rows(t->c, t->side);
  const int stages = source.is_copied ? MOST_STAGES + 1 - chunks_per_step(t) : 1;
  const int64_t rows[] = {stages, STEP_DEPTH / PANEL, TILE_ROWS + 1, PANEL},
                words[] = {stages, own_chunks(t), t->staging.threads, THREAD_WORDS};
  t->rows = (shared_tile){.source = source,
                          .outer = TILE_ROWS,
                          .depth = STEP_DEPTH,
                          .stages = stages,
                          .panel = PANEL,
                          .buffer = variant_buffer(&t->variant, source.element, rows, COUNT_OF(rows), false),
                          .stage = ir_int(t->c->g->context, 0),
                          .outer_origin = t->first_row};
  if (source.is_copied)
    t->staged_words = variant_buffer(&t->variant, ELEMENT_I32, words, COUNT_OF(words), false);
}

static const expr *tile_of(const word_tile *t, int number) {
  return expr_add_int(expr_div_int(t->first_column, WORD_TILE), number % own_tiles(t));
}
static const expr *chunk_of(const word_tile *t, const expr *step, int number) {
  return expr_add_int(expr_mul_int(step, chunks_per_step(t)), number / own_tiles(t));
}

/* A step past the end still commits its empty group, so that every wait counts alike. */
static void copy_step(word_tile *t, const expr *step) {
  ir_builder *b = &t->variant.builder;
  t->rows.stage = expr_mod_int(step, t->rows.stages);
  begin_if(b, build_less(b, step, t->staging.steps));
  transfer_tile(&t->staging, &t->rows, step);
  for (int i = 0; i < own_chunks(t); i++)
    copy_chunk(
        b, &t->words, tile_of(t, i), chunk_of(t, step, i), t->variant.thread, t->staged_words,
        (const expr *[]){t->rows.stage, ir_int(b->context, i), t->variant.thread, ir_int(b->context, 0)});
  end_region(b);
  build_op(b, OP_ASYNC_COMMIT, NULL, 0);
}

/* After this the step's rows can be read, and `fetched` has its words. */
static void stage_step(word_tile *t, const expr *step, ir_value **fetched) {
  ir_builder *b = &t->variant.builder;
  if (!t->staged_words) {
    transfer_tile(&t->staging, &t->rows, step);
    return;
  }
  ir_set_int(build_op(b, OP_ASYNC_WAIT, NULL, 0), KEY_PENDING, t->rows.stages - 2);
  copy_step(t, expr_add_int(step, t->rows.stages - 1));
  t->rows.stage = expr_mod_int(step, t->rows.stages);
  for (int i = 0; i < own_chunks(t); i++) {
    const expr *at[] = {t->rows.stage, ir_int(b->context, i), t->variant.thread, begin_run(b, THREAD_WORDS)};
    fetched[i * chunk_values(&t->words)] = end_run(b, THREAD_WORDS, build_load(b, t->staged_words, at));
  }
}

static void fetch_words(word_tile *t, const expr *step, ir_value **out_values) {
  ir_builder *b = &t->variant.builder;
  for (int i = 0; i < own_chunks(t); i++, out_values += chunk_values(&t->words)) {
    fetch_chunk(b, &t->words, tile_of(t, i), chunk_of(t, step, i), t->variant.thread, out_values);
    if (t->staged_words) *out_values = build_zero(b, (*out_values)->type);
  }
}

static const expr *own_across(const word_tile *t) {
  return expr_mod_int(expr_div_int(t->variant.thread, MATRIX_TOGETHER), MATRIX_ACROSS);
}
static const expr *own_along(const word_tile *t) { return expr_mod_int(t->variant.thread, MATRIX_TOGETHER); }

static void multiply_step(word_tile *t, product_sums *sums, ir_value *const *fetched) {
  ir_builder *b = &t->variant.builder;
  const int runs = chunk_runs(t->words.bits);
  for (int run = 0; run < STEP_DEPTH / PANEL; run++) {
    ir_value *rows[TILE_ROWS / MATRIX_ACROSS];
    for (int i = 0; i < TILE_ROWS / MATRIX_ACROSS; i++) {
      const expr *start = expr_add_int(expr_mul_int(own_along(t), MATRIX_RUN), (int64_t)run * PANEL);
      const expr *at[MAX_TILE_RANK];
      tile_indices(&t->rows, expr_add_int(own_across(t), (int64_t)i * MATRIX_ACROSS),
                   expr_add(start, begin_run(b, MATRIX_RUN)), at);
      rows[i] = end_run(b, MATRIX_RUN, build_load(b, t->rows.buffer, at));
    }
    ir_value *const *chunks = fetched + run / runs * own_tiles(t) * chunk_values(&t->words);
    multiply_runs(b, sums, decode_runs(b, &t->words, chunks, t->own, run % runs, t->rows.source.element),
                  rows);
  }
}

/* The instruction's rows are the result's columns. */
static void write_results(word_tile *t, const product_sums *sums) {
  const contraction *c = t->c;
  ir_builder *b = &t->variant.builder;
  const int run = matrix_run(c->matrix), rows = sums->vectors;
  product p = {.variant = &t->variant,
               .target = c->g->target,
               .schedule.size = {TILE_ROWS, tile_columns(t->own)},
               .lines = {{.count = rows, .run = 1}, {.count = t->own, .run = WORD_COLUMNS}},
               .sums = start_sums(b, NULL, rows, t->own, 1)};
  for (int side = 0; side < 2; side++)
    p.lines[side].at = ARENA_NEW(b->context->arena, const expr *, (size_t)p.lines[side].count);
  for (int row = 0; row < rows; row++)
    p.lines[SIDE_ROWS].at[row] =
        expr_add_int(expr_mul_int(own_along(t), run), row / run * c->matrix->n + row % run);
  for (int i = 0; i < t->own; i++) {
    p.lines[SIDE_COLUMNS].at[i] = expr_add_int(expr_mul_int(own_across(t), WORD_COLUMNS),
                                               i / WORD_COLUMNS * WORD_TILE + i % WORD_COLUMNS);
    for (int row = 0; row < rows; row++) set_sums(&p.sums, row, i, sums_at(b, sums, i, row));
  }
  const tile_place place = {.groups = {GROUP_ROWS, GROUP_COLUMNS},
                            .origins = {t->first_row, t->first_column}};
  epilogue e = plan_epilogue(c->g, &p, &place, c->g->target->vector_registers / 4);
  emit_epilogue(&e);
}

void generate_word_tiles(const contraction *c, int side, int own, const expr *guard) {
  generator *g = c->g;
  const int threads = SUBGROUPS * g->target->subgroup_size;
  const char *suffix = arena_format(g->context->arena, "words_%dx%d", TILE_ROWS, tile_columns(own));
  word_tile t = {c, side, own,
                 .variant = begin_variant(g, suffix, guard, word_tile_grid(c, side, own), threads)};
  ir_builder *b = &t.variant.builder;
  t.words = weight_words_of(t.variant.op);
  const dim_list counts = {2,
                           {expr_ceil_div_int(c->sizes[side], TILE_ROWS),
                            expr_ceil_div_int(c->sizes[1 - side], tile_columns(own))}};
  const dim_list at = dim_list_delinearize(&counts, t.variant.workgroup);
  const expr *subgroup = expr_div_int(t.variant.thread, g->target->subgroup_size);
  t.first_row = expr_mul_int(at.at[0], TILE_ROWS);
  t.first_column =
      expr_mul_int(expr_add(expr_mul_int(at.at[1], SUBGROUPS), subgroup), (int64_t)MATRIX_ACROSS * own);
  t.staging = (pipeline){.generator = g,
                         .variant = &t.variant,
                         .threads = threads,
                         .steps = expr_ceil_div_int(c->depth, STEP_DEPTH)};

  make_tiles(&t);
  product_sums sums = start_sums(b, c->matrix, own, TILE_ROWS / c->matrix->n * matrix_run(c->matrix), 1);
  const size_t words = (size_t)own_chunks(&t) * (size_t)chunk_values(&t.words),
               count = sums.held.count + words;
  ir_value **carried = ARENA_NEW(g->context->arena, ir_value *, count + words), **next = carried + count;
  sums.held.items = memcpy(carried + words, sums.held.items, sums.held.count * sizeof(ir_value *));
  fetch_words(&t, ir_int(g->context, 0), carried);
  for (int step = 0; step < t.rows.stages - 1; step++) copy_step(&t, ir_int(g->context, step));
  const expr *step = begin_loop(b, ir_int(g->context, 0), t.staging.steps, 1, carried, (int)count);
  fetch_words(&t, expr_add_int(step, 1), next);
  stage_step(&t, step, carried);
  multiply_step(&t, &sums, carried);
  memcpy(carried, next, words * sizeof(ir_value *));
  end_loop(b, carried, (int)count);
  write_results(&t, &sums);
}
