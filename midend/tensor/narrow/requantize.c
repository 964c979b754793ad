/* Shortens the arithmetic that quantizes to a byte, which after an integer product is most of a kernel's
 * work.
 *
 *   fptoui(roundeven(max(sitofp(%sum) * s[%n] + b[%n], 0) / 0.25) + 0)
 * becomes
 *   the low byte of clamp(sitofp(%sum) * s4[%n] + b4[%n], 0, 255) + 1.5 * 2^23
 *
 * The division moves into the constants only where the value comes from integers and constants alone. Any
 * other value is divided and rounded exactly as before. No step is fused, so every target gives the same
 * bytes. A target that rounds, clamps and packs in one instruction keeps its conversion, and where
 * --precision has loosened the division it does fuse the steps, which halves them. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/value_range.h"

#include <math.h>
#include <string.h>

#define MAX_BOUND 1e30
enum { MAX_STEPS = 10, FLIPPED = INT8_MIN };

typedef struct rewriter {
  ir_builder b;
  const target *machine;  /* may be NULL */
  const ir_block *region; /* of the core op */
  hash_map wholes;        /* floats that hold a byte less its zero point */
} rewriter;

/* Constants */

static void note_other_variable(const expr *variable, void *state) {
  const ir_block **region = state;
  if (!index_value_of(variable) || index_value_of(variable)->block != *region) *region = NULL;
}

static bool is_divisor(const ir_value *value, double *out_divisor) {
  return ir_match_float(value, out_divisor) && *out_divisor > 1e-20 && *out_divisor < 1e8;
}

/* A bound on a value that can be computed ahead for each point of the region, or else infinity. */
static double bound_constant(const rewriter *r, const ir_value *value, int steps) {
  const ir_op *op = value->op;
  const ir_block *region = r->region;
  double divisor = 0;
  if (!op || !steps--) return INFINITY;
  if (op->opcode == OP_MULF)
    return bound_constant(r, ir_operand(op, 0), steps) * bound_constant(r, ir_operand(op, 1), steps);
  if (op->opcode == OP_DIVF && is_divisor(ir_operand(op, 1), &divisor))
    return bound_constant(r, ir_operand(op, 0), steps) / divisor;
  if (op->opcode == OP_EXTRACT) expr_visit_variables(access_offset(op), note_other_variable, &region);
  return op->opcode == OP_CONSTANT || (op->opcode == OP_EXTRACT && op->block == region)
             ? largest_magnitude(value)
             : INFINITY;
}

static bool is_constant(const rewriter *r, const ir_value *value) {
  return bound_constant(r, value, MAX_STEPS) < MAX_BOUND;
}

static ir_value *computed_ahead(rewriter *r, ir_value *constant) {
  const uint64_t indices = indices_behind(constant, r->region);
  core_space point;
  ir_builder ahead;
  begin_table(&ahead, r->region, indices, &point);
  ir_value *table = end_map(&ahead, emit_value_at(&ahead, constant, r->region, &point));
  point = core_point_of(r->region);
  return read_table(&r->b, table, r->region, indices, &point);
}

/* Values that come from integers */

/* The term of a maximum pool of dequantized bytes with one positive scale. */
static scaled_form match_pooled(const ir_op *reduce) {
  const scaled_form form = match_scaled(unpadded(region_yield(reduce->regions[0]), -INFINITY));
  const whole_form whole = match_whole(form.whole);
  double scale = 1;
  int64_t zero = 0;
  const bool fits = reduce_combiner(reduce) == OP_MAXIMUMF && whole.byte &&
                    (!whole.zero || ir_match_int(whole.zero, &zero)) &&
                    (!form.scale || is_divisor(form.scale, &scale));
  return fits ? form : (scaled_form){0};
}

/* An attention that rounds its weights multiplies bytes, though it sums them as floats. */
static bool is_sum_of_bytes(const rewriter *r, const ir_value *value) {
  const ir_op *core = r->region->parent;
  return ir_get_attr(core, KEY_WEIGHT_STEP) && r->region == core->regions[ATTENTION_SCORE] &&
         value == region_sum(r->region);
}

