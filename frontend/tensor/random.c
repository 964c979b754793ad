#include "frontend/tensor/random.h"

#include "midend/ir/host_flow.h"

#include <math.h>

static ir_value *word(builder *t, uint64_t bits) {
  return build_int(t->b, ir_scalar_type(t->b->context, ELEMENT_I64), (int64_t)bits);
}

static ir_value *fold_down(builder *t, ir_value *x, uint64_t bits) {
  return build_binary(t->b, OP_XORI, x, build_binary(t->b, OP_SHRUI, x, word(t, bits)));
}

/* Number `position` of the SplitMix64 sequence that starts from `key`. */
static ir_value *split_mix(builder *t, ir_value *key, const expr *position) {
  ir_value *x = scalar_i64(t, expr_add_int(position, 1));
  x = build_binary(t->b, OP_ADDI, key, build_binary(t->b, OP_MULI, x, word(t, 0x9e3779b97f4a7c15)));
  x = build_binary(t->b, OP_MULI, fold_down(t, x, 30), word(t, 0xbf58476d1ce4e5b9));
  x = build_binary(t->b, OP_MULI, fold_down(t, x, 27), word(t, 0x94d049bb133111eb));
  return fold_down(t, x, 31);
}

static uint64_t mix_name(uint64_t hash, const char *name) {
  for (; *name; name++) hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
  return hash;
}

static ir_value *load_run_key(builder *t) {
  ir_context *context = t->b->context;
  ir_op *entry = ir_enclosing(t->b->block->parent, OP_FUNC);
  ir_block *body = entry->regions[0];
  if (!ir_get_int(entry, KEY_TAKES_RUN_KEY, 0)) {
    ir_set_int(entry, KEY_TAKES_RUN_KEY, 1);
    ir_add_argument(body, ir_tensor_type(context, ELEMENT_I64, NULL, 0));
    ir_append_item(entry, KEY_INPUT_NAMES, attr_string(context, "the run's key"));
    ir_append_item(entry, KEY_INPUT_DTYPES, attr_int(context, DTYPE_I64));
  }
  return value_load_single(t, value_of_tensor(t, DTYPE_I64, body->arguments[body->argument_count - 1]));
}

ir_value *random_key_of_seed(builder *t, uint64_t seed) { return word(t, seed); }

ir_value *random_key_of_run(builder *t, const char *name) {
  return build_binary(t->b, OP_XORI, load_run_key(t), word(t, mix_name(mix_name(0, t->b->location), name)));
}

ir_value *random_bits(builder *t, ir_value *key, const expr *position, int stream) {
  key = split_mix(t, key, size_of(t, stream));
  for (const ir_op *op = t->b->block->parent; op; op = ir_parent(op)) {
    const ir_attr *counter = op->opcode == OP_LOOP ? symbols_bound_by(op) : NULL;
    if (counter && counter->count) key = split_mix(t, key, counter->items[0]->expr);
  }
  return split_mix(t, key, position);
}

ir_value *random_uniform(builder *t, ir_value *key, const expr *position, int stream, data_type dtype) {
  ir_value *bits = random_bits(t, key, position, stream);
  int digits = dtype == DTYPE_F64 ? 53 : 24;
  data_type integer = dtype == DTYPE_F64 ? DTYPE_I64 : DTYPE_I32;
  bits = scalar_convert(t, build_binary(t->b, OP_SHRUI, bits, word(t, (uint64_t)(64 - digits))), DTYPE_I64,
                        integer);
  return scaled(t, scalar_convert(t, bits, integer, dtype), ldexp(1, -digits));
}

/* Box and Muller's transform. */
ir_value *random_normal(builder *t, ir_value *key, const expr *position, data_type dtype) {
  ir_value *x = random_uniform(t, key, position, 0, dtype);
  ir_value *radius = apply(t, OP_SQRT, scaled(t, apply(t, OP_LOG1P, apply(t, OP_NEGF, x)), -2));
  return times(t, radius, apply(t, OP_COS, scaled(t, random_uniform(t, key, position, 1, dtype), 2 * M_PI)));
}
