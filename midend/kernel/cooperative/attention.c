/* tw.attention for workgroups of many threads, with an online softmax: the scores never reach global memory.
 * A workgroup takes a tile of rows, and walks over the keys that those see:
 *
 *   scores  = score(query * keys of this step)
 *   highest = the maximum of each row so far; what has been summed is rescaled when it rises
 *   weights = exp(scores - highest)
 *   total  += the weights of each row
 *   result += weights * values of this step
 *
 * and hands result / total to the epilogue. Both products give a thread the same rows. Where the target has a
 * matrix_group, a producer does the staging (crew/attention.c) for shapes that suit it. */
#include "midend/kernel/cooperative/attention.h"

#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/epilogue.h"
#include "midend/tensor/attention_facts.h"

enum { MAX_HEAD_SIZE = 256, USUAL_THREADS = 128, MOST_MEMBERS = 128, SHORT_STEP_BYTES = 16 * 1024 };

/* Tiles of scores, largest first. */
static const product_schedule matrix_tiles[] = {
    {{128, 64}, {4, 1}}, {{64, 64}, {4, 1}}, {{64, 32}, {4, 1}}, {{64, 16}, {4, 1}}, {{16, 16}, {1, 1}}};
static const product_schedule scalar_tiles[] = {
    {{64, 32}, {16, 8}}, {{32, 32}, {16, 8}}, {{32, 16}, {16, 8}}, {{16, 16}, {16, 8}}, {{8, 8}, {8, 8}}};
/* For the few rows of a step of generation. Memory is the limit there, and a compute unit holds several such
 * workgroups, each with a step's keys and values on their way. */
enum { SHORT_TILE_COUNT = 3 };
static const product_schedule short_matrix_tiles[SHORT_TILE_COUNT] = {
    {{16, 64}, {1, 1}}, {{16, 32}, {1, 1}}, {{16, 16}, {1, 1}}};
static const product_schedule short_scalar_tiles[SHORT_TILE_COUNT] = {
    {{8, 32}, {8, 8}}, {{8, 16}, {8, 8}}, {{8, 8}, {8, 8}}};

int padded_head_size(const generator *g, dim_group group, int unit) {
  const expr *extent = core_group_size(g->op, group);
  if (!expr_is_constant(extent) || extent->constant > MAX_HEAD_SIZE)
    ir_fail(g->op, TW_UNSUPPORTED, "attention needs a fixed head size of at most %d, not %s", MAX_HEAD_SIZE,
            expr_describe(extent));
  return extent->constant ? ((int)extent->constant + unit - 1) / unit * unit : unit;
}

static attention describe_attention(generator *g, const product_row *matrix) {
  const int unit = !matrix ? 8 : matrix->k > 16 || matrix->n > 16 ? 32 : 16;
  return (attention){.g = g,
                     .matrix = matrix,
                     .query = describe_factor(g, matrix, ATTENTION_QUERY, GROUP_ROWS, GROUP_DEPTH, false),
                     .key = describe_factor(g, matrix, ATTENTION_KEY, GROUP_KEYS, GROUP_DEPTH,
                                            !matrix || !fragment_order(matrix).run),
                     .value = describe_factor(g, matrix, ATTENTION_VALUE, GROUP_COLUMNS, GROUP_KEYS, true),
                     .weights = {.element = product_element(matrix)},
                     .weight_step = ir_get_attr(g->op, KEY_WEIGHT_STEP),
                     .is_partial = ir_get_attr(g->op, KEY_PARTIAL),
                     .batch = core_group_size(g->op, GROUP_BATCH),
                     .rows = core_group_size(g->op, GROUP_ROWS),
                     .keys = core_group_size(g->op, GROUP_KEYS),
                     .depth = padded_head_size(g, GROUP_DEPTH, unit),
                     .columns = padded_head_size(g, GROUP_COLUMNS, unit)};
}

/* The buffer's type, if the scores have a mask with a line for each row. Otherwise NULL. */
static const ir_type *row_mask_of(const attention *a) {
  const ir_block *score = a->g->op->regions[ATTENTION_SCORE];
  const ir_op *load = main_access(score, OP_LOAD);
  return access_step(load, innermost_index(score, GROUP_ROWS)) == STEP_INVARIANT ? NULL
                                                                                 : access_target(load)->type;
}

