/* Random numbers. The specification leaves their algorithms open. */
#include "frontend/tensor/random.h"

#include "frontend/stablehlo/ops.h"
#include "frontend/tensor/formulas.h"

enum { KEY, COUNTER }; /* the first two 64-bit words of a generator's state */
enum { THREEFRY_ROUNDS = 20, ROUNDS_PER_KEY = 4, THREEFRY_PARITY = 0x1BD11BDA };

value *hlo_rng(builder *t, node *n) {
  value *a = operand_at(n, 0), *b = operand_alike(n, 1, 0);
  const bool is_normal = READ_ENUM(n, need_attr(n, "rng_distribution"), "UNIFORM", "NORMAL");
  const bool is_real = dtype_is_float(a->dtype) || dtype_is_coded(a->dtype);
  if (is_normal && !is_real) op_fail(t, "a normal distribution needs floats");
  const data_type working = !is_real ? DTYPE_I64 : a->dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
  const dim_list shape = operand_sizes(n, 2, UNKNOWN, 0), point = begin_tensor(t, &shape);
  const expr *position = point_number(t, &point, &shape);
  ir_value *first = scalar_convert(t, value_load_single(t, a), a->dtype, working);
  ir_value *second = scalar_convert(t, value_load_single(t, b), a->dtype, working);
  /* A function that is called twice has one location, so the count of draws so far tells the two apart. */
  ir_value *key = random_key_of_run(t, arena_format(t->pool, "%zu", t->facts->draw_count++));
  ir_value *range = is_normal ? second : scalar_combine(t, COMBINE_SUB, working, second, first);
  ir_value *offset = is_normal ? times(t, range, random_normal(t, key, position, working))
                     : is_real ? times(t, range, random_uniform(t, key, position, 0, working))
                               : build_binary(t->b, OP_REMUI, random_bits(t, key, position, 0), range);
  ir_value *y = scalar_widen(
      t, scalar_convert(t, scalar_combine(t, COMBINE_ADD, working, first, offset), working, a->dtype));
  if (is_real && !is_normal) /* rounding may have reached the end of the range */
    y = build_select(t->b, scalar_less(t, working, scalar_convert(t, y, a->dtype, working), second), y,
                     value_load_single(t, a));
  return end_tensor(t, a->dtype, y);
}

static ir_value *moved(builder *t, ir_opcode how, ir_value *x, int by) {
  return build_binary(t->b, how, x, scalar_like(t, x, by));
}

static ir_value *half_of(builder *t, ir_value *word, int which) {
  return scalar_convert(t, moved(t, OP_SHRUI, word, 32 * which), DTYPE_U64, DTYPE_U32);
}

static ir_value *joined_halves(builder *t, ir_value *const *halves) {
  ir_value *high = moved(t, OP_SHLI, scalar_convert(t, halves[1], DTYPE_U32, DTYPE_U64), 32);
  return build_binary(t->b, OP_ORI, high, scalar_convert(t, halves[0], DTYPE_U32, DTYPE_U64));
}

/* Threefry-2x32, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3". */
static ir_value *threefry(builder *t, ir_value *key, ir_value *counter) {
  static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  ir_value *keys[3] = {half_of(t, key, 0)}, *x[2];
  keys[1] = half_of(t, key, 1);
  keys[2] = moved(t, OP_XORI, build_binary(t->b, OP_XORI, keys[0], keys[1]), THREEFRY_PARITY);
  for (int i = 0; i < 2; i++) x[i] = half_of(t, counter, i);
  for (int round = 0;; round++) {
    if (round % ROUNDS_PER_KEY == 0) {
      for (int i = 0; i < 2; i++)
        x[i] = build_binary(t->b, OP_ADDI, x[i], keys[(round / ROUNDS_PER_KEY + i) % 3]);
      x[1] = moved(t, OP_ADDI, x[1], round / ROUNDS_PER_KEY);
    }
    if (round == THREEFRY_ROUNDS) return joined_halves(t, x);
    const int by = rotations[round % (int)COUNT_OF(rotations)];
    ir_value *wrapped = moved(t, OP_SHRUI, x[1], 32 - by);
    x[0] = build_binary(t->b, OP_ADDI, x[0], x[1]);
    x[1] =
        build_binary(t->b, OP_XORI, x[0], build_binary(t->b, OP_ORI, moved(t, OP_SHLI, x[1], by), wrapped));
  }
}

static ir_value *load_word(builder *t, value *state, int word) {
  if (dtype_bits(state->dtype) == 64) return value_load_item(t, state, size_of(t, word));
  ir_value *halves[2];
  for (int i = 0; i < 2; i++) halves[i] = value_load_item(t, state, size_of(t, 2 * word + i));
  return joined_halves(t, halves);
}

static value *advanced_state(builder *t, value *state, const expr *steps) {
  const int per_word = 64 / dtype_bits(state->dtype);
  const expr *position = begin_tensor(t, &state->shape).at[0];
  ir_value *counter = load_word(t, state, COUNTER);
  counter = build_binary(t->b, OP_ADDI, counter, scalar_i64(t, steps));
  counter = build_binary(t->b, OP_SHRUI, counter,
                         scalar_i64(t, expr_mul_int(expr_mod_int(position, per_word), 32)));
  ir_value *changes =
      scalar_is_within(t, NULL, expr_add_int(position, -COUNTER * per_word), size_of(t, per_word));
  ir_value *old = value_load_item(t, state, position);
  return end_tensor(t, state->dtype,
                    build_select(t->b, changes, scalar_convert(t, counter, DTYPE_U64, state->dtype), old));
}

/* Every algorithm is Threefry. Each step of the counter gives 64 bits, which fill elements from their low
 * end. */
value *hlo_rng_bit_generator(builder *t, node *n) {
  value *state = operand_at(n, 0);
  const data_type dtype = result_type(n, 1)->dtype;
  const int bits = dtype_bits(dtype), state_bits = dtype_bits(state->dtype);
  value_expect_integers(t, state);
  value_expect_rank(t, state, 1);
  if (state_bits < 32 || value_count(t, state) < 128 / state_bits)
    op_fail(t, "its state must have 128 bits or more, in words");
  if (dtype_is_narrow(dtype) || dtype == DTYPE_BOOL) op_refuse(t, "it does not give %s", dtype_name(dtype));
  const dim_list shape = n->operand_count > 1 ? operand_sizes(n, 1, UNKNOWN, 0) : result_shape(n, 1);
  const dim_list point = begin_tensor(t, &shape);
  const expr *position = point_number(t, &point, &shape);
  ir_value *key = load_word(t, state, KEY), *counter = load_word(t, state, COUNTER);
  ir_value *word = threefry(
      t, key, build_binary(t->b, OP_ADDI, counter, scalar_i64(t, expr_div_int(position, 64 / bits))));
  word = build_binary(t->b, OP_SHRUI, word,
                      scalar_i64(t, expr_mul_int(expr_mod_int(position, 64 / bits), bits)));
  const data_type part = unsigned_dtype(t, dtype);
  n->results[1] =
      end_tensor(t, dtype, scalar_reinterpreted(t, scalar_convert(t, word, DTYPE_U64, part), part, dtype));
  return advanced_state(t, state, expr_ceil_div_int(size_product(t, &shape), 64 / bits));
}
