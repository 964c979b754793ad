/* A constant rhs is computed ahead of time, in the order that the target's kernels read it.
 *
 *   tw.contract columns = [40], depth = [9] rhs (%n, %k) { w[%n, %k] * s[%n] }
 * becomes, for panels of 16 columns,
 *   %p : tensor<3x9x16> = tw.map {fold = 1} (%panel, %k, %lane) { the same, or 0 past column 40 }
 *   tw.contract {packed = 16} rhs (%n, %k) { p[%n floordiv 16, %k, %n mod 16] }
 *
 * `packed` tells the generator that whole panels can be read. With no panels, the depth goes innermost. For a
 * dot product, each lane holds a word of neighbouring steps. A rhs that decodes narrow weights stays as it
 * is, and each tensor that it reads is packed instead. A lookup table with the same elements, such as a tied
 * embedding, is read from the panels too. Where data chooses each batch's matrix from a stack, as it chooses
 * an expert, the whole stack is packed. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/decoding.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"

#include <string.h>

/* Smaller tables of floats are not worth reading against the grain. */
enum { MIN_SHARED_TABLE_BYTES = 1 << 20, WORD_BYTES = 4 };

typedef struct packing {
  ir_block *rhs;
  core_space space;
  const expr *columns;
  ir_value *choice; /* the index into a stack of matrices, which then stands for the batch; or NULL */
  int width;        /* of a panel, or 0 */
  int word_steps;   /* that a dot product takes at once, or 1 */
  /* Of the value at hand */
  int steps; /* of the depth's last index in a lane */
  int64_t
      periods[IR_MAX_RANK]; /* one element serves so many steps of each index of the depth, or all for 0 */
  dim_list depth;           /* the elements along each */
} packing;

/* batch..., panel or column, depth..., and then the lane where there are panels. */
static dim_list packed_indices(const packing *p, const dim_list *batch, const expr *column,
                               const dim_list *depth) {
  dim_list list = *batch;
  list.at[list.count++] = p->width ? expr_div_int(column, p->width) : column;
  for (int i = 0; i < depth->count; i++) list.at[list.count++] = depth->at[i];
  if (!p->width) return list;
  const expr *last = list.at[list.count - 1];
  list.at[list.count - 1] = expr_div_int(last, p->steps);
  list.at[list.count++] =
      expr_add(expr_mul_int(expr_mod_int(column, p->width), p->steps), expr_mod_int(last, p->steps));
  return list;
}

/* A read may have stood in a branch, and padding may lie beyond its tensor. */
static void clamp_read(ir_op *read) {
  const expr *indices[IR_MAX_RANK];
  for (int i = access_indices(read, indices) - 1; i >= 0; i--)
    indices[i] = expr_max_int(expr_min(indices[i], expr_add_int(access_target(read)->type->dims[i], -1)), 0);
  access_retarget(read, access_target(read), indices);
}

/* With a choice, `value` is a read, and the point's batch is the matrix. */
static ir_value *emit_element(ir_builder *b, const packing *p, ir_value *value, const core_space *point) {
  if (!p->choice) return emit_value_at(b, value, p->rhs, point);
  const expr *indices[IR_MAX_RANK] = {point->groups[GROUP_BATCH].at[0]};
  for (int i = 1; i < access_target(value->op)->type->rank; i++)
    indices[i] = index_expr(emit_value_at(b, ir_operand(value->op, 1 + i), p->rhs, point));
  return build_load(b, access_target(value->op), indices);
}

