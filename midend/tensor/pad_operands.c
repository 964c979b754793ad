/* A matrix whose rows are no whole number of vectors would be staged an element at a time, once for each tile
 * that needs it. So it is first copied into longer rows.
 *
 *   tw.contract depth = [1001] lhs (%m, %k) { x[%m, %k] }
 * becomes
 *   %p : 512x1008 = tw.map (%m, %k) { x[%m, %k], or 0 from column 1001 on }
 *   tw.contract {padded = 1} depth = [1001] lhs (%m, %k) { p[%m, %k] }
 *
 * pad-weights does this for constants. At the buffer level pad-operands does it for the rest, in one side of
 * a tw.branch where only some sizes gain by it. */
#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/passes.h"
#include "midend/schedule.h"
#include "midend/tensor/regroup.h"

enum {
  MIN_WIDTH = 32,    /* of the rows, which padding would otherwise lengthen by too much */
  MIN_REUSE = 96,    /* the length of the other side: each element is used so often */
  MIN_WORK = 1 << 24 /* multiply-adds, below which another launch costs more than it saves */
};

typedef struct padding {
  int region, width;
  int running; /* the region's index along which its rows run */
  const expr *extent;
} padding;

/* Whether the region reads each element of one matrix, or of a stack of them, at most once. */
static bool reads_plain_matrix(const ir_block *region, const ir_op *read) {
  const region_facts facts = region_facts_of(region);
  if (!read || facts.reads != 1 || facts.has_branch || facts.has_reduction || facts.has_check) return false;
  const expr *extents[IR_MAX_RANK], *count = ir_int(read->context, 1);
  for (int i = core_extents(region, extents) - 1; i >= 0; i--)
    if (region->arguments[i]->uses) count = expr_mul(count, extents[i]);
  return element_is_float(read->results[0]->type->element) &&
         expr_estimate(count) <= expr_estimate(ir_type_element_count(access_target(read)->type));
}

static bool needs_padding(const ir_op *op, int which, const target *machine, padding *out_padding) {
  const ir_block *region = op->regions[which];
  const ir_element element = region_yield(region)->type->element;
  const ir_op *read = main_access(region, ir_level_of(op) == LEVEL_BUFFER ? OP_LOAD : OP_EXTRACT);
  if (!element_is_float(element) || element_bits(element) != 16 || !reads_plain_matrix(region, read))
    return false;
  const dim_group groups[] = {GROUP_DEPTH, which == CONTRACT_LHS ? GROUP_ROWS : GROUP_COLUMNS};
  for (int i = 0; i < 2; i++) {
    ir_value *index = innermost_index(region, groups[i]);
    if (core_space_of(op).groups[groups[i]].count != 1 || access_step(read, index) != 1) continue;
    *out_padding =
        (padding){which, widest_run(machine, element), index->position, core_group_size(op, groups[i])};
    return out_padding->extent->max >= MIN_WIDTH &&
           access_width(machine, read, index) < widest_run(machine, read->results[0]->type->element);
  }
  return false;
}

/* Of a value for each index of the region, those that it uses, with the running one last. */
static dim_list padded_order(const ir_block *region, const padding *p, const expr *const *values) {
  dim_list list = {0};
  for (int i = 0; i < region->argument_count; i++)
    if (i != p->running && region->arguments[i]->uses) list.at[list.count++] = values[i];
  list.at[list.count++] = values[p->running];
  return list;
}

static ir_value *emit_padded_element(ir_builder *b, const ir_block *region, const padding *p,
                                     const dim_list *point) {
  const expr *column = point->at[point->count - 1];
  ir_mapping mapping = {.pool = b->context->arena};
  for (int i = 0, next = 0; i < region->argument_count; i++)
    if (region->arguments[i]->uses)
      map_put(&mapping, region->arguments[i],
              build_index(b, i == p->running ? clamp_run(column, p->extent, 1) : point->at[next++]));
  ir_value *element = ir_inline_block(b, region, &mapping);
  return build_select(b, build_less(b, column, p->extent), element, build_zero(b, element->type));
}

