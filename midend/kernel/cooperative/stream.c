#include "midend/kernel/cooperative/stream.h"

#include "midend/kernel/cooperative/coalescing.h"

#include <string.h>

enum { PAIRS = MATRIX_RUN / 2, STORED_RUN = 4, MAX_OWN = 16, MAX_CHAINED_SUMS = 16 };

static arena *pool_of(const stream *t) { return t->variant->builder.context->arena; }
static const operand *matrix_of(const stream *t) { return &t->c->operands[1 - t->s.side]; }
static const expr *columns_of(const stream *t) { return t->c->sizes[1 - t->s.side]; }

/* Places */

static const expr *own_across(const stream *t) {
  return expr_mod_int(expr_div_int(t->variant->thread, t->s.together), t->s.across);
}
static const expr *own_along(const stream *t) { return expr_mod_int(t->variant->thread, t->s.together); }
static const expr *own_slice(const stream *t) {
  return expr_div_int(t->variant->thread, (int64_t)t->s.together * t->s.across);
}

/* How many of a thread's columns are neighbours. */
static int column_run(const stream *t) { return t->words.bits ? WORD_COLUMNS : t->s.own; }

/* Of the workgroup's columns. */
static const expr *own_column(const stream *t, const expr *number) {
  const int run = column_run(t);
  return expr_add(
      expr_mul_int(expr_add(expr_mul_int(expr_div_int(number, run), t->s.across), own_across(t)), run),
      expr_mod_int(number, run));
}

static const expr *first_run(const stream *t, const expr *step) {
  return expr_mul_int(expr_add(expr_mul_int(step, t->s.slices), own_slice(t)), t->s.runs);
}

static const expr *own_depth(const stream *t, const expr *step, int run) {
  const expr *first = expr_mul_int(expr_add_int(first_run(t, step), run), t->s.together);
  return expr_mul_int(expr_add(first, own_along(t)), t->s.run);
}

const expr *stream_grid(const contraction *c, const stream_schedule *s, const expr *rows) {
  return expr_mul(expr_mul(c->batch, expr_ceil_div_int(rows, s->rows)),
                  expr_ceil_div_int(c->sizes[1 - s->side], stream_columns(s)));
}

/* Loads */

static ir_value *emit_element(const stream *t, const operand *source, const expr *outer, const expr *depth) {
  const dim_list *extents = t->c->g->space.groups;
  core_space point = {.groups[GROUP_BATCH] = t->batch};
  point.groups[source->outer] = dim_list_delinearize(&extents[source->outer], outer);
  point.groups[GROUP_DEPTH] = dim_list_delinearize(&extents[GROUP_DEPTH], depth);
  return core_inline_region(&t->variant->builder, t->op->regions[source->region], &point, NULL);
}

/* A vector of `width` elements, along the depth or across it. Past the depth they are zeros. */
static ir_value *fetch(const stream *t, const operand *source, const expr *outer, const expr *run_start,
                       int offset, int width, bool is_across) {
  ir_builder *b = &t->variant->builder;
  const bool is_ragged = !expr_is_multiple(t->c->depth, stream_step(&t->s));
  ir_value *is_within = is_ragged ? build_less(b, run_start, t->c->depth) : NULL;
  const expr *depth =
      expr_add_int(is_ragged ? clamp_run(run_start, t->c->depth, t->s.run) : run_start, offset);
  const expr **running = is_across ? &outer : &depth;
  *running = expr_add(*running, begin_run(b, width));
  ir_value *value = t->s.shares_row && source != matrix_of(t) ? build_load(b, t->shared_row, &depth)
                                                              : emit_element(t, source, outer, depth);
  if (is_within) value = build_select(b, is_within, value, build_zero(b, value->type));
  return end_run(b, width, value);
}

static const expr *matrix_column(const stream *t, int number, int width) {
  const expr *column = expr_add(t->first_column, own_column(t, ir_int(t->c->g->context, number)));
  return expr_is_multiple(columns_of(t), stream_columns(&t->s)) ? column
                                                                : clamp_run(column, columns_of(t), width);
}