static ir_value *build_packed(const packing *p, ir_value *value) {
  dim_list extents = p->space.groups[GROUP_BATCH];
  if (p->choice) extents.at[0] = access_target(value->op)->type->dims[0];
  extents.at[extents.count++] = expr_ceil_div_int(p->columns, p->width ? p->width : 1);
  for (int i = 0; i < p->depth.count; i++)
    extents.at[extents.count++] = expr_div_int(p->depth.at[i], i == p->depth.count - 1 ? p->steps : 1);
  if (p->width) extents.at[extents.count++] = ir_int(p->rhs->parent->context, (int64_t)p->width * p->steps);
  const expr *indices[IR_MAX_RANK], **next = indices;
  ir_builder b = builder_before(p->rhs->parent);
  begin_map(&b, extents.at, extents.count, indices);

  core_space point = p->space;
  dim_list *depth = &point.groups[GROUP_DEPTH];
  for (int i = 0; i < point.groups[GROUP_BATCH].count; i++) point.groups[GROUP_BATCH].at[i] = *next++;
  const expr *column = *next++;
  for (int i = 0; i < depth->count; i++) depth->at[i] = expr_mul_int(*next++, p->periods[i]);
  if (p->width) column = expr_add(expr_mul_int(column, p->width), expr_div_int(*next, p->steps));
  if (p->steps > 1)
    depth->at[depth->count - 1] =
        expr_add(expr_mul_int(depth->at[depth->count - 1], p->steps), expr_mod_int(*next, p->steps));
  point.groups[GROUP_COLUMNS] = dim_list_delinearize(&p->space.groups[GROUP_COLUMNS], column);

  /* Past the last column a read repeats an element, so that its values keep their range. */
  const bool is_part = p->choice || (value != region_yield(p->rhs) && value->op->opcode == OP_EXTRACT);
  const bool is_ragged = !is_part && !expr_is_less(column, p->columns);
  if (is_ragged) begin_if(&b, build_less(&b, column, p->columns));
  ir_value *element = emit_element(&b, p, value, &point);
  if (is_part) clamp_read(element->op);
  if (is_ragged) {
    begin_else(&b, &element, 1);
    element = end_region_yielding(&b, build_zero(&b, element->type));
  }
  ir_value *packed = end_map(&b, element);
  ir_set_int(packed->op, KEY_FOLD, 1);
  return packed;
}

static const expr *column_of(const packing *p, const core_space *point) {
  const dim_list *extents = &p->space.groups[GROUP_COLUMNS];
  return expr_linearize(p->columns->pool, point->groups[GROUP_COLUMNS].at, extents->at, extents->count);
}

/* Which of the elements along each index of the depth the region's point needs. */
static dim_list own_depth(const packing *p) {
  dim_list depth = core_point_of(p->rhs).groups[GROUP_DEPTH];
  for (int i = 0; i < depth.count; i++)
    depth.at[i] =
        p->periods[i] ? expr_div_int(depth.at[i], p->periods[i]) : ir_int(p->rhs->parent->context, 0);
  return depth;
}

/* Tied weights */

static byte_span bytes_of(const ir_value *constant) { return ir_get_attr(constant->op, KEY_VALUE)->blob; }

/* Whether the table, with the columns along `axis`, holds what the read gives. The read must be evenly spaced
 * along the columns and the depth. */
static bool equals_read(const packing *p, const ir_value *table, int axis, const ir_op *read) {
  const expr *extents[2];
  extents[axis] = p->columns;
  extents[!axis] = dim_list_product(read->context, &p->depth);
  if (table->type != ir_tensor_type(read->context, read->results[0]->type->element, extents, 2)) return false;
  const dim_list own_point = own_depth(p);
  const expr *column = index_expr(p->rhs->arguments[0]),
             *column_step = expr_stride(access_offset(read), column);
  const expr *k = expr_linearize(column->pool, own_point.at, p->depth.at, p->depth.count);
  const expr *at[] = {axis ? k : column, axis ? column : k};
  const int64_t size = element_bytes(table->type->element), height = extents[0]->constant,
                width = extents[1]->constant;
  const bool is_transposed = access_offset(read) == expr_add(expr_mul_int(at[1], height), at[0]);
  if (!column_step || !(is_transposed || access_offset(read) == expr_add(expr_mul_int(at[0], width), at[1])))
    return false;
  const byte_span own = bytes_of(access_target(read)), other = bytes_of(table);
  if (own.size < other.size) return false;
  if (!is_transposed) return own.data == other.data || memcmp(own.data, other.data, other.size) == 0;
  for (int64_t n = 0; n < height; n++)
    for (int64_t i = 0; i < width; i++)
      if (memcmp(other.data + (n * width + i) * size, own.data + (i * height + n) * size, (size_t)size) != 0)
        return false;
  return true;
}

