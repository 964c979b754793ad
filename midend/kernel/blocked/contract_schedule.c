#include "midend/kernel/blocked/contract_schedule.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/schedule.h"
#include "midend/tensor/region_facts.h"

enum {
  MAX_UNROLLED_EPILOGUE = 10, /* instructions; a longer one would spill the sums anyway */
  MIN_BLOCK_ROWS = 48,        /* each block of rows streams the weights once more */
  MAX_BLOCK_ROWS = 192,
  FEW_DYNAMIC_ROWS = 128,
  SHORT_ROW = 128,           /* elements: too few for the processor to see a stream in them */
  MIN_PACKING_COLUMNS = 256, /* each block of columns packs the lhs once more */
  SHORT_RUN = 64,
  IN_PLACE_DEPTH = 64,    /* rows of a run-time matrix, each a stream of its own */
  MIN_RAGGED_PANELS = 12, /* among so many, the last may be mostly waste */
  STREAMED_VECTORS =
      4, /* few enough that a small matrix still has a panel to fetch, and one for each thread */
  MAX_HANDFUL_TILE = 4,
  MIN_HANDFUL_WEIGHTS = 1 << 17, /* fewer are not worth compiling another kernel for */
  MAX_SCALE_PERIOD = 256,
  MAX_SHARING_ROWS = 6,
  MAX_SHARED_STEPS = 4,
  MIN_WORKGROUP_PRODUCTS = 1 << 17
};

static int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static int64_t at_least(int64_t value, int64_t least) { return value > least ? value : least; }
static int64_t at_most(int64_t value, int64_t most) { return value < most ? value : most; }

/* The size of equal pieces, each a multiple of `unit` and no larger than needed to stay near `most`. */
static int64_t even_piece(int64_t total, int64_t most, int64_t unit) {
  total = at_least(total, 1);
  return ceil_div(ceil_div(total, ceil_div(total, at_least(most / unit, 1) * unit)), unit) * unit;
}

contract_sizes contract_sizes_of(const generator *g, int run_dims) {
  const dim_list *groups = g->space.groups, *depth = &groups[GROUP_DEPTH];
  expr_pool *pool = &g->context->exprs;
  return (contract_sizes){dim_list_product(g->context, &groups[GROUP_BATCH]),
                          dim_list_product(g->context, &groups[GROUP_ROWS]),
                          dim_list_product(g->context, &groups[GROUP_COLUMNS]),
                          dim_list_product(g->context, depth),
                          expr_product(pool, depth->at, depth->count - run_dims),
                          expr_product(pool, depth->at + depth->count - run_dims, run_dims)};
}

scaled_operand split_scaled_operand(ir_value *element) {
  scaled_operand parts = {element, NULL, NULL};
  if (ir_defined_by(element, OP_MULF))
    parts = (scaled_operand){ir_operand(element->op, 0), NULL, ir_operand(element->op, 1)};
  if (!ir_defined_by(parts.whole, OP_SITOFP))
    ir_fail(element->op, TW_BAD_INPUT, "with 'scaled_runs', each operand must be an integer times a scale");
  parts.whole = ir_operand(parts.whole->op, 0);
  if (ir_defined_by(parts.whole, OP_SUBI) && parts.whole->type->element == ELEMENT_I32)
    parts = (scaled_operand){ir_operand(parts.whole->op, 0), ir_operand(parts.whole->op, 1), parts.scale};
  return parts;
}

/* The load that gives the lhs as the product takes it, or NULL. */
static const ir_op *plain_lhs_load(const generator *g) {
  const ir_block *lhs = g->op->regions[CONTRACT_LHS];
  const product_row *product = named_product(g->op, g->target);
  const ir_value *element = ir_operand(lhs->last, 0);
  if (ir_get_attr(g->op, KEY_SCALED_RUNS))
    element = split_scaled_operand(ir_operand(lhs->last, 0)).whole;
  else if (region_facts_of(lhs).reads != 1)
    return NULL;
  if (ir_defined_by(element, OP_EXTSI) || ir_defined_by(element, OP_EXTUI))
    element = ir_operand(element->op, 0);
  const ir_op *load =
      element->type->element == product_element(product) ? ir_defined_by(element, OP_LOAD) : NULL;
  return load && (!product ||
                  access_along(load, lhs->arguments[lhs->argument_count - 1], 0).kind == ACCESS_CONTIGUOUS)
             ? load
             : NULL;
}

