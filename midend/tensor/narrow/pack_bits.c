/* Constant bytes that use 4 bits or 2 are stored two or four to a byte.
 *
 *   w[%panel, %k, %lane], of values from -8 to 7
 * becomes
 *   (p[%panel, %k floordiv 2, %lane] >> 4 * (%k mod 2) & 15) - 8
 *
 * Neighbours along the last dimension but one share a byte, so a vector along the last is still one load and
 * one shift.
 *
 * The scales of blocks are stored in 16 bits if that changes none of them, as when the weights were quantized
 * from f16 or bf16. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/decoding.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"
#include "midend/tensor/value_range.h"
#include "support/half.h"

#include <string.h>

typedef struct bit_packing {
  int bits, per_byte, axis;
  int64_t lowest;
} bit_packing;

static ir_value *with_byte(ir_builder *b, ir_value *x, ir_opcode opcode, int64_t y) {
  return build_binary(b, opcode, x, build_int(b, x->type, y));
}

static ir_value *build_packed(ir_value *constant, bit_packing p) {
  const ir_type *type = constant->type;
  const expr *dims[IR_MAX_RANK], *indices[IR_MAX_RANK];
  for (int i = 0; i < type->rank; i++)
    dims[i] = i == p.axis ? expr_ceil_div_int(type->dims[i], p.per_byte) : type->dims[i];
  ir_builder b = builder_after(constant->op);
  begin_map(&b, dims, type->rank, indices);
  const expr *first = expr_mul_int(indices[p.axis], p.per_byte);
  ir_value *byte = NULL;
  for (int i = 0; i < p.per_byte; i++) {
    indices[p.axis] = expr_min(expr_add_int(first, i), expr_add_int(type->dims[p.axis], -1));
    ir_value *field = with_byte(&b, build_load(&b, constant, indices), OP_SUBI, p.lowest);
    byte = i ? build_binary(&b, OP_ORI, byte, with_byte(&b, field, OP_SHLI, (int64_t)i * p.bits)) : field;
  }
  ir_value *packed = end_map(&b, byte);
  ir_set_int(packed->op, KEY_FOLD, 1);
  return packed;
}

/* The op that widens what the read gives, where it is better done first: a CPU shifts words in one step, and
 * fields can share the widening. An operand of a product of integers stays as bytes. */
static ir_op *early_widening(const ir_op *read, bit_packing p, const target *machine) {
  ir_op *user = ir_has_one_use(read->results[0]) ? read->results[0]->uses->op : NULL;
  const bool keeps_sign = p.lowest >= 0 && p.lowest + (1 << p.bits) <= -INT8_MIN;
  if (!machine || machine->is_cooperative || !user || user->opcode != OP_EXTUI || !keeps_sign ||
      user->results[0]->type->element != ELEMENT_I32 || !ir_has_one_use(user->results[0]))
    return NULL;
  const ir_use *use = user->results[0]->uses;
  const ir_op *reader = enclosing_core_op(read);
  const bool is_zero_point = use->op->opcode == OP_SUBI && use == &use->op->operands[1];
  return reader && reader->opcode == OP_CONTRACT && (is_zero_point || !ir_get_attr(reader, KEY_PRODUCT))
             ? user
             : NULL;
}

static void read_packed(ir_op *read, ir_value *packed, bit_packing p, const target *machine) {
  const expr *indices[IR_MAX_RANK];
  access_indices(read, indices);
  const expr *shift = expr_mul_int(expr_mod_int(indices[p.axis], p.per_byte), p.bits);
  indices[p.axis] = expr_div_int(indices[p.axis], p.per_byte);
  ir_op *widening = early_widening(read, p, machine);
  ir_builder b = builder_before(read);
  ir_value *fields = build_load(&b, packed, indices);
  if (widening) fields = build_cast(&b, OP_EXTUI, fields, ELEMENT_I32);
  ir_value *field = build_binary(
      &b, OP_SHRUI, fields, build_cast(&b, OP_INDEX_CAST, build_index(&b, shift), fields->type->element));
  ir_replace_op(widening ? widening : read,
                with_byte(&b, with_byte(&b, field, OP_ANDI, (1 << p.bits) - 1), OP_ADDI, p.lowest));
}