/* A bound on a value that constants can be moved into, or else infinity or NaN. */
static double bound_of(const rewriter *r, const ir_value *value, int steps) {
  const ir_op *op = value->op;
  double divisor = 0;
  if (map_get(&r->wholes, value)) return UINT8_MAX;
  if (is_sum_of_bytes(r, value)) return 0x1p31;
  if (!op || !steps-- || value->type->element != ELEMENT_F32) return INFINITY;
  if (is_constant(r, value)) return bound_constant(r, value, MAX_STEPS);
  switch (op->opcode) {
  case OP_SITOFP: return ir_operand(op, 0)->type->element == ELEMENT_I32 ? 0x1p31 : INFINITY;
  case OP_REDUCE: return match_pooled(op).whole ? 0x1p31 * 1e8 : INFINITY;
  case OP_DIVF:
    return is_divisor(ir_operand(op, 1), &divisor) ? bound_of(r, ir_operand(op, 0), steps) / divisor
                                                   : INFINITY;
  case OP_MULF: return bound_of(r, ir_operand(op, 0), steps) * bound_of(r, ir_operand(op, 1), steps);
  case OP_ADDF:
  case OP_SUBF:
  case OP_MAXIMUMF:
  case OP_MINIMUMF: return bound_of(r, ir_operand(op, 0), steps) + bound_of(r, ir_operand(op, 1), steps);
  default: return INFINITY;
  }
}

/* A window that is empty, or lies wholly in the padding, gives a number so low that it saturates, as minus
 * infinity did. */
static ir_value *pool_integers(rewriter *r, const ir_op *reduce, scaled_form form) {
  ir_builder b = builder_before((ir_op *)reduce);
  const whole_form whole = match_whole(form.whole);
  ir_op *heir = ir_clone(&b, reduce, &(ir_mapping){.pool = b.context->arena});
  ir_block *body = heir->regions[0];
  ir_value *term = match_pooled(heir).whole;
  if (whole.zero) term = ir_operand(term->op, 0);
  b = builder_before(body->last);
  ir_set_operand(body->last, 0,
                 repad(&b, region_yield(body), body, term, build_int(&b, term->type, INT32_MIN / 2)));
  ir_set_string(heir, KEY_COMBINER, ir_info(OP_MAXSI)->name);
  ir_value *greatest = heir->results[0];
  greatest->type = term->type;
  const expr *extents[IR_MAX_RANK];
  if (expr_product(&b.context->exprs, extents, core_extents(body, extents))->min == 0)
    greatest = build_binary(&r->b, OP_MAXSI, greatest, build_int(&r->b, term->type, INT32_MIN / 2));
  if (whole.zero)
    greatest = build_binary(&r->b, OP_SUBI, greatest,
                            emit_value_at(&r->b, whole.zero, reduce->regions[0], &(core_space){0}));
  return build_cast(&r->b, OP_SITOFP, greatest, ELEMENT_F32);
}

/* value * factor / divisor, where both of those are constants. With an `addend`, each term is added to that
 * by a multiply-add, the last term first, as that is likely to be a bias which many results share. */
static ir_value *emit_scaled(rewriter *r, ir_value *value, ir_value *factor, double divisor,
                             ir_value *addend) {
  ir_builder *b = &r->b;
  const ir_op *op = value->op;
  double more = 1;
  if (is_constant(r, value)) {
    factor = build_binary(b, OP_MULF, value, factor);
    ir_value *term = build_binary(b, OP_DIVF, factor, build_float(b, value->type, divisor));
    if (addend && ir_defined_by(addend, OP_CONSTANT))
      return computed_ahead(r, build_binary(b, OP_ADDF, term, addend));
    term = computed_ahead(r, term);
    return addend ? build_binary(b, OP_ADDF, term, addend) : term;
  }
  const bool is_whole = map_get(&r->wholes, value) || is_sum_of_bytes(r, value);
  if (!is_whole && op->opcode == OP_DIVF && ir_match_float(ir_operand(op, 1), &more))
    return emit_scaled(r, ir_operand(op, 0), factor, divisor * more, addend);
  for (int i = 0; !is_whole && op->opcode == OP_MULF && i < 2; i++)
    if (is_constant(r, ir_operand(op, i)))
      return emit_scaled(r, ir_operand(op, 1 - i), build_binary(b, OP_MULF, ir_operand(op, i), factor),
                         divisor, addend);
  if (!is_whole && (op->opcode == OP_ADDF || op->opcode == OP_SUBF)) {
    if (addend)
      addend = emit_scaled(r, ir_operand(op, 1), factor, op->opcode == OP_ADDF ? divisor : -divisor, addend);
    ir_value *first = emit_scaled(r, ir_operand(op, 0), factor, divisor, addend);
    return addend
               ? first
               : build_binary(b, op->opcode, first, emit_scaled(r, ir_operand(op, 1), factor, divisor, NULL));
  }
  if (!is_whole && op->opcode == OP_REDUCE) {
    const scaled_form form = match_pooled(op);
    if (form.scale && ir_match_float(form.scale, &more))
      factor = build_binary(b, OP_MULF, build_float(b, value->type, more), factor);
    value = pool_integers(r, op, form);
  }
  factor = computed_ahead(r, build_binary(b, OP_DIVF, factor, build_float(b, value->type, divisor)));
  return addend ? build_fma(b, value, factor, addend) : build_binary(b, OP_MULF, value, factor);
}

