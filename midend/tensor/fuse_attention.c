/* A contraction, a softmax over its columns and a contraction over those become one op, so that the scores
 * never reach memory.
 *
 *   %s = tw.contract { q[%i, %d] } { k[%j, %d] } { write %sum * scale + mask[%j] }
 *   %p = tw.map (%i, %j) { exp(s[%i, %j] - max) / total }
 *   %y = tw.contract { p[%i, %j] } { v[%j, %c] } { write %sum }
 * becomes
 *   %y = tw.attention { q[%i, %d] } { k[%j, %d] } { %sum * scale + mask[%j] } { v[%j, %c] } { write %sum }
 *
 * It runs after the other fusions, which have by then reduced every way of writing attention to this one.
 *
 * Products of bytes are left to a processor's integer kernels, and are fused later for a GPU. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/attention_facts.h"
#include "midend/tensor/narrow/byte_tables.h"
#include "midend/tensor/narrow/whole_operands.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/simplify_contractions.h"

#include <math.h>

enum { MAX_HEAD_SIZE = 256, MAX_ROUNDED_HEAD_SIZE = 64, MIN_ROUNDED_ROWS = 17 };

typedef struct attention_match {
  ir_op *scores, *softmax, *weighted_sum;
  ir_value *score;         /* in the softmax's body */
  ir_op *score_read;       /* which gives that, or its byte */
  ir_op *probability_read; /* in the second contraction's lhs */
  int key_dim;             /* of the softmax */
  zeroed_rows zeroed;
  bool takes_bytes; /* in the first contraction */
  weight_rounding rounding;
} attention_match;

static ir_op *source(ir_value *value, ir_opcode opcode) { return ir_defined_by(unrounded(value), opcode); }

static bool is_number(ir_value *value, double wanted) {
  double number = 0;
  return ir_match_float(unrounded(value), &number) && number == wanted;
}

/* select(test, 0, x) gives x and the test. Any other value gives itself. */
static ir_value *without_guard(ir_value *value, const ir_op **out_test) {
  const ir_op *select = source(value, OP_SELECT);
  if (!select || !is_number(ir_operand(select, 1), 0)) return value;
  *out_test = ir_defined_by(ir_operand(select, 0), OP_CMPF);
  return *out_test ? ir_operand(select, 2) : value;
}

/* The test is that the weight is NaN, or that the row's maximum is minus infinity. */
static zeroed_rows rows_zeroed_by(const ir_op *test, const ir_op *weight, const ir_op *maximum) {
  int64_t predicate = ir_get_int(test, KEY_PREDICATE, CMPF_FALSE);
  ir_value *left = unrounded(ir_operand(test, 0)), *right = unrounded(ir_operand(test, 1));
  if (left->op == weight && right == left && (predicate == CMPF_UNO || predicate == CMPF_UNE))
    return ZERO_NAN_ROWS;
  bool is_hidden = left->op == maximum && predicate == CMPF_OEQ && is_number(right, -INFINITY);
  return is_hidden ? ZERO_HIDDEN_ROWS : ZERO_NO_ROWS;
}

/* The read that gives a score. It has a scale of 0 unless the scores are quantized. */
static dequantized_read read_of_score(const attention_match *m, ir_value *score) {
  ir_op *read = score ? source(score, OP_EXTRACT) : NULL;
  return score && !read && m->takes_bytes ? match_dequantized_read(score) : (dequantized_read){.read = read};
}

/* exp(score - maximum) gives the score. */
static ir_value *match_exponential(ir_value *value, ir_op **out_maximum) {
  const ir_op *power = source(value, OP_EXP), *shift = power ? source(ir_operand(power, 0), OP_SUBF) : NULL;
  *out_maximum = shift ? source(ir_operand(shift, 1), OP_REDUCE) : NULL;
  return *out_maximum ? ir_operand(shift, 0) : NULL;
}

/* Whether `score`, inside `reduce`, is the body's with the reduction's index for the key. */
static bool reduces_the_row(const attention_match *m, const ir_op *reduce, ir_opcode combiner,
                            ir_value *score) {
  const dequantized_read form = read_of_score(m, score), wanted = read_of_score(m, m->score);
  const ir_op *read = form.read;
  if (form.zero != wanted.zero || form.scale != wanted.scale || form.is_signed != wanted.is_signed)
    return false;
  const expr *own[IR_MAX_RANK], *extents[IR_MAX_RANK];
  const ir_block *body = m->softmax->regions[0];
  core_extents(body, extents);
  if (!read || reduce_combiner(reduce) != combiner || access_target(read) != access_target(m->score_read) ||
      core_extents(reduce->regions[0], own) != 1 || own[0] != extents[m->key_dim])
    return false;
  const expr *key = index_expr(body->arguments[m->key_dim]),
             *position = index_expr(reduce->regions[0]->arguments[0]);
  return access_offset(read) == expr_replace(access_offset(m->score_read), key, position);
}