/* Those of the scores and the result, and those that a row mask is loaded into. */
int attention_registers(const attention *a, product_schedule tile) {
  int keys = tile.size[SIDE_COLUMNS], per_row = keys + a->columns + (row_mask_of(a) ? keys / 2 : 0);
  return tile.size[SIDE_ROWS] * per_row / product_threads(a->matrix, tile);
}

/* A row mask whose length varies is read one element at a time. Bytes take the most, since they become
 * predicates. */
int ragged_mask_registers(const attention *a, int keys) {
  const ir_type *mask = expr_is_constant(a->keys) ? NULL : row_mask_of(a);
  return !mask ? 0 : element_bytes(mask->element) == 1 ? keys / 2 : keys / 4;
}

/* Whole operands need no address for each thread, which leaves registers to hold the next step's keys. */
static bool has_spare_registers(const attention *a) {
  return a->matrix && a->matrix->loading == LOADING_WHOLE_QUADS;
}

static bool fits_target(const attention *a, product_schedule tile) {
  const target *machine = a->g->target;
  int rows = tile.size[SIDE_ROWS], keys = tile.size[SIDE_COLUMNS], threads = product_threads(a->matrix, tile);
  int64_t bytes = tile_bytes(&a->query, rows, a->depth, 1) +
                  tile_bytes(&a->key, keys, a->depth, ATTENTION_STAGES) +
                  tile_bytes(&a->value, a->columns, keys, ATTENTION_STAGES);
  if (!takes_sums_as_fragments(a->matrix)) bytes += tile_bytes(&a->weights, rows, keys, 1);
  bytes += 2 * revealing_bytes(a->matrix, tile);
  const team_schedule holders = row_holders_of(a, tile);
  if (machine->subgroup_size < holders.size * holders.stride) /* the partial maxima and totals of each row */
    bytes += (int64_t)2 * rows * holders.size * element_bytes(ELEMENT_F32);
  const int staged[] = {tile_registers(&a->key, keys, a->depth, threads),
                        tile_registers(&a->value, a->columns, keys, threads)};
  int registers = attention_registers(a, tile) + staged[0] + staged[1],
      room = has_spare_registers(a) ? machine->vector_registers * 2 / 3 : machine->vector_registers * 3 / 5;
  if (a->matrix && !has_quads(a->matrix)) { /* the keys are stored before the values are loaded */
    registers -= staged[staged[1] < staged[0]];
    /* A mask is no reason to give up the last tile, and with it the instruction. */
    if (keys == product_depth(a->matrix) && row_mask_of(a)) registers -= rows * keys / 2 / threads;
    room = product_registers(machine, a->matrix) * 3 / 4;
  }
  return threads <= machine->max_threads && bytes <= machine->shared_bytes && registers <= room &&
         holds_whole_instructions(a->matrix, tile) && keys % product_depth(a->matrix) == 0;
}

team_schedule row_holders_of(const attention *a, product_schedule tile) {
  const int threads = product_threads(a->matrix, tile);
  return a->matrix ? (team_schedule){threads, matrix_holders(a->matrix), holder_stride(a->matrix)}
                   : (team_schedule){threads, tile.parts[SIDE_COLUMNS], 1};
}

const expr *attention_grid(const attention *a, product_schedule tile) {
  return expr_mul(a->batch, expr_ceil_div_int(a->rows, tile.size[SIDE_ROWS]));
}

static void store_weights(const softmax *s, const shared_tile *weights) {
  ir_builder *b = &s->v->builder;
  const held_lines *rows = &s->scores.lines[SIDE_ROWS], *keys = &s->scores.lines[SIDE_COLUMNS];
  for (int i = 0; i < rows->count; i++)
    for (int j = 0; j < keys->count; j += keys->run) {
      ir_value *run = build_float_cast(b, neighbouring_sums(b, &s->scores.sums, i, j, keys->run),
                                       weights->source.element);
      const expr *lane = begin_run(b, keys->run), *at[3];
      tile_indices(weights, rows->at[i], expr_add(keys->at[j], lane), at);
      build_store(b, build_extract_lane(b, run, lane), weights->buffer, at);
      end_run(b, keys->run, NULL);
    }
}