static bool is_exact_in(const ir_value *constant, ir_element element) {
  const ir_attr *value = ir_get_attr(constant->op, KEY_VALUE);
  const byte_span bytes = value->kind == ATTR_BLOB ? value->blob : (byte_span){0};
  for (size_t at = 0; at < bytes.size; at += sizeof(float)) {
    float x = 0;
    memcpy(&x, bytes.data + at, sizeof x);
    if (x != (element == ELEMENT_F16 ? f16_to_float(f16_from_double(x)) : bf16_to_float(bf16_from_double(x))))
      return false;
  }
  return bytes.size > 0;
}

static bool is_block_scale(const ir_op *read) {
  const ir_op *reader = enclosing_core_op(read);
  return reader && ir_get_attr(reader, KEY_SCALED_RUNS) && read->block == reader->regions[CONTRACT_RHS];
}

static void narrow_scales(ir_value *constant, const ir_op_list *reads) {
  bool is_scale = false;
  VEC_FOR_EACH (read, reads) is_scale |= is_block_scale(*read);
  if (!is_scale) return;
  const ir_element element = is_exact_in(constant, ELEMENT_F16) ? ELEMENT_F16 : ELEMENT_BF16;
  if (element == ELEMENT_BF16 && !is_exact_in(constant, element)) return;
  const expr *indices[IR_MAX_RANK];
  ir_builder b = builder_after(constant->op);
  begin_map(&b, constant->type->dims, constant->type->rank, indices);
  ir_value *narrow = end_map(&b, build_float_cast(&b, build_load(&b, constant, indices), element));
  ir_set_int(narrow->op, KEY_FOLD, 1);
  VEC_FOR_EACH (read, reads) {
    access_indices(*read, indices);
    b = builder_before(*read);
    ir_replace_op(*read, build_float_cast(&b, build_load(&b, narrow, indices), ELEMENT_F32));
  }
}

/* Their zero points are loaded as bytes. */
static bool is_beside_words(const ir_op *read) {
  const ir_op *reader = ir_parent(read);
  return ir_get_attr(reader, KEY_WORDS) && read->block == reader->regions[CONTRACT_RHS];
}

static void pack(ir_value *constant, const target *machine) {
  const int bits = stored_bits(constant), rank = constant->type->rank;
  const ir_op_list reads = users_of(constant);
  VEC_FOR_EACH (read, &reads)
    if ((*read)->opcode != OP_EXTRACT || is_beside_words(*read)) return;
  if (constant->type->element == ELEMENT_F32) narrow_scales(constant, &reads);
  if (bits >= 8) return;
  /* Counting from the lowest value of a usual type lets equal kernels be shared. */
  const interval range = byte_range(constant, true);
  const int64_t count = 1 << bits, usual = range.low < 0 ? -count / 2 : 0;
  bit_packing p = {bits, 8 / bits, rank > 1 ? rank - 2 : 0,
                   interval_within(range, (interval){usual, usual + count - 1}) ? usual : range.low};
  while (p.axis > 0 && constant->type->dims[p.axis]->constant < p.per_byte) p.axis--;
  if (constant->type->dims[p.axis]->constant < p.per_byte) p.axis = rank - 1;
  ir_value *packed = build_packed(constant, p);
  VEC_FOR_EACH (read, &reads) read_packed(*read, packed, p, machine);
}

void pack_bits(ir_op *module, const pass_options *options) {
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_CONSTANT && (*op)->results[0]->type->kind == TYPE_TENSOR &&
        (*op)->results[0]->uses)
      pack((*op)->results[0], options->target);
}
