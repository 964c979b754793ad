/* Upstream has no host, no symbols and no expressions:
 *
 *   tw.branch {condition = s0 - 1} { ... } { ... }    =>    scf.if (arith.cmpi sge (tensor.dim %x, 0), 1) ...
 *   tw.loop { ... tw.leave ... }                      =>    scf.while, with a flag in a slot
 *
 * Checks are dropped, since TOSA leaves it open what a program that fails them does. */
#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/mlir/plain_index.h"
#include "midend/mlir/raise/raise.h"

static void reduce_in_loops(ir_op *reduce) {
  ir_builder b = builder_before(reduce);
  const ir_type *type = reduce->results[0]->type;
  ir_value *total = build_slot(&b);
  build_keep(&b, total, build_identity(&b, reduce_combiner(reduce), type));
  core_space point = core_space_of(reduce);
  dim_list *indices = &point.groups[GROUP_EXTENTS];
  for (int i = 0; i < indices->count; i++)
    indices->at[i] = begin_for(&b, ir_int(b.context, 0), indices->at[i], 1);
  ir_value *term = core_inline_region(&b, reduce->regions[0], &point, NULL);
  build_keep(&b, total, build_binary(&b, reduce_combiner(reduce), build_fetch(&b, total, type), term));
  for (int i = 0; i < indices->count; i++) end_region(&b);
  ir_replace_op(reduce, build_fetch(&b, total, type));
}

void reductions_to_loops(ir_op *function) {
  const ir_op_list ops = ir_collect(function);
  for (size_t i = ops.count; i-- > 0;)
    if (ops.items[i]->opcode == OP_REDUCE) reduce_in_loops(ops.items[i]);
}

/* From a symbol or a named size to its value. */
typedef hash_map size_values;

static ir_value *build_dim(ir_builder *b, ir_value *tensor, int64_t axis) {
  ir_value *position = build_index(b, ir_int(b->context, axis));
  return build_value(b, OP_TENSOR_DIM, position->type, (ir_value *[]){tensor, position}, 2);
}

static ir_value *build_holds(ir_builder *b, const expr *condition) {
  return build_less(b, ir_int(b->context, -1), condition);
}

/* From `first` up to its block's terminator. */
static void move_rest(ir_builder *b, ir_op *first) {
  for (ir_op *op = first, *next; (next = op->next); op = next) ir_insert(op, b->block, NULL);
}

static void convert_branch(ir_op *branch) {
  ir_builder b = builder_before(branch);
  begin_if(&b, build_holds(&b, ir_get_expr(branch, KEY_CONDITION)));
  move_rest(&b, branch->regions[0]->first);
  begin_else(&b, NULL, 0);
  move_rest(&b, branch->regions[1]->first);
  end_region(&b);
}

static void convert_leave(ir_op *leave, ir_value *goes_on) {
  ir_builder b = builder_before(leave);
  ir_value *stays = build_less(&b, ir_get_expr(leave, KEY_CONDITION), ir_int(b.context, 0));
  build_keep(&b, goes_on, stays);
  if (leave->next != leave->block->last) {
    begin_if(&b, stays);
    move_rest(&b, leave->next);
    end_region(&b);
  }
  ir_erase(leave);
}

static void convert_loop(ir_op *loop, size_values *values) {
  ir_builder b = builder_before(loop);
  ir_value *goes_on = build_slot(&b), *counter = build_slot(&b);
  ir_value *truth = build_bool(&b, true), *zero = build_index(&b, ir_int(b.context, 0));
  build_keep(&b, goes_on, truth);
  build_keep(&b, counter, zero);
  IR_FOR_EACH_OP_REVERSE (op, loop->regions[0])
    if (op->opcode == OP_LEAVE) convert_leave(op, goes_on);
  ir_op *replacement = build_op(&b, OP_WHILE, NULL, 0);
  builder_enter(&b, replacement->regions[0]);
  ir_value *runs = build_fetch(&b, goes_on, truth->type);
  const expr *count = ir_get_expr(loop, KEY_COUNT);
  if (count)
    runs = build_and(&b, runs, build_less(&b, index_expr(build_fetch(&b, counter, zero->type)), count));
  end_region_with(&b, &runs, 1);
  builder_enter(&b, replacement->regions[1]);
  ir_value *now = build_fetch(&b, counter, zero->type);
  if (symbols_bound_by(loop)) map_put(values, symbols_bound_by(loop)->items[0]->expr, now);
  build_keep(&b, counter, build_binary(&b, OP_ADDI, now, build_int(&b, now->type, 1)));
  move_rest(&b, loop->regions[0]->first);
  end_region(&b);
}

