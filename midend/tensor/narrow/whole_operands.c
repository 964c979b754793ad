#include "midend/tensor/narrow/whole_operands.h"

#include "midend/ir/access.h"
#include "midend/ir/expr_terms.h"
#include "midend/ir/index.h"
#include "midend/tensor/fuse_epilogues.h"
#include "midend/tensor/narrow/byte_tables.h"
#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/value_range.h"

enum { OPERANDS = 3, MAX_SECTIONS = 16 };
static const int regions[OPERANDS] = {ATTENTION_QUERY, ATTENTION_KEY, ATTENTION_VALUE};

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

static ir_value *emit_half(ir_builder *b, stored_bytes bytes, ir_value *byte) {
  ir_value *whole = build_cast(b, bytes.is_signed ? OP_EXTSI : OP_EXTUI, byte, ELEMENT_I32);
  if (bytes.zero) whole = build_binary(b, OP_SUBI, whole, build_int(b, whole->type, bytes.zero));
  return build_float_cast(b, build_cast(b, OP_SITOFP, whole, ELEMENT_F32), ELEMENT_F16);
}

static ir_value *build_halves(ir_op *before, stored_bytes bytes) {
  ir_value *source = access_target(bytes.read);
  const expr *indices[IR_MAX_RANK];
  ir_builder b = builder_before(before);
  begin_map(&b, source->type->dims, source->type->rank, indices);
  return end_map(&b, emit_half(&b, bytes, build_load(&b, source, indices)));
}

static void read_halves(ir_block *region, const ir_op *read, ir_value *halves) {
  const expr *indices[IR_MAX_RANK];
  access_indices(read, indices);
  ir_builder b = builder_before(region->last);
  ir_set_operand(region->last, 0, build_load(&b, halves, indices));
}

/* An operand as some columns of one projection of all three, whose bytes a map may rescale on the way. */
typedef struct section {
  stored_bytes bytes;
  ir_op *map;     /* or NULL */
  ir_value *byte; /* the operand's, in its region */
  ir_op *read;    /* of the projection */
  const expr *column;
} section;

static section find_section(ir_block *region) {
  section s = {.bytes = match_stored(region_yield(region))};
  if (!s.bytes.read) return s;
  const expr *indices[IR_MAX_RANK];
  ir_op *source = access_target(s.bytes.read)->op;
  const ir_op *write = source ? pointwise_write(source) : NULL;
  s.byte = s.bytes.read->results[0];
  if (write && byte_behind(ir_operand(write, 0))) {
    ir_builder b = builder_before(region->last);
    access_indices(s.bytes.read, indices);
    s.byte = inline_element(&b, s.map = source, indices);
  }
  s.read = byte_behind(s.byte) ? ir_defined_by(byte_behind(s.byte), OP_EXTRACT) : NULL;
  const int rank = s.read ? access_indices(s.read, indices) : 0;
  s.column = rank ? indices[rank - 1] : NULL;
  return s;
}

/* The most columns, of which each operand takes whole multiples that are its own. Otherwise 0. */
static int64_t section_width(const section *sections) {
  if (!sections->column) return 0;
  const ir_value *projection = access_target(sections->read);
  const expr *columns = projection->type->dims[projection->type->rank - 1];
  if (!expr_is_constant(columns)) return 0;
  int64_t width = columns->constant;
  for (const section *s = sections; s < sections + OPERANDS; s++) {
    if (!s->column || access_target(s->read) != projection || s->column->min < 0 ||
        s->column->max >= columns->constant)
      return 0;
    for (const section *other = sections; other < s; other++)
      if (s->column->min <= other->column->max && other->column->min <= s->column->max) return 0;
    width = integer_gcd(width, integer_gcd(s->column->min, s->column->max + 1));
  }
  return columns->constant <= MAX_SECTIONS * width ? width : 0;
}

/* A table with a row for each `width` columns gives all three as one tensor. */
static ir_value *build_sections(ir_op *before, const section *sections, int64_t width) {
  ir_value *projection = access_target(sections->read), *half = NULL;
  const int last = projection->type->rank - 1;
  const expr *row, *indices[IR_MAX_RANK];
  ir_builder b = builder_before(before);
  ir_value *byte = begin_byte_table(&b, projection->type->dims[last]->constant / width, &row);
  for (const section *s = sections; s < sections + OPERANDS; s++) {
    ir_value *own = emit_half(&b, s->bytes, emit_for_byte(&b, s->byte, byte));
    ir_value *is_own = build_and(&b, build_less(&b, ir_int(b.context, s->column->min / width - 1), row),
                                 build_less(&b, row, ir_int(b.context, s->column->max / width + 1)));
    half = half ? build_select(&b, is_own, own, half) : own;
  }
  ir_value *table = end_map(&b, half);
  begin_map(&b, projection->type->dims, last + 1, indices);
  byte = build_load(&b, projection, indices);
  return end_map(&b, look_up_byte(&b, table, expr_div_int(indices[last], width), byte));
}

static bool store_sections(ir_op *attention) {
  section sections[OPERANDS];
  bool is_rescaled = false;
  for (int i = 0; i < OPERANDS; i++) {
    sections[i] = find_section(attention->regions[regions[i]]);
    is_rescaled |= sections[i].map != NULL;
  }
  const int64_t width = is_rescaled ? section_width(sections) : 0;
  ir_value *halves = width ? build_sections(attention, sections, width) : NULL;
  for (int i = 0; i < OPERANDS; i++) {
    ir_op *map = sections[i].map;
    if (halves) read_halves(attention->regions[regions[i]], sections[i].read, halves);
    erase_unused_values(attention->regions[regions[i]]);
    if (map && !map->results[0]->uses) ir_erase(map);
  }
  if (halves) fuse_into_epilogue(halves->op);
  return halves;
}

/* The operands may be parts of one tensor. */
void store_operands_as_halves(ir_op *attention) {
  if (store_sections(attention)) return;
  hash_map copies = {.pool = attention->context->arena};
  ir_op_list maps = {0};
  for (int i = 0; i < OPERANDS; i++) {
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
    read_halves(region, bytes.read, halves);
  }
  VEC_FOR_EACH (map, &maps) fuse_into_epilogue(*map);
}

dequantized_read match_dequantized_read(ir_value *value) {
  const scaled_form form = match_scaled(value);
  const stored_bytes bytes = match_stored(form.whole);
  double scale = 1;
  if (form.scale && !ir_match_float(form.scale, &scale)) return (dequantized_read){0};
  return (dequantized_read){bytes.read, bytes.zero, scale, bytes.is_signed};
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
