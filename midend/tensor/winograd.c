/* A contraction that slides a 3x3 window one step at a time is done with Winograd's F(m x m, 3 x 3), which
 * needs (m + 2)^2 products per tile of m^2 outputs in place of 9 m^2.
 *
 *   %y = tw.contract rows = [56, 56], columns = [64], depth = [3, 3, 64]
 * becomes
 *   %v = tw.map (tile, channel) { 36 reads of the lhs, transformed; 36 writes }
 *   %m = tw.contract batch = [36], rows = [196], columns = [64], depth = [64] { v } { transformed rhs }
 *   %y = tw.map (tile, column) { 36 reads of m, transformed; the epilogue 16 times }
 *
 * The transformed weights are larger, so this pays only where there are enough tiles to share them. */
#include "midend/tensor/winograd.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/schedule.h"
#include "midend/tensor/narrow/choose_products.h"
#include "midend/tensor/narrow/decoding.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/winograd_exactness.h"

#include <math.h>

enum { TYPICAL_SIDE = 224 };
enum { WINDOW = 3, MAX_SIDE = 6, MAX_EPILOGUE_ARITHMETIC = 40, MIN_CHARGED_CHANNELS = 32 };

/* In one dimension: outputs = output * ((weight * window) .* (input * inputs)). */
typedef struct transforms {
  int tile, side;
  double input[MAX_SIDE][MAX_SIDE], weight[MAX_SIDE][MAX_SIDE], output[MAX_SIDE][MAX_SIDE];
} transforms;

typedef struct convolution {
  ir_op *op;
  core_space space;
  transforms t;
  dim_list tiles; /* the rows, with the last two counted in tiles */
  const expr *channels;
  precision taken; /* by its products */
  int panel_width;
} convolution;

/* Toom-Cook interpolation at side - 1 points and infinity. Points near 1 in size keep rounding errors low. */
static transforms make_transforms(int tile) {
  static const double small[] = {0, 1, -1}, large[] = {0, 0.625, -0.625, 1.5, -1.5};
  const double *points = tile == 2 ? small : large;
  transforms t = {.tile = tile, .side = tile + WINDOW - 1};
  int last = t.side - 1;
  for (int j = 0; j <= last; j++) {
    double *polynomial = t.input[j], norm = 1, power = 1;
    polynomial[0] = 1;
    for (int other = 0; other < last; other++) {
      if (other == j) continue;
      for (int i = last; i >= 0; i--)
        polynomial[i] = (i ? polynomial[i - 1] : 0) - points[other] * polynomial[i];
      if (j < last) norm *= points[j] - points[other];
    }
    for (int i = 0; j < last && i < t.side; i++) {
      t.weight[j][i] = power / norm;
      t.output[i][j] = power;
      power *= points[j];
    }
  }
  t.weight[last][WINDOW - 1] = t.output[tile - 1][last] = 1;
  return t;
}

/* Whether the lhs sees these two indices only through their sum. */
static bool slides(const ir_block *lhs, ir_value *position, ir_value *tap) {
  IR_FOR_EACH_OP (top, lhs)
    IR_WALK (op, top)
      for (int i = 0; op->opcode != OP_INDEX && i < op->operand_count; i++) {
        if (ir_operand(op, i)->type->element != ELEMENT_INDEX) continue;
        const expr *e = index_expr(ir_operand(op, i)), *at = index_expr(position), *step = index_expr(tap);
        if (e != expr_replace(expr_replace(e, step, ir_int(op->context, 0)), at, expr_add(at, step)))
          return false;
      }
  return true;
}

static bool reads_along_last_index(const ir_block *region) {
  ir_value *last = region->arguments[region->argument_count - 1];
  IR_FOR_EACH_OP (top, region)
    IR_WALK (op, top)
      if (op->opcode == OP_EXTRACT && access_along(op, last, 0).kind > ACCESS_CONTIGUOUS) return false;
  return true;
}