static bool match_softmax(attention_match *m) {
  const ir_op *write = pointwise_write(m->softmax);
  if (!write) return false;
  const ir_op *test = NULL,
              *quotient =
                  source(without_guard(m->rounding.weight ? m->rounding.weight : ir_operand(write, 0), &test),
                         OP_DIVF);
  const ir_op *total = quotient ? source(ir_operand(quotient, 1), OP_REDUCE) : NULL;
  ir_op *maximum = NULL, *same_maximum = NULL;
  m->score = total ? match_exponential(ir_operand(quotient, 0), &maximum) : NULL;
  m->score_read = read_of_score(m, m->score).read;
  if (!m->score_read) return false;
  m->zeroed = test ? rows_zeroed_by(test, quotient, maximum) : ZERO_NO_ROWS;
  if (test && !m->zeroed) return false;
  ir_value *summed = match_exponential(region_yield(total->regions[0]), &same_maximum);
  return maximum == same_maximum && reduces_the_row(m, total, OP_ADDF, summed) &&
         reduces_the_row(m, maximum, OP_MAXIMUMF, region_yield(maximum->regions[0]));
}

static bool is_read_only_by(const ir_value *tensor, const ir_op *reader) {
  IR_FOR_EACH_USE (use, tensor)
    if (enclosing_core_op(use->op) != reader) return false;
  return true;
}

static bool is_head(const dim_list *extents) {
  return extents->count == 1 && expr_is_constant(extents->at[0]) && extents->at[0]->constant <= MAX_HEAD_SIZE;
}

static bool is_float_product(const ir_op *op) {
  return op->opcode == OP_CONTRACT && element_is_float(core_sum_element(op));
}

static bool is_byte_product(const ir_op *op) {
  return op->opcode == OP_CONTRACT && reads_whole_bytes(op->regions[CONTRACT_LHS]) &&
         reads_whole_bytes(op->regions[CONTRACT_RHS]);
}

static bool match(attention_match *m) {
  const ir_block *lhs = m->weighted_sum->regions[CONTRACT_LHS];
  core_space space = core_space_of(m->weighted_sum);
  m->probability_read = source(m->rounding.byte ? m->rounding.byte : region_yield(lhs), OP_EXTRACT);
  if (!m->probability_read || !ir_has_one_use(access_target(m->probability_read)) ||
      space.groups[GROUP_DEPTH].count != 1 || !space.groups[GROUP_ROWS].count ||
      !is_head(&space.groups[GROUP_COLUMNS]))
    return false;
  const expr *indices[IR_MAX_RANK], *key = index_expr(lhs->arguments[lhs->argument_count - 1]);
  const ir_value *probabilities = access_target(m->probability_read);
  m->key_dim = -1;
  for (int i = access_indices(m->probability_read, indices) - 1; i >= 0; i--) {
    if (!expr_depends_on(indices[i], key)) continue;
    if (m->key_dim >= 0 || indices[i] != key ||
        probabilities->type->dims[i] != space.groups[GROUP_DEPTH].at[0])
      return false;
    m->key_dim = i;
  }
  m->softmax = probabilities->op;
  if (m->key_dim < 0 || !match_softmax(m)) return false;
  m->scores = ir_defined_by(access_target(m->score_read), OP_CONTRACT);
  if (!m->scores || !(m->takes_bytes ? is_byte_product : is_float_product)(m->scores) ||
      m->scores->result_count != 1 || !is_read_only_by(m->scores->results[0], m->softmax))
    return false;
  const ir_op *write = core_only_write(m->scores->results[0]);
  space = core_space_of(m->scores);
  return write && write->block == core_epilogue(m->scores) && is_head(&space.groups[GROUP_DEPTH]);
}

typedef struct index_binding {
  const ir_block *region;
  const expr *const *indices;
  bool is_complete;
} index_binding;

static const expr *bind_index(const expr *variable, void *state) {
  index_binding *binding = state;
  const ir_value *value = index_value_of(variable);
  if (value && value->block != binding->region) binding->is_complete = false;
  return value && value->block == binding->region ? binding->indices[value->position] : NULL;
}

/* Replaces the indices of `region` by those that `access` has there. */
static bool follow(const ir_op *access, const ir_block *region, const expr **indices) {
  const expr *accessed[IR_MAX_RANK];
  index_binding binding = {region, indices, true};
  int rank = access_indices(access, accessed);
  for (int i = 0; i < rank; i++) accessed[i] = expr_substitute(accessed[i], bind_index, &binding);
  for (int i = 0; i < rank; i++) indices[i] = accessed[i];
  return binding.is_complete;
}

