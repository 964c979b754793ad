/* Gives each contraction of narrow operands the fastest row of the target's products that is exact for it.
 *
 *   tw.contract depth = [3, 3, 30] lhs { if inside { extsi(x[...]) - 5 } else { 0 } } rhs { extsi w[...] }
 * becomes
 *   %p = tw.map { x with its top bits flipped, padded with 133 }
 *   tw.contract {product = "vpdpbusd"} depth = [3, 3, 32] lhs { extui p[...] } rhs { w[...], or 0 past 30 }
 *
 * An instruction takes a 32-bit word of each operand, so the last index of the depth is made a whole number
 * of words, and the lhs is copied unless it lies that way already. Where no row fits, integers are multiplied
 * as floats. */
#include "midend/tensor/narrow/choose_products.h"

#include "midend/ir/access.h"
#include "midend/tensor/fuse_epilogues.h"
#include "midend/tensor/narrow/byte_products.h"
#include "midend/tensor/narrow/byte_signs.h"
#include "midend/tensor/narrow/exact_products.h"
#include "midend/tensor/narrow/rounded_products.h"
#include "midend/tensor/operand_copy.h"
#include "midend/tensor/pair_products.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/stage_windows.h"

#include <string.h>

enum { WORD_BYTES = 4, LONG_RUN = 16, SHORT_LINE = 256, MANY_LINES = 256, IMAGE_ROWS = 1 << 12 };

static int word_steps(operand_type type) { return WORD_BYTES / element_bytes(operand_element(type)); }
static const expr *round_up(const expr *e, int to) { return expr_mul_int(expr_ceil_div_int(e, to), to); }
static bool sums_integers(const ir_op *op) {
  return region_sum(core_epilogue(op))->type->element == ELEMENT_I32;
}

static const expr *last_depth(const ir_op *op) {
  const dim_list depth = core_space_of(op).groups[GROUP_DEPTH];
  return depth.at[depth.count - 1];
}

static bool is_marked(const ir_op *op, const char *name) {
  const char *mark = ir_get_string(op, KEY_PRECISION);
  return mark && strcmp(mark, name) == 0;
}

static bool multiplies(const ir_op *op, ir_element element) {
  return region_yield(op->regions[0])->type->element == element &&
         region_yield(op->regions[1])->type->element == element;
}

/* `run` is what the depth's last extent is a multiple of, before it is padded to whole words. */
static const product_row *fastest_row(const target *machine, operand_type right, const expr *run,
                                      int64_t largest) {
  const product_row *best = NULL;
  for (const product_row *row = machine->products; row < machine->products + machine->product_count; row++)
    if (row->right == right && expr_is_multiple(round_up(run, word_steps(right)), row->k) &&
        (!row->right_limit || largest <= row->right_limit) && (!best || row->rate > best->rate))
      best = row;
  return best;
}

/* A long dimension of whole words goes last, in place of one that would need padding. */
static ir_op *order_depth_for_words(ir_op *op, int steps) {
  const dim_list depth = core_space_of(op).groups[GROUP_DEPTH];
  for (int i = depth.count - 2; i >= 0 && !expr_is_multiple(last_depth(op), steps); i--) {
    if (!expr_is_multiple(depth.at[i], steps) || depth.at[i]->min < LONG_RUN) continue;
    regrouping plan = regrouping_identity(op);
    for (int j = i; j < depth.count; j++)
      plan.sources[GROUP_DEPTH][j].position = j + 1 < depth.count ? j + 1 : i;
    return regroup(op, &plan);
  }
  return op;
}

/* Whether a kernel can take runs of `steps` from where the value lies. A GPU's copies must be aligned, and
 * can pad with zeros. */
static bool lies_in_runs(ir_value *value, const ir_block *region, int steps, const target *machine) {
  ir_value *index = region->arguments[region->argument_count - 1];
  const bool is_copied = machine->is_cooperative;
  if (is_copied && ir_defined_by(value, OP_IF) && !value_depends_on(ir_operand(value->op, 0), index))
    value = unpadded(value, 0);
  if (!ir_defined_by(value, OP_EXTRACT)) return false;
  const access_pattern pattern = access_along(value->op, index, is_copied ? steps : 0);
  return pattern.kind == ACCESS_CONTIGUOUS && (!is_copied || pattern.alignment % steps == 0);
}

/* The copy is of `value`, which the region yields as it is or widened. Returns its map. */
static ir_op *read_copy(ir_block *region, const ir_value *value, const operand_copy *copy) {
  const ir_opcode widening = value == region_yield(region) ? OP_COUNT : region_yield(region)->op->opcode;
  const ir_element wide = region_yield(region)->type->element;
  ir_value *copied = build_operand_copy(copy);
  ir_builder b = core_reopen_region(region);
  ir_value *element = build_load(&b, copied, copy->indices.at);
  if (widening != OP_COUNT) element = build_cast(&b, widening, element, wide);
  end_region_with(&b, &element, 1);
  return copied->op;
}