bool is_sliding_window(const ir_op *op, const core_space *space) {
  const dim_list *rows = &space->groups[GROUP_ROWS], *depth = &space->groups[GROUP_DEPTH];
  const ir_block *lhs = op->regions[CONTRACT_LHS], *rhs = op->regions[CONTRACT_RHS];
  if (space->groups[GROUP_BATCH].count || rows->count < 2 || space->groups[GROUP_COLUMNS].count != 1 ||
      depth->count != 3 || !expr_is(depth->at[0], WINDOW) || !expr_is(depth->at[1], WINDOW))
    return false;
  ir_value *const *taps = lhs->arguments + rows->count;
  region_facts input = region_facts_of(lhs);
  return region_facts_of(rhs).is_constant && ir_operand(rhs->last, 0)->type->element == ELEMENT_F32 &&
         !decodes_constants(rhs) && !input.has_check && !input.arithmetic &&
         region_facts_of(core_epilogue(op)).arithmetic <= MAX_EPILOGUE_ARITHMETIC &&
         slides(lhs, taps[-2], taps[0]) && slides(lhs, taps[-1], taps[1]) && reads_along_last_index(lhs);
}

static dim_list tiles_of(const core_space *space, int tile) {
  dim_list tiles = space->groups[GROUP_ROWS];
  for (int i = tiles.count - 2; i < tiles.count; i++) tiles.at[i] = expr_ceil_div_int(tiles.at[i], tile);
  return tiles;
}

/* One image of a usual size. A general estimate would take the batch for large, and the weights for free. */
static int64_t typical_batch(const expr_variable *size, void *state) {
  (void)state;
  return size->min > 1 ? size->min : 1;
}

static int64_t typical_side(const expr_variable *size, void *state) {
  (void)state;
  return size->min > TYPICAL_SIDE ? size->min : size->max < TYPICAL_SIDE ? size->max : TYPICAL_SIDE;
}

/* In cycles of one core, for a tile of 1 meaning no transform. The weights stream from memory while the
 * products run, and each transformed element is stored and loaded once. The figures are those of a
 * typical core and not of the target, so that a family's variants agree and share their weights. */
static double estimate_cycles(const convolution *c, int tile) {
  const bool is_narrow = c->taken != PRECISION_F32; /* its figures are those of a core with AVX-512 */
  const double products_per_cycle = is_narrow ? 72 : 16, memory_bytes_per_cycle = 5;
  const double cycles_per_transformed_element = is_narrow ? 0.35 : 0.6, spare_rows = 1;
  dim_list tiles = tiles_of(&c->space, tile);
  double count = 1;
  for (int i = 0; i < tiles.count; i++)
    count *= (double)expr_evaluate(tiles.at[i], i < tiles.count - 2 ? typical_batch : typical_side, NULL);
  double channels = (double)expr_estimate(c->channels),
         columns = (double)expr_estimate(c->space.groups[GROUP_COLUMNS].at[0]);
  double positions = (tile + WINDOW - 1) * (tile + WINDOW - 1), weights = positions * channels * columns;
  double products = (count + spare_rows) * weights / products_per_cycle;
  double streaming = weights * (is_narrow ? 2 : 4) / memory_bytes_per_cycle;
  double transformed = fmax(channels, MIN_CHARGED_CHANNELS) + fmax(columns, MIN_CHARGED_CHANNELS);
  double transforming = tile == 1 ? 0 : count * positions * transformed * cycles_per_transformed_element;
  return fmax(products, streaming) + transforming;
}

static ir_value *build_combination(ir_builder *b, const double *coefficients, ir_value *const *values,
                                   int count) {
  int first = count - 1; /* start from a term that needs no multiplication, if there is one */
  while (first >= 0 && coefficients[first] != 1) first--;
  ir_value *sum = first < 0 ? NULL : values[first];
  for (int i = 0; i < count; i++) {
    if (i == first || coefficients[i] == 0) continue;
    ir_value *value = values[i], *factor = build_float(b, value->type, coefficients[i]);
    if (sum && (coefficients[i] == 1 || coefficients[i] == -1))
      sum = build_binary(b, coefficients[i] == 1 ? OP_ADDF : OP_SUBF, sum, value);
    else
      sum = sum ? build_fma(b, value, factor, sum) : build_binary(b, OP_MULF, value, factor);
  }
  return sum;
}