/* Most matrix instructions take the weights from the registers that hold them. The others, and multiply-adds,
 * need other threads' too. Sums that are hidden cannot be rescaled, so each step has its own. */
static void add_weighted_values(softmax *s, const shared_tile *weights, const shared_tile *values) {
  const product_row *matrix = s->a->matrix;
  if (takes_sums_as_fragments(matrix)) {
    for (int key = 0; key < values->depth; key += matrix->k)
      multiply_by_tile(&s->result, sums_as_fragments(&s->scores, key), values, key);
    return;
  }
  store_weights(s, weights);
  (hides_sums(matrix) ? add_to_revealed_sums : multiply_tiles)(&s->result, weights, values);
}

/* Whether its fragments can stay in registers from step to step. */
static bool has_room_for_query(const softmax *s) {
  const attention *a = s->a;
  int registers = attention_registers(a, s->scores.schedule) +
                  fragment_count(&s->scores, SIDE_ROWS) * a->depth / a->matrix->k;
  registers += 2 * ragged_mask_registers(a, s->step_keys); /* its indices may have 64 bits here */
  return registers <= product_registers(a->g->target, a->matrix) * 2 / 3;
}

static void walk_keys(softmax *s, pipeline *p, const shared_tile *weights) {
  const attention *a = s->a;
  const shared_tile *query = p->fixed, *key = p->tiles[0];
  int count = start_softmax(s, 0);
  start_pipeline(p);
  ir_value **held_query[MAX_HEAD_SIZE];
  bool holds_query = a->matrix && has_room_for_query(s);
  for (int k = 0; holds_query && k < a->depth; k += a->matrix->k)
    held_query[k] = load_fragments(&s->scores, SIDE_ROWS, query, k);

  const expr *step = begin_steps(p, s->result.sums.held.items, count);
  for (int k = 0; holds_query && k < a->depth; k += a->matrix->k)
    multiply_by_tile(&s->scores, held_query[k], key, k);
  if (!holds_query) multiply_tiles(&s->scores, query, key);
  reveal_sums(&s->scores);
  emit_scores(s, step);
  scores_to_weights(s);
  rescale_result(s);
  add_weighted_values(s, weights, p->tiles[1]);
  end_steps(p, s->result.sums.held.items, count);
}

static void generate_tiled(const attention *a, product_schedule tile, const expr *guard) {
  generator *g = a->g;
  int rows = tile.size[SIDE_ROWS], keys = tile.size[SIDE_COLUMNS], threads = product_threads(a->matrix, tile);
  variant v = begin_variant(g, arena_format(g->context->arena, "%dx%d", rows, keys), guard,
                            attention_grid(a, tile), threads);
  /* The tallest tile has no registers for 64-bit indices, and another follows it. */
  if (guard && rows == matrix_tiles[0].size[SIDE_ROWS])
    ir_set_int(ir_enclosing(v.op, OP_KERNEL), KEY_OPTIONAL, 1);
  softmax s;
  place_softmax(&s, a, &v, tile, v.workgroup);

  shared_tile query = make_tile(&v, &a->query, rows, a->depth, 1);
  shared_tile key = make_column_tile(&v, a->matrix, &a->key, keys, a->depth, ATTENTION_STAGES);
  shared_tile value = make_column_tile(&v, a->matrix, &a->value, a->columns, keys, ATTENTION_STAGES),
              weights = {0};
  if (takes_sums_as_fragments(a->matrix))
    key.order = fragment_order(a->matrix);
  else
    weights = make_tile(&v, &a->weights, rows, keys, 1);
  place_attention_tiles(&s, &query, &key, &value);

  int key_run = takes_sums_as_fragments(a->matrix) ? 1 : widest_run(g->target, a->weights.element);
  s.scores = make_product(&v, g->target, a->matrix, tile, &query, &key, key_run);
  tile.size[SIDE_COLUMNS] = a->columns;
  s.result = make_product(&v, g->target, a->matrix, tile, &weights, &value, epilogue_width(g, GROUP_COLUMNS));
  pipeline p = {.generator = g,
                .variant = &v,
                .threads = threads,
                .stages = ATTENTION_STAGES,
                .steps = s.steps,
                .fixed = &query,
                .tiles = {&key, &value},
                /* With a shorter tile, those registers would cost a compute unit one of its workgroups. */
                .fetches_ahead = has_spare_registers(a) && rows == matrix_tiles[0].size[SIDE_ROWS]};
  walk_keys(&s, &p, &weights);
  write_attention(&s);
}