/* `value` is the narrow lhs. */
static ir_op *lay_out_lhs(ir_op *op, ir_value *value, int steps, const target *machine) {
  ir_block *lhs = op->regions[CONTRACT_LHS];
  const expr *last = round_up(last_depth(op), steps);
  const bool is_whole = last == last_depth(op);
  if (is_whole && lies_in_runs(value, lhs, steps, machine)) return op;
  /* A window that is made longer reads its neighbours, which zero weights cancel only if they are finite. */
  operand_copy copy;
  if (!(is_whole || sums_integers(op)) || !plan_window_copy(lhs, value, last, &copy) ||
      !make_depth_contiguous(&copy)) {
    if (!machine->is_cooperative || ir_get_attr(op, KEY_DEPTH)->count > 1)
      return lengthen_depth(op, last, true);
    copy = plan_whole_copy(lhs, value, last);
  }
  read_copy(lhs, value, &copy);
  return lengthen_depth(op, last, false);
}

/* Moves the widening of a byte out of its padding. */
static void widen_last(ir_block *region) {
  ir_value *padded = region_yield(region), *inside = unpadded(padded, 0);
  if (inside == padded || unwidened(inside) == inside) return;
  ir_builder b = builder_before(region->last);
  ir_value *byte = unwidened(inside);
  byte = repad(&b, padded, region, byte, build_zero(&b, byte->type));
  ir_set_operand(region->last, 0, build_cast(&b, inside->op->opcode, byte, padded->type->element));
}

/* Matrix instructions cannot transpose bytes, so both operands must run along the depth. They are moved in
 * whole vectors, or in words where lengthening a short line would cost more than that gains. A product
 * that makes the rhs, as of an attention's values, writes it that way itself. */
static void lay_out_tiles(ir_op *op, const target *machine) {
  widen_last(op->regions[CONTRACT_LHS]);
  widen_last(op->regions[CONTRACT_RHS]);
  op = gather_window_rows(order_depth_for_words(op, machine->vector_bytes));
  const expr *last = last_depth(op);
  const int steps = last->max <= SHORT_LINE && !expr_is_multiple(last, machine->vector_bytes)
                        ? WORD_BYTES
                        : machine->vector_bytes;
  op = lay_out_lhs(op, unwidened(region_yield(op->regions[CONTRACT_LHS])), steps, machine);
  ir_block *rhs = op->regions[CONTRACT_RHS];
  widen_last(op->regions[CONTRACT_LHS]);
  widen_last(rhs);
  ir_value *value = unwidened(region_yield(rhs));
  if (region_facts_of(rhs).is_constant || lies_in_runs(value, rhs, steps, machine)) return;
  const operand_copy copy = plan_whole_copy(rhs, value, last_depth(op));
  const ir_value *source =
      ir_defined_by(value, OP_EXTRACT) && !access_is_lookup(value->op) ? access_target(value->op) : NULL;
  ir_op *map = read_copy(rhs, value, &copy);
  if (source && source->op && source->op->result_count == 1 && ir_has_one_use(source))
    fuse_into_epilogue(map);
}

static operand_type byte_type(whole_form form) { return form.is_signed ? OPERAND_S8 : OPERAND_U8; }

/* Most GPUs take bytes of either sign as they are. Weights may lose their zero point by being signed. */
static const product_row *byte_row_for(const ir_op *op, const target *machine) {
  const ir_block *rhs = op->regions[CONTRACT_RHS];
  const whole_form left = match_byte_operand(op->regions[CONTRACT_LHS]), right = match_byte_operand(rhs);
  if (!left.byte || !right.byte) return NULL;
  if (machine->is_cooperative) {
    const product_row *row = find_product_of(
        machine, byte_type(left), region_facts_of(rhs).is_constant ? OPERAND_S8 : byte_type(right));
    return row ? row : find_product(machine, OPERAND_S8);
  }
  return fastest_row(machine, OPERAND_S8, last_depth(op), interval_magnitude(right_byte_range(op)));
}

static void multiply_bytes(ir_op *op, const target *machine) {
  if (!machine->is_cooperative && byte_row_for(op, machine)) op = order_depth_for_words(op, WORD_BYTES);
  const product_row *row = byte_row_for(op, machine);
  if (!row) {
    multiply_integers_otherwise(op);
    return;
  }
  ir_value *byte = remove_zero_points(op, row->left == OPERAND_S8, row->right == OPERAND_S8);
  ir_set_string(op, KEY_PRODUCT, row->instruction);
  if (machine->is_cooperative)
    lay_out_tiles(op, machine);
  else
    lay_out_lhs(op, byte, word_steps(row->left), machine);
}

