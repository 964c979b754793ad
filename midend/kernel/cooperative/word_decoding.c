#include "midend/kernel/cooperative/word_decoding.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/tensor/region_values.h"

/* Loads: the words, and then each run's scales and zero points. */

static int values_per_run(const weight_words *w) { return (w->scales != NULL) + (w->zeros != NULL); }
int chunk_values(const weight_words *w) { return 1 + chunk_runs(w->bits) * values_per_run(w); }

static ir_value *fetch_blocks(ir_builder *b, const ir_op *read, const expr *column, const expr *depth) {
  core_space point = {0};
  point.groups[GROUP_DEPTH] = (dim_list){1, {depth}};
  point.groups[GROUP_COLUMNS] = (dim_list){1, {expr_add(column, begin_run(b, WORD_COLUMNS))}};
  return end_run(b, WORD_COLUMNS, emit_value_at(b, read->results[0], read->block, &point));
}

static dim_list word_indices(const weight_words *w, const expr *tile, const expr *chunk, const expr *thread,
                             const expr *word) {
  const expr *const *dims = access_target(w->words)->type->dims;
  return (dim_list){WORDS_RANK,
                    {clamp_run(tile, dims[0], 1), clamp_run(chunk, dims[1], 1),
                     expr_mod_int(expr_div_int(thread, WORDS_ALONG), WORDS_ACROSS),
                     expr_mod_int(thread, WORDS_ALONG), expr_div_int(word, COLUMN_WORDS),
                     expr_mod_int(word, COLUMN_WORDS)}};
}

void copy_chunk(ir_builder *b, const weight_words *w, const expr *tile, const expr *chunk, const expr *thread,
                ir_value *buffer, const expr *const *destination) {
  const dim_list at = word_indices(w, tile, chunk, thread, ir_int(b->context, 0));
  ir_value *source[WORDS_RANK + 2] = {access_target(w->words), [WORDS_RANK + 1] = build_bool(b, true)};
  for (int i = 0; i < WORDS_RANK; i++) source[1 + i] = build_index(b, at.at[i]);
  ir_op *copy = build_access(b, OP_ASYNC_COPY, NULL, buffer, destination);
  for (size_t i = 0; i < COUNT_OF(source); i++) ir_add_operand(copy, source[i]);
  ir_set_int(copy, KEY_ELEMENTS, THREAD_WORDS);
}

void fetch_chunk(ir_builder *b, const weight_words *w, const expr *tile, const expr *chunk,
                 const expr *thread, ir_value **out_values) {
  const dim_list at = word_indices(w, tile, chunk, thread, begin_run(b, THREAD_WORDS));
  *out_values++ = end_run(b, THREAD_WORDS, build_load(b, access_target(w->words), at.at));

  const expr *column = expr_add(expr_mul_int(at.at[0], WORD_TILE), expr_mul_int(at.at[2], WORD_COLUMNS));
  const expr *extent = core_group_size(ir_parent(w->words), GROUP_DEPTH);
  for (int run = 0; run < chunk_runs(w->bits); run++) {
    const expr *depth = expr_add(expr_mul_int(at.at[1], chunk_depth(w->bits)),
                                 expr_mul_int(expr_add_int(at.at[3], (int64_t)run * WORDS_ALONG), WORD_RUN));
    if (!expr_is_multiple(extent, chunk_depth(w->bits))) depth = clamp_run(depth, extent, WORD_RUN);
    if (w->scales) *out_values++ = fetch_blocks(b, w->scales, column, depth);
    if (w->zeros) *out_values++ = fetch_blocks(b, w->zeros, column, depth);
  }
}

/* Decoding */

static ir_value *word_constant(ir_builder *b, int64_t bits) {
  return build_int(b, ir_scalar_type(b->context, ELEMENT_I32), bits);
}

static ir_value *with_int(ir_builder *b, ir_value *x, ir_opcode opcode, int64_t y) {
  return build_binary(b, opcode, x, word_constant(b, y));
}

static ir_value *mask_bits(ir_builder *b, ir_value *word, int64_t mask, int64_t fill) {
  return build_value(b, OP_MASK_BITS, word->type,
                     (ir_value *[]){word, word_constant(b, mask), word_constant(b, fill)}, 3);
}

static ir_value *scales_of(const weight_words *w, word_run source) {
  return source.chunk[1 + source.run * values_per_run(w)];
}

