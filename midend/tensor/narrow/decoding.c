/* A map that widens quantized numbers is computed by each reader, so that only the narrow tensor is stored.
 *
 *   %w = tw.map (%k, %n) { sitofp(extsi q[%k, %n]) * s[%n] };  tw.contract rhs (%n, %k) { w[%k, %n] }
 * becomes
 *   tw.contract rhs (%n, %k) { sitofp(extsi q[%k, %n]) * s[%n] }
 *
 * So is any other cheap widening of a large constant. Quantizing what was dequantized alike gives the bytes
 * back, and a view is quantized where its source is made. */
#include "midend/tensor/narrow/decoding.h"

#include "midend/ir/access.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/operand_copy.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/value_range.h"

enum { MAX_DECODING_SIZE = 96, MAX_DECODING_READS = 4 };

static int64_t count_elements(const ir_value *tensor) {
  return expr_estimate(ir_type_element_count(tensor->type));
}

int stored_bits(const ir_value *tensor) {
  const ir_element element = tensor->type->element;
  if (element != ELEMENT_I8 || !ir_defined_by(tensor, OP_CONSTANT) ||
      count_elements(tensor) < MIN_NARROW_ELEMENTS)
    return 8 * element_bytes(element);
  const interval range = byte_range(tensor, true);
  return range.high - range.low < 4 ? 2 : range.high - range.low < 16 ? 4 : 8;
}

bool widens_constants(const ir_block *region, ir_element to) {
  const ir_op *read = largest_read(region);
  return read && count_elements(access_target(read)) >= MIN_NARROW_ELEMENTS &&
         region_facts_of(region).is_constant && stored_bits(access_target(read)) < element_bits(to);
}

bool decodes_constants(const ir_block *region) {
  return widens_constants(region, region_yield(region)->type->element);
}

static bool is_cheap(const ir_op *map) {
  const region_facts facts = region_facts_of(map->regions[0]);
  return !facts.has_reduction && !facts.has_check && facts.size <= MAX_DECODING_SIZE &&
         facts.reads <= MAX_DECODING_READS && !(ir_nested_traits(map) & TRAIT_COSTLY);
}

static bool dequantizes(ir_value *element) {
  if (match_coded(element).whole) return true;
  return element->type->element != ELEMENT_I8 &&
         match_whole(element->type->element == ELEMENT_I32 ? element : match_scaled(element).whole).byte;
}

/* Zero points are often given for each channel, and all the same. */
static void replace_uniform_reads(ir_op *map) {
  const ir_op_list ops = ir_collect(map);
  VEC_FOR_EACH (read, &ops) {
    if ((*read)->opcode != OP_EXTRACT || (*read)->results[0]->type->element != ELEMENT_I8) continue;
    const interval range = byte_range((*read)->results[0], true);
    const ir_op *user = ir_has_one_use((*read)->results[0]) ? (*read)->results[0]->uses->op : NULL;
    const ir_use *difference = user && user->result_count ? user->results[0]->uses : NULL;
    if (range.low != range.high || !difference || difference->op->opcode != OP_SUBI ||
        difference != &difference->op->operands[1])
      continue;
    ir_builder b = builder_before(*read);
    ir_replace_op(*read, build_int(&b, (*read)->results[0]->type, range.low));
  }
}

static bool is_in_operand(const ir_op *read) {
  const ir_op *reader = enclosing_core_op(read);
  return reader && reader->opcode == OP_CONTRACT && !ir_ancestor_in(read, core_epilogue(reader));
}

/* As in dynamic quantization, where a scale found at run time multiplies that of the weights. */
static bool joins_scales(const ir_op *map, const ir_value *element) {
  const ir_op *read =
      ir_defined_by(element, OP_MULF) ? ir_defined_by(ir_operand(element->op, 0), OP_EXTRACT) : NULL;
  if (!read || access_target(read)->type->rank || map->results[0]->type->rank > 1) return false;
  IR_FOR_EACH_USE (use, map->results[0]) {
    const ir_value *scale = use->op->opcode == OP_EXTRACT ? use->op->results[0] : NULL;
    if (!scale || !ir_has_one_use(scale) || scale->uses->op->opcode != OP_MULF) return false;
    const ir_op *sum = ir_defined_by(ir_operand(scale->uses->op, 0), OP_EXTRACT);
    const ir_op *write = sum && access_target(sum)->op ? pointwise_write(access_target(sum)->op) : NULL;
    if (!write || !match_scaled(ir_operand(write, 0)).whole) return false;
  }
  return true;
}