/* A region's point, with 0 for the row or the key where it has none. */
static core_space attention_point(const ir_block *region) {
  core_space point = core_point_of(region);
  const dim_list origin = {1, {ir_int(region->parent->context, 0)}};
  if (!point.groups[GROUP_ROWS].count) point.groups[GROUP_ROWS] = origin;
  if (!point.groups[GROUP_KEYS].count) point.groups[GROUP_KEYS] = origin;
  return point;
}

/* The attention's batch is the second contraction's, followed by all its rows but the last. */
static core_space weighted_sum_point(const attention_match *m, const core_space *at) {
  int batch_count = ir_get_attr(m->weighted_sum, KEY_BATCH)->count;
  core_space point = *at;
  dim_list *rows = &point.groups[GROUP_ROWS];
  point.groups[GROUP_BATCH].count = batch_count;
  rows->count = 0;
  for (int i = batch_count; i < at->groups[GROUP_BATCH].count; i++)
    rows->at[rows->count++] = at->groups[GROUP_BATCH].at[i];
  rows->at[rows->count++] = at->groups[GROUP_ROWS].at[0];
  point.groups[GROUP_DEPTH] = at->groups[GROUP_KEYS];
  return point;
}

static bool find_scores_point(const attention_match *m, const core_space *at, core_space *out_point) {
  const expr *indices[IR_MAX_RANK], *found[IR_MAX_RANK], **next = found;
  int count = 0;
  for (int i = 0; i < at->groups[GROUP_BATCH].count; i++) indices[count++] = at->groups[GROUP_BATCH].at[i];
  indices[count++] = at->groups[GROUP_ROWS].at[0];
  indices[count] = at->groups[GROUP_KEYS].at[0];
  if (!follow(m->probability_read, m->weighted_sum->regions[CONTRACT_LHS], indices) ||
      !follow(m->score_read, m->softmax->regions[0], indices) ||
      !invert_access(core_only_write(m->scores->results[0]), core_epilogue(m->scores), indices, found))
    return false;
  *out_point = core_space_of(m->scores);
  for (int group = GROUP_BATCH; group <= GROUP_COLUMNS; group++)
    for (int i = 0; i < out_point->groups[group].count; i++) out_point->groups[group].at[i] = *next++;
  out_point->groups[GROUP_DEPTH] = at->groups[GROUP_DEPTH];
  return true;
}

static bool any_depends_on(const dim_list *list, const expr *variable) {
  for (int i = 0; i < list->count; i++)
    if (expr_depends_on(list->at[i], variable)) return true;
  return false;
}

/* The query must not depend on the key, nor the key on the row. An einsum may have the keys on the left. */
static bool is_separable(const core_space *scores_point, const core_space *at, bool has_keys_first) {
  const expr *row = at->groups[GROUP_ROWS].at[0], *key = at->groups[GROUP_KEYS].at[0];
  const dim_list *groups = scores_point->groups;
  return !any_depends_on(&groups[GROUP_BATCH], row) && !any_depends_on(&groups[GROUP_BATCH], key) &&
         !any_depends_on(&groups[GROUP_ROWS], has_keys_first ? row : key) &&
         !any_depends_on(&groups[GROUP_COLUMNS], has_keys_first ? key : row);
}

static void fill_region(const attention_match *m, ir_block *region, const ir_block *from,
                        const core_space *point) {
  ir_builder b = builder_at_end(region);
  ir_value *sum = core_signature_of(region).takes_sum ? region->arguments[region->argument_count - 1] : NULL;
  ir_value *whole = sum && region_sum(from)->type->element == ELEMENT_I32
                        ? build_cast(&b, OP_FPTOSI, sum, ELEMENT_I32)
                        : NULL;
  ir_value *element = core_inline_region(&b, from, point, whole ? whole : sum);
  const ir_op_list users = whole ? users_of(whole) : (ir_op_list){0};
  VEC_FOR_EACH (user, &users)
    if ((*user)->opcode == OP_SITOFP && (*user)->results[0]->type == sum->type) ir_replace_op(*user, sum);
  if (region == region->parent->regions[ATTENTION_SCORE]) {
    ir_op *write = region->last;
    while (write->opcode != OP_WRITE) write = write->previous;
    element = unrounded(ir_operand(write, 0));
    if (!source(m->score, OP_EXTRACT)) element = emit_for_byte(&b, m->score, element);
    element = build_float_cast(&b, unrounded(element), ELEMENT_F32);
    ir_erase(write);
  }
  end_region_with(&b, &element, element != NULL);
}