static ir_value_list fetch_words(const stream *t, const expr *step) {
  const int runs = chunk_runs(t->words.bits), tiles = t->s.own / WORD_COLUMNS, each = chunk_values(&t->words);
  ir_value_list values = {.count = (size_t)(t->s.runs / runs * tiles * each)};
  ir_value **next = values.items = ARENA_NEW(pool_of(t), ir_value *, values.count);
  for (int chunk = 0; chunk < t->s.runs / runs; chunk++)
    for (int tile = 0; tile < tiles; tile++, next += each)
      fetch_chunk(&t->variant->builder, &t->words,
                  expr_add_int(expr_div_int(t->first_column, WORD_TILE), tile),
                  expr_add_int(expr_div_int(first_run(t, step), runs), chunk), t->variant->thread, next);
  return values;
}

/* For each run, a vector of each column, or of each depth where the matrix is transposed. */
static ir_value_list fetch_matrix(const stream *t, const expr *step) {
  if (t->words.bits) return fetch_words(t, step);
  const operand *matrix = matrix_of(t);
  ir_value_list values = {0};
  for (int run = 0; run < t->s.runs; run++)
    for (int i = 0; i < (t->s.is_transposed ? t->s.run : t->s.own); i++) {
      const expr *depth = own_depth(t, step, run);
      VEC_PUSH(pool_of(t), &values,
               t->s.is_transposed ? fetch(t, matrix, matrix_column(t, 0, t->s.own), depth, i, t->s.own, true)
                                  : fetch(t, matrix, matrix_column(t, i, 1), depth, 0, t->s.run, false));
    }
  return values;
}

/* Rows past the last repeat it, which costs no more sectors. */
static ir_value *fetch_row(const stream *t, const expr *row, const expr *depth) {
  return fetch(t, &t->c->operands[t->s.side], clamp_run(expr_add(t->first_row, row), t->rows, 1), depth, 0,
               t->s.run, false);
}

/* The steps then wait for nothing but the matrix. All of a thread's loads go before its stores. */
static void share_row(stream *t) {
  ir_builder *b = &t->variant->builder;
  const operand *source = &t->c->operands[t->s.side];
  const ir_element element = yielded_element(t->op, source->region);
  int width = widest_run(t->c->g->target, element);
  while (!expr_is_multiple(t->c->depth, width)) width /= 2;
  const int64_t depth = t->c->depth->constant, step = (int64_t)stream_threads(&t->s) * width;
  const expr *own = expr_mul_int(t->variant->thread, width);
  ir_value_list runs = {0};
  for (int64_t first = 0; first < depth; first += step) {
    const expr *start = clamp_run(expr_add_int(own, first), t->c->depth, width);
    ir_value *value = emit_element(t, source, t->first_row, expr_add(start, begin_run(b, width)));
    VEC_PUSH(pool_of(t), &runs, end_run(b, width, value));
  }
  if (!t->shared_row) t->shared_row = variant_buffer(t->variant, element, &depth, 1, false);
  for (size_t i = 0; i < runs.count; i++) {
    const expr *start = expr_add_int(own, (int64_t)i * step);
    begin_if(b, build_less(b, start, t->c->depth));
    const expr *lane = begin_run(b, width), *at = expr_add(start, lane);
    build_store(b, build_extract_lane(b, runs.items[i], lane), t->shared_row, &at);
    end_run(b, width, NULL);
    end_region(b);
  }
}

/* Matrix instructions */

typedef struct run_operands {
  ir_value *const *columns, *const *rows;
  int first, count; /* of the pairs in a run that one instruction takes */
} run_operands;

static operand_registers column_registers(ir_builder *b, int first, int count, const void *state) {
  (void)b;
  const run_operands *o = state;
  operand_registers registers = {0};
  for (int i = 0; i < 2 * o->count; i++)
    registers.at[i] = o->columns[(first / count * 2 + i % 2) * PAIRS + o->first + i / 2];
  return registers;
}

static ir_value *pair_of(ir_builder *b, ir_value *vector, int64_t pair) {
  return build_shuffle(b, vector, vector, (int64_t[]){2 * pair, 2 * pair + 1}, 2);
}

static operand_registers row_registers(ir_builder *b, int first, int count, const void *state) {
  const run_operands *o = state;
  operand_registers registers = {0};
  for (int i = 0; i < o->count; i++) registers.at[i] = pair_of(b, o->rows[first / count], o->first + i);
  return registers;
}

void multiply_runs(ir_builder *b, product_sums *sums, ir_value *const *columns, ir_value *const *rows) {
  run_operands o = {columns, rows, 0, fragment_registers(sums->product, SIDE_COLUMNS)};
  for (; o.first < PAIRS; o.first += o.count)
    add_step(b, sums, &(step_operands){column_registers, row_registers, &o});
}