/* Returns whether it takes every size. */
static bool generate_short(const attention *a) {
  const product_schedule *tile = a->matrix ? short_matrix_tiles : short_scalar_tiles,
                         *last = tile + SHORT_TILE_COUNT - 1;
  const int key_bytes = (a->depth + a->columns) * element_bytes(a->key.element);
  while (tile < last && (tile->size[SIDE_COLUMNS] * key_bytes > SHORT_STEP_BYTES || !fits_target(a, *tile)))
    tile++;
  const expr *guard = expr_sub(ir_int(a->g->context, tile->size[SIDE_ROWS]), a->rows);
  if (guard->max >= 0) generate_tiled(a, *tile, guard->min >= 0 ? NULL : guard);
  return guard->min >= 0;
}

static void generate_rounded(const attention *a) {
  product_schedule tile = matrix_tiles[1];
  if (!has_quads(a->matrix) || a->is_partial || a->keys->max > MAX_ROUNDED_KEYS)
    ir_fail(a->g->op, TW_UNSUPPORTED, "'weight_step' needs Tensor Cores, and at most %d keys",
            MAX_ROUNDED_KEYS);
  if (has_group_product(a->g->target, a->matrix) && generate_crew_attention(a)) return;
  if (a->keys->max > tile.size[SIDE_COLUMNS]) tile.size[SIDE_COLUMNS] = MAX_ROUNDED_KEYS;
  generate_tiled(a, tile, NULL);
}

/* The table's tiles, with parts for the instruction. Narrow subgroups come in greater numbers. Returns
 * whether any fits. */
static bool list_matrix_tiles(const attention *a, product_schedule *out_tiles) {
  bool any_fits = false;
  for (size_t i = 0; i < COUNT_OF(matrix_tiles); i++) {
    product_schedule tile = matrix_tiles[i];
    int *parts = &tile.parts[SIDE_ROWS];
    while (*parts * a->matrix->threads < USUAL_THREADS) *parts *= 2;
    while (*parts > 1 && (!holds_whole_instructions(a->matrix, tile) ||
                          *parts * a->matrix->threads > a->g->target->max_threads))
      *parts /= 2;
    if (!fits_target(a, tile) && product_threads(a->matrix, tile) < USUAL_THREADS &&
        i + 1 < COUNT_OF(matrix_tiles)) {
      tile.size[SIDE_ROWS] *= 2; /* more threads share the staging */
      *parts *= 2;
    }
    out_tiles[i] = tile;
    any_fits |= i > 0 && fits_target(a, tile);
  }
  return any_fits || has_quads(a->matrix);
}

/* An instruction whose threads repeat each other's operands leaves no room to read a mask an element at a
 * time. */
static bool spills_when_tall(const attention *a) {
  return a->matrix && !takes_sums_as_fragments(a->matrix) && !hides_sums(a->matrix) &&
         !expr_is_constant(a->keys) && main_access(a->g->op->regions[ATTENTION_SCORE], OP_LOAD);
}