/* How many of the last depth dimensions the lhs reads as one evenly spaced run. 0 if it is no plain load. */
static int count_run_dims(const generator *g) {
  const ir_block *lhs = g->op->regions[CONTRACT_LHS];
  const dim_list *depth = &g->space.groups[GROUP_DEPTH];
  const ir_op *load = plain_lhs_load(g);
  const expr *expected = NULL;
  for (int count = 0; load && count < depth->count; count++) {
    const expr *stride = access_along(load, lhs->arguments[lhs->argument_count - 1 - count], 0).stride;
    /* Packing a depth that the run may broadcast costs less than stepping by a size. */
    if (!stride || expr_is_switch(stride) || (expected && stride != expected)) return count;
    expected = expr_mul(stride, depth->at[depth->count - 1 - count]);
  }
  return load ? depth->count : 0;
}

/* Whether the access is to [row, batch, a short run], as in a Winograd convolution of few channels. */
static bool interleaves_batches(const ir_op *access, const ir_block *region, const expr *run) {
  const expr *extents[IR_MAX_RANK];
  if (!access || core_extents(region, extents) != 3 || run->max > SHORT_ROW || run->min < 1 ||
      !expr_is_constant(run))
    return false;
  const expr *indices[] = {index_expr(region->arguments[1]), index_expr(region->arguments[0]),
                           index_expr(region->arguments[2])};
  return access_offset(access) ==
         expr_linearize(run->pool, indices, (const expr *[]){extents[1], extents[0], run}, 3);
}

static bool should_prefetch_next_batch(const generator *g, const contract_schedule *s,
                                       const contract_sizes *sizes) {
  const ir_block *lhs = g->op->regions[CONTRACT_LHS], *epilogue = core_epilogue(g->op);
  const ir_op *store = epilogue->last->previous;
  return g->target->has_prefetch && !s->tile.product && !s->packs_lhs && !s->packs_rhs &&
         g->space.groups[GROUP_BATCH].count == 1 && g->space.groups[GROUP_ROWS].count == 1 && store &&
         store->opcode == OP_STORE && interleaves_batches(plain_lhs_load(g), lhs, sizes->depth) &&
         interleaves_batches(store, epilogue, sizes->columns);
}

/* As in an image's first convolution, where a window slides along the run that it reads. */
static bool do_rows_overlap(const generator *g, const contract_schedule *s, const contract_sizes *sizes) {
  const int last = g->space.groups[GROUP_BATCH].count + g->space.groups[GROUP_ROWS].count - 1;
  if (s->packs_lhs || s->tile.rows <= MAX_SHARING_ROWS || !g->space.groups[GROUP_ROWS].count) return false;
  const expr *stride =
      access_along(plain_lhs_load(g), g->op->regions[CONTRACT_LHS]->arguments[last], 0).stride;
  return stride && stride->min > 0 && stride->max <= MAX_SHARED_STEPS &&
         stride->max < sizes->run_length->min && sizes->run_length->min > product_depth(s->tile.product);
}

/* Only a power of two that divides a depth of one dimension, so that it divides each block of that too. */
static int find_scale_period(const generator *g) {
  const ir_block *rhs = g->op->regions[CONTRACT_RHS];
  const dim_list *depth = &g->space.groups[GROUP_DEPTH];
  IR_FOR_EACH_OP (op, rhs) {
    if (op->opcode != OP_LOAD || depth->count != 1 || !ir_get_attr(g->op, KEY_PACKED)) continue;
    const int64_t period = access_period(op, rhs->arguments[rhs->argument_count - 1]);
    if (period >= 16 && period <= MAX_SCALE_PERIOD && !(period & (period - 1)) &&
        expr_is_multiple(depth->at[0], period))
      return (int)period;
  }
  return 0;
}

/* Registers are needed for decoding and for the scaled totals as well as the sums. With nothing left to
 * decode, loads set the pace, and a squarer tile needs fewer. */