/* Points come in pairs of opposite sign, whose rows have the same even terms and opposite odd ones. Divided
 * by the point, the odd terms too have one that needs no multiplication. */
static void transform_input_line(ir_builder *b, const transforms *t, ir_value *const *values,
                                 ir_value **out_values) {
  const int last = t->side - 1;
  out_values[0] = build_combination(b, t->input[0], values, t->side);
  out_values[last] = build_combination(b, t->input[last], values, t->side);
  for (int j = 1; j < last; j += 2) {
    const double point = t->input[j][last - 2];
    double even[MAX_SIDE] = {0}, odd[MAX_SIDE] = {0};
    for (int i = 0; i < last; i++) {
      if (i % 2)
        odd[i] = t->input[j][i] / point;
      else
        even[i] = t->input[j][i];
    }
    ir_value *halves[] = {build_combination(b, odd, values, t->side),
                          build_combination(b, even, values, t->side)};
    out_values[j] = build_combination(b, (double[]){point, 1}, halves, 2);
    out_values[j + 1] = build_combination(b, (double[]){-point, 1}, halves, 2);
  }
}

/* The even outputs take each pair's sum, and the odd ones its difference. */
static void transform_output_line(ir_builder *b, const transforms *t, ir_value *const *values,
                                  ir_value **out_values) {
  const int last = t->side - 1;
  for (int parity = 0; parity < 2; parity++) {
    ir_value *joined[MAX_SIDE] = {values[0]};
    joined[last] = values[last];
    for (int j = 1; j < last; j += 2)
      joined[j] = build_binary(b, parity ? OP_SUBF : OP_ADDF, values[j], values[j + 1]);
    for (int i = parity; i < t->tile; i += 2) {
      double coefficients[MAX_SIDE] = {t->output[i][0]};
      for (int j = 1; j <= last; j += 2) coefficients[j] = t->output[i][j];
      out_values[i] = build_combination(b, coefficients, joined, t->side);
    }
  }
}

static ir_op *begin_tile_map(ir_builder *b, const convolution *c, const expr *last_extent,
                             const expr **out_indices) {
  dim_list extents = c->tiles;
  extents.at[extents.count++] = last_extent;
  begin_map(b, extents.at, extents.count, out_indices);
  return b->block->parent;
}

/* Transformed tensors are [tile, position, channel], so that a tile is in one piece. */
static const ir_type *transformed_type(const convolution *c, const expr *channels) {
  ir_context *context = c->op->context;
  const expr *dims[] = {dim_list_product(context, &c->tiles), ir_int(context, (int64_t)c->t.side * c->t.side),
                        channels};
  return ir_tensor_type(context, ELEMENT_F32, dims, 3);
}

static const expr *tile_number(const convolution *c, const expr *const *indices) {
  return expr_linearize(&c->op->context->exprs, indices, c->tiles.at, c->tiles.count);
}

/* The row at (y, x) within the tile, and whether it lies within the rows plus a margin. */
static ir_value *locate(ir_builder *b, const convolution *c, const expr *const *tile, const int *within,
                        int margin, dim_list *out_row) {
  const dim_list *rows = &c->space.groups[GROUP_ROWS];
  ir_value *is_inside = NULL;
  out_row->count = rows->count;
  for (int i = 0; i < rows->count; i++) {
    int axis = i - (rows->count - 2);
    out_row->at[i] = axis < 0 ? tile[i] : expr_add_int(expr_mul_int(tile[i], c->t.tile), within[axis]);
    if (axis >= 0 && within[axis] > margin)
      is_inside = build_and(b, is_inside, build_less(b, out_row->at[i], expr_add_int(rows->at[i], margin)));
  }
  return is_inside ? is_inside : build_bool(b, true);
}

static ir_value *read_input(ir_builder *b, const convolution *c, const expr *const *indices, int y, int x) {
  const expr *zero = ir_int(b->context, 0);
  core_space point = {.groups[GROUP_DEPTH] = {3, {zero, zero, indices[c->tiles.count]}}};
  begin_if(b, locate(b, c, indices, (int[]){y, x}, WINDOW - 1, &point.groups[GROUP_ROWS]));
  ir_value *element =
      build_float_cast(b, core_inline_region(b, c->op->regions[CONTRACT_LHS], &point, NULL), ELEMENT_F32);
  begin_else(b, &element, 1);
  return end_region_yielding(b, build_zero(b, element->type));
}

