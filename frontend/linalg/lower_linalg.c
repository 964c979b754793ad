/* Chooses what a linalg op becomes: a contraction, a map with or without a reduction, or nothing yet. */
#include "frontend/linalg/lower.h"
#include "midend/ir/carried.h"
#include "midend/ir/clone.h"
#include "midend/mlir/views.h"

typedef struct lowering {
  ir_op *op;
  hash_map *trusted;
  dim_list extents;
  dim_group groups[IR_MAX_RANK]; /* of each loop */
  int inputs;
} lowering;

static bool stays_in_range(const lowering *l, int operand) {
  dim_list point = {.count = l->extents.count};
  for (int i = 0; i < point.count; i++) {
    const expr *extent = l->extents.at[i];
    expr_variable loop = {.kind = VARIABLE_VALUE,
                          .ordinal = i,
                          .max = extent->max > 0 ? extent->max - 1 : 0,
                          .divisor = 1,
                          .limit = extent};
    point.at[i] = expr_new_variable(extent->pool, &loop);
  }
  dim_list indices = linalg_indices(l->op, operand, &point);
  for (int axis = 0; axis < indices.count; axis++)
    if (linalg_loop_of(linalg_map(l->op, operand)->items[axis]) < 0 &&
        !(expr_is_nonnegative(indices.at[axis]) &&
          expr_is_less(indices.at[axis], ir_operand(l->op, operand)->type->dims[axis])))
      return false;
  return true;
}

/* The scalar that fills a tensor, or NULL. */
static ir_value *filling_of(const ir_value *tensor) {
  const ir_op *fill = ir_defined_by(tensor, OP_GENERIC);
  if (!fill || fill->result_count != 1 || linalg_reads_operand(fill, fill->operand_count - 1)) return NULL;
  ir_value *value = ir_operand(fill->regions[0]->last, 0);
  if (value->block == fill->regions[0]) value = ir_operand(fill, value->position);
  return ir_defined_by(value, OP_CONSTANT) && value->type->kind == TYPE_SCALAR ? value : NULL;
}

static ir_value *read_operand(const lowering *l, ir_builder *b, int operand, const dim_list *point) {
  ir_value *source = ir_operand(l->op, operand), *filling = filling_of(source);
  if (!ir_type_is_shaped(source->type)) return source;
  if (filling && stays_in_range(l, operand))
    return ir_clone(b, filling->op, &(ir_mapping){.pool = b->context->arena})->results[0];
  ir_value *element = build_load(b, source, linalg_indices(l->op, operand, point).at);
  if (stays_in_range(l, operand)) map_put(l->trusted, element->op, element);
  return element;
}

/* The op that joins a new term to the only output's running value, or NULL. */
static ir_op *combiner_of(const lowering *l) {
  const ir_block *body = l->op->regions[0];
  ir_value *running = body->arguments[l->inputs], *next = ir_operand(body->last, 0);
  bool combines = l->op->operand_count == l->inputs + 1 && ir_has_one_use(running) &&
                  running->uses->op == next->op && ir_has_one_use(next) &&
                  ir_has_trait(next->op, TRAIT_COMMUTATIVE);
  return combines ? next->op : NULL;
}

static ir_value *term_of(const lowering *l, const ir_op *combiner) {
  return ir_operand(combiner, ir_operand(combiner, 0) == l->op->regions[0]->arguments[l->inputs]);
}

static bool has_reduction(const ir_op *op) {
  return linalg_map(op, op->operand_count - 1)->count != linalg_rank(op);
}

/* Whether each element of a view is another of its source. */
static bool keeps_elements_apart(const ir_op *view) {
  if (view->opcode != OP_SUBVIEW && view->opcode != OP_REINTERPRET) return true;
  dim_list steps = mixed_exprs(view, LIST_STRIDES), sizes = mixed_exprs(view, LIST_SIZES);
  const expr *span = ir_int(view->context, 1);
  for (int axis = steps.count - 1; axis >= 0; axis--) {
    if (!expr_is_at_most(span, steps.at[axis])) return false;
    if (view->opcode == OP_REINTERPRET) span = expr_mul(steps.at[axis], sizes.at[axis]);
  }
  return true;
}