static void fit_tile_to_short_runs(const target *machine, contract_schedule *s, const expr *columns) {
  const int most_sums = machine->vector_registers >= 32 ? 12 : 8;
  if (tile_sum_count(s->tile) <= most_sums) return;
  const int64_t three = 3 * (int64_t)s->tile.lanes;
  const bool takes_three = s->decodes_panel && most_sums % 3 == 0 && s->tile.product->m == 1 &&
                           (expr_is_multiple(columns, three) || columns->min >= MIN_RAGGED_PANELS * three);
  s->tile.vectors = takes_three ? 3 : 2;
  s->tile.rows = (int)at_most(s->tile.rows, most_sums / s->tile.vectors);
}

/* LLVM keeps a table of codes' values in registers from one block of weights to the next, and spills sums. */
static void fit_tile_beside_table(const generator *g, contract_schedule *s) {
  enum { MIN_TABLE = 16, MIN_SUMS = 8 };
  int constants = 0;
  IR_FOR_EACH_OP (op, g->op->regions[CONTRACT_RHS])
    constants += op->opcode == OP_CONSTANT && op->results[0]->type->element != ELEMENT_INDEX;
  const int rows = (g->target->vector_registers - constants - s->tile.vectors) / s->tile.vectors;
  if (constants >= MIN_TABLE && rows * s->tile.vectors >= MIN_SUMS)
    s->tile.rows = (int)at_most(s->tile.rows, rows);
}

static void choose_depth_blocks(const generator *g, contract_schedule *s, const contract_sizes *sizes,
                                row_range range) {
  /* A tile's panel of the rhs stays in L1 while the rows pass it. With one tile of rows nothing is reused. */
  const int64_t bytes = element_bytes(product_element(s->tile.product));
  int64_t unit = at_least(s->tile.lanes * (int64_t)sizeof(float) / bytes, at_least(s->scale_period, 1));
  if (is_paired(s->tile.product)) unit *= unit % 2 ? PAIRED_RUN : PAIRED_STEP;
  int64_t most =
      (int64_t)g->target->l1_bytes * (s->decodes_panel ? 7 : 6) / 8 / (tile_columns(s->tile) * bytes);
  if (!s->packs_rhs && (s->tile.rows == 1 || sizes->rows->max <= s->tile.rows || range == SOME_ROWS))
    most = g->target->l1_bytes / bytes;
  if (!s->packs_rhs && !ir_get_attr(g->op, KEY_PACKED)) most = IN_PLACE_DEPTH;
  if (range == HANDFUL_OF_ROWS) most = g->target->l2_bytes / 2 / (tile_columns(s->tile) * bytes);

  if (range == ANY_ROWS) most = chosen_or(g->op, CHOICE_BLOCK_DEPTH, most);
  most = at_least(most / unit, 1) * unit;
  s->block_runs = 1;
  if (sizes->run_length->max > most) {
    bool is_known = expr_is_constant(sizes->run_length);
    s->block_run_length = (int)(is_known ? even_piece(sizes->run_length->constant, most, unit) : most);
    return;
  }
  s->block_run_length = (int)at_least(sizes->run_length->max, 1);
  s->block_runs = (int)even_piece(at_most(sizes->runs->max, INT32_MAX), most / s->block_run_length, 1);
}

