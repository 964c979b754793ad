/* A sum over dequantized bytes is done in integers, with the scales applied once afterwards.
 *
 *   tw.contract lhs { sitofp(extui x - 3) * 0.5 } rhs { sitofp(extsi w) * s[%n] } (%sum : f32) { ... }
 * becomes
 *   tw.contract lhs { extui x - 3 } rhs { extsi w } (%whole : i32) { %sum = sitofp(%whole) * (0.5 * s[%n])
 * ... }
 *
 * So is the sum of a pool or a mean. Both are then exact, and the same on every processor.
 *
 * The scales of 8-bit floats leave their product in the same way. */
#include "midend/passes.h"
#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/value_range.h"

/* Of a region that yields dequantized bytes whose scale is the same along `summed`. */
static scaled_form match_term(const ir_block *region, dim_group summed) {
  const scaled_form form = match_scaled(unpadded(region_yield(region), 0));
  const bool fits = match_whole(form.whole).byte && is_uniform_part(form.scale, region_yield(region), region,
                                                                    indices_of_group(region, summed));
  return fits ? form : (scaled_form){0};
}

static bool cannot_overflow(const ir_op *op, dim_group summed, int64_t largest_term) {
  const core_space space = core_space_of(op);
  return dim_list_product(op->context, &space.groups[summed])->max <=
         INT32_MAX / (largest_term ? largest_term : 1);
}

static int64_t largest_whole(scaled_form form) { return interval_magnitude(integer_range(form.whole)); }

static void yield_whole(ir_block *region, ir_value *whole) {
  ir_builder b = builder_before(region->last);
  ir_set_operand(region->last, 0,
                 repad(&b, region_yield(region), region, whole, build_zero(&b, whole->type)));
}

static ir_value *emit_scale(ir_builder *b, scaled_form form, const ir_block *region,
                            const core_space *point) {
  return form.scale ? emit_value_at(b, form.scale, region, point)
                    : build_float(b, ir_scalar_type(b->context, ELEMENT_F32), 1);
}

typedef struct scaled_product {
  const ir_op *op;
  scaled_form operands[2];
} scaled_product;

static ir_value *emit_scales(ir_builder *b, const core_space *point, const void *state) {
  const scaled_product *p = state;
  ir_value *left = emit_scale(b, p->operands[CONTRACT_LHS], p->op->regions[CONTRACT_LHS], point);
  return build_binary(b, OP_MULF, left,
                      emit_scale(b, p->operands[CONTRACT_RHS], p->op->regions[CONTRACT_RHS], point));
}

static void convert_contraction(ir_op *op) {
  const scaled_product p = {op,
                            {match_term(op->regions[CONTRACT_LHS], GROUP_DEPTH),
                             match_term(op->regions[CONTRACT_RHS], GROUP_DEPTH)}};
  if (region_sum(core_epilogue(op))->type->element != ELEMENT_F32 || !p.operands[0].whole ||
      !p.operands[1].whole ||
      !cannot_overflow(op, GROUP_DEPTH, largest_whole(p.operands[0]) * largest_whole(p.operands[1])))
    return;
  sum_in_integers(core_epilogue(op), emit_scales, &p);
  for (int r = CONTRACT_LHS; r <= CONTRACT_RHS; r++) yield_whole(op->regions[r], p.operands[r].whole);
  ir_set_int(op, KEY_APPROXIMATE, 1);
}

static scaled_form match_coded_term(const ir_block *region) {
  const scaled_form form = match_coded(unpadded(region_yield(region), 0));
  const bool fits = form.whole && is_uniform_part(form.scale, region_yield(region), region,
                                                  indices_of_group(region, GROUP_DEPTH));
  return fits ? form : (scaled_form){0};
}

static void unscale_float_codes(ir_op *op) {
  const scaled_product p = {
      op, {match_coded_term(op->regions[CONTRACT_LHS]), match_coded_term(op->regions[CONTRACT_RHS])}};
  if (!p.operands[0].whole || !p.operands[1].whole) return;
  ir_value *sum = region_sum(core_epilogue(op));
  const ir_op_list users = users_of(sum);
  const core_space point = core_point_of(core_epilogue(op));
  ir_builder b = builder_at_start(core_epilogue(op));
  redirect_users(&users, sum, build_binary(&b, OP_MULF, sum, emit_scales(&b, &point, &p)));
  for (int r = CONTRACT_LHS; r <= CONTRACT_RHS; r++) yield_whole(op->regions[r], p.operands[r].whole);
  ir_set_string(op, KEY_PRECISION, "fp8");
}

static void convert_reduction(ir_op *reduce) {
  ir_block *body = reduce->regions[0];
  ir_value *sum = reduce->results[0];
  const scaled_form form = match_term(body, GROUP_EXTENTS);
  if (reduce_combiner(reduce) != OP_ADDF || sum->type->element != ELEMENT_F32 || !form.whole ||
      !cannot_overflow(reduce, GROUP_EXTENTS, largest_whole(form)))
    return;
  const ir_op_list users = users_of(sum);
  yield_whole(body, form.whole);
  ir_set_string(reduce, KEY_COMBINER, ir_info(OP_ADDI)->name);
  sum->type = form.whole->type;
  ir_builder b = builder_after(reduce);
  ir_value *real = build_cast(&b, OP_SITOFP, sum, ELEMENT_F32);
  redirect_users(&users, sum, build_binary(&b, OP_MULF, real, emit_scale(&b, form, body, &(core_space){0})));
}

void find_integer_products(ir_op *module, const pass_options *options) {
  (void)options;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode == OP_CONTRACT) convert_contraction(*op);
    if ((*op)->opcode == OP_CONTRACT) unscale_float_codes(*op);
    if ((*op)->opcode == OP_REDUCE) convert_reduction(*op);
  }
}