static ir_value *transform_inputs(ir_builder *b, const convolution *c) {
  const expr *indices[IR_MAX_RANK];
  ir_op *map = begin_tile_map(b, c, c->channels, indices);
  ir_value *destination = core_add_result(map, transformed_type(c, c->channels));
  ir_value *row[MAX_SIDE], *line[MAX_SIDE], *half[MAX_SIDE][MAX_SIDE];
  int side = c->t.side;
  for (int y = 0; y < side; y++) {
    for (int x = 0; x < side; x++) row[x] = read_input(b, c, indices, y, x);
    transform_input_line(b, &c->t, row, line);
    for (int x = 0; x < side; x++) half[x][y] = line[x];
  }
  for (int x = 0; x < side; x++) {
    transform_input_line(b, &c->t, half[x], line);
    for (int y = 0; y < side; y++) {
      const expr *at[] = {tile_number(c, indices), ir_int(b->context, x * side + y), indices[c->tiles.count]};
      build_store(b, line[y], destination, at);
    }
  }
  return end_region(b)->results[0];
}

/* [position, panel, channel, lane]. With whole panels that is how pack-weights wants them, and it then has
 * nothing to copy. */
static ir_value *transform_weights(ir_builder *b, const convolution *c) {
  int side = c->t.side;
  const expr *columns = c->space.groups[GROUP_COLUMNS].at[0];
  const int width = c->panel_width && expr_is_multiple(columns, c->panel_width) ? c->panel_width : 1;
  const expr *dims[] = {ir_int(b->context, (int64_t)side * side), expr_div_int(columns, width), c->channels,
                        ir_int(b->context, width)},
             *at[4];
  begin_map(b, dims + 1, 3, at + 1);
  ir_set_int(b->block->parent, KEY_FOLD, 1);
  ir_value *destination = core_add_result(b->block->parent, ir_tensor_type(b->context, ELEMENT_F32, dims, 4));
  ir_value *row[WINDOW], *half[MAX_SIDE][WINDOW];
  for (int y = 0; y < WINDOW; y++) {
    for (int x = 0; x < WINDOW; x++) {
      core_space point = {
          .groups = {[GROUP_COLUMNS] = {1, {expr_add(expr_mul_int(at[1], width), at[3])}},
                     [GROUP_DEPTH] = {3, {ir_int(b->context, y), ir_int(b->context, x), at[2]}}}};
      row[x] = core_inline_region(b, c->op->regions[CONTRACT_RHS], &point, NULL);
    }
    for (int x = 0; x < side; x++) half[x][y] = build_combination(b, c->t.weight[x], row, WINDOW);
  }
  for (int position = 0; position < side * side; position++) {
    at[0] = ir_int(b->context, position);
    build_store(b, build_combination(b, c->t.weight[position % side], half[position / side], WINDOW),
                destination, at);
  }
  return end_region(b)->results[0];
}

static const expr *argument_of(const ir_op *op, int region, int position) {
  return index_expr(op->regions[region]->arguments[position]);
}

static void yield_element(ir_block *region, ir_value *tensor, const expr *const *at) {
  ir_builder b = builder_at_end(region);
  ir_value *element = build_load(&b, tensor, at);
  end_region_with(&b, &element, 1);
}