static void choose_workgroups(const generator *g, contract_schedule *s, const contract_sizes *sizes) {
  int64_t rows = at_least(expr_estimate(sizes->rows), 1),
          columns = at_least(expr_estimate(sizes->columns), 1);
  int64_t batch = at_least(expr_estimate(sizes->batch), 1), depth = at_least(expr_estimate(sizes->depth), 1);
  if (!expr_is_constant(sizes->columns)) columns = at_least(columns, at_most(sizes->columns->max, SHORT_ROW));
  /* Unknown sizes may be small, and the cores must be busy then too. */
  rows = at_most(rows, at_least(sizes->rows->min, FEW_DYNAMIC_ROWS));
  batch = at_most(batch, at_least(expr_is_constant(sizes->batch) ? batch : sizes->batch->divisor, 1));
  int64_t block_depth = (int64_t)s->block_runs * s->block_run_length, width = tile_columns(s->tile);
  /* The lhs block takes under half of L2, and partial sums or a packed rhs a quarter each. */
  int64_t quarter = g->target->l2_bytes / 4 / (int64_t)sizeof(float);
  int64_t operands = g->target->l2_bytes / 4 / element_bytes(product_element(s->tile.product));
  int64_t most_rows = at_most(at_least(operands * 7 / 4 / block_depth, s->tile.rows), MAX_BLOCK_ROWS);
  /* Neighbouring workgroups have the same rows, which they find in L2 if the whole depth fits. */
  if (!s->packs_lhs) most_rows = at_most(most_rows, at_least(2 * operands / depth, MIN_BLOCK_ROWS));
  if (s->prefetches_next_batch) most_rows = rows < MIN_BLOCK_ROWS * 3 / 2 ? rows : MIN_BLOCK_ROWS;
  if (s->tile.rows == 1) most_rows = MAX_TILE_SUMS;
  int64_t row_blocks = ceil_div(rows, most_rows);
  int64_t most_columns = sizes->depth->max > block_depth ? quarter / at_most(most_rows, rows) : 1024;
  if (s->packs_rhs) most_columns = at_most(most_columns, operands / block_depth);
  int64_t column_blocks = ceil_div(columns, at_least(most_columns, width));

  double products = (double)batch * (double)rows * (double)columns * (double)depth;
  int64_t least_columns = at_least(s->packs_lhs ? MIN_PACKING_COLUMNS : 32, width);
  int64_t wanted = g->target->compute_units;
  if (products < (double)wanted * MIN_WORKGROUP_PRODUCTS)
    wanted = (int64_t)(products / MIN_WORKGROUP_PRODUCTS);
  while (batch * row_blocks * column_blocks < wanted) {
    if (columns / (2 * column_blocks) >= least_columns)
      column_blocks *= 2;
    else if (s->tile.rows > 1 && rows / (2 * row_blocks) >= MIN_BLOCK_ROWS)
      row_blocks *= 2;
    else if (least_columns > at_least(64, width) && batch * row_blocks * column_blocks < 4)
      least_columns /= 2;
    else
      break;
  }
  int64_t tiles = ceil_div(rows, s->tile.rows);
  if (!expr_is_constant(sizes->rows) && row_blocks == 1) tiles = at_least(tiles, most_rows / s->tile.rows);
  s->block_tiles = (int)ceil_div(tiles, row_blocks);
  s->block_columns = (int)(ceil_div(ceil_div(columns, column_blocks), width) * width);
  /* One tile's columns of a run-time matrix would crowd a few of the cache's sets. */
  if (!s->packs_rhs && !ir_get_attr(g->op, KEY_PACKED))
    s->block_columns = (int)at_least(s->block_columns, 2 * width);
}

static void take_chosen_blocks(const generator *g, contract_schedule *s) {
  const int64_t rows = s->tile.rows, width = tile_columns(s->tile);
  s->block_tiles = (int)ceil_div(chosen_or(g->op, CHOICE_BLOCK_ROWS, s->block_tiles * rows), rows);
  s->block_columns = (int)(ceil_div(chosen_or(g->op, CHOICE_BLOCK_COLUMNS, s->block_columns), width) * width);
}

bool gains_by_handfuls(const generator *g, const contract_schedule *s) {
  const contract_sizes sizes = contract_sizes_of(g, 0);
  return !s->has_blocks && s->short_rows > MIN_HANDFUL + 1 && ir_get_attr(g->op, KEY_PACKED) &&
         g->space.groups[GROUP_DEPTH].count == 1 &&
         expr_mul(sizes.columns, sizes.depth)->min >= MIN_HANDFUL_WEIGHTS;
}

/* One row uses each element of a run-time matrix once, so packing it would only add a copy. */
static bool reads_matrix_in_place(const generator *g, tile_shape tile) {
  const ir_block *rhs = g->op->regions[CONTRACT_RHS];
  const ir_op *load = ir_defined_by(region_yield(rhs), OP_LOAD);
  return tile.rows == 1 && !tile.product && load && g->target->has_masks && g->target->vector_bytes >= 32 &&
         g->space.groups[GROUP_COLUMNS].count == 1 && g->space.groups[GROUP_DEPTH].count == 1 &&
         access_along(load, rhs->arguments[rhs->argument_count - 2], 0).kind == ACCESS_CONTIGUOUS;
}