static word_run word_run_of(const weight_words *w, ir_value *const *chunks, int column, int run) {
  return (word_run){chunks + column / WORD_COLUMNS * chunk_values(w), column % WORD_COLUMNS, run};
}

ir_value **decode_runs(ir_builder *b, const weight_words *w, ir_value *const *chunks, int count, int run,
                       ir_element element) {
  ir_value **registers = ARENA_NEW(b->context->arena, ir_value *, (size_t)count * PAIRS);
  for (int i = 0; i < count * PAIRS; i++)
    registers[i] = decode_pair(b, w, word_run_of(w, chunks, i / PAIRS, run), i % PAIRS * 2, element);
  return registers;
}

/* What was fetched for that run, or for the chunk that holds it. */
static ir_value *const *fetched_at(const stream *t, int run) {
  if (t->words.bits) run -= run % chunk_runs(t->words.bits);
  return t->fetched.items + (size_t)run * t->fetched.count / (size_t)t->s.runs;
}

static ir_value **matrix_registers(const stream *t, int run) {
  ir_builder *b = &t->variant->builder;
  ir_value *const *fetched = fetched_at(t, run);
  if (t->words.bits)
    return decode_runs(b, &t->words, fetched, t->s.own, run % chunk_runs(t->words.bits),
                       product_element(t->s.matrix));
  ir_value **registers = ARENA_NEW(pool_of(t), ir_value *, (size_t)t->s.own * PAIRS);
  for (int column = 0; column < t->s.own; column++)
    for (int pair = 0; pair < PAIRS; pair++)
      registers[column * PAIRS + pair] = t->s.is_transposed
                                             ? build_shuffle(b, fetched[2 * pair], fetched[2 * pair + 1],
                                                             (int64_t[]){column, t->s.own + column}, 2)
                                             : pair_of(b, fetched[column], pair);
  return registers;
}

static void multiply_by_matrix(stream *t, const expr *step) {
  const int blocks = t->sums.vectors / matrix_run(t->s.matrix);
  ir_value **rows = ARENA_NEW(pool_of(t), ir_value *, (size_t)(t->s.runs * blocks));
  for (int i = 0; i < t->s.runs * blocks; i++) {
    const expr *row = expr_add_int(own_across(t), (int64_t)(i % blocks) * MATRIX_ACROSS);
    rows[i] = fetch_row(t, expr_min_int(row, t->s.rows - 1), own_depth(t, step, i / blocks));
  }
  for (int run = 0; run < t->s.runs; run++)
    multiply_runs(&t->variant->builder, &t->sums, matrix_registers(t, run), rows + run * blocks);
}

/* Multiply-adds */

static ir_value *widened_lane(const stream *t, ir_value *vector, int lane) {
  ir_builder *b = &t->variant->builder;
  const ir_element sum = core_sum_element(t->op);
  ir_value *x = build_extract_lane(b, vector, ir_int(b->context, lane));
  if (element_is_float(sum)) return build_float_cast(b, x, sum);
  return x->type->element == sum ? x : build_cast(b, OP_EXTSI, x, sum);
}

static ir_value *add(ir_builder *b, ir_value *x, ir_value *y) {
  return build_binary(b, element_is_float(x->type->element) ? OP_ADDF : OP_ADDI, x, y);
}

/* `sum` may be NULL. */
static ir_value *multiply_add(ir_builder *b, ir_value *x, ir_value *y, ir_value *sum) {
  const bool is_float = element_is_float(x->type->element);
  if (sum && is_float) return build_fma(b, x, y, sum);
  ir_value *term = build_binary(b, is_float ? OP_MULF : OP_MULI, x, y);
  return sum ? add(b, sum, term) : term;
}

static ir_value *matrix_element(const stream *t, int run, int column, int depth) {
  ir_value *const *fetched = fetched_at(t, run);
  if (t->words.bits)
    return decode_weight(&t->variant->builder, &t->words,
                         word_run_of(&t->words, fetched, column, run % chunk_runs(t->words.bits)), depth);
  return t->s.is_transposed ? widened_lane(t, fetched[depth], column)
                            : widened_lane(t, fetched[column], depth);
}

