/* For a GPU, packs the quantized weights of a matrix product into words (weight_words.h).
 *
 *   tw.contract rhs (%n, %k) { sitofp(extui q[%n, %k] - 8) * s[%n, %k floordiv 32] }
 * becomes
 *   tw.contract {words = [4, 8]} rhs (%n, %k) {
 *     sitofp((words[...] >> ... & 15) - 8) * scales[%n floordiv 16, %k floordiv 32, %n mod 16] }
 *
 * The region still says what each weight is, and `words` tells the generators that they may decode whole
 * words instead. A scale that a whole column shares moves to the epilogue. A lookup in the same table, such
 * as a tied embedding, reads the packed copy too. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/decoding.h"
#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/narrow/weight_words.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/regroup.h"
#include "midend/tensor/value_range.h"

#include <math.h>
#include <string.h>

enum { MIN_DEPTH = 64, F16_EXPONENTS = 15 };

/* The codes, the scales or the zero points. */
typedef struct part {
  ir_value *value;
  int64_t period; /* the depths that share an element */
  ir_value *table;
} part;

typedef struct packing {
  ir_op *op;
  ir_block *rhs;
  const expr *columns, *depth;
  part codes, scales, zeros;
  bool is_signed;
  int bits;
  int64_t lowest; /* the code that a field of 0 stands for */
  double factor;  /* a power of two that the scales are stored times */
  ir_op_list lookups;
} packing;

weight_words weight_words_of(const ir_op *contraction) {
  const ir_attr *form = ir_get_attr(contraction, KEY_WORDS);
  if (!form || form->count != 2) return (weight_words){0};
  weight_words w = {.bits = (int)form->items[0]->integer, .zero = (int)form->items[1]->integer};
  IR_FOR_EACH_OP (read, contraction->regions[CONTRACT_RHS]) {
    if (read->opcode != OP_LOAD && read->opcode != OP_EXTRACT) continue;
    const ir_element element = read->results[0]->type->element;
    *(element == ELEMENT_I32 ? &w.words : element == ELEMENT_I8 ? &w.zeros : &w.scales) = read;
  }
  const bool is_whole = w.words && access_target(w.words)->type->rank == WORDS_RANK;
  return is_whole && (w.bits == 4 || w.bits == 8) ? w : (weight_words){0};
}

/* Matching */

static ir_op *read_behind(const ir_value *value) {
  while (value->op && ir_has_trait(value->op, TRAIT_CAST)) value = ir_operand(value->op, 0);
  return ir_defined_by(value, OP_EXTRACT);
}

/* Whether every run of the depth has one element of it. */
static bool find_period(const packing *p, part *shared) {
  ir_value *depth = p->rhs->arguments[1];
  shared->period = p->depth->constant;
  if (!shared->value || !value_depends_on(shared->value, depth)) return true;
  const ir_op *read = read_behind(shared->value);
  shared->period = read ? access_period(read, depth) : 1;
  return shared->period && shared->period % WORD_RUN == 0;
}

static bool choose_fields(packing *p) {
  interval range = byte_range(p->codes.value, p->is_signed);
  const interval zeros = p->zeros.value ? integer_range(p->zeros.value) : (interval){0, 0};
  if (zeros.low < range.low) range.low = zeros.low;
  if (zeros.high > range.high) range.high = zeros.high;
  p->bits = range.high - range.low < 16 ? 4 : 8;
  /* Counting from the lowest value of a usual type lets equal kernels be shared. */
  const int64_t count = 1 << p->bits, usual = p->is_signed ? -count / 2 : 0;
  p->lowest = interval_within(range, (interval){usual, usual + count - 1}) ? usual : range.low;
  return p->bits <= stored_bits(access_target(largest_read(p->rhs)));
}