/* `packed` holds `value`. That may be a read with its sign flipped, which a lookup then flips back. */
static void share_with_lookups(const packing *p, const ir_op_list *lookups, const ir_value *value,
                               ir_value *packed) {
  int64_t flip = 0;
  if (ir_defined_by(value, OP_XORI) && ir_match_int(ir_operand(value->op, 1), &flip))
    value = ir_operand(value->op, 0);
  const ir_op *read = ir_defined_by(value, OP_EXTRACT);
  if (!read) return;
  VEC_FOR_EACH (lookup, lookups) {
    if ((*lookup)->is_erased || !ir_defined_by(access_target(*lookup), OP_CONSTANT)) continue;
    const int axis = !equals_read(p, access_target(*lookup), 0, read);
    if (axis && !equals_read(p, access_target(*lookup), 1, read)) continue;
    const expr *at[IR_MAX_RANK];
    access_indices(*lookup, at);
    const dim_list depth = dim_list_delinearize(&p->depth, at[!axis]);
    access_retarget(*lookup, packed, packed_indices(p, &(dim_list){0}, at[axis], &depth).at);
    if (flip) {
      ir_value *element = (*lookup)->results[0];
      const ir_op_list users = users_of(element);
      ir_builder b = builder_after(*lookup);
      redirect_users(&users, element, build_binary(&b, OP_XORI, element, build_int(&b, element->type, flip)));
    }
    /* The packing needs only its constant, its destination and itself, which all go to the top. */
    ir_op *moved[] = {packed->op, ir_operand(packed->op, 0)->op, access_target(read)->op};
    ir_block *body = ir_enclosing(packed->op, OP_FUNC)->regions[0];
    for (size_t i = 0; i < COUNT_OF(moved); i++) ir_insert(moved[i], body, body->first);
  }
}

static ir_op_list find_lookups(const ir_op_list *ops) {
  ir_op_list lookups = {0};
  VEC_FOR_EACH (op, ops) {
    const ir_value *table = (*op)->opcode == OP_EXTRACT ? access_target(*op) : NULL;
    if (!table || !ir_defined_by(table, OP_CONSTANT) || table->type->rank != 2 || !ir_enclosing(*op, OP_MAP))
      continue;
    const ir_value *row = ir_operand(*op, 1); /* which ONNX checks, and StableHLO clamps */
    if (!ir_defined_by(row, OP_CHECKED_INDEX) && !ir_defined_by(row, OP_INDEX_CAST)) continue;
    if (bytes_of(table).size >= MIN_SHARED_TABLE_BYTES ||
        stored_bits(access_target(largest_read((*op)->block))) < 32)
      VEC_PUSH((*op)->context->arena, &lookups, *op);
  }
  return lookups;
}

/* Packing */

static void pack_value(packing *p, ir_value *value, bool is_whole, const ir_op_list *lookups) {
  p->depth = p->space.groups[GROUP_DEPTH];
  for (int i = 0, first = p->rhs->argument_count - p->depth.count; i < p->depth.count; i++) {
    p->periods[i] = is_whole ? 1 : access_period(value->op, p->rhs->arguments[first + i]);
    p->depth.at[i] =
        p->periods[i] ? expr_ceil_div_int(p->depth.at[i], p->periods[i]) : ir_int(value->op->context, 1);
  }
  p->steps = p->periods[p->depth.count - 1] == 1 ? p->word_steps : 1;

  ir_value *packed = build_packed(p, value);
  if (p->width && !p->space.groups[GROUP_BATCH].count && p->space.groups[GROUP_COLUMNS].count == 1)
    share_with_lookups(p, lookups, value, packed);
  core_space point = core_point_of(p->rhs);
  if (p->choice) point.groups[GROUP_BATCH].at[0] = index_expr(p->choice);
  const dim_list depth = own_depth(p);
  ir_builder b = builder_after(value->op);
  ir_replace_uses(
      value,
      build_load(&b, packed, packed_indices(p, &point.groups[GROUP_BATCH], column_of(p, &point), &depth).at));
}