/* The zero point times `spread`, plus `rest`. */
static ir_value *placed_zero(ir_builder *b, const weight_words *w, word_run source, int64_t spread,
                             int64_t rest) {
  if (!w->zeros) return word_constant(b, w->zero * spread + rest);
  ir_value *zeros = source.chunk[(1 + source.run) * values_per_run(w)];
  ir_value *zero = build_extract_lane(b, zeros, ir_int(b->context, source.column));
  return with_int(b, with_int(b, build_cast(b, OP_EXTUI, zero, ELEMENT_I32), OP_MULI, spread), OP_ADDI, rest);
}

static int fraction_bits(ir_element element) {
  return element == ELEMENT_F16 ? 10 : element == ELEMENT_BF16 ? 7 : 23;
}

/* The bits of 2 to that power. */
static int64_t power_of_two(ir_element element, int power) {
  return (int64_t)((element == ELEMENT_F16 ? 15 : 127) + power) << fraction_bits(element);
}

/* Returns the depth's word, moved so that the field lies among the element's digits, from `*out_offset` on.
 * As many fields as fit there share one shift. */
static ir_value *shifted_word(ir_builder *b, const weight_words *w, word_run source, int depth,
                              ir_element element, int *out_offset) {
  const int number = source.column * COLUMN_WORDS + source.run + depth / (WORD_BITS / w->bits);
  ir_value *word = build_extract_lane(b, source.chunk[0], ir_int(b->context, number));
  const int shift = field_shift(w->bits, depth);
  *out_offset = shift % (fraction_bits(element) / w->bits * w->bits);
  return shift == *out_offset ? word : with_int(b, word, OP_SHRUI, shift - *out_offset);
}

ir_value *decode_weight(ir_builder *b, const weight_words *w, word_run source, int depth) {
  int offset = 0;
  ir_value *word = shifted_word(b, w, source, depth, ELEMENT_F32, &offset);
  const int64_t power = power_of_two(ELEMENT_F32, fraction_bits(ELEMENT_F32) - offset);
  ir_value *field = mask_bits(b, word, ((1 << w->bits) - 1) << offset, power);
  ir_value *zero = placed_zero(b, w, source, 1 << offset, power);
  field = build_cast(b, OP_BITCAST, field, ELEMENT_F32);
  return build_binary(b, OP_SUBF, field, build_cast(b, OP_BITCAST, zero, ELEMENT_F32));
}

ir_value *scale_of_run(ir_builder *b, const weight_words *w, word_run source) {
  if (!w->scales) return NULL;
  return build_float_cast(b, build_extract_lane(b, scales_of(w, source), ir_int(b->context, source.column)),
                          ELEMENT_F32);
}

/* A byte does not fit among the digits of a bf16. */
static ir_value *decode_pair_in_f32(ir_builder *b, const weight_words *w, word_run source, int depth,
                                    ir_element element) {
  ir_value *weights[2], *scale = scale_of_run(b, w, source);
  for (int i = 0; i < 2; i++) {
    weights[i] = decode_weight(b, w, source, depth + i);
    if (scale) weights[i] = build_binary(b, OP_MULF, weights[i], scale);
  }
  ir_value *pair = build_float_cast(b, gather_vector(b, weights, 2, 1), element);
  ir_set_int(pair->op, KEY_FLUSHES, 1);
  return pair;
}

ir_value *decode_pair(ir_builder *b, const weight_words *w, word_run source, int depth, ir_element element) {
  enum { BOTH_HALVES = 0x10001, SIGN = 0x8000 };
  if (w->bits > fraction_bits(element)) return decode_pair_in_f32(b, w, source, depth, element);
  const ir_type *pair = ir_vector_type(b->context, element, 2);
  int offset = 0;
  ir_value *word = shifted_word(b, w, source, depth, element, &offset);
  const int64_t power = power_of_two(element, fraction_bits(element) - offset),
                spread = (int64_t)BOTH_HALVES << offset;

  ir_value *difference[] = {mask_bits(b, word, ((1 << w->bits) - 1) * spread, power * BOTH_HALVES),
                            word_constant(b, power_of_two(element, 0) * BOTH_HALVES),
                            placed_zero(b, w, source, spread, (power | SIGN) * BOTH_HALVES)};
  ir_value *weights = build_value(b, OP_FMA_PAIR, pair, difference, 3);
  if (!w->scales) return weights;
  ir_value *scales = scales_of(w, source);
  ir_value *scaling[] = {weights,
                         build_shuffle(b, scales, scales, (int64_t[]){source.column, source.column}, 2),
                         word_constant(b, (int64_t)SIGN * BOTH_HALVES)};
  return build_value(b, OP_FMA_PAIR, pair, scaling, 3);
}