/* A run's scale is applied once, to its sum. */
static void multiply_run(const stream *t, const expr *step, int run, ir_value **sums) {
  ir_builder *b = &t->variant->builder;
  ir_value **elements = ARENA_NEW(pool_of(t), ir_value *, (size_t)(t->s.own * t->s.run)),
           *scales[MAX_OWN] = {0};
  for (int i = 0; i < t->s.own * t->s.run; i++)
    elements[i] = matrix_element(t, run, i / t->s.run, i % t->s.run);
  for (int i = 0; t->words.bits && i < t->s.own; i++)
    scales[i] = scale_of_run(b, &t->words,
                             word_run_of(&t->words, fetched_at(t, run), i, run % chunk_runs(t->words.bits)));
  for (int row = 0; row < t->s.rows; row++) {
    ir_value *factors = fetch_row(t, ir_int(b->context, row), own_depth(t, step, run));
    for (int i = 0; i < t->s.own; i++) {
      ir_value **sum = &sums[i * t->s.rows + row], *part = scales[i] ? NULL : *sum;
      for (int k = 0; k < t->s.run; k++)
        part = multiply_add(b, widened_lane(t, factors, k), elements[i * t->s.run + k], part);
      *sum = scales[i] ? multiply_add(b, part, scales[i], *sum) : part;
    }
  }
}

/* Where registers allow, each step is summed by itself first, so that a deep sum is no long chain. */
static void multiply_step(stream *t, const expr *step) {
  if (t->s.matrix) {
    multiply_by_matrix(t, step);
    return;
  }
  ir_value *parts[MAX_CHAINED_SUMS] = {0}, **sums = t->sums.held.items;
  const bool has_parts = t->sums.held.count <= MAX_CHAINED_SUMS;
  for (int run = 0; run < t->s.runs; run++) multiply_run(t, step, run, has_parts ? parts : sums);
  for (size_t i = 0; has_parts && i < t->sums.held.count; i++)
    sums[i] = add(&t->variant->builder, sums[i], parts[i]);
}

/* Adding the threads' sums */

/* This thread's sums, row by row, are those from `first` on of what it held at first. */
typedef struct partial_sums {
  ir_value **values;
  int count;
  const expr *first;
} partial_sums;

/* Each of two threads takes the total of half their sums, so that there are as few shuffles as sums. */
static void trade_halves(const stream *t, partial_sums *p, int distance) {
  ir_builder *b = &t->variant->builder;
  const expr *bit = expr_mod_int(expr_div_int(t->variant->thread, distance), 2);
  ir_value *is_low = build_less(b, bit, ir_int(b->context, 1));
  const int half = p->count % 2 ? 0 : p->count / 2;
  p->count -= half;
  p->first = expr_add(p->first, expr_mul_int(bit, half));
  for (int i = 0; i < p->count; i++) {
    ir_value *low = p->values[i], *high = p->values[i + half];
    ir_value *other = build_unary(b, OP_SHUFFLE_XOR, half ? build_select(b, is_low, high, low) : low);
    ir_set_int(other->op, KEY_MASK, distance);
    p->values[i] = add(b, half ? build_select(b, is_low, low, high) : low, other);
  }
}

/* Adds within subgroups. Returns which of the parts that remain this thread's sums belong to. */
static const expr *shuffle_sums(const stream *t, partial_sums *p) {
  if (t->s.matrix) return own_slice(t);
  const int threads = stream_threads(&t->s), slice = t->s.together * t->s.across;
  int along = 1, slices = 1;
  for (int distance = 1; 2 * distance <= t->c->g->target->subgroup_size && threads % (2 * distance) == 0;
       distance *= 2) {
    if (distance >= t->s.together && distance < slice) continue;
    trade_halves(t, p, distance);
    *(distance < slice ? &along : &slices) *= 2;
  }
  return expr_add(expr_mul_int(expr_div_int(own_slice(t), slices), t->s.together / along),
                  expr_div_int(own_along(t), along));
}

static const expr *own_row(const stream *t, const expr *number) {
  if (!t->s.matrix) return number;
  const int run = matrix_run(t->s.matrix);
  return expr_add(
      expr_mul_int(expr_add(expr_mul_int(expr_div_int(number, run), t->s.together), own_along(t)), run),
      expr_mod_int(number, run));
}