static void pack_each_read(packing *p, const ir_op_list *lookups) {
  const ir_op_list ops = ir_collect(p->rhs->parent);
  VEC_FOR_EACH (read, &ops) {
    if ((*read)->opcode != OP_EXTRACT || !ir_ancestor_in(*read, p->rhs) ||
        !(indices_behind((*read)->results[0], p->rhs) & indices_of_group(p->rhs, GROUP_COLUMNS)))
      continue;
    if (!p->choice && access_is_lookup(*read))
      clamp_read(*read);
    else
      pack_value(p, (*read)->results[0], false, lookups);
  }
}

typedef struct plain_index {
  const ir_block *rhs;
  bool holds;
} plain_index;

static void note_variable(const expr *variable, void *state) {
  plain_index *index = state;
  bool is_own = false;
  for (int i = 1; i < index->rhs->argument_count; i++)
    is_own |= variable == index_expr(index->rhs->arguments[i]);
  index->holds &= is_own;
}

/* The first index of every read that moves along the columns, if each is of a constant stack of matrices and
 * only that index follows the batch or data. */
static ir_value *find_choice(const packing *p) {
  const uint64_t columns = indices_of_group(p->rhs, GROUP_COLUMNS);
  ir_value *choice = NULL;
  IR_FOR_EACH_OP (read, p->rhs) {
    if (read->opcode != OP_EXTRACT || !(indices_behind(read->results[0], p->rhs) & columns)) continue;
    plain_index rest = {p->rhs, ir_defined_by(access_target(read), OP_CONSTANT) != NULL};
    for (int i = 2; i < read->operand_count; i++)
      expr_visit_variables(index_expr(ir_operand(read, i)), note_variable, &rest);
    if (!rest.holds || (choice && choice != ir_operand(read, 1))) return NULL;
    choice = ir_operand(read, 1);
  }
  return choice && indices_behind(choice, p->rhs) == indices_of_group(p->rhs, GROUP_BATCH) ? choice : NULL;
}

static void pack(ir_op *op, int width, const ir_op_list *lookups) {
  packing p = {.rhs = op->regions[CONTRACT_RHS], .space = core_space_of(op), .width = width};
  p.columns = dim_list_product(op->context, &p.space.groups[GROUP_COLUMNS]);
  const region_facts facts = region_facts_of(p.rhs);
  if (facts.has_check || p.rhs->argument_count + 2 > IR_MAX_RANK || !p.space.groups[GROUP_DEPTH].count)
    return;
  if (!facts.is_constant && width && p.space.groups[GROUP_BATCH].count == 1 && !facts.has_branch &&
      !facts.has_reduction && !ir_get_attr(op, KEY_PRODUCT))
    p.choice = find_choice(&p);
  if (!facts.is_constant && !p.choice) return;
  const expr *extents[IR_MAX_RANK];
  for (int i = core_extents(p.rhs, extents) - 1; i >= (p.choice != NULL); i--)
    if (!expr_is_constant(extents[i])) return;

  ir_value *value = region_yield(p.rhs);
  if (!width && ir_get_attr(op, KEY_PRODUCT)) value = unwidened(value);
  const bool has_scales = ir_get_attr(op, KEY_SCALED_RUNS);
  if (has_scales && ir_defined_by(value, OP_SITOFP)) value = ir_operand(value->op, 0);
  const bool has_blocks = has_scales && ir_defined_by(value, OP_MULF); /* of integers, each with a scale */
  const ir_value *operand = has_blocks && ir_defined_by(ir_operand(value->op, 0), OP_SITOFP)
                                ? ir_operand(ir_operand(value->op, 0)->op, 0)
                                : value;
  const int bytes = operand->type->element == ELEMENT_I32 ? 1 : element_bytes(operand->type->element);
  p.word_steps = width && ir_get_attr(op, KEY_PRODUCT) ? WORD_BYTES / bytes : 1;
  if (p.choice || has_blocks || widens_constants(p.rhs, value->type->element)) {
    pack_each_read(&p, lookups);
  } else {
    if (!ir_is_inside(value, op)) return;
    pack_value(&p, value, true, lookups);
  }
  if (width) ir_set_int(op, KEY_PACKED, width);
}

void pack_weights(ir_op *module, const pass_options *options) {
  const ir_op_list ops = ir_collect(module), lookups = find_lookups(&ops);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_CONTRACT && !ir_get_attr(*op, KEY_PACKED))
      pack(*op, options->target->panel_width, &lookups);
}