/* OPERAND_F32 unless the region yields an 8-bit float. */
static operand_type code_type(const ir_block *region) {
  const ir_value *value = unpadded(region_yield(region), 0);
  return ir_defined_by(value, OP_FROM_E4M3)   ? OPERAND_E4M3
         : ir_defined_by(value, OP_FROM_E5M2) ? OPERAND_E5M2
                                              : OPERAND_F32;
}

/* Where they are multiplied as f16, each window and each tile of columns would decode the lhs again. */
static void decode_lhs_once(ir_op *op) {
  ir_block *lhs = op->regions[CONTRACT_LHS];
  operand_copy copy;
  if (region_yield(lhs)->type->element == ELEMENT_F16 &&
      (core_group_size(op, GROUP_COLUMNS)->min >= MANY_LINES || ir_get_attr(op, KEY_DEPTH)->count > 1) &&
      core_group_size(op, GROUP_ROWS)->max >= MANY_LINES &&
      plan_window_copy(lhs, region_yield(lhs), last_depth(op), &copy) && make_depth_contiguous(&copy))
    read_copy(lhs, region_yield(lhs), &copy);
}

static void multiply_float_codes(ir_op *op, const target *machine) {
  const product_row *row =
      find_product_of(machine, code_type(op->regions[CONTRACT_LHS]), code_type(op->regions[CONTRACT_RHS]));
  if (!row) {
    decode_lhs_once(op);
    return;
  }
  ir_set_string(op, KEY_PRODUCT, row->instruction);
  lay_out_tiles(op, machine);
}

/* Whether a zero point, if there is one, stays the same within each block. */
static bool has_period(const ir_value *zero, const ir_block *rhs, int64_t block) {
  if (!zero || ir_defined_by(zero, OP_CONSTANT)) return true;
  const ir_op *read =
      ir_defined_by(zero, OP_EXTUI) ? ir_defined_by(ir_operand(zero->op, 0), OP_EXTRACT) : NULL;
  return read && access_period(read, rhs->arguments[rhs->argument_count - 1]) % block == 0;
}

/* The lhs is rounded to signed integers. An unsigned rhs is read as it is stored, and a signed one less its
 * zero point. A model that permits bytes permits words too. */
static const product_row *row_for_blocks(const ir_op *op, const target *machine, int64_t *out_block) {
  const bool takes_bytes = is_marked(op, "int8");
  *out_block = takes_bytes || is_marked(op, "int16") ? find_weight_blocks(op) : 0;
  if (!*out_block) return NULL;
  const expr *run = ir_int(op->context, *out_block);
  ir_value *whole = match_scaled(region_yield(op->regions[CONTRACT_RHS])).whole;
  const whole_form form = match_whole(whole);
  const ir_block *rhs = op->regions[CONTRACT_RHS];
  const product_row *row = NULL;
  if (takes_bytes && !form.is_signed && has_period(form.zero, rhs, *out_block))
    row = fastest_row(machine, OPERAND_U8, run, byte_range(form.byte, false).high);
  if (takes_bytes && !row && interval_within(integer_range(whole), byte_interval(true)))
    row = fastest_row(machine, OPERAND_S8, run, interval_magnitude(integer_range(whole)));
  return row && row->left == OPERAND_S8 ? row : fastest_row(machine, OPERAND_S16, run, 0);
}

bool rounds_to_blocks(const ir_op *op, const target *machine) {
  return row_for_blocks(op, machine, &(int64_t){0});
}

static void multiply_floats(ir_op *op, const target *machine) {
  int64_t block = 0;
  const product_row *row = row_for_blocks(op, machine, &block);
  if (row) {
    op = round_to_blocks(op, block, row, machine);
  } else if (is_marked(op, "int16") && suits_words(op) &&
             (row = fastest_row(machine, OPERAND_S16, last_depth(op), 0))) {
    op = round_to_words(op, word_steps(OPERAND_S16));
  } else if (multiplies(op, ELEMENT_BF16) && find_product(machine, OPERAND_BF16)) {
    op = order_depth_for_words(op, word_steps(OPERAND_BF16));
    row = fastest_row(machine, OPERAND_BF16, last_depth(op), 0);
    op = lay_out_lhs(op, region_yield(op->regions[CONTRACT_LHS]), word_steps(OPERAND_BF16), machine);
  }
  if (row) ir_set_string(op, KEY_PRODUCT, row->instruction);
}