static bool may_write_in_parallel(const ir_op *op, int output) {
  ir_value *buffer = ir_operand(op, output), *view = buffer;
  for (; view->op && ir_has_trait(view->op, TRAIT_VIEW); view = ir_operand(view->op, 0))
    if (!keeps_elements_apart(view->op)) return false;
  if (!possible_storages(view).is_whole) return false;
  for (int i = 0; i < op->operand_count; i++) {
    bool is_same_element =
        ir_operand(op, i) == buffer && linalg_map(op, i) == linalg_map(op, output) && !has_reduction(op);
    if (i != output && !is_same_element && may_share_storage(ir_operand(op, i), buffer)) return false;
  }
  return true;
}

static bool is_parallel(const lowering *l) {
  const ir_op *op = l->op;
  if (ir_parent(op)->opcode != OP_FUNC) return false;
  IR_WALK (nested, op) {
    if (ir_get_attr(nested, KEY_STOPS)) return false;
    if (nested != op && ir_traits(nested) & (TRAIT_READS | TRAIT_WRITES)) return false;
    for (int i = 0; nested != op && i < nested->result_count; i++)
      if (ir_type_is_shaped(nested->results[i]->type)) return false;
  }
  for (int i = 0; i < op->operand_count; i++) {
    if (op->result_count && ir_operand(op, i)->type->kind == TYPE_MEMREF) return false;
    if (i >= l->inputs &&
        !(linalg_covers_output(op, i) && (op->result_count || may_write_in_parallel(op, i))))
      return false;
  }
  return !has_reduction(op) || combiner_of(l);
}

static bool names_loop(const ir_op *op, int operand, int loop) {
  for (int axis = 0; axis < linalg_map(op, operand)->count; axis++)
    if (expr_depends_on(linalg_map(op, operand)->items[axis]->expr, ir_placeholder(op->context, loop)))
      return true;
  return false;
}

/* A contraction widens its operands itself. */
static const ir_op *only_user(const ir_value *factor) {
  if (!ir_has_one_use(factor)) return NULL;
  const ir_op *user = factor->uses->op;
  return user->opcode == OP_EXTF ? only_user(user->results[0]) : user;
}

static bool is_contraction(const lowering *l) {
  const ir_block *body = l->op->regions[0];
  const ir_op *sum = has_reduction(l->op) && l->inputs == 2 && l->op->result_count ? combiner_of(l) : NULL;
  const ir_op *product = sum && sum->opcode == OP_ADDF ? ir_defined_by(term_of(l, sum), OP_MULF) : NULL;
  if (!product || product->results[0]->type->element != ELEMENT_F32) return false;
  for (int i = 0; i < 2; i++)
    if (only_user(body->arguments[i]) != product || !stays_in_range(l, i)) return false;
  return true;
}

static core_space group_loops(lowering *l, bool contracts) {
  core_space space = {0};
  for (int loop = 0; loop < l->extents.count; loop++) {
    l->groups[loop] = linalg_is_reduction(l->op, loop) ? GROUP_DEPTH
                      : !contracts                     ? GROUP_EXTENTS
                      : !names_loop(l->op, 1, loop)    ? GROUP_ROWS
                      : names_loop(l->op, 0, loop)     ? GROUP_BATCH
                                                       : GROUP_COLUMNS;
    dim_list *group = &space.groups[l->groups[loop]];
    group->at[group->count++] = l->extents.at[loop];
  }
  return space;
}

/* Loops that a region lacks are at 0, which nothing there reads. */
static dim_list point_in(const lowering *l, const core_space *grouped) {
  dim_list point = {.count = l->extents.count};
  int taken[GROUP_COUNT] = {0};
  for (int loop = 0; loop < point.count; loop++) {
    const dim_list *group = &grouped->groups[l->groups[loop]];
    point.at[loop] = group->count ? group->at[taken[l->groups[loop]]++] : ir_int(l->op->context, 0);
  }
  return point;
}