static bool match(packing *p) {
  const core_space space = core_space_of(p->op);
  if (space.groups[GROUP_BATCH].count || space.groups[GROUP_COLUMNS].count != 1 ||
      space.groups[GROUP_DEPTH].count != 1 || ir_get_attr(p->op, KEY_PRODUCT) ||
      core_sum_element(p->op) != ELEMENT_F32)
    return false;
  p->columns = space.groups[GROUP_COLUMNS].at[0];
  p->depth = space.groups[GROUP_DEPTH].at[0];
  const region_facts facts = region_facts_of(p->rhs);
  if (!expr_is_constant(p->columns) || !expr_is_constant(p->depth) || p->depth->constant < MIN_DEPTH ||
      p->columns->constant < WORD_TILE || p->depth->constant % WORD_RUN || facts.has_check ||
      facts.has_branch || !decodes_constants(p->rhs))
    return false;
  ir_value *value = region_yield(p->rhs);
  const scaled_form scaled = match_scaled(ir_defined_by(value, OP_TRUNCF) ? ir_operand(value->op, 0) : value);
  const whole_form whole = match_whole(scaled.whole);
  if (!whole.byte) return false;
  p->codes = (part){whole.byte, 1, NULL};
  p->scales.value = scaled.scale ? unrounded(scaled.scale) : NULL;
  p->zeros.value = whole.zero;
  p->is_signed = whole.is_signed;
  return find_period(p, &p->scales) && find_period(p, &p->zeros) && choose_fields(p);
}

/* Tables */

static ir_value *with_int(ir_builder *b, ir_value *x, ir_opcode opcode, int64_t y) {
  return build_binary(b, opcode, x, build_int(b, x->type, y));
}

/* Padding repeats the last column and the last depth. */
static ir_value *emit_part(ir_builder *b, const packing *p, const part *source, const expr *column,
                           const expr *depth) {
  core_space point = {0};
  point.groups[GROUP_COLUMNS] = (dim_list){1, {expr_min(column, expr_add_int(p->columns, -1))}};
  point.groups[GROUP_DEPTH] = (dim_list){1, {expr_min(depth, expr_add_int(p->depth, -1))}};
  return emit_value_at(b, source->value, p->rhs, &point);
}

/* It goes to the top, where lookups can read it too. */
static ir_value *end_table(ir_builder *b, ir_value *element) {
  ir_value *table = end_map(b, element);
  ir_set_int(table->op, KEY_FOLD, 1);
  ir_block *body = ir_enclosing(table->op, OP_FUNC)->regions[0];
  ir_insert(table->op, body, body->first);
  const ir_op_list ops = ir_collect(table->op);
  VEC_FOR_EACH (op, &ops)
    for (int i = 0; i < (*op)->operand_count; i++)
      if (!ir_is_inside(ir_operand(*op, i), table->op)) ir_insert(ir_operand(*op, i)->op, body, body->first);
  return table;
}

static ir_value *build_words(const packing *p) {
  ir_builder b = builder_before(p->op);
  const expr *at[WORDS_RANK],
      *dims[] = {expr_ceil_div_int(p->columns, WORD_TILE), expr_ceil_div_int(p->depth, chunk_depth(p->bits)),
                 ir_int(b.context, WORDS_ACROSS),          ir_int(b.context, WORDS_ALONG),
                 ir_int(b.context, WORD_COLUMNS),          ir_int(b.context, COLUMN_WORDS)};
  begin_map(&b, dims, WORDS_RANK, at);
  const int fields = WORD_BITS / p->bits, word_step = fields < WORD_RUN ? fields : WORDS_ALONG * WORD_RUN;
  const expr *column =
      expr_add(expr_mul_int(at[0], WORD_TILE), expr_add(expr_mul_int(at[2], WORD_COLUMNS), at[4]));
  const expr *first = expr_add(expr_mul_int(at[1], chunk_depth(p->bits)),
                               expr_add(expr_mul_int(at[3], WORD_RUN), expr_mul_int(at[5], word_step)));
  ir_value *word = NULL;
  for (int i = 0; i < fields; i++) {
    ir_value *code = emit_part(&b, p, &p->codes, column, expr_add_int(first, i));
    if (p->lowest) code = with_int(&b, code, OP_SUBI, p->lowest);
    code = with_int(&b, build_cast(&b, OP_EXTUI, code, ELEMENT_I32), OP_SHLI, field_shift(p->bits, i));
    word = word ? build_binary(&b, OP_ORI, word, code) : code;
  }
  return end_table(&b, word);
}

static ir_value *begin_blocks(ir_builder *b, const packing *p, const part *source) {
  const expr *at[3],
      *dims[] = {expr_ceil_div_int(p->columns, WORD_TILE), expr_ceil_div_int(p->depth, source->period),
                 ir_int(p->op->context, WORD_TILE)};
  *b = builder_before(p->op);
  begin_map(b, dims, 3, at);
  return emit_part(b, p, source, expr_add(expr_mul_int(at[0], WORD_TILE), at[2]),
                   expr_mul_int(at[1], source->period));
}