static void settle_signs(ir_op *module, const target *machine) {
  const ir_op_list ops = ir_collect(module);
  hash_map settled = {.pool = module->context->arena};
  VEC_FOR_EACH (op, &ops) {
    const product_row *row =
        (*op)->opcode == OP_CONTRACT && sums_integers(*op) ? byte_row_for(*op, machine) : NULL;
    if (!row) continue;
    const whole_form left = match_byte_operand((*op)->regions[CONTRACT_LHS]);
    int64_t zero = 0;
    const bool loses_zero = machine->is_cooperative && left.zero && ir_match_int(left.zero, &zero) &&
                            zero == (left.is_signed ? INT8_MIN : -INT8_MIN) &&
                            find_product_of(machine, OPERAND_U8, OPERAND_S8);
    settle_sign(left.byte, loses_zero || byte_type(left) != row->left, &settled);
  }
  settle_remaining_signs(module, &settled);
}

/* The generator narrows the operands as it packs them. */
static void choose_for_attention(ir_op *op, const target *machine) {
  const bool is_bf16 = multiplies(op, ELEMENT_BF16) &&
                       region_yield(op->regions[ATTENTION_VALUE])->type->element == ELEMENT_BF16;
  const operand_type type = is_bf16 ? OPERAND_BF16 : OPERAND_S16;
  if (!(is_bf16 || is_marked(op, "int16")) || !expr_is_multiple(last_depth(op), word_steps(type))) return;
  const product_row *row = fastest_row(machine, type, last_depth(op), 0);
  if (row) ir_set_string(op, KEY_PRODUCT, row->instruction);
}

void choose_products(ir_op *module, const pass_options *options) {
  const target *machine = options->target;
  if (!machine) return;
  settle_signs(module, machine);
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode == OP_ATTENTION && !machine->is_cooperative) choose_for_attention(*op, machine);
    if ((*op)->is_erased || (*op)->opcode != OP_CONTRACT || ir_get_attr(*op, KEY_PRODUCT) ||
        !ir_get_attr(*op, KEY_DEPTH)->count)
      continue;
    if (sums_integers(*op))
      multiply_bytes(*op, machine);
    else if (!machine->is_cooperative)
      multiply_floats(*op, machine);
    else if (is_marked(*op, "fp8"))
      multiply_float_codes(*op, machine);
  }
}

/* As in an image's first convolution. Gathering the windows into whole words costs more than bf16 gains. */
static bool has_many_odd_windows(const ir_op *op) {
  const core_space space = core_space_of(op);
  const expr *depth = dim_list_product(op->context, &space.groups[GROUP_DEPTH]);
  return space.groups[GROUP_DEPTH].count > 1 && !expr_is_multiple(depth, 2) &&
         last_depth(op)->max < LONG_RUN &&
         expr_estimate(dim_list_product(op->context, &space.groups[GROUP_ROWS])) >= IMAGE_ROWS;
}

bool suits_precision(const ir_op *op, precision taken) {
  if (taken == PRECISION_BF16) return !has_many_odd_windows(op);
  return taken == PRECISION_INT16 && (suits_words(op) || find_weight_blocks(op));
}

bool may_multiply_narrow(const ir_op *op, const pass_options *options) {
  return sums_integers(op) || suits_precision(op, taken_precision(options)) ||
         (multiplies(op, ELEMENT_BF16) && find_product(options->target, OPERAND_BF16));
}

static int rate_for(const target *machine, operand_type right) {
  const product_row *row = find_product(machine, right);
  return row ? row->rate : 0;
}

/* What the op's right operand would be on that target. */
static operand_type narrowest_operand(const ir_op *op, const target *machine, precision taken) {
  if (sums_integers(op) || (is_marked(op, "int8") && !machine->is_cooperative)) return OPERAND_S8;
  if (are_operands_exactly(op, ELEMENT_BF16) || taken == PRECISION_BF16) return OPERAND_BF16;
  if (taken == PRECISION_F16 || (find_product(machine, OPERAND_F16) && are_operands_exactly(op, ELEMENT_F16)))
    return OPERAND_F16;
  const bool may_take_words = op->opcode == OP_ATTENTION || is_large_for_words(op) || find_weight_blocks(op);
  return taken == PRECISION_INT16 && may_take_words ? OPERAND_S16 : OPERAND_F32;
}

static bool gains_over(const ir_op *module, const target *machine, const target *plainer,
                       precision_set permitted) {
  const precision taken = fastest_precision(machine, permitted);
  if (machine->paired_product && taken == PRECISION_F32 && has_product_to_pair(module)) return true;
  IR_WALK (op, module) {
    if (op->opcode != OP_CONTRACT && op->opcode != OP_ATTENTION) continue;
    const operand_type right = narrowest_operand(op, machine, taken);
    if (rate_for(machine, right) > rate_for(plainer, right)) return true;
    if (is_marked(op, "fp8") && rate_for(machine, OPERAND_E4M3) > rate_for(plainer, OPERAND_E4M3))
      return true;
  }
  return false;
}

const target *plainest_variant(const ir_op *module, const target *machine, precision_set permitted) {
  while (machine->extends && !gains_over(module, machine, machine->extends, permitted))
    machine = machine->extends;
  return machine;
}