/* Returns what is divided, and moves a Relu or a Clip before that into `low` and `high`. */
static ir_value *find_dividend(ir_value *steps, double *out_divisor, double *low, double *high) {
  double divisor = 1, limit = 0;
  if (ir_defined_by(steps, OP_DIVF) && is_divisor(ir_operand(steps->op, 1), &divisor)) {
    steps = ir_operand(steps->op, 0);
  } else if (ir_defined_by(steps, OP_MULF) && is_divisor(ir_operand(steps->op, 1), &limit) &&
             (double)(float)(1 / limit) * limit == 1) {
    divisor = 1 / limit;
    steps = ir_operand(steps->op, 0);
  }
  while ((ir_defined_by(steps, OP_MAXIMUMF) || ir_defined_by(steps, OP_MINIMUMF)) &&
         ir_match_float(ir_operand(steps->op, 1), &limit)) {
    *(steps->op->opcode == OP_MAXIMUMF ? low : high) = fmin(fmax((float)limit / (float)divisor, *low), *high);
    steps = ir_operand(steps->op, 0);
  }
  *out_divisor = divisor;
  return steps;
}

/* A byte that only changes its scale, as by a half, often lands on a tie. All its values can be tried. */
static bool moves_a_tie(const rewriter *r, ir_value *steps) {
  double divisor = 1, scale = 1;
  if (!ir_defined_by(steps, OP_DIVF) || !is_divisor(ir_operand(steps->op, 1), &divisor)) return false;
  ir_value *x = ir_operand(steps->op, 0);
  while (ir_defined_by(x, OP_MAXIMUMF) || ir_defined_by(x, OP_MINIMUMF)) x = ir_operand(x->op, 0);
  scaled_form form = ir_defined_by(x, OP_REDUCE) ? match_pooled(x->op) : match_scaled(x);
  if (ir_defined_by(x, OP_MULF) && map_get(&r->wholes, ir_operand(x->op, 0)))
    form.scale = ir_operand(x->op, 1);
  else if (!match_whole(form.whole).byte)
    return false;
  if (form.scale && !ir_match_float(form.scale, &scale)) return true;
  for (int whole = 1; whole <= UINT8_MAX; whole++)
    if (rintf((float)whole * (float)scale / (float)divisor) != rintf((float)whole * (float)(scale / divisor)))
      return true;
  return false;
}

/* Quantizing */

typedef struct quantization {
  quantized_form form;
  bool is_zero_known, is_finite, is_fused;
  ir_value *dividend; /* of the steps, where they are finite */
  double divisor;
  ir_value *steps;        /* before any test for NaN */
  double zero, low, high; /* the last two bound the steps, if the zero point is known */
} quantization;

static quantization prepare(rewriter *r, quantized_form form) {
  ir_builder *b = &r->b;
  const interval range = byte_interval(form.is_signed);
  quantization q = {.form = form, .steps = form.steps};
  q.is_zero_known = !form.zero || ir_match_float(form.zero, &q.zero);
  q.is_finite =
      q.is_zero_known && bound_of(r, form.steps, MAX_STEPS) < MAX_BOUND && !moves_a_tie(r, form.steps);
  q.low = (double)range.low - q.zero;
  q.high = (double)range.high - q.zero;
  if (q.is_finite) {
    q.dividend = find_dividend(form.steps, &q.divisor, &q.low, &q.high);
    q.is_fused = r->machine && r->machine->has_f8_conversion && ir_defined_by(form.steps, OP_DIVF) &&
                 ir_get_attr(form.steps->op, KEY_APPROXIMATE);
    if (!q.is_fused)
      q.steps = q.form.steps =
          emit_scaled(r, q.dividend, build_float(b, q.dividend->type, 1), q.divisor, NULL);
  } else if (form.is_signed) { /* NaN gives the byte 0 */
    ir_value *for_nan =
        q.is_zero_known ? build_float(b, form.steps->type, -q.zero) : build_unary(b, OP_NEGF, form.zero);
    q.form.steps = build_select(b, build_cmpf(b, CMPF_UNO, form.steps, form.steps), for_nan, form.steps);
  }
  return q;
}