/* The tallest tile reads the keys least often, but it takes enough rows to fill the device. */
static void generate_variants(generator *g) {
  attention a = describe_attention(
      g, choose_matrix_product(g, (int[]){ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE}, 3));
  const attention plain = describe_attention(g, NULL);
  if (a.weight_step) {
    generate_rounded(&a);
    return;
  }
  if ((a.is_partial || a.rows->max <= FEW_QUERIES) && generate_short(has_quads(a.matrix) ? &a : &plain))
    return;
  if (!a.is_partial && has_group_product(g->target, a.matrix) && generate_crew_attention(&a)) return;
  product_schedule fitted[COUNT_OF(matrix_tiles)];
  if (a.matrix && !list_matrix_tiles(&a, fitted)) a = plain;
  const product_schedule *tiles = a.matrix ? fitted : scalar_tiles;
  size_t count = a.matrix ? COUNT_OF(matrix_tiles) : COUNT_OF(scalar_tiles), usual = 1;
  while (usual < count - 1 && !fits_target(&a, tiles[usual])) usual++;
  for (size_t i = 0; i < count; i++)
    if (fits_target(&a, tiles[i]) &&
        distance_from_chosen(g->op, tiles[i]) < distance_from_chosen(g->op, tiles[usual]))
      usual = i;
  if (usual && !a.is_partial && !spills_when_tall(&a) && fits_target(&a, tiles[0]) &&
      !distance_from_chosen(g->op, tiles[0])) {
    const expr *guard =
        expr_min(expr_add_int(attention_grid(&a, tiles[0]), -(g->target->compute_units + 1) / 2),
                 expr_add_int(a.rows, -tiles[usual].size[SIDE_ROWS] - 1));
    if (guard->max >= 0) generate_tiled(&a, tiles[0], guard->min >= 0 ? NULL : guard);
    if (guard->min >= 0) return;
  }
  generate_tiled(&a, tiles[usual], NULL);
}

/* Replaces the op by one over the generator's space. Where `members` is over 1, the last two dimensions of
 * that batch are the op's last one. */
static void restate(generator *g, ir_op *old, int members) {
  ir_builder b = builder_before(old);
  ir_op *op = build_core_op(&b, OP_ATTENTION, &g->space, core_sum_element(old));
  for (int i = 0; i < old->attr_count; i++)
    if (!ir_get_attr(op, old->attrs[i].key)) ir_set_attr(op, old->attrs[i].key, old->attrs[i].value);
  for (int r = 0; r < op->region_count; r++) {
    const ir_block *from = old->regions[r];
    core_space point = core_point_of(op->regions[r]);
    dim_list *batch = &point.groups[GROUP_BATCH];
    if (members > 1) {
      const expr *member = batch->at[--batch->count], **head = &batch->at[batch->count - 1];
      *head = expr_add(expr_mul_int(*head, members), member);
    }
    b = builder_at_end(op->regions[r]);
    ir_mapping mapping = core_bind_point(&b, from, &point);
    if (core_signature_of(from).takes_sum) map_put(&mapping, region_sum(from), region_sum(op->regions[r]));
    ir_inline_block(&b, from, &mapping);
    ir_clone(&b, from->last, &mapping);
  }
  ir_erase(old);
  g->op = op;
}

/* Two kinds of op are restated, so that their operands become plain, evenly spaced loads. A partial one loses
 * the columns of its statistics; its epilogue only stores, and serves those all the same. Heads that share
 * their keys get a dimension of their own, since a tensor map cannot divide. */
void generate_cooperative_attention(generator *g) {
  generator own = *g;
  dim_list *batch = &own.space.groups[GROUP_BATCH];
  const expr **columns = own.space.groups[GROUP_COLUMNS].at;
  int members = 1;
  if (ir_get_attr(g->op, KEY_PARTIAL))
    *columns = expr_add_int(*columns, -PARTIAL_COLUMNS);
  else if (g->target->matrix_group && batch->count + 3 <= IR_MAX_RANK)
    members = heads_sharing_keys_up_to(g->op, MOST_MEMBERS);
  if (members > 1) {
    batch->at[batch->count - 1] = expr_div_int(batch->at[batch->count - 1], members);
    batch->at[batch->count++] = ir_int(g->context, members);
  } else if (!ir_get_attr(g->op, KEY_PARTIAL)) {
    generate_variants(g);
    return;
  }
  /* The kernel is copied, since a target with optional subgroups needs its op again. */
  ir_builder beside = builder_before(g->kernel);
  own.kernel = ir_clone(&beside, g->kernel, &(ir_mapping){.pool = g->context->arena});
  restate(&own, own.kernel->regions[0]->last->previous, members);
  generate_variants(&own);
  ir_erase(own.kernel);
  g->variants = own.variants;
}