static void pad_operand(ir_op *op, const padding *p) {
  ir_block *region = op->regions[p->region];
  const expr *values[IR_MAX_RANK];
  core_extents(region, values);
  values[p->running] = expr_mul_int(expr_ceil_div_int(p->extent, p->width), p->width);
  const dim_list dims = padded_order(region, p, values);
  ir_builder b = builder_before(op);
  ir_value *padded = NULL;
  if (ir_level_of(op) == LEVEL_BUFFER)
    padded = build_allocation(&b, ir_memref_type(b.context, region_yield(region)->type->element, dims.at,
                                                 dims.count, SPACE_UNASSIGNED));
  dim_list point = {.count = dims.count};
  begin_map(&b, dims.at, dims.count, point.at);
  ir_value *element = emit_padded_element(&b, region, p, &point);
  if (padded) {
    build_store(&b, element, padded, point.at);
    inherit_schedule(end_region(&b), op);
  } else {
    padded = end_map(&b, element);
    ir_set_int(padded->op, KEY_FOLD, 1);
  }

  for (int i = 0; i < region->argument_count; i++) values[i] = index_expr(region->arguments[i]);
  point = padded_order(region, p, values);
  b = core_reopen_region(region);
  end_region_with(&b, &(ir_value *){build_load(&b, padded, point.at)}, 1);
  ir_set_int(op, KEY_PADDED, ir_get_int(op, KEY_PADDED, 0) | 1 << p->region);
}

static bool is_padded(const ir_op *op, int region) { return ir_get_int(op, KEY_PADDED, 0) >> region & 1; }

static void pad_constants(ir_op *op, const target *machine) {
  padding p;
  for (int region = CONTRACT_LHS; region <= CONTRACT_RHS; region++)
    if (!is_padded(op, region) && needs_padding(op, region, machine, &p) &&
        region_facts_of(op->regions[region]).is_constant)
      pad_operand(op, &p);
}

static void pad_buffers(ir_op *op, const target *machine) {
  const expr *gains = ir_int(op->context, 1), *remainders = ir_int(op->context, -1);
  for (dim_group group = GROUP_BATCH; group <= GROUP_DEPTH; group++)
    gains = expr_mul(gains, core_group_size(op, group));
  gains = expr_add_int(gains, -MIN_WORK);
  padding paddings[2], *p = paddings;
  for (int region = CONTRACT_LHS; region <= CONTRACT_RHS; region++) {
    const expr *reuse = core_group_size(op, region == CONTRACT_LHS ? GROUP_COLUMNS : GROUP_ROWS);
    if (reuse->max < MIN_REUSE || is_padded(op, region) || !needs_padding(op, region, machine, p)) continue;
    gains = expr_min(gains, expr_min(expr_add_int(reuse, -MIN_REUSE), expr_add_int(p->extent, -MIN_WIDTH)));
    remainders = expr_is_multiple(p->extent, p->width)
                     ? expr_add_int(remainders, 1)
                     : expr_add(remainders, expr_mod_int(p->extent, p->width));
    p++;
  }
  /* A tensor map serves the runs in which the rows happen to be whole. */
  if (machine->matrix_group) gains = expr_min(gains, remainders);
  if (p == paddings || gains->max < 0) return;
  ir_op *padded = op;
  if (gains->min < 0) {
    ir_builder b = builder_before(op);
    begin_host_branch(&b, gains);
    padded = ir_clone(&b, op, &(ir_mapping){.pool = op->context->arena});
    begin_host_else(&b);
    ir_insert(op, b.block, NULL);
    end_region(&b);
  }
  for (const padding *each = paddings; each < p; each++) pad_operand(padded, each);
}

static void pad_each(ir_op *module, const target *machine, void (*pad)(ir_op *, const target *)) {
  if (!machine || !machine->is_cooperative || !machine->product_count) return;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if (!(*op)->is_erased && (*op)->opcode == OP_CONTRACT && !ir_enclosing(*op, OP_KERNEL) &&
        !ir_enclosing(*op, OP_JOINED))
      pad(*op, machine);
}

void pad_weights(ir_op *module, const pass_options *options) {
  pad_each(module, options->target, pad_constants);
}

void pad_operands(ir_op *module, const pass_options *options) {
  pad_each(module, options->target, pad_buffers);
}
