#include "midend/kernel/crew/group_product.h"

#include "midend/ir/index.h"

/* How many instructions' rows each group takes. */
static int block_count(const product *p) {
  return p->schedule.size[SIDE_ROWS] / p->schedule.parts[SIDE_ROWS] / p->matrix->m;
}

static int block_rows(const product *p) { return p->target->matrix_group->subgroups * p->matrix->m; }

/* A subgroup's rows are not side by side, but a slice of each of its group's blocks. */
product make_group_product(variant *v, const target *machine, const product_row *matrix,
                           product_schedule schedule, const shared_tile *rows, shared_tile *columns) {
  product p = make_product(v, machine, matrix, schedule, rows, columns, 1);
  held_lines *lines = &p.lines[SIDE_ROWS];
  const expr *slice = expr_mod_int(lines->part, machine->matrix_group->subgroups);
  const expr *shift = expr_mul_int(slice, (int64_t)(1 - block_count(&p)) * matrix->m);
  for (int i = 0; i < lines->count; i++) {
    const int64_t block = i / (lines->count / block_count(&p));
    lines->at[i] = expr_add_int(expr_add(lines->at[i], shift), block * (block_rows(&p) - matrix->m));
  }
  return p;
}

static void add_tile(ir_builder *b, ir_value_list *operands, const shared_tile *tile, const expr *line,
                     int depth) {
  const expr *at[MAX_TILE_RANK];
  tile_indices(tile, line, ir_int(b->context, depth), at);
  VEC_PUSH(b->context->arena, operands, tile->buffer);
  for (int i = 0; i < tile->buffer->type->rank; i++)
    VEC_PUSH(b->context->arena, operands, build_index(b, at[i]));
}

static int64_t panel_stride(const shared_tile *tile) {
  return tile && tile->source.is_transposed ? tile->buffer->type->strides[1]->constant : 0;
}

static void multiply_once(product *p, int block, ir_value_list operands, const shared_tile *rows,
                          const shared_tile *columns, bool adds) {
  ir_builder *b = &p->variant->builder;
  ir_op *mma = start_group_step(b, &p->sums, block, operands, adds);
  const int64_t shape[] = {block_rows(p), columns->outer, p->matrix->k};
  ir_set_attr(mma, KEY_SHAPE, attr_ints(b->context, shape, 3));
  ir_set_attr(mma, KEY_PANELS,
              attr_ints(b->context, (int64_t[]){panel_stride(rows), panel_stride(columns)}, 2));
}

void start_group_product(product *p, const expr *subgroup, const shared_tile *rows,
                         const shared_tile *columns, bool adds) {
  ir_builder *b = &p->variant->builder;
  const expr *group = expr_div_int(subgroup, p->target->matrix_group->subgroups);
  const expr *first_row = expr_mul_int(group, (int64_t)block_count(p) * block_rows(p));
  ir_op *fence = build_op(b, OP_GROUP_FENCE, NULL, 0);
  if (adds) pass_sums_through(fence, &p->sums);
  for (int depth = 0; depth < columns->depth; depth += p->matrix->k)
    for (int block = 0; block < block_count(p); block++) {
      ir_value_list operands = {0};
      add_tile(b, &operands, columns, ir_int(b->context, 0), depth);
      add_tile(b, &operands, rows, expr_add_int(first_row, (int64_t)block * block_rows(p)), depth);
      multiply_once(p, block, operands, rows, columns, adds || depth > 0);
    }
  build_op(b, OP_GROUP_COMMIT, NULL, 0);
}

product_sums make_partial_sums(const product *p, const expr *subgroup, const shared_tile *rows,
                               const shared_tile *columns) {
  product part = *p;
  part.sums = start_sums(&p->variant->builder, p->matrix, p->sums.rows, p->sums.vectors, 1);
  start_group_product(&part, subgroup, rows, columns, false);
  finish_group_products(&p->variant->builder, 0, (product *[]){&part}, 1);
  return part.sums;
}

ir_value_list all_sums_as_fragments(const product *p) {
  ir_value_list all = {0};
  for (int depth = 0; depth < p->schedule.size[SIDE_COLUMNS]; depth += p->matrix->k) {
    ir_value **fragments = sums_as_fragments(p, depth);
    for (int i = 0; i < fragment_registers(p->matrix, SIDE_ROWS); i++)
      VEC_PUSH(p->variant->builder.context->arena, &all, fragments[i]);
  }
  return all;
}

void start_group_product_of_fragments(product *p, ir_value_list rows, const shared_tile *columns) {
  ir_builder *b = &p->variant->builder;
  const int count = fragment_registers(p->matrix, SIDE_ROWS);
  ir_op *fence = build_op(b, OP_GROUP_FENCE, NULL, 0);
  VEC_FOR_EACH (fragment, &rows) pass_through(fence, fragment);
  pass_sums_through(fence, &p->sums);
  for (int depth = 0, next = 0; depth < columns->depth; depth += p->matrix->k) {
    ir_value_list operands = {0};
    add_tile(b, &operands, columns, ir_int(b->context, 0), depth);
    for (int i = 0; i < count; i++) VEC_PUSH(b->context->arena, &operands, rows.items[next + i]);
    next += count;
    multiply_once(p, 0, operands, NULL, columns, true);
  }
  build_op(b, OP_GROUP_COMMIT, NULL, 0);
}

void finish_group_products(ir_builder *b, int pending, product *const *finished, int count) {
  ir_op *wait = build_op(b, OP_GROUP_WAIT, NULL, 0);
  for (int i = 0; i < count; i++) pass_sums_through(wait, &finished[i]->sums);
  ir_set_int(wait, KEY_PENDING, pending);
}