static bool fill_regions(const attention_match *m, ir_op *attention) {
  static const int first_regions[][3] = {{CONTRACT_LHS, CONTRACT_RHS, CONTRACT_EPILOGUE},
                                         {CONTRACT_RHS, CONTRACT_LHS, CONTRACT_EPILOGUE}};
  bool has_keys_first = false;
  for (int r = ATTENTION_SCORE; r >= ATTENTION_QUERY; r--) {
    core_space at = attention_point(attention->regions[r]), point;
    if (!find_scores_point(m, &at, &point)) return false;
    if (r == ATTENTION_SCORE) has_keys_first = !is_separable(&point, &at, false);
    if (r == ATTENTION_SCORE && !is_separable(&point, &at, has_keys_first)) return false;
    fill_region(m, attention->regions[r], m->scores->regions[first_regions[has_keys_first][r]], &point);
  }
  for (int r = ATTENTION_VALUE; r <= ATTENTION_EPILOGUE; r++) {
    core_space at = attention_point(attention->regions[r]), point = weighted_sum_point(m, &at);
    fill_region(m, attention->regions[r],
                m->weighted_sum->regions[r == ATTENTION_VALUE ? CONTRACT_RHS : CONTRACT_EPILOGUE], &point);
  }
  return true;
}

static void fuse(const attention_match *m) {
  core_space space = core_space_of(m->weighted_sum);
  dim_list *batch = &space.groups[GROUP_BATCH], *rows = &space.groups[GROUP_ROWS];
  for (int i = 0; i < rows->count - 1; i++) batch->at[batch->count++] = rows->at[i];
  *rows = (dim_list){1, {rows->at[rows->count - 1]}};
  space.groups[GROUP_KEYS] = space.groups[GROUP_DEPTH];
  ir_get_exprs(m->scores, KEY_DEPTH, space.groups[GROUP_DEPTH].at);

  ir_builder b = builder_before(m->weighted_sum);
  b.location = m->softmax->location;
  ir_op *attention = build_core_op(&b, OP_ATTENTION, &space, ELEMENT_F32);
  if (m->zeroed) ir_set_int(attention, KEY_ZERO_MASKED_ROWS, m->zeroed);
  if (m->rounding.weight) {
    ir_set_attr(attention, KEY_WEIGHT_STEP, attr_float(b.context, m->rounding.step));
    ir_set_int(attention, KEY_LIMIT, m->rounding.limit);
    ir_set_int(attention, KEY_ZERO_MASKED_ROWS, ZERO_NAN_ROWS);
  }
  if (!fill_regions(m, attention)) {
    ir_erase(attention);
    return;
  }
  core_hand_over(m->weighted_sum, attention);
  if (!m->takes_bytes) return;
  ir_erase(m->softmax);
  ir_erase(m->scores);
  store_operands_as_halves(attention);
}

void fuse_attention(ir_op *module, const pass_options *options) {
  (void)options;
  ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    attention_match m = {.weighted_sum = *op};
    if (!(*op)->is_erased && is_float_product(*op) && match(&m)) fuse(&m);
  }
  /* simplify-contractions leaves a row of 1 only in the hope of this fusion. */
  VEC_FOR_EACH (op, &ops)
    if (!(*op)->is_erased && (*op)->opcode == OP_CONTRACT && ir_get_attr(*op, KEY_ROWS)->count &&
        expr_is(core_group_size(*op, GROUP_ROWS), 1))
      contraction_to_map(*op);
}

/* A weight can be rounded only once its row's total is known, so one step must take all of the keys. */
static bool can_round_weights(const attention_match *m, const target *machine) {
  const dim_list rows = core_space_of(m->weighted_sum).groups[GROUP_ROWS];
  return machine->has_async_copy && core_group_size(m->weighted_sum, GROUP_DEPTH)->max <= MAX_ROUNDED_KEYS &&
         rows.at[rows.count - 1]->min >= MIN_ROUNDED_ROWS &&
         core_group_size(m->weighted_sum, GROUP_COLUMNS)->max <= MAX_ROUNDED_HEAD_SIZE &&
         core_group_size(m->scores, GROUP_DEPTH)->max <= MAX_ROUNDED_HEAD_SIZE;
}

/* It takes --precision to multiply weights that are not quantized as f16, or to make a NaN's weight 0 where
 * its byte 0 stands for another. */
void fuse_quantized_attention(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->is_cooperative || !find_product(options->target, OPERAND_F16))
    return;
  const bool is_permitted = taken_precision(options) == PRECISION_F16;
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->is_erased || (*op)->opcode != OP_CONTRACT) continue;
    attention_match m = {.weighted_sum = *op, .takes_bytes = true};
    if (is_byte_product(*op)) m.rounding = match_weight_rounding(region_yield((*op)->regions[CONTRACT_LHS]));
    const bool may_fuse = m.rounding.weight ? is_permitted || !m.rounding.has_zero_point
                                            : is_permitted && is_float_product(*op);
    if (may_fuse && match(&m) && (!m.rounding.weight || can_round_weights(&m, options->target))) fuse(&m);
  }
}