/* The rows that a variant's tile is chosen for. */
static const expr *rows_in_range(const generator *g, row_range range, const expr *rows) {
  if (range == SINGLE_ROWS) return ir_int(g->context, 1);
  if (range != HANDFUL_OF_ROWS) return rows;
  return ir_int(g->context, at_most(choose_contract_schedule(g, ANY_ROWS).short_rows - 1, MAX_HANDFUL_TILE));
}

/* What was tuned for many rows says nothing about few. */
contract_schedule choose_contract_schedule(const generator *g, row_range range) {
  const ir_block *rhs = g->op->regions[CONTRACT_RHS];
  const bool scales_runs = ir_get_attr(g->op, KEY_SCALED_RUNS);
  int run_dims = count_run_dims(g);
  contract_schedule s = {.run_dims = run_dims && !scales_runs ? run_dims : 1, .scales_runs = scales_runs};
  if (scales_runs && !run_dims)
    ir_fail(g->op, TW_BAD_INPUT, "with 'scaled_runs', the lhs must be read along the depth");
  contract_sizes sizes = contract_sizes_of(g, s.run_dims);
  const expr *rows = rows_in_range(g, range, sizes.rows);
  s.tile = choose_tile(g->target, named_product(g->op, g->target), rows, sizes.columns);
  /* Several tiles of rows share the decoding of weights that become wider than bytes. */
  s.packs_rhs = !ir_get_attr(g->op, KEY_PACKED) ||
                (product_element(s.tile.product) != ELEMENT_I8 && rows->max > s.tile.rows &&
                 region_facts_of(rhs).arithmetic > scales_runs);
  if (!ir_get_attr(g->op, KEY_PACKED) && reads_matrix_in_place(g, s.tile)) s.packs_rhs = false;
  s.has_blocks = scales_runs && !s.packs_rhs && split_scaled_operand(region_yield(rhs)).scale;
  /* An instruction that saturates takes fewer steps where it is plain to see how small the weights are. */
  s.loops_over_run = s.has_blocks && !s.tile.product->right_limit && s.tile.rows > 1;
  s.decodes_panel = s.loops_over_run && range == ANY_ROWS && rows->max >= MIN_DECODING_ROWS;
  if (scales_runs && sizes.run_length->max <= SHORT_RUN) fit_tile_to_short_runs(g->target, &s, sizes.columns);
  if (s.packs_rhs && !s.tile.product) fit_tile_beside_table(g, &s);
  if (s.has_blocks && s.tile.rows == 1) s.tile.vectors = (int)at_most(s.tile.vectors, STREAMED_VECTORS);
  s.scale_period = scales_runs ? (int)sizes.run_length->max : find_scale_period(g);
  if (s.tile.rows > 2 && range != HANDFUL_OF_ROWS)
    s.tile.rows = (int)at_most(at_least(chosen_or(g->op, CHOICE_TILE_ROWS, s.tile.rows), 2), s.tile.rows);
  const bool has_one_height =
      s.tile.rows == 1 || (expr_is_constant(sizes.rows) && nearly_divides(s.tile.rows, sizes.rows->constant));
  s.short_rows = has_one_height ? 0 : range == HANDFUL_OF_ROWS ? MIN_HANDFUL : (2 * s.tile.rows + 2) / 3;
  s.packs_lhs = !run_dims;
  s.unrolls_epilogue =
      s.tile.rows > 1 && region_facts_of(core_epilogue(g->op)).arithmetic <= MAX_UNROLLED_EPILOGUE;
  s.rows_overlap = do_rows_overlap(g, &s, &sizes);
  s.prefetches_next_batch = should_prefetch_next_batch(g, &s, &sizes);
  s.batch_varies_fastest =
      s.prefetches_next_batch || (!s.packs_rhs && sizes.columns->max <= g->target->panel_width);
  choose_depth_blocks(g, &s, &sizes, range);
  choose_workgroups(g, &s, &sizes);
  if (range == ANY_ROWS) take_chosen_blocks(g, &s);
  return s;
}
