/* Adds a kernel for each of the target's products that the module uses, for the runtime to try
 * (support/trial.h).
 *
 *   gpu.func @contract_0_64x64 { ... tw.mma {instruction = "wmma.f16"} ... }
 * gains
 *   gpu.func @trial_0 {trial = "wmma.f16"} { tw.contract {product = "wmma.f16"} ... }
 *
 * The usual generator then writes its loops, so the trial also covers how fragments are loaded. A target
 * may also want its plain products tried, which shows whether a driver gets shared memory and barriers right.
 */
#include "midend/ir/index.h"
#include "midend/kernel/generator.h"
#include "midend/kernel/product/sums.h"
#include "support/trial.h"

enum { MASK_LIMIT = 64 }; /* no subgroup is wider */

static ir_value *add_buffer(ir_op *kernel, ir_element element, int64_t lines, int64_t length) {
  ir_context *context = kernel->context;
  const expr *dims[] = {ir_int(context, lines), ir_int(context, length)};
  return ir_add_argument(kernel->regions[0], ir_memref_type(context, element, dims, 2, SPACE_UNASSIGNED));
}

static void fill_operand(ir_block *region, dim_group outer, ir_value *bytes, int first_line,
                         operand_type type) {
  ir_builder b = builder_at_end(region);
  const core_space point = core_point_of(region);
  const expr *at[] = {expr_add_int(point.groups[outer].at[0], first_line), point.groups[GROUP_DEPTH].at[0]};
  ir_value *value =
      build_cast(&b, type == OPERAND_U8 ? OP_EXTUI : OP_EXTSI, build_load(&b, bytes, at), ELEMENT_I32);
  if (!operand_is_integer(type))
    value = build_float_cast(&b, build_cast(&b, OP_SITOFP, value, ELEMENT_F32), operand_element(type));
  end_region_with(&b, &value, 1);
}

/* `row` is NULL for multiply-adds. */
static void add_trial(ir_op *module, const product_row *row, int number) {
  ir_context *context = module->context;
  ir_builder b = builder_at_end(module->regions[0]);
  ir_op *kernel = begin_function(&b, OP_KERNEL, arena_format(context->arena, "trial_%d", number));
  ir_set_string(kernel, KEY_TRIAL, row ? row->instruction : PLAIN_TRIAL);
  ir_set_attr(kernel, KEY_READ_ONLY, attr_ints(context, (int64_t[]){1, 0}, 2));
  ir_value *bytes = add_buffer(kernel, ELEMENT_I8, (int64_t)2 * TRIAL_LINES, TRIAL_DEPTH);
  ir_value *sums = add_buffer(kernel, ELEMENT_F32, TRIAL_LINES + 1, TRIAL_LINES);
  core_space space = {0};
  space.groups[GROUP_ROWS] = space.groups[GROUP_COLUMNS] = (dim_list){1, {ir_int(context, TRIAL_LINES)}};
  space.groups[GROUP_DEPTH] = (dim_list){1, {ir_int(context, TRIAL_DEPTH)}};
  ir_op *op = build_core_op(&b, OP_CONTRACT, &space, product_sum_element(row));
  if (row) ir_set_string(op, KEY_PRODUCT, row->instruction);
  end_region(&b);

  fill_operand(op->regions[CONTRACT_LHS], GROUP_ROWS, bytes, 0, row ? row->left : OPERAND_F32);
  fill_operand(op->regions[CONTRACT_RHS], GROUP_COLUMNS, bytes, TRIAL_LINES, row ? row->right : OPERAND_F32);
  b = builder_at_end(core_epilogue(op));
  const core_space point = core_point_of(core_epilogue(op));
  ir_value *sum = region_sum(core_epilogue(op));
  build_store(&b, row && operand_is_integer(row->left) ? build_cast(&b, OP_SITOFP, sum, ELEMENT_F32) : sum,
              sums, (const expr *[]){point.groups[GROUP_ROWS].at[0], point.groups[GROUP_COLUMNS].at[0]});
  end_region(&b);
}

void add_trials(ir_op *module, const target *machine, bool multiplies) {
  hash_map used = {.pool = module->context->arena};
  IR_WALK (op, module)
    if (op->opcode == OP_MMA && ir_get_attr(op, KEY_INSTRUCTION))
      map_put_string(&used, ir_get_string(op, KEY_INSTRUCTION), op);
  for (int i = 0; i < machine->product_count; i++)
    if (map_get_string(&used, machine->products[i].instruction)) add_trial(module, &machine->products[i], i);
  if (machine->tries_plain_code && multiplies && !used.count) add_trial(module, NULL, 0);
}

/* Bit m stands for the mask m. An optional kernel is one that a device may be unable to run. */
static uint64_t needed_masks(const ir_op *module) {
  uint64_t masks = 0;
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (ir_get_int(kernel, KEY_OPTIONAL, 0)) continue;
    IR_WALK (op, kernel)
      if (op->opcode == OP_SHUFFLE_XOR) masks |= UINT64_C(1) << (ir_get_int(op, KEY_MASK, 0) % MASK_LIMIT);
  }
  return masks;
}

static void try_shuffles(ir_op *trial, uint64_t masks) {
  ir_builder b = builder_before(trial->regions[0]->last);
  ir_value *own =
      build_cast(&b, OP_INDEX_CAST, build_index(&b, build_position(&b, OP_THREAD_ID)), ELEMENT_I32);
  ir_value *strayed = build_zero(&b, own->type);
  for (int mask = 1; mask < MASK_LIMIT; mask++) {
    if (!(masks >> mask & 1)) continue;
    ir_value *other = build_unary(&b, OP_SHUFFLE_XOR, own);
    ir_set_int(other->op, KEY_MASK, mask);
    ir_value *expected = build_binary(&b, OP_XORI, own, build_int(&b, own->type, mask));
    strayed = build_binary(&b, OP_ORI, strayed, build_binary(&b, OP_XORI, other, expected));
  }
  begin_if(&b, build_cmpi(&b, CMPI_NE, strayed, build_zero(&b, own->type)));
  build_store(&b, build_float(&b, ir_scalar_type(b.context, ELEMENT_F32), 1), trial->regions[0]->arguments[1],
              (const expr *[]){ir_int(b.context, TRIAL_LINES), ir_int(b.context, 0)});
  end_region(&b);
}

void add_trial_shuffles(ir_op *module) {
  const uint64_t masks = needed_masks(module);
  IR_FOR_EACH_OP (kernel, module->regions[0])
    if (masks && ir_get_attr(kernel, KEY_TRIAL)) try_shuffles(kernel, masks);
}