static ir_value *multiply(ir_builder *b, const convolution *c, ir_value *inputs) {
  ir_value *weights = transform_weights(b, c);
  core_space space = {.groups = {[GROUP_BATCH] = {1, {inputs->type->dims[1]}},
                                 [GROUP_ROWS] = {1, {inputs->type->dims[0]}},
                                 [GROUP_COLUMNS] = c->space.groups[GROUP_COLUMNS],
                                 [GROUP_DEPTH] = {1, {c->channels}}}};
  ir_op *op = build_core_op(b, OP_CONTRACT, &space, ELEMENT_F32);
  ir_value *destination = core_add_result(op, transformed_type(c, space.groups[GROUP_COLUMNS].at[0]));
  yield_element(op->regions[CONTRACT_LHS], inputs,
                (const expr *[]){argument_of(op, CONTRACT_LHS, 1), argument_of(op, CONTRACT_LHS, 0),
                                 argument_of(op, CONTRACT_LHS, 2)});
  const expr *column = argument_of(op, CONTRACT_RHS, 1), *width = weights->type->dims[3];
  yield_element(op->regions[CONTRACT_RHS], weights,
                (const expr *[]){argument_of(op, CONTRACT_RHS, 0), expr_div(column, width),
                                 argument_of(op, CONTRACT_RHS, 2), expr_mod(column, width)});
  ir_value *const *arguments = core_epilogue(op)->arguments;
  ir_builder inside = builder_at_end(core_epilogue(op));
  build_store(&inside, arguments[3], destination,
              (const expr *[]){index_expr(arguments[1]), index_expr(arguments[0]), index_expr(arguments[2])});
  end_region(&inside);
  return op->results[0];
}

static ir_op *transform_outputs(ir_builder *b, const convolution *c, ir_value *products) {
  const expr *indices[IR_MAX_RANK];
  begin_tile_map(b, c, products->type->dims[2], indices);
  core_space point = {.groups[GROUP_COLUMNS] = {1, {indices[c->tiles.count]}}};
  ir_value *column[MAX_SIDE], *line[MAX_SIDE], *half[MAX_SIDE][MAX_SIDE];
  int side = c->t.side;
  for (int x = 0; x < side; x++) {
    for (int y = 0; y < side; y++) {
      const expr *at[] = {tile_number(c, indices), ir_int(b->context, x * side + y), indices[c->tiles.count]};
      column[y] = build_load(b, products, at);
    }
    transform_output_line(b, &c->t, column, line);
    for (int y = 0; y < c->t.tile; y++) half[y][x] = line[y];
  }
  for (int y = 0; y < c->t.tile; y++) {
    transform_output_line(b, &c->t, half[y], line);
    for (int x = 0; x < c->t.tile; x++) {
      begin_if(b, locate(b, c, indices, (int[]){y, x}, 0, &point.groups[GROUP_ROWS]));
      core_inline_region(b, core_epilogue(c->op), &point, line[x]);
      end_region(b);
    }
  }
  return end_region(b);
}

static void consider(ir_op *op, const hash_map *before_steps, const pass_options *options) {
  const precision taken = taken_precision(options);
  convolution c = {.op = op, .space = core_space_of(op), .panel_width = options->target->panel_width};
  if (!is_sliding_window(op, &c.space)) return;
  c.taken = suits_precision(op, taken) ? taken : PRECISION_F32;
  c.channels = c.space.groups[GROUP_DEPTH].at[2];
  /* The larger transforms would magnify the errors of bf16 too much. */
  int tile = c.taken != PRECISION_BF16 && estimate_cycles(&c, 4) < estimate_cycles(&c, 2) ? 4 : 2;
  if (estimate_cycles(&c, tile) > 0.85 * estimate_cycles(&c, 1)) tile = 1;
  tile = (int)chosen_or(op, CHOICE_WINOGRAD, tile) / 2 * 2;
  const ir_block *epilogue = core_epilogue(op);
  if (!tile || map_get(before_steps, epilogue->arguments[epilogue->argument_count - 1]) ||
      has_whole_filter(op))
    return;
  c.t = make_transforms(tile);
  c.tiles = tiles_of(&c.space, tile);
  ir_builder b = builder_before(op);
  ir_value *inputs = transform_inputs(&b, &c), *products = multiply(&b, &c, inputs);
  ir_op *parts[] = {inputs->op, products->op, transform_outputs(&b, &c, products)};
  for (size_t i = 0; i < COUNT_OF(parts); i++) inherit_schedule(parts[i], op);
  core_hand_over(op, parts[2]);
}

void apply_winograd(ir_op *module, const pass_options *options) {
  if (options->target->is_cooperative) return;
  const hash_map before_steps = values_before_steps(module);
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if (!(*op)->is_erased && (*op)->opcode == OP_CONTRACT) consider(*op, &before_steps, options);
}