/* (steps + offset) / span */
static ir_value *emit_fused(rewriter *r, const quantization *q, double offset, double span) {
  const ir_type *type = q->dividend->type;
  return emit_scaled(r, q->dividend, build_float(&r->b, type, 1), q->divisor * span,
                     build_float(&r->b, type, offset / span));
}

static ir_value *clamped_to(ir_builder *b, ir_value *x, ir_value *limit, bool is_high) {
  return build_select(b, build_cmpf(b, is_high ? CMPF_OLT : CMPF_OGT, x, limit), x, limit);
}

static ir_value *bits_of_number(ir_builder *b, double number) {
  const float rounded = (float)number;
  int32_t bits = 0;
  memcpy(&bits, &rounded, sizeof bits);
  return build_int(b, ir_scalar_type(b->context, ELEMENT_I32), bits);
}

/* The bits of the float ROUNDING_SHIFT + offset + the clamped and rounded steps. Integers order those as
 * floats do, and processors have more units for them, but only a comparison of floats sends NaN to the lower
 * end. */
static ir_value *emit_shifted(ir_builder *b, const quantization *q, int offset) {
  ir_value *x = q->form.steps;
  for (int is_high = 0; !q->is_finite && is_high < 2; is_high++) {
    ir_value *limit = build_float(b, x->type, is_high ? q->high : q->low);
    if (!q->is_zero_known) limit = build_binary(b, OP_SUBF, limit, q->form.zero);
    x = clamped_to(b, x, limit, is_high);
  }
  ir_value *bits = build_low_bits(
      b, build_binary(b, OP_ADDF, x, build_float(b, x->type, ROUNDING_SHIFT + offset)), ELEMENT_I32);
  if (!q->is_finite) return bits;
  bits = build_binary(b, OP_MAXSI, bits, bits_of_number(b, ROUNDING_SHIFT + offset + q->low));
  return build_binary(b, OP_MINSI, bits, bits_of_number(b, ROUNDING_SHIFT + offset + q->high));
}

/* The same as a float, with no offset. A multiply-add clamps its result between 0 and 1 at no cost. */
static ir_value *emit_shifted_float(rewriter *r, const quantization *q) {
  ir_builder *b = &r->b;
  if (!q->is_fused) return build_cast(b, OP_BITCAST, emit_shifted(b, q, 0), ELEMENT_F32);
  const double low = rint(q->low), span = rint(q->high) - low;
  ir_value *share = emit_fused(r, q, -low, fmax(span, 1));
  for (int end = 0; end < 2; end++) share = clamped_to(b, share, build_float(b, share->type, end), end);
  return build_fma(b, share, build_float(b, share->type, span),
                   build_float(b, share->type, ROUNDING_SHIFT + low));
}

/* A zero point must be added after the rounding, which two additions do faster than a rounding instruction.
 */
static ir_value *emit_conversion(rewriter *r, const quantization *q, bool flips) {
  ir_builder *b = &r->b;
  const bool is_signed = q->form.is_signed != flips;
  const double zero = q->zero + (!flips ? 0 : is_signed ? FLIPPED : -FLIPPED);
  const interval range = byte_interval(is_signed);
  const double added = q->is_fused ? zero : 0; /* before the rounding, which only a tie can tell */
  ir_value *x = q->is_fused ? emit_fused(r, q, added, 1) : q->steps;
  if (q->is_finite && q->low + zero > (double)range.low)
    x = build_binary(b, OP_MAXIMUMF, x, build_float(b, x->type, q->is_fused ? rint(q->low) + added : q->low));
  if (q->is_finite && q->high + zero < (double)range.high)
    x = build_binary(b, OP_MINIMUMF, x,
                     build_float(b, x->type, q->is_fused ? rint(q->high) + added : q->high));
  if (q->is_zero_known && zero == added) {
    x = build_unary(b, OP_ROUNDEVEN, x);
  } else {
    ir_value *shift = build_float(b, x->type, ROUNDING_SHIFT);
    ir_value *back = q->is_zero_known ? build_float(b, x->type, ROUNDING_SHIFT - zero)
                                      : build_binary(b, OP_SUBF, shift, q->form.zero);
    x = build_binary(b, OP_SUBF, build_binary(b, OP_ADDF, x, shift), back);
  }
  return build_cast(b, is_signed ? OP_FPTOSI : OP_FPTOUI, x, ELEMENT_I8);
}