static void share_sums(stream *t) {
  ir_builder *b = &t->variant->builder;
  const int own = t->s.own, rows = t->sums.vectors;
  partial_sums p = {ARENA_NEW(pool_of(t), ir_value *, t->sums.held.count), own * rows, ir_int(b->context, 0)};
  for (int i = 0; i < p.count; i++) p.values[i] = sums_at(b, &t->sums, i % own, i / own);
  const expr *part = shuffle_sums(t, &p);
  const int64_t dims[] = {part->max + 1, t->s.rows, stream_columns(&t->s)};
  if (!t->partials) t->partials = variant_buffer(t->variant, core_sum_element(t->op), dims, 3, false);
  int width = column_run(t) < STORED_RUN ? column_run(t) : STORED_RUN;
  while (p.count % width) width /= 2;
  for (int i = 0; i < p.count; i += width) {
    const expr *number = expr_add_int(p.first, i), *row = own_row(t, expr_div_int(number, own));
    if (row->min >= t->s.rows) continue;
    ir_value *run = gather_vector(b, p.values + i, width, 1);
    begin_if(b, build_less(b, row, ir_int(b->context, t->s.rows)));
    const expr *lane = begin_run(b, width);
    build_store(b, build_extract_lane(b, run, lane), t->partials,
                (const expr *[]){part, row, expr_add(own_column(t, expr_mod_int(number, own)), lane)});
    end_run(b, width, NULL);
    end_region(b);
  }
}

/* The whole */

stream start_stream(const contraction *c, const stream_schedule *s, variant *v, const ir_op *op,
                    const expr *workgroup, const expr *rows) {
  ir_builder *b = &v->builder;
  stream t = {.c = c, .s = *s, .variant = v, .op = op, .rows = rows};

  if (matrix_of(&t)->region == CONTRACT_RHS) t.words = weight_words_of(op);
  /* Blocks of rows that read the same columns run together. */
  const expr *blocks = rows->max <= s->rows ? ir_int(b->context, 1) : expr_ceil_div_int(rows, s->rows);
  const dim_list counts = {3, {c->batch, expr_ceil_div_int(columns_of(&t), stream_columns(s)), blocks}};
  const dim_list at = dim_list_delinearize(&counts, workgroup);
  t.batch = dim_list_delinearize(&c->g->space.groups[GROUP_BATCH], at.at[0]);
  t.first_column = expr_mul_int(at.at[1], stream_columns(s));
  t.first_row = expr_mul_int(at.at[2], s->rows);
  const int held = s->matrix ? (s->rows + s->matrix->n - 1) / s->matrix->n * matrix_run(s->matrix) : s->rows;
  t.sums = start_sums(b, s->matrix, s->own, held, 1);
  if (!element_is_float(core_sum_element(op)))
    VEC_FOR_EACH (sum, &t.sums.held) *sum = build_zero(b, region_sum(core_epilogue(op))->type);
  if (c->depth->min > 0) t.fetched = fetch_matrix(&t, ir_int(b->context, 0));
  return t;
}

/* The last step is left out of the loop, since it has nothing to fetch. */
static void multiply_steps(stream *t) {
  ir_builder *b = &t->variant->builder;
  const expr *last = expr_add_int(expr_ceil_div_int(t->c->depth, stream_step(&t->s)), -1);
  const size_t sums = t->sums.held.count, count = sums + t->fetched.count;
  if (last->max > 0) {
    ir_value **carried = ARENA_NEW(pool_of(t), ir_value *, count);
    memcpy(carried, t->sums.held.items, sums * sizeof(ir_value *));
    for (size_t i = 0; i < t->fetched.count; i++) carried[sums + i] = t->fetched.items[i];
    t->sums.held.items = carried;
    t->fetched.items = carried + sums;
    const expr *step = begin_loop(b, ir_int(b->context, 0), last, 1, carried, (int)count);
    const ir_value_list next = fetch_matrix(t, expr_add_int(step, 1));
    multiply_step(t, step);
    for (size_t i = 0; i < next.count; i++) carried[sums + i] = next.items[i];
    end_loop(b, carried, (int)count);
  }
  multiply_step(t, last);
}

void run_stream(stream *t) {
  ir_builder *b = &t->variant->builder;
  if (t->s.shares_row) share_row(t);
  if (t->c->depth->min > 0) {
    multiply_steps(t);
  } else if (t->c->depth->max > 0) {
    const size_t count = t->sums.held.count;
    ir_value **zeros = arena_copy(pool_of(t), t->sums.held.items, count * sizeof(ir_value *));
    begin_if(b, build_less(b, ir_int(b->context, 0), t->c->depth));
    t->fetched = fetch_matrix(t, ir_int(b->context, 0));
    multiply_steps(t);
    begin_else(b, t->sums.held.items, (int)count);
    end_loop(b, zeros, (int)count);
    t->sums.held.items = zeros;
  }
  share_sums(t);
}