static ir_value *build_zeros(const packing *p) {
  ir_builder b;
  ir_value *zero = begin_blocks(&b, p, &p->zeros);
  return end_table(&b, build_cast(&b, OP_TRUNCI, with_int(&b, zero, OP_SUBI, p->lowest), ELEMENT_I8));
}

/* Scales are as narrow as the product. Those that become f16 are first moved to the top of its range. */
static ir_value *build_scales(packing *p) {
  const ir_element own = p->scales.value->type->element, product = region_yield(p->rhs)->type->element;
  const double largest = largest_magnitude(p->scales.value);
  if (product == ELEMENT_F16 && own != product && isnormal((float)largest) && largest > 0x1p-100)
    p->factor = ldexp(1, F16_EXPONENTS - 1 - p->bits - ilogb(largest));
  ir_builder b;
  ir_value *scale = begin_blocks(&b, p, &p->scales);
  if (product == ELEMENT_F32 || product == own) return end_table(&b, scale);
  scale = build_float_cast(&b, scale, ELEMENT_F32);
  scale = build_binary(&b, OP_MULF, scale, build_float(&b, scale->type, p->factor));
  return end_table(&b, build_float_cast(&b, scale, product));
}

/* Reads */

/* As an i32. */
static ir_value *read_field(ir_builder *b, const packing *p, const expr *column, const expr *depth) {
  const int fields = WORD_BITS / p->bits, word_step = fields < WORD_RUN ? fields : WORDS_ALONG * WORD_RUN;
  const expr *at[] = {expr_div_int(column, WORD_TILE),
                      expr_div_int(depth, chunk_depth(p->bits)),
                      expr_mod_int(expr_div_int(column, WORD_COLUMNS), WORDS_ACROSS),
                      expr_mod_int(expr_div_int(depth, WORD_RUN), WORDS_ALONG),
                      expr_mod_int(column, WORD_COLUMNS),
                      expr_mod_int(expr_div_int(depth, word_step), COLUMN_WORDS)};
  const expr *shift = expr_add(expr_mul_int(expr_div_int(expr_mod_int(depth, fields), 2), p->bits),
                               expr_mul_int(expr_mod_int(depth, 2), WORD_BITS / 2));
  ir_value *word = build_load(b, p->codes.table, at);
  word = build_binary(b, OP_SHRUI, word, build_cast(b, OP_INDEX_CAST, build_index(b, shift), ELEMENT_I32));
  return with_int(b, word, OP_ANDI, (1 << p->bits) - 1);
}

static ir_value *read_block(ir_builder *b, const part *source, const expr *column, const expr *block) {
  return build_load(
      b, source->table,
      (const expr *[]){expr_div_int(column, WORD_TILE), block, expr_mod_int(column, WORD_TILE)});
}

static bool is_same_table(const ir_value *a, const ir_value *b) {
  const ir_attr *x = ir_get_attr(a->op, KEY_VALUE), *y = ir_get_attr(b->op, KEY_VALUE);
  return a->type->element == b->type->element && x->kind == ATTR_BLOB && y->kind == ATTR_BLOB &&
         x->blob.size == y->blob.size &&
         (x->blob.data == y->blob.data || memcmp(x->blob.data, y->blob.data, x->blob.size) == 0);
}

/* Where the part is all of a constant matrix, the lookups in that read the part's table instead. */
static void share_with_lookups(const packing *p, const part *source) {
  const ir_op *read = source->table ? read_behind(source->value) : NULL;
  if (!read || p->depth->constant % source->period) return;
  const ir_element element = read->results[0]->type->element;
  if (element == ELEMENT_I8 ? source == &p->codes && read != source->value->op
                            : element != source->table->type->element || read != source->value->op)
    return;
  const expr *blocks = expr_div_int(p->depth, source->period), *column = index_expr(p->rhs->arguments[0]),
             *block = expr_div_int(index_expr(p->rhs->arguments[1]), source->period);
  const bool is_transposed = access_offset(read) == expr_add(expr_mul(block, p->columns), column);
  if (!(is_transposed || access_offset(read) == expr_add(expr_mul(column, blocks), block)) ||
      ir_type_element_count(access_target(read)->type) != expr_mul(p->columns, blocks))
    return;
  VEC_FOR_EACH (lookup, &p->lookups) {
    if ((*lookup)->is_erased || !is_same_table(access_target(*lookup), access_target(read))) continue;
    const expr *offset = access_offset(*lookup), *line = is_transposed ? p->columns : blocks;
    const expr *at[] = {expr_div(offset, line), expr_mod(offset, line)};
    ir_builder b = builder_before(*lookup);
    ir_value *found =
        source == &p->codes
            ? build_cast(&b, OP_TRUNCI, read_field(&b, p, at[is_transposed], at[!is_transposed]), ELEMENT_I8)
            : read_block(&b, source, at[is_transposed], at[!is_transposed]);
    ir_replace_op(*lookup, element == ELEMENT_I8 ? with_int(&b, found, OP_ADDI, p->lowest) : found);
  }
}