/* `added` is 0 or FLIPPED. Only an even offset leaves ties rounding as they should. A GPU cannot add bytes
 * side by side. */
static ir_value *emit_byte(rewriter *r, const quantization *q, int added) {
  ir_builder *b = &r->b;
  if (r->machine && r->machine->has_f8_conversion) {
    ir_value *byte = emit_conversion(r, q, added && q->is_finite);
    return added && !q->is_finite ? build_binary(b, OP_XORI, byte, build_int(b, byte->type, added)) : byte;
  }
  const int odd = (int)q->zero & 1;
  ir_value *bits = emit_shifted(b, q, (int)q->zero - odd + added);
  ir_value *rest = q->is_zero_known ? build_int(b, ir_scalar_type(b->context, ELEMENT_I8), odd)
                                    : ir_operand(q->form.zero->op, 0);
  if (r->machine && r->machine->is_cooperative)
    return build_cast(b, OP_TRUNCI,
                      build_binary(b, OP_ADDI, bits, build_cast(b, OP_EXTUI, rest, ELEMENT_I32)), ELEMENT_I8);
  return build_binary(b, OP_ADDI, build_cast(b, OP_TRUNCI, bits, ELEMENT_I8), rest);
}

/* A byte that is dequantized at once need not leave the floats. */
static void bypass_byte(rewriter *r, const ir_op *widening, const quantization *q) {
  int64_t zero = 0;
  ir_value *whole = widening->results[0];
  if (widening->opcode != (q->form.is_signed ? OP_EXTSI : OP_EXTUI) || !q->is_zero_known) return;
  if (q->zero != 0) {
    const ir_op *difference = ir_has_one_use(whole) ? whole->uses->op : NULL;
    if (!difference || difference->opcode != OP_SUBI || !ir_match_int(ir_operand(difference, 1), &zero) ||
        (double)zero != q->zero)
      return;
    whole = difference->results[0];
  }
  const ir_op_list users = users_of(whole);
  VEC_FOR_EACH (conversion, &users) {
    if ((*conversion)->opcode != OP_SITOFP || (*conversion)->results[0]->type->element != ELEMENT_F32)
      continue;
    ir_value *rounded = emit_shifted_float(r, q);
    rounded = build_binary(&r->b, OP_SUBF, rounded, build_float(&r->b, rounded->type, ROUNDING_SHIFT));
    map_put(&r->wholes, rounded, rounded);
    ir_replace_op(*conversion, rounded);
  }
}

static void rewrite(rewriter *r, ir_op *op, quantized_form form) {
  r->b = builder_before(op);
  const quantization q = prepare(r, form);
  const ir_op_list users = users_of(op->results[0]);
  VEC_FOR_EACH (user, &users) {
    int64_t flip = 0;
    if ((*user)->opcode == OP_XORI && ir_match_int(ir_operand(*user, 1), &flip) && flip == FLIPPED)
      ir_replace_op(*user, emit_byte(r, &q, FLIPPED));
    else if ((*user)->opcode == OP_EXTSI || (*user)->opcode == OP_EXTUI)
      bypass_byte(r, *user, &q);
  }
  ir_replace_op(op, emit_byte(r, &q, 0));
}

void shorten_quantizing(ir_op *module, const pass_options *options) {
  rewriter r = {.machine = options->target, .wholes.pool = module->context->arena};
  const ir_op_list ops = ir_collect(module);
  VEC_FOR_EACH (op, &ops) {
    const quantized_form form = (*op)->is_erased || (*op)->result_count != 1
                                    ? (quantized_form){0}
                                    : match_quantized((*op)->results[0]);
    const ir_op *core = form.steps ? enclosing_core_op(*op) : NULL;
    if (!core) continue;
    for (int i = 0; i < core->region_count; i++)
      if (ir_ancestor_in(*op, core->regions[i])) r.region = core->regions[i];
    rewrite(&r, *op, form);
  }
}