static ir_value *add_parts(const stream *t, int first, int count, const expr *row, const expr *column) {
  ir_builder *b = &t->variant->builder;
  if (count == 1) return build_load(b, t->partials, (const expr *[]){ir_int(b->context, first), row, column});
  ir_value *low = add_parts(t, first, count / 2, row, column);
  return add(b, low, add_parts(t, first + count / 2, count - count / 2, row, column));
}

static ir_mapping bind_result(const stream *t, const expr *const *within) {
  const expr *row = expr_add(t->first_row, within[0]), *column = expr_add(t->first_column, within[1]);
  const dim_list *extents = t->c->g->space.groups;
  const dim_group groups[] = {t->c->groups[t->s.side], t->c->groups[1 - t->s.side]};
  core_space point = {.groups[GROUP_BATCH] = t->batch};
  point.groups[groups[0]] = dim_list_delinearize(&extents[groups[0]], row);
  point.groups[groups[1]] = dim_list_delinearize(&extents[groups[1]], column);
  return core_bind_point(&t->variant->builder, core_epilogue(t->op), &point);
}

/* Gives the row and the column of the workgroup's that this thread writes in that turn, and opens an `if` for
 * where they exist. */
static void begin_result(const stream *t, const expr *turn, const expr **out_within) {
  ir_builder *b = &t->variant->builder;
  const int columns = stream_columns(&t->s);
  const expr *result = expr_add(t->variant->thread, turn);
  out_within[0] = expr_div_int(result, columns);
  out_within[1] = expr_mod_int(result, columns);
  const expr *row = expr_add(t->first_row, out_within[0]), *column = expr_add(t->first_column, out_within[1]);
  ir_value *exists = build_less(b, result, ir_int(b->context, (int64_t)t->s.rows * columns));
  exists = build_and(b, exists, build_less(b, row, t->rows));
  begin_if(b, build_and(b, exists, build_less(b, column, columns_of(t))));
}

static bool takes_turns(const stream *t) { return t->s.rows * stream_columns(&t->s) > stream_threads(&t->s); }

static bool can_load_early(const ir_op *op) { return op->opcode == OP_LOAD && !access_is_lookup(op); }

void fetch_for_epilogue(stream *t) {
  ir_builder *b = &t->variant->builder;
  const ir_block *region = core_epilogue(t->op);
  if (takes_turns(t)) return;
  const expr *within[2];
  begin_result(t, ir_int(b->context, 0), within);
  ir_mapping mapping = bind_result(t, within);
  ir_value_list loaded = {0};
  IR_FOR_EACH_OP (op, region)
    if (can_load_early(op))
      VEC_PUSH(pool_of(t), &loaded, ir_clone_slice(b, op->results[0], region, &mapping));
  begin_else(b, loaded.items, (int)loaded.count);
  VEC_FOR_EACH (value, &loaded) *value = build_zero(b, (*value)->type);
  end_loop(b, loaded.items, (int)loaded.count);
  t->early_loads = loaded.items;
}

void finish_streams(const stream *streams, int count) {
  ir_builder *b = &streams->variant->builder;
  const expr *turn = ir_int(b->context, 0), *within[2];
  const stream_schedule *s = &streams->s;
  if (takes_turns(streams))
    turn = begin_for(b, turn, ir_int(b->context, (int64_t)s->rows * stream_columns(s)), stream_threads(s));
  begin_result(streams, turn, within);
  for (const stream *t = streams; t < streams + count; t++) {
    const ir_block *region = core_epilogue(t->op);
    const int parts = (int)t->partials->type->dims[0]->constant;
    ir_mapping mapping = bind_result(t, within);
    map_put(&mapping, region_sum(region), add_parts(t, 0, parts, within[0], within[1]));
    ir_value *const *loaded = t->early_loads;
    IR_FOR_EACH_OP (op, region)
      if (loaded && can_load_early(op)) map_put(&mapping, op->results[0], *loaded++);
    emit_rest(b, region, &mapping);
  }
  end_region(b);
  if (takes_turns(streams)) end_region(b);
}