static ir_value *add_initial_value(const lowering *l, ir_builder *b, ir_opcode combiner,
                                   const dim_list *point, ir_value *total) {
  ir_value *initial = read_operand(l, b, l->inputs, point);
  double constant = 1;
  if (combiner == OP_ADDF && ir_match_float(initial, &constant) && constant == 0) return total;
  return build_binary(b, combiner, initial, total);
}

static void write_results(const lowering *l, ir_builder *b, ir_op *core, const dim_list *point,
                          ir_value *const *values) {
  for (int i = l->inputs; i < l->op->operand_count; i++) {
    ir_value *target = ir_operand(l->op, i);
    if (l->op->result_count) target = core_add_result(core, target->type);
    ir_op *write = build_store(b, values[i - l->inputs], target, linalg_indices(l->op, i, point).at);
    map_put(l->trusted, write, write);
  }
  end_region(b);
}

static void fill_contraction(const lowering *l, ir_op *core) {
  for (int r = 0; r < core->region_count; r++) {
    ir_block *region = core->regions[r];
    ir_builder b = builder_at_end(region);
    core_space grouped = core_point_of(region);
    dim_list point = point_in(l, &grouped);
    ir_value *value = r == CONTRACT_EPILOGUE ? add_initial_value(l, &b, OP_ADDF, &point, region_sum(region))
                                             : read_operand(l, &b, r, &point);
    if (r == CONTRACT_EPILOGUE)
      write_results(l, &b, core, &point, &value);
    else
      end_region_with(&b, &value, 1);
  }
}

static void fill_map(const lowering *l, ir_op *core, const dim_list *depth) {
  ir_builder b = builder_at_end(core->regions[0]);
  core_space grouped = core_point_of(core->regions[0]);
  ir_op *combiner = depth->count ? combiner_of(l) : NULL;
  if (combiner) {
    grouped.groups[GROUP_DEPTH].count = depth->count;
    begin_reduce(&b, combiner->opcode, depth->at, depth->count, grouped.groups[GROUP_DEPTH].at);
    ir_replace_op(combiner, term_of(l, combiner));
  }
  dim_list point = point_in(l, &grouped);
  ir_value **values = ARENA_NEW(b.context->arena, ir_value *, (size_t)l->op->operand_count);
  for (int i = 0; i < l->op->operand_count; i++)
    if (l->op->regions[0]->arguments[i]->uses) values[i] = read_operand(l, &b, i, &point);
  linalg_inline_body(&b, l->op, &point, values);
  if (combiner)
    values[0] = add_initial_value(l, &b, combiner->opcode, &point, end_region_yielding(&b, values[0]));
  write_results(l, &b, core, &point, values);
}

/* Fusion expects a region to hold its own constants. */
static void bring_constants_inside(ir_op *core) {
  IR_WALK (op, core)
    for (int i = 0; i < op->operand_count; i++) {
      ir_value *value = ir_operand(op, i);
      if (!ir_defined_by(value, OP_CONSTANT) || ir_type_is_shaped(value->type) || ir_is_inside(value, core))
        continue;
      ir_builder b = builder_before(op);
      ir_set_operand(op, i, ir_clone(&b, value->op, &(ir_mapping){.pool = b.context->arena})->results[0]);
    }
}

void lower_linalg_op(ir_op *op, hash_map *trusted) {
  lowering l = {
      .op = op, .trusted = trusted, .extents = linalg_extents(op), .inputs = linalg_input_count(op)};
  if (!is_parallel(&l)) return;
  bool contracts = is_contraction(&l);
  core_space space = group_loops(&l, contracts);
  ir_builder b = builder_before(op);
  ir_op *core = build_core_op(&b, contracts ? OP_CONTRACT : OP_MAP, &space, ELEMENT_F32);
  if (contracts)
    fill_contraction(&l, core);
  else
    fill_map(&l, core, &space.groups[GROUP_DEPTH]);
  bring_constants_inside(core);
  ir_replace_results(op, core->results);
}