static void bind_sizes(ir_op *op, size_values *values) {
  ir_builder b = builder_before(op);
  const ir_attr *symbols = symbols_bound_by(op);
  ir_value *source = ir_operand(op, 0);
  for (int i = 0; i < symbols->count; i++) {
    ir_value *size = NULL;
    if (op->opcode == OP_SLOT_SIZES) {
      size = build_dim(&b, build_fetch(&b, source, slot_type(source)),
                       ir_get_attr(op, KEY_AXES)->items[i]->integer);
    } else {
      const expr *point[IR_MAX_RANK];
      expr_delinearize(ir_int(b.context, i), source->type->dims, source->type->rank, point);
      size = build_cast(&b, OP_INDEX_CAST, build_load(&b, source, point), ELEMENT_INDEX);
    }
    map_put(values, symbols->items[i]->expr, size);
  }
}

static void drop_check(ir_op *check) {
  ir_builder b = builder_before(check);
  ir_value *index = ir_operand(check, 0);
  ir_replace_op(check, ir_is_index(index) ? index : build_cast(&b, OP_INDEX_CAST, index, ELEMENT_INDEX));
}

static bool is_visible_at(const ir_value *value, const ir_op *op) {
  return ir_ancestor_in(op, ir_value_block(value));
}

/* Ops are met in program order, so a name that was worked out in a block around this one stands before it. */
static void spell_index(ir_op *index, size_values *values) {
  ir_builder b = builder_before(index);
  const ir_op *last_before = index->previous;
  const expr *e = index_expr(index->results[0]);
  ir_value *value = map_get(values, e);
  if (value && is_visible_at(value, index)) {
    ir_replace_op(index, value);
    return;
  }
  if (e->kind == EXPR_VARIABLE && e->variable->kind == VARIABLE_SYMBOL)
    ir_fail(index, TW_UNSUPPORTED, "nothing gives the size %s", expr_describe(e));
  const bool is_name = e->kind == EXPR_NAMED;
  ir_value *spelled = build_plain_index(&b, is_name ? e->variable->definition : e);
  ir_replace_uses(index->results[0], spelled);
  for (ir_op *op = last_before ? last_before->next : index->block->first, *next; op != index; op = next) {
    next = op->next;
    if (op->opcode == OP_INDEX) spell_index(op, values);
  }
  if (is_name && !spelled->op->is_erased) map_put(values, e, spelled);
  ir_erase(index);
}

void host_ops_to_scf(ir_op *function) {
  size_values values = {.pool = function->context->arena};
  const ir_block *body = function->regions[0];
  ir_builder b = builder_at_start(function->regions[0]);
  for (int i = 0; i < body->argument_count; i++)
    for (int axis = 0; axis < body->arguments[i]->type->rank; axis++) {
      const expr *size = body->arguments[i]->type->dims[axis];
      if (!expr_is_constant(size) && !map_get(&values, size))
        map_put(&values, size, build_dim(&b, body->arguments[i], axis));
    }
  ir_op_list ops = ir_collect(function);
  VEC_FOR_EACH (each, &ops) {
    switch ((*each)->opcode) {
    case OP_BRANCH: convert_branch(*each); break;
    case OP_LOOP: convert_loop(*each, &values); break;
    case OP_READ_SIZES:
    case OP_SLOT_SIZES: bind_sizes(*each, &values); break;
    case OP_ASSERT: break;
    default: continue;
    }
    ir_erase(*each);
  }
  ir_renumber(function);
  ops = ir_collect(function);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_INDEX) spell_index(*op, &values);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_CHECKED_INDEX) drop_check(*op);
}
