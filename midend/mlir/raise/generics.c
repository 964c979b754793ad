/* A map becomes a linalg.generic, with more loops if it is a reduction. A tensor that it always reads at an
 * affine place becomes an input, and any other stays a tensor.extract. */
#include "midend/ir/access.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/mlir/linalg.h"
#include "midend/mlir/raise/raise.h"
#include "midend/tensor/region_facts.h"

typedef struct loop_nest {
  arena *pool;
  ir_context *context;
  dim_list extents;
  int parallel_count;
  ir_value *indices[IR_MAX_RANK];
  ir_value_list inputs;
  ir_op_list loads; /* one for each input, or NULL */
  VEC(const ir_attr *) maps;
  uint64_t sized; /* the loops whose extent an input gives */
} loop_nest;

static void add_loops(loop_nest *nest, const ir_block *region) {
  if (nest->extents.count + region->argument_count > IR_MAX_RANK)
    ir_fail(region->parent, TW_UNSUPPORTED, "it has more loops than the limit of %d", IR_MAX_RANK);
  core_extents(region, nest->extents.at + nest->extents.count);
  for (int i = 0; i < region->argument_count; i++)
    nest->indices[nest->extents.count++] = region->arguments[i];
}

static int loop_of(const loop_nest *nest, const expr *e) {
  for (int i = 0; i < nest->extents.count; i++)
    if (index_value_of(e) == nest->indices[i]) return i;
  return -1;
}

/* The item of an indexing map for an axis of `size`, or NULL. MLIR takes a loop that stands alone to be as
 * long as the axis, and checks a sum at its first and last points only. */
static const expr *affine_item(const loop_nest *nest, const expr *index, const expr *size) {
  ir_context *context = nest->context;
  const int alone = loop_of(nest, index);
  if (alone >= 0) return nest->extents.at[alone] == size ? ir_placeholder(context, alone) : NULL;
  if ((index->kind != EXPR_SUM && !expr_is_constant(index)) || index->constant < 0) return NULL;
  const expr *item = ir_int(context, index->constant);
  for (int i = 0; i < index->count; i++) {
    const int loop = loop_of(nest, index->operands[i]);
    if (loop < 0 || index->coefficients[i] < 0) return NULL;
    item = expr_add(item, expr_mul_int(ir_placeholder(context, loop), index->coefficients[i]));
  }
  return item;
}

static void add_input(loop_nest *nest, ir_value *tensor, const expr *const *items, ir_op *load) {
  const ir_attr *map = attr_exprs(nest->context, items, tensor->type->rank);
  for (int i = 0; i < map->count; i++)
    if (linalg_loop_of(map->items[i]) >= 0) nest->sized |= UINT64_C(1) << linalg_loop_of(map->items[i]);
  VEC_PUSH(nest->pool, &nest->inputs, tensor);
  VEC_PUSH(nest->pool, &nest->loads, load);
  VEC_PUSH(nest->pool, &nest->maps, map);
}

static void find_inputs(loop_nest *nest, const ir_block *region) {
  IR_FOR_EACH_OP (load, region) {
    if (load->opcode != OP_EXTRACT) continue;
    const ir_type *type = access_target(load)->type;
    const expr *items[IR_MAX_RANK];
    bool is_affine = true;
    for (int i = 0, rank = access_indices(load, items); i < rank && is_affine; i++) {
      const bool is_unit =
          rank == nest->parallel_count && expr_is(type->dims[i], 1) && expr_is(nest->extents.at[i], 1);
      items[i] = is_unit ? ir_placeholder(load->context, i) : affine_item(nest, items[i], type->dims[i]);
      is_affine = items[i];
    }
    if (is_affine) add_input(nest, access_target(load), items, load);
  }
}

/* As linalg's pools have: an input that is never read, and only gives the extents of the other loops. */
static void add_window(loop_nest *nest, ir_builder *b) {
  dim_list shape = {0}, items = {0};
  for (int i = nest->parallel_count; i < nest->extents.count; i++) {
    if (nest->sized >> i & 1) continue;
    shape.at[shape.count++] = nest->extents.at[i];
    items.at[items.count++] = ir_placeholder(b->context, i);
  }
  if (shape.count)
    add_input(nest, build_allocation(b, ir_tensor_type(b->context, ELEMENT_F32, shape.at, shape.count)),
              items.at, NULL);
}

static ir_value *build_filled(ir_builder *b, ir_value *element, ir_value *empty) {
  ir_set_string(begin_pointwise(b, (ir_value *[]){element, empty}, 2), KEY_NAME, "linalg.fill");
  return end_region_yielding(b, b->block->arguments[0]);
}

static ir_op *begin_generic(loop_nest *nest, ir_builder *b, ir_value *output) {
  const int rank = nest->extents.count;
  const uint64_t reductions = (UINT64_C(1) << rank) - (UINT64_C(1) << nest->parallel_count);
  ir_op *generic = build_op(b, OP_GENERIC, nest->inputs.items, (int)nest->inputs.count);
  ir_add_operand(generic, output);
  ir_add_result(generic, output->type);
  VEC_PUSH(nest->pool, &nest->maps, linalg_map_without(b->context, rank, reductions));
  linalg_set_loops(generic, nest->maps.items, rank, reductions);
  builder_enter(b, generic->regions[0]);
  for (int i = 0; i < generic->operand_count; i++) {
    ir_value *element =
        ir_add_argument(b->block, ir_scalar_type(b->context, ir_operand(generic, i)->type->element));
    if ((size_t)i < nest->loads.count && nest->loads.items[i]) ir_replace_op(nest->loads.items[i], element);
  }
  for (int i = 0; i < rank; i++) ir_replace_uses(nest->indices[i], build_linalg_index(b, i));
  return generic;
}

static void move_ops(ir_builder *b, const ir_block *from, const ir_op *end) {
  while (from->first != end) ir_insert(from->first, b->block, NULL);
}

static void convert_map(ir_op *map) {
  const ir_op *write = pointwise_write(map);
  const ir_block *body = map->regions[0];
  ir_op *reduce = ir_defined_by(ir_operand(write, 0), OP_REDUCE);
  loop_nest nest = {
      .pool = map->context->arena, .context = map->context, .parallel_count = body->argument_count};
  add_loops(&nest, body);
  if (reduce) add_loops(&nest, reduce->regions[0]);
  find_inputs(&nest, body);
  if (reduce) find_inputs(&nest, reduce->regions[0]);
  ir_builder b = builder_before(map);
  add_window(&nest, &b);
  ir_value *output = build_allocation(&b, map->results[0]->type);
  if (reduce)
    output = build_filled(&b, build_identity(&b, reduce_combiner(reduce), reduce->results[0]->type), output);
  begin_generic(&nest, &b, output);
  move_ops(&b, body, reduce ? reduce : write);
  ir_value *element = ir_operand(write, 0);
  if (reduce) {
    move_ops(&b, reduce->regions[0], reduce->regions[0]->last);
    element =
        build_binary(&b, reduce_combiner(reduce), region_sum(b.block), region_yield(reduce->regions[0]));
  }
  ir_replace_op(map, end_region_yielding(&b, element));
}

void maps_to_generics(ir_op *function) {
  const ir_op_list ops = collect_host_level(function);
  VEC_FOR_EACH (op, &ops)
    if (pointwise_write(*op)) convert_map(*op);
}
