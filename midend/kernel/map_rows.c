/* Emitting a map's body piece by piece, so that a generator can put its own loops around the reductions. */
#include "midend/ir/access.h"
#include "midend/ir/clone.h"
#include "midend/ir/index.h"
#include "midend/kernel/generator.h"
#include "midend/kernel/reducing_loop.h"

/* Windows up to this size are unrolled, so that their offsets and edge tests become invariants. */
enum { MAX_UNROLLED_POINTS = 25 };

map_rows map_rows_of(const ir_op *map) {
  const ir_block *body = map->regions[0];
  map_rows rows = {0};
  IR_FOR_EACH_OP (op, body) {
    if (op->opcode != OP_REDUCE) continue;
    VEC_PUSH(map->context->arena, &rows.reductions, op);
    for (int i = 0; i < body->argument_count; i++)
      rows.is_row[i] |= value_depends_on(op->results[0], body->arguments[i]);
  }
  return rows;
}

/* A copy of what `mapping` says of the map's body, so that what a nested scope adds does not outlive it. */
static ir_mapping scope_of(const ir_block *body, const hash_map *mapping) {
  ir_mapping scope = {.pool = mapping->pool};
  for (int i = 0; i < body->argument_count; i++)
    map_put(&scope, body->arguments[i], map_get(mapping, body->arguments[i]));
  IR_FOR_EACH_OP (op, body)
    for (int i = 0; i < op->result_count; i++)
      map_put(&scope, op->results[i], map_get(mapping, op->results[i]));
  return scope;
}

void emit_rest(ir_builder *b, const ir_block *body, const hash_map *mapping) {
  ir_mapping scope = scope_of(body, mapping);
  for (const ir_op *op = body->first; op != body->last; op = op->next)
    if (!op->result_count || !map_get(&scope, op->results[0])) ir_clone(b, op, &scope);
}

static ir_value *emit_at(ir_builder *b, const ir_op *reduce, const dim_list *point, ir_mapping *scope) {
  for (int i = 0; i < point->count; i++)
    map_put(scope, reduce->regions[0]->arguments[i], build_index(b, point->at[i]));
  return ir_inline_block(b, reduce->regions[0], scope);
}

ir_value *emit_reduced_element(ir_builder *b, const ir_op *reduce, const dim_list *point,
                               const hash_map *mapping) {
  ir_mapping scope = scope_of(reduce->block, mapping);
  return emit_at(b, reduce, point, &scope);
}

ir_value *build_accumulation(ir_builder *b, ir_opcode combiner, ir_value *total, ir_value *element) {
  const ir_op *product = combiner == OP_ADDF && !element->uses ? ir_defined_by(element, OP_MULF) : NULL;
  if (product) return build_fma(b, ir_operand(product, 0), ir_operand(product, 1), total);
  return build_binary(b, combiner, total, element);
}

static reducing_loop loop_along(const ir_op *reduce, const dim_list *extents, int dim) {
  reducing_loop loop = {reduce_combiner(reduce), ir_int(reduce->context, 0), extents->at[dim], 1,
                        .additions = 1};
  if (dim + 1 == extents->count) return loop;
  const reducing_loop inner = loop_along(reduce, extents, dim + 1);
  loop.additions = chained_additions(&inner);
  return loop;
}

static ir_value *accumulate(ir_builder *b, const ir_op *reduce, const dim_list *extents, dim_list *point,
                            ir_value *total) {
  if (point->count == extents->count) {
    ir_mapping scope = {.pool = b->context->arena};
    return build_accumulation(b, reduce_combiner(reduce), total, emit_at(b, reduce, point, &scope));
  }
  int dim = point->count++;
  const expr *remaining = expr_product(&b->context->exprs, extents->at + dim, extents->count - dim);
  if (expr_is_constant(extents->at[dim]) && remaining->max <= MAX_UNROLLED_POINTS && remaining->min > 0) {
    for (int64_t i = 0; i < extents->at[dim]->constant; i++) {
      point->at[dim] = ir_int(b->context, i);
      total = accumulate(b, reduce, extents, point, total);
    }
  } else {
    reducing_loop loop = loop_along(reduce, extents, dim);
    point->at[dim] = begin_reducing_loop(b, &loop, &total);
    total = accumulate(b, reduce, extents, point, total);
    end_reducing_loop(b, &loop, &total);
  }
  point->count--;
  return total;
}

void lower_reductions(ir_op *root) {
  ir_op_list ops = ir_collect(root);
  for (size_t i = ops.count; i-- > 0;) {
    ir_op *reduce = ops.items[i];
    if (reduce->opcode != OP_REDUCE) continue;
    dim_list extents, point = {0};
    extents.count = core_extents(reduce->regions[0], extents.at);
    ir_builder b = builder_before(reduce);
    ir_value *identity = build_identity(&b, reduce_combiner(reduce), reduce->results[0]->type);
    ir_replace_op(reduce, accumulate(&b, reduce, &extents, &point, identity));
  }
}
