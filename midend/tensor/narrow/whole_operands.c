#include "midend/tensor/narrow/whole_operands.h"

#include "midend/ir/access.h"
#include "midend/tensor/fuse_epilogues.h"
#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/value_range.h"

typedef struct stored_bytes {
  ir_op *read; /* NULL for another form */
  int64_t zero;
  bool is_signed;
} stored_bytes;

static stored_bytes match_stored(ir_value *value) {
  const whole_form form = match_whole(value);
  stored_bytes bytes = {form.byte ? ir_defined_by(form.byte, OP_EXTRACT) : NULL, 0, form.is_signed};
  return !form.zero || ir_match_int(form.zero, &bytes.zero) ? bytes : (stored_bytes){0};
}

bool reads_whole_bytes(const ir_block *region) { return match_stored(region_yield(region)).read; }

static ir_value *build_halves(ir_op *before, stored_bytes bytes) {
  ir_value *source = access_target(bytes.read);
  const expr *indices[IR_MAX_RANK];
  ir_builder b = builder_before(before);
  begin_map(&b, source->type->dims, source->type->rank, indices);
  ir_value *whole =
      build_cast(&b, bytes.is_signed ? OP_EXTSI : OP_EXTUI, build_load(&b, source, indices), ELEMENT_I32);
  if (bytes.zero) whole = build_binary(&b, OP_SUBI, whole, build_int(&b, whole->type, bytes.zero));
  return end_map(&b, build_float_cast(&b, build_cast(&b, OP_SITOFP, whole, ELEMENT_F32), ELEMENT_F16));
}

/* The operands may be parts of one tensor. */
void store_operands_as_halves(ir_op *attention) {
  static const int regions[] = {ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE};
  hash_map copies = {.pool = attention->context->arena};
  ir_op_list maps = {0};
  for (size_t i = 0; i < COUNT_OF(regions); i++) {
    ir_block *region = attention->regions[regions[i]];
    const stored_bytes bytes = match_stored(region_yield(region));
    if (!bytes.read) continue;
    const int64_t key[] = {(intptr_t)access_target(bytes.read), bytes.zero, bytes.is_signed};
    ir_value *halves = map_get_bytes(&copies, key, sizeof key);
    if (!halves) {
      halves = build_halves(attention, bytes);
      map_put_bytes(&copies, key, sizeof key, halves);
      VEC_PUSH(copies.pool, &maps, halves->op);
    }
    const expr *indices[IR_MAX_RANK];
    access_indices(bytes.read, indices);
    ir_builder b = builder_before(region->last);
    ir_set_operand(region->last, 0, build_load(&b, halves, indices));
  }
  VEC_FOR_EACH (map, &maps) fuse_into_epilogue(*map);
}

weight_rounding match_weight_rounding(ir_value *operand) {
  const stored_bytes bytes = match_stored(operand);
  const ir_op *map = bytes.read ? access_target(bytes.read)->op : NULL,
              *write = map ? pointwise_write(map) : NULL;
  const quantized_form form = write ? match_quantized(ir_operand(write, 0)) : (quantized_form){0};
  double zero = 0, factor = 0;
  if (!form.steps || form.is_signed != bytes.is_signed || (form.zero && !ir_match_float(form.zero, &zero)) ||
      zero != (double)bytes.zero)
    return (weight_rounding){0};
  const bool divides = ir_defined_by(form.steps, OP_DIVF);
  if (!(divides || ir_defined_by(form.steps, OP_MULF)) ||
      !ir_match_float(ir_operand(form.steps->op, 1), &factor) || !(factor > 1e-9 && factor < 1e9))
    return (weight_rounding){0};
  return (weight_rounding){ir_operand(form.steps->op, 0), bytes.read->results[0],
                           divides ? factor : 1 / factor, byte_interval(bytes.is_signed).high - bytes.zero,
                           bytes.zero != 0};
}