/* Rewriting */

static void scale_sums(const packing *p) {
  const bool has_scale = p->scales.value && !p->scales.table;
  if (!has_scale && p->factor == 1) return;
  ir_block *epilogue = core_epilogue(p->op);
  ir_value *sum = region_sum(epilogue);
  const ir_op_list users = users_of(sum);
  ir_builder b = builder_at_start(epilogue);
  const expr *column = core_point_of(epilogue).groups[GROUP_COLUMNS].at[0];
  ir_value *scale = has_scale ? emit_part(&b, p, &p->scales, column, ir_int(b.context, 0))
                              : build_float(&b, sum->type, 1 / p->factor);
  redirect_users(&users, sum, build_binary(&b, OP_MULF, sum, build_float_cast(&b, scale, ELEMENT_F32)));
}

static void decode_words(const packing *p, int64_t zero) {
  const ir_element element = region_yield(p->rhs)->type->element;
  const expr *column = index_expr(p->rhs->arguments[0]), *depth = index_expr(p->rhs->arguments[1]);
  ir_builder b = core_reopen_region(p->rhs);
  ir_value *value = read_field(&b, p, column, depth);
  if (p->zeros.table) {
    ir_value *own = read_block(&b, &p->zeros, column, expr_div_int(depth, p->zeros.period));
    value = build_binary(&b, OP_SUBI, value, build_cast(&b, OP_EXTUI, own, ELEMENT_I32));
  } else {
    value = with_int(&b, value, OP_SUBI, zero);
  }
  value = build_cast(&b, OP_SITOFP, value, ELEMENT_F32);
  if (p->scales.table) {
    ir_value *scale = read_block(&b, &p->scales, column, expr_div_int(depth, p->scales.period));
    value = build_binary(&b, OP_MULF, value, build_float_cast(&b, scale, ELEMENT_F32));
  }
  value = build_float_cast(&b, value, element);
  end_region_with(&b, &value, 1);
}

static void pack(packing *p) {
  const interval zeros = p->zeros.value ? integer_range(p->zeros.value) : (interval){0, 0};
  const int64_t zero = zeros.low == zeros.high ? zeros.low - p->lowest : 0;
  p->codes.table = build_words(p);
  if (zeros.low != zeros.high) p->zeros.table = build_zeros(p);
  if (p->scales.period < p->depth->constant) p->scales.table = build_scales(p);
  const part *parts[] = {&p->codes, &p->scales, &p->zeros};
  for (size_t i = 0; i < COUNT_OF(parts); i++) share_with_lookups(p, parts[i]);
  scale_sums(p);
  decode_words(p, zero);
  ir_set_attr(p->op, KEY_WORDS, attr_ints(p->op->context, (int64_t[]){p->bits, zero}, 2));
  ir_set_int(p->op, KEY_PACKED, WORD_TILE);
}

void pack_words(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->is_cooperative) return;
  const ir_op_list ops = ir_collect(module);
  ir_op_list lookups = {0};
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_EXTRACT && ir_defined_by(access_target(*op), OP_CONSTANT) &&
        ir_enclosing(*op, OP_MAP) && access_is_lookup(*op))
      VEC_PUSH(module->context->arena, &lookups, *op);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->is_erased || (*op)->opcode != OP_CONTRACT || ir_get_attr(*op, KEY_PACKED)) continue;
    packing p = {.op = *op, .rhs = (*op)->regions[CONTRACT_RHS], .factor = 1, .lookups = lookups};
    if (match(&p)) pack(&p);
  }
}
