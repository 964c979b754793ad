/* Matrix instructions need their tiles moved in whole vectors, which the windows of an image with three
 * channels are not. So each row of a window is gathered once, and shared by the windows above and below.
 *
 *   tw.contract rows = [112, 112], depth = [3, 7, 7]
 *     lhs (%y, %x, %c, %i, %j) { padded x[%c, 2 * %y + %i, 2 * %x + %j] }
 * becomes
 *   %r : tensor<229x112x32> = tw.map (%row, %x, %k) { padded x[%k / 8, %row, 2 * %x + %k mod 8], or 0 }
 *   tw.contract rows = [112, 112], depth = [7, 32]
 *     lhs (%y, %x, %i, %k) { r[2 * %y + %i, %x, %k] }
 */
#include "midend/tensor/stage_windows.h"

#include "midend/ir/index.h"
#include "midend/schedule.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"
#include "midend/tensor/regroup.h"

enum { VECTOR = 8, SECTOR = 16, MAX_RUN = 64, MIN_RESULTS = 1 << 12 };

typedef struct window {
  int row, depth; /* the positions of the two indices that slide, in their groups */
  int64_t stride;
  dim_list run;         /* the other depths */
  int64_t line, length; /* the last of those rounded up to a power of two, and the whole run with that */
} window;

/* The s for which the region depends on the two only through s * row + offset, or else 0. */
static int64_t sliding_stride(const ir_value *row, const ir_value *offset) {
  int64_t stride = 0;
  const ir_value *both[] = {row, offset};
  for (int i = 0; i < 2; i++)
    IR_FOR_EACH_USE (use, both[i]) {
      if (use->op->opcode != OP_INDEX) return 0;
      const expr *e = index_expr(use->op->results[0]);
      const expr *step = expr_stride(e, index_expr((ir_value *)row)),
                 *unit = expr_stride(e, index_expr((ir_value *)offset));
      if (!step || !unit || !expr_is(unit, 1) || !expr_is_constant(step) || step->constant < 1) return 0;
      if (stride && stride != step->constant) return 0;
      stride = step->constant;
    }
  return stride;
}

static bool find_window(const ir_op *op, window *out) {
  const core_space space = core_space_of(op), point = core_point_of(op->regions[CONTRACT_LHS]);
  const dim_list *depths = &space.groups[GROUP_DEPTH];
  for (out->row = 0; out->row < space.groups[GROUP_ROWS].count; out->row++)
    for (out->depth = 0; out->depth < depths->count; out->depth++) {
      const ir_value *row = index_value_of(point.groups[GROUP_ROWS].at[out->row]),
                     *offset = index_value_of(point.groups[GROUP_DEPTH].at[out->depth]);
      out->stride = row && offset ? sliding_stride(row, offset) : 0;
      if (!out->stride || out->stride > depths->at[out->depth]->constant ||
          space.groups[GROUP_ROWS].at[out->row]->min < 1)
        continue;
      for (int i = 0; i < depths->count; i++)
        if (i != out->depth) out->run.at[out->run.count++] = depths->at[i];
      const int64_t last = out->run.at[out->run.count - 1]->constant;
      if (last < 1 || last > MAX_RUN) return false;
      for (out->line = 1; out->line < last;) out->line *= 2;
      out->length = dim_list_product(op->context, &out->run)->constant / last * out->line;
      return true;
    }
  return false;
}

/* The op that widens the bytes of an operand which is multiplied as bytes, or NULL. */
static const ir_op *widening_of(const ir_block *region) {
  ir_value *value = region_yield(region);
  return ir_get_attr(region->parent, KEY_PRODUCT) && unwidened(value) != value ? value->op : NULL;
}

/* The region at `point`, whose depth is an offset and a place in the run. In the run's padding it is zero. */
static ir_value *build_element(ir_builder *b, const ir_block *region, const window *w, core_space point) {
  dim_list *depth = &point.groups[GROUP_DEPTH];
  const expr *offset = depth->at[0], *place = depth->at[1];
  const expr *last = w->run.at[w->run.count - 1], *within = expr_mod_int(place, w->line);
  const expr *line = expr_min_int(expr_div_int(place, w->line), w->length / w->line - 1);
  dim_list outer = w->run;
  outer.count--;
  dim_list others = dim_list_delinearize(&outer, line);
  others.at[others.count++] = expr_min(within, expr_add_int(last, -1));
  depth->count = others.count + 1;
  for (int i = 0; i < depth->count; i++)
    depth->at[i] = i == w->depth ? offset : others.at[i - (i > w->depth)];
  ir_value *element = core_inline_region(b, region, &point, NULL);
  if (widening_of(region)) element = unwidened(element);
  ir_value *exists =
      build_and(b, build_less(b, place, ir_int(b->context, w->length)), build_less(b, within, last));
  return build_select(b, exists, element, build_zero(b, element->type));
}

