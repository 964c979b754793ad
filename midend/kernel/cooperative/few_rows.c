/* tw.contract with a single row. It has nothing to reuse, so teams of threads stream the other operand once.
 */
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/cooperative/contraction.h"
#include "midend/kernel/cooperative/team.h"

typedef struct dot_product {
  const generator *g;
  const ir_op *op;
  core_space point;
} dot_product;

static ir_value *emit_term(ir_builder *b, const expr *depth, void *state) {
  dot_product *dot = state;
  dot->point.groups[GROUP_DEPTH] = dim_list_delinearize(&dot->g->space.groups[GROUP_DEPTH], depth);
  ir_value *factors[2];
  const bool is_float = element_is_float(core_sum_element(dot->op));
  for (int i = 0; i < 2; i++) {
    factors[i] = core_inline_region(b, dot->op->regions[i], &dot->point, NULL);
    if (is_float) factors[i] = build_float_cast(b, factors[i], ELEMENT_F32);
    if (factors[i]->type->element == ELEMENT_I8)
      factors[i] = build_cast(b, OP_EXTSI, factors[i], ELEMENT_I32);
  }
  return build_binary(b, is_float ? OP_MULF : OP_MULI, factors[0], factors[1]);
}

static void generate_single_row(const contraction *c, int single, const expr *guard) {
  generator *g = c->g;
  const operand *streamed = &c->operands[1 - single];
  const expr *results = expr_mul(c->batch, c->sizes[1 - single]);
  int width = streamed->is_transposed ? 1 : streamed->width;
  team_schedule schedule =
      choose_teams(g->target, small_size(results), small_size(c->depth) / width, !streamed->is_transposed);
  variant v = begin_variant(g, "row", guard, expr_mul(team_grid(schedule, results), c->sizes[single]),
                            schedule.threads);
  ir_builder *b = &v.builder;
  team t = make_team(&v, g->target, schedule);

  const expr *result = clamp_run(t.row, results, 1);
  dim_list at = dim_list_delinearize(&(dim_list){2, {c->batch, c->sizes[1 - single]}}, result);
  dot_product dot = {.g = g, .op = v.op};
  const dim_list *extents = g->space.groups;
  dot.point.groups[GROUP_BATCH] = dim_list_delinearize(&extents[GROUP_BATCH], at.at[0]);
  dot.point.groups[streamed->outer] = dim_list_delinearize(&extents[streamed->outer], at.at[1]);
  dot.point.groups[c->groups[single]] =
      dim_list_delinearize(&extents[c->groups[single]], ir_int(g->context, 0));
  const ir_type *type = region_sum(core_epilogue(g->op))->type;
  ir_value *sum = team_reduce(&t, element_is_float(type->element) ? OP_ADDF : OP_ADDI, type, c->depth, width,
                              emit_term, &dot);

  ir_value *is_first = build_less(b, t.member, ir_int(g->context, 1));
  begin_if(b, build_and(b, is_first, build_less(b, t.row, results)));
  core_inline_region(b, core_epilogue(v.op), &dot.point, sum);
  end_region(b);
}

bool generate_few_rows(const contraction *c) {
  for (int side = 0; side < 2; side++)
    if (c->sizes[side]->max <= 1) {
      generate_single_row(c, side, NULL);
      return true;
    }
  int rows = c->groups[SIDE_ROWS] == GROUP_ROWS ? SIDE_ROWS : SIDE_COLUMNS;
  if (c->sizes[rows]->min <= 1 && c->sizes[rows]->divisor == 1)
    generate_single_row(c, rows, expr_sub(ir_int(c->g->context, 1), c->sizes[rows]));
  return false;
}
