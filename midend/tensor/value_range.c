#include "midend/tensor/value_range.h"

#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"

#include <math.h>
#include <string.h>

enum { MAX_STEPS = 8, SCANNED_RUN = 64 };

static interval joined(interval a, interval b) {
  return (interval){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

static const ir_attr *blob_of(const ir_value *value) {
  const ir_attr *data = ir_defined_by(value, OP_CONSTANT) ? ir_get_attr(value->op, KEY_VALUE) : NULL;
  return data && data->kind == ATTR_BLOB && data->blob.size ? data : NULL;
}

/* Flipping the top bit orders signed bytes as unsigned ones. Runs of a fixed length are vectorized. */
static interval scan_bytes(byte_span bytes, uint8_t flip) {
  uint8_t low = UINT8_MAX, high = 0, last[SCANNED_RUN];
  for (size_t at = 0; at < bytes.size; at += SCANNED_RUN) {
    const uint8_t *run = bytes.data + at;
    if (bytes.size - at < SCANNED_RUN) run = memcpy(memset(last, *run, SCANNED_RUN), run, bytes.size - at);
    for (int i = 0; i < SCANNED_RUN; i++) {
      const uint8_t byte = run[i] ^ flip;
      low = byte < low ? byte : low;
      high = byte > high ? byte : high;
    }
  }
  return (interval){low - flip, high - flip};
}

static interval range_of_bytes(ir_context *context, const ir_attr *data, bool is_signed) {
  const interval *known = map_get(&context->byte_ranges, data);
  if (!known) {
    const interval both[] = {scan_bytes(data->blob, 0), scan_bytes(data->blob, 0x80)};
    known = arena_copy(context->lasting, both, sizeof both);
    map_put(&context->byte_ranges, data, known);
  }
  return known[is_signed];
}

interval byte_range(const ir_value *value, bool is_signed) {
  int64_t known = 0;
  if (ir_match_int(value, &known)) {
    if (!is_signed) known &= UINT8_MAX;
    return (interval){known, known};
  }
  if (ir_defined_by(value, OP_EXTRACT)) value = access_target(value->op);
  return blob_of(value) ? range_of_bytes(value->op->context, blob_of(value), is_signed)
                        : byte_interval(is_signed);
}

static interval range_of_words(byte_span data) {
  interval range = {0, 0};
  for (size_t at = 0; at < data.size; at += sizeof(int32_t)) {
    int32_t element = 0;
    memcpy(&element, data.data + at, sizeof element);
    range = joined(range, (interval){element, element});
  }
  return range;
}

/* Looks back over at most `steps` ops. */
static interval range_of(const ir_value *value, int steps) {
  const interval any_i32 = {INT32_MIN, INT32_MAX};
  const ir_op *op = value->op;
  int64_t known = 0;
  if (value->type->element == ELEMENT_I8) return byte_range(value, true);
  if (value->type->element != ELEMENT_I32) return (interval){-INT64_MAX, INT64_MAX};
  if (ir_match_int(value, &known)) return (interval){known, known};
  if (!op || steps-- == 0) return any_i32;
  switch (op->opcode) {
  case OP_CONSTANT: return blob_of(value) ? range_of_words(blob_of(value)->blob) : any_i32;
  case OP_EXTRACT: return range_of(access_target(op), steps);
  case OP_EXTSI:
  case OP_EXTUI:
    if (ir_operand(op, 0)->type->element != ELEMENT_I8) return any_i32;
    return byte_range(ir_operand(op, 0), op->opcode == OP_EXTSI);
  case OP_SUBI: {
    const interval x = range_of(ir_operand(op, 0), steps), y = range_of(ir_operand(op, 1), steps);
    const interval difference = {x.low - y.high, x.high - y.low};
    return interval_within(difference, any_i32) ? difference : any_i32;
  }
  case OP_IF:
    return joined(range_of(ir_operand(op->regions[0]->last, value->position), steps),
                  range_of(ir_operand(op->regions[1]->last, value->position), steps));
  case OP_MAP: {
    const ir_op *write = core_updates(op) ? NULL : core_only_write(value);
    return write ? range_of(ir_operand(write, 0), steps) : any_i32;
  }
  default: return any_i32;
  }
}

interval integer_range(const ir_value *value) { return range_of(value, MAX_STEPS); }

double largest_magnitude(const ir_value *value) {
  double scalar = 0;
  if (ir_match_float(value, &scalar)) return isnan(scalar) ? INFINITY : fabs(scalar);
  if (!ir_defined_by(value, OP_EXTRACT) || value->type->element != ELEMENT_F32) return INFINITY;
  const ir_attr *data = blob_of(access_target(value->op));
  if (!data) return INFINITY;
  float largest = 0;
  for (size_t at = 0; at < data->blob.size; at += sizeof(float)) {
    float element;
    memcpy(&element, data->blob.data + at, sizeof element);
    if (!isfinite(element)) return INFINITY;
    if (fabsf(element) > largest) largest = fabsf(element);
  }
  return largest;
}