/* The batch, the rows with `slid` for the one that slides, and the place in the run. */
static dim_list staged_list(const core_space *space, const window *w, const expr *slid) {
  dim_list list = space->groups[GROUP_BATCH];
  for (int i = 0; i < space->groups[GROUP_ROWS].count; i++)
    list.at[list.count++] = i == w->row ? slid : space->groups[GROUP_ROWS].at[i];
  list.at[list.count++] = space->groups[GROUP_DEPTH].at[1];
  return list;
}

static const expr *slid_index(const core_space *space, const window *w) {
  return expr_add(expr_mul_int(space->groups[GROUP_ROWS].at[w->row], w->stride),
                  space->groups[GROUP_DEPTH].at[0]);
}

static ir_value *build_staged(ir_op *op, const core_space *space, const window *w) {
  const dim_list extents = staged_list(space, w, expr_add_int(slid_index(space, w), -w->stride));
  const expr *indices[IR_MAX_RANK], **next = indices;
  ir_builder b = builder_before(op);
  begin_map(&b, extents.at, extents.count, indices);
  core_space point = *space;
  for (dim_group group = GROUP_BATCH; group <= GROUP_ROWS; group++)
    for (int i = 0; i < point.groups[group].count; i++) point.groups[group].at[i] = *next++;
  point.groups[GROUP_DEPTH] = (dim_list){2, {point.groups[GROUP_ROWS].at[w->row], *next}};
  point.groups[GROUP_ROWS].at[w->row] = ir_int(op->context, 0);
  ir_value *staged = end_map(&b, build_element(&b, op->regions[CONTRACT_LHS], w, point));
  inherit_schedule(staged->op, op);
  return staged;
}

static ir_op *rebuild(ir_op *op, const window *w) {
  core_space space = core_space_of(op);
  space.groups[GROUP_DEPTH] = (dim_list){2,
                                         {space.groups[GROUP_DEPTH].at[w->depth],
                                          ir_int(op->context, (w->length + SECTOR - 1) / SECTOR * SECTOR)}};
  ir_value *staged = build_staged(op, &space, w);
  ir_builder b = builder_before(op);
  ir_op *heir = build_core_op(&b, OP_CONTRACT, &space, core_sum_element(op));
  for (int r = 0; r < heir->region_count; r++) {
    ir_block *region = heir->regions[r];
    const core_space point = core_point_of(region);
    b = builder_at_end(region);
    ir_value *element = NULL;
    if (r == CONTRACT_LHS)
      element = build_load(&b, staged, staged_list(&point, w, slid_index(&point, w)).at);
    else if (r == CONTRACT_RHS)
      element = build_element(&b, op->regions[r], w, point);
    else
      core_inline_region(&b, op->regions[r], &point, region->arguments[region->argument_count - 1]);
    const ir_op *widening = element ? widening_of(op->regions[r]) : NULL;
    if (widening) element = build_cast(&b, widening->opcode, element, widening->results[0]->type->element);
    end_region_with(&b, &element, element != NULL);
  }
  core_hand_over(op, heir);
  return heir;
}

static bool multiplies_16_bits(const ir_op *op, const pass_options *options) {
  const ir_element element = ir_operand(op->regions[CONTRACT_LHS]->last, 0)->type->element;
  const precision inputs = element == ELEMENT_F16    ? PRECISION_F16
                           : element == ELEMENT_BF16 ? PRECISION_BF16
                           : element == ELEMENT_F32  ? taken_precision(options)
                                                     : PRECISION_F32;
  return inputs >= PRECISION_F16 && options->target->product_count &&
         takes_precision(options->target, inputs);
}

ir_op *gather_window_rows(ir_op *op) {
  const core_space space = core_space_of(op);
  const dim_list *depths = &space.groups[GROUP_DEPTH];
  const expr *rows = dim_list_product(op->context, &space.groups[GROUP_ROWS]);
  window w = {0};
  if (depths->count < 2 || rows->max < MIN_RESULTS ||
      !expr_is_constant(dim_list_product(op->context, depths)) ||
      expr_is_multiple(depths->at[depths->count - 1], VECTOR) ||
      !region_facts_of(op->regions[CONTRACT_RHS]).is_constant)
    return op;
  return find_window(op, &w) && w.length > 1 && w.length <= MAX_RUN ? rebuild(op, &w) : op;
}

void stage_windows(ir_op *op, const pass_options *options) {
  if (multiplies_16_bits(op, options)) gather_window_rows(op);
}