static void inline_if_decoding(ir_op *map, ir_value *element) {
  const ir_block *body = map->regions[0];
  const bool is_large_constant = widens_constants(body, element->type->element);
  if (!(is_large_constant || dequantizes(element) || joins_scales(map, element)) || !is_cheap(map)) return;
  const bool only_operands = !is_large_constant && region_facts_of(body).is_constant;
  replace_uniform_reads(map);
  const ir_op_list reads = users_of(map->results[0]);
  VEC_FOR_EACH (read, &reads) {
    if ((*read)->opcode != OP_EXTRACT || (only_operands && !is_in_operand(*read))) continue;
    const expr *indices[IR_MAX_RANK];
    access_indices(*read, indices);
    ir_builder b = builder_before(*read);
    ir_replace_op(*read, inline_element(&b, map, indices));
  }
}

/* The byte that `element` dequantizes and quantizes again, with one scale and zero point. Otherwise NULL. */
static ir_value *restored_byte(const ir_value *element) {
  const quantized_form result = match_quantized(element);
  if (!result.steps) return NULL;
  ir_value *real = result.steps;
  double divisor = 1, scale = 1, zero = 0;
  int64_t own_zero = 0;
  if (ir_defined_by(real, OP_DIVF) || (ir_defined_by(real, OP_MULF) && !match_scaled(real).whole)) {
    if (!ir_match_float(ir_operand(real->op, 1), &divisor)) return NULL;
    if (real->op->opcode == OP_MULF) divisor = 1 / divisor;
    real = ir_operand(real->op, 0);
  }
  const scaled_form source = match_scaled(real);
  const whole_form whole = match_whole(source.whole);
  const bool is_known = (!source.scale || ir_match_float(source.scale, &scale)) &&
                        (!result.zero || ir_match_float(result.zero, &zero)) &&
                        (!whole.zero || ir_match_int(whole.zero, &own_zero));
  const bool is_ordinary = scale > 1e-30 && scale < 1e30;
  return is_known && is_ordinary && scale == divisor && zero == (double)own_zero &&
                 whole.is_signed == result.is_signed
             ? whole.byte
             : NULL;
}

/* The map's only read, if it takes each element of a product once, by indices that an epilogue cannot undo.
 * That is how a transformer joins its heads. */
static const ir_op *find_joining_read(const ir_op *map, ir_value *element) {
  const ir_block *body = map->regions[0];
  const ir_op *read = quantized_steps(element) ? only_moving_read(element, body) : NULL;
  const ir_value *source = read ? access_target(read) : NULL;
  if (!source || !ir_defined_by(source, OP_CONTRACT) || !core_only_write(source) ||
      ir_type_element_count(source->type) != ir_type_element_count(map->results[0]->type))
    return NULL;
  const expr *written[IR_MAX_RANK], *point[IR_MAX_RANK];
  access_indices(core_only_write(source), written);
  return invert_access(read, body, written, point) ? NULL : read;
}

/* Returns the byte as a read of a new map, which has the shape of the source. */
static ir_value *quantize_at_source(ir_op *map, ir_op *write) {
  ir_value *element = ir_operand(write, 0);
  const ir_op *read = find_joining_read(map, element);
  if (!read) return NULL;
  ir_value *source = access_target(read);
  const expr *indices[IR_MAX_RANK];
  ir_builder b = builder_before(map);
  b.location = source->op->location; /* verify would take these bytes for the quantizer's own result */
  begin_map(&b, source->type->dims, source->type->rank, indices);
  ir_mapping mapping = {.pool = b.context->arena};
  map_put(&mapping, read->results[0], build_load(&b, source, indices));
  ir_value *bytes = end_map(&b, ir_clone_slice(&b, element, map->regions[0], &mapping));
  access_indices(read, indices);
  b = builder_before(write);
  return build_load(&b, bytes, indices);
}

void inline_decoding(ir_op *module, const pass_options *options) {
  const ir_op_list ops = ir_collect(module);
  bool made_views = false;
  VEC_FOR_EACH (op, &ops) {
    ir_op *write = (*op)->is_erased ? NULL : pointwise_write(*op);
    if (!write) continue;
    ir_value *byte = restored_byte(ir_operand(write, 0));
    if (!byte) byte = quantize_at_source(*op, write);
    if (byte)
      ir_set_operand(write, 0, byte);
    else
      inline_if_decoding(*op, ir_operand(write, 0));
    made_views |= byte != NULL;
  }
  if (!made_views) return;
  eliminate_dead_code(module, options);
  inline_views(module, options);
}
