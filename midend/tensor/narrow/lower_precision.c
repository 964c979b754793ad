/* Narrows the operands of products, where --precision allows it and the target gains by it.
 *
 *   %h : tensor<f32> = tw.map { tw.write %v }          %h : tensor<f16> = tw.map { tw.write truncf(%v) }
 *   tw.contract lhs { %h[%m, %k] }               =>    tw.contract lhs { %h[%m, %k] }
 *               rhs { %w[%k, %n] }                                 rhs { truncf(%w[%k, %n]) }
 *
 * Sums and epilogues stay f32. Only a tensor that is an operand, or is only on its way to one, is stored
 * narrow, so statistics and a transformer's residual sums keep their range. A reader that must see all of its
 * bits keeps an f32 copy. Operands that are 16 bits wide already are left that narrow under any precision. */
#include "midend/ir/access.h"
#include "midend/ir/float_codes.h"
#include "midend/passes.h"
#include "midend/tensor/narrow/activations.h"
#include "midend/tensor/narrow/choose_products.h"
#include "midend/tensor/narrow/quantized.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"
#include "support/half.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

#define MIN_SCALE 0.0625 /* a smaller one may be there to keep its operand in range */
enum { MAX_PASSING_STEPS = 6 };

typedef struct narrowing {
  arena *pool;
  const pass_options *options;
  precision taken;
  ir_element element; /* bf16 under tf32, whose range is much the same */
  hash_map huge;      /* values that can hold a finite constant which the element would make infinite */
  hash_map kept;      /* core ops, and their results, that stay in f32 */
  hash_map narrow;    /* from a tensor to its narrow twin */
  hash_map lowered;   /* products whose operands the precision narrowed */
  ir_value_list worklist;
} narrowing;

static bool is_operand(const ir_block *region) {
  ir_opcode opcode = region->parent->opcode;
  return (opcode == OP_CONTRACT || opcode == OP_ATTENTION) && !core_signature_of(region).takes_sum;
}

/* Huge values, such as masks */

enum { DROPPED_BYTES = 1 << 20 }; /* the model's file leaves memory again after a weight of this size */

static bool overflows(const narrowing *n, double value) {
  if (fabs(value) <= 65504 || isinf(value)) return false;
  return isinf(n->element == ELEMENT_F16 ? f16_to_float(f16_from_double(value))
                                         : bf16_to_float(bf16_from_double(value)));
}

/* Of the magnitudes of floats. Their bits are in the same order, and a loop over those is vectorized. */
static float largest_finite(byte_span floats) {
  enum { INFINITE = 0x7f800000, RUN = 64 };
  int32_t largest = 0;
  for (size_t at = 0; at < floats.size; at += RUN * sizeof largest) {
    int32_t run[RUN] = {0};
    memcpy(run, floats.data + at, floats.size - at < sizeof run ? floats.size - at : sizeof run);
    for (int i = 0; i < RUN; i++) {
      const int32_t magnitude = run[i] & INT32_MAX, finite = magnitude < INFINITE ? magnitude : 0;
      largest = finite > largest ? finite : largest;
    }
  }
  float value = 0;
  memcpy(&value, &largest, sizeof value);
  return value;
}

static bool is_huge_constant(const narrowing *n, const ir_op *op) {
  const ir_attr *value = ir_get_attr(op, KEY_VALUE);
  if (value->kind == ATTR_FLOAT) return overflows(n, value->real);
  if (value->kind != ATTR_BLOB || op->results[0]->type->element != ELEMENT_F32) return false;
  const float *largest = map_get(&op->context->largest_floats, value);
  if (!largest) {
    largest = arena_copy(op->context->lasting, &(float){largest_finite(value->blob)}, sizeof *largest);
    map_put(&op->context->largest_floats, value, largest);
    if (value->blob.size > DROPPED_BYTES) file_drop_pages(n->pool);
  }
  return overflows(n, *largest);
}

static void mark_huge(narrowing *n, ir_value *value) {
  if (!value || !element_is_float(value->type->element) || map_get(&n->huge, value)) return;
  map_put(&n->huge, value, value);
  VEC_PUSH(n->pool, &n->worklist, value);
}

/* Whether the op's result is of ordinary size even though this operand is huge. */
static bool absorbs(const ir_op *op, const ir_value *operand) {
  double bound = 0;
  switch (op->opcode) {
  case OP_EXP:
  case OP_TANH:
  case OP_ERF: return true;
  case OP_MAXIMUMF: return ir_match_float(operand, &bound) && bound < 0;
  case OP_MINIMUMF: return ir_match_float(operand, &bound) && bound > 0;
  default: return false;
  }
}

static void mark_reader(narrowing *n, const ir_op *op, const ir_value *operand) {
  if (absorbs(op, operand)) return;
  if (op->opcode == OP_WRITE) mark_huge(n, core_result_of(op));
  if (op->opcode == OP_KEEP)
    IR_FOR_EACH_USE (use, ir_operand(op, 0))
      if (use->op->opcode == OP_FETCH) mark_huge(n, use->op->results[0]);
  if (ir_has_trait(op, TRAIT_TERMINATOR)) {
    const ir_block *region = op->block;
    op = region->parent;
    if (is_operand(region)) {
      bool is_scored = op->opcode == OP_ATTENTION && region != op->regions[ATTENTION_VALUE];
      mark_huge(n, region_sum(is_scored ? op->regions[ATTENTION_SCORE] : core_epilogue(op)));
    }
  }
  if (ir_has_trait(op, TRAIT_CORE) && !core_updates(op)) return;
  for (int i = 0; i < op->result_count; i++) {
    mark_huge(n, op->results[i]);
    if (op->opcode == OP_FOR) mark_huge(n, op->regions[0]->arguments[1 + i]);
  }
}

static void find_huge_values(narrowing *n, const ir_op *module) {
  IR_WALK (op, module)
    if (op->opcode == OP_CONSTANT && is_huge_constant(n, op)) mark_huge(n, op->results[0]);
  while (n->worklist.count) {
    const ir_value *value = n->worklist.items[--n->worklist.count];
    IR_FOR_EACH_USE (use, value) mark_reader(n, use->op, value);
  }
}

/* Ops that stay in f32 */

static bool is_named(const pass_options *options, const ir_op *core) {
  IR_WALK (op, core)
    for (size_t i = 0; op->location && i < options->keep_f32_count; i++)
      if (fnmatch(options->keep_f32[i], op->location, 0) == 0) return true;
  return false;
}

static bool feeds_integers(const narrowing *n, const ir_op *core) {
  for (int i = 0; i < core->result_count; i++) {
    ir_element element = core->results[i]->type->element;
    if (map_get(&n->kept, core->results[i]) || element == ELEMENT_I32 || element == ELEMENT_I64) return true;
  }
  IR_WALK (op, core)
    if ((op->opcode == OP_FPTOSI || op->opcode == OP_FPTOUI) &&
        !(loosens_quantizers(n->options->target) && quantized_steps(op->results[0])))
      return true;
  return false;
}

/* What becomes an index or a coordinate stays f32, back to the contractions that computed it. */
static void find_kept_ops(narrowing *n, ir_op_list ops) {
  for (size_t i = ops.count; i-- > 0;) {
    const ir_op *core = ops.items[i];
    if (core->opcode == OP_FETCH && map_get(&n->kept, core->results[0]))
      IR_FOR_EACH_USE (use, ir_operand(core, 0))
        if (use->op->opcode == OP_KEEP) map_put(&n->kept, ir_operand(use->op, 1), core);
    if (!ir_has_trait(core, TRAIT_CORE)) continue;
    bool is_exact = feeds_integers(n, core);
    if (is_exact || is_named(n->options, core)) map_put(&n->kept, core, core);
    if (!is_exact) continue;
    IR_WALK (op, core)
      if (op->opcode == OP_EXTRACT && ir_ancestor_in(op, core_epilogue(core)))
        map_put(&n->kept, access_target(op), op);
  }
}

/* Storage */

/* The precision permits the fastest rounding, which flushes subnormal numbers on some processors. */
static ir_value *build_narrowing(ir_builder *b, ir_value *value, ir_element element) {
  value = build_float_cast(b, value, element);
  if (element == ELEMENT_BF16 && ir_defined_by(value, OP_TRUNCF)) ir_set_int(value->op, KEY_FLUSHES, 1);
  return value;
}

static void read_narrow(ir_op *read, ir_value *twin) {
  const expr *indices[IR_MAX_RANK];
  access_indices(read, indices);
  ir_builder b = builder_before(read);
  ir_replace_op(read, build_float_cast(&b, build_load(&b, twin, indices), ELEMENT_F32));
}

/* The f32 tensor is left to dead code removal, if no reader keeps it. */
static ir_value *make_twin(narrowing *n, ir_value *tensor) {
  ir_op *writer = tensor->op;
  ir_value *destination =
      core_add_result(writer, ir_type_with_element(writer->context, tensor->type, n->element));
  ir_op_list nested = ir_collect(writer);
  VEC_FOR_EACH (write, &nested) {
    if ((*write)->opcode != OP_WRITE || core_result_of(*write) != tensor) continue;
    const expr *indices[IR_MAX_RANK];
    access_indices(*write, indices);
    ir_builder b = builder_before(*write);
    build_store(&b, build_narrowing(&b, ir_operand(*write, 0), n->element), destination, indices);
  }
  ir_value *twin = writer->results[writer->result_count - 1];
  map_put(&n->narrow, tensor, twin);
  return twin;
}

/* An output that starts as an input may grow in place, while a twin would be written whole in every run. */
static bool may_be_a_cache(const ir_value *tensor) {
  const ir_op *write = pointwise_write(tensor->op);
  const ir_op *choice = write ? ir_defined_by(ir_operand(write, 0), OP_IF) : NULL;
  const ir_op *read = choice ? ir_defined_by(region_yield(choice->regions[0]), OP_EXTRACT) : NULL;
  if (!read || access_target(read)->op) return false;
  IR_FOR_EACH_USE (use, tensor)
    if (use->op->opcode == OP_RETURN || use->op->opcode == OP_KEEP) return true;
  return false;
}

static void read_twin(narrowing *n, ir_op *source) {
  ir_value *tensor = source->opcode == OP_EXTRACT ? access_target(source) : NULL;
  if (!tensor || tensor->type->element != ELEMENT_F32 || !tensor->op || !ir_has_trait(tensor->op, TRAIT_CORE))
    return;
  if (core_updates(tensor->op) || may_be_a_cache(tensor)) return;
  ir_value *twin = map_get(&n->narrow, tensor);
  read_narrow(source, twin ? twin : make_twin(n, tensor));
}

/* Where the block yields an element of an intermediate tensor as it is, it reads the narrow twin instead. */
static void read_twins(narrowing *n, const ir_block *block) {
  ir_op *source = region_yield(block)->op;
  if (!source || source->block != block) return;
  for (int r = 0; source->opcode == OP_IF && source->result_count == 1 && r < 2; r++)
    read_twins(n, source->regions[r]);
  read_twin(n, source);
}

static void move_other_readers(const narrowing *n, ir_op_list ops) {
  VEC_FOR_EACH (read, &ops) {
    if ((*read)->is_erased || (*read)->opcode != OP_EXTRACT) continue;
    const ir_value *tensor = access_target(*read);
    const ir_op *reader = enclosing_core_op(*read);
    ir_value *twin = map_get(&n->narrow, tensor);
    if (!twin || !reader || map_get(&n->kept, reader) || map_get(&n->kept, tensor->op)) continue;
    /* On a processor it costs little to keep all bits of a norm's result for the residual sum. */
    if (n->options->target->is_cooperative || !region_facts_of(tensor->op->regions[0]).has_reduction)
      read_narrow(*read, twin);
  }
}

/* Whether the value is written narrow after nothing but sums and extrema, which magnify no rounding error. */
static bool ends_narrow(const narrowing *n, const ir_value *value, int steps) {
  IR_FOR_EACH_USE (use, value) {
    const ir_op *op = use->op;
    if (op->opcode == OP_WRITE) {
      if (value->type->element != n->element && core_result_of(op)->uses) return false;
      continue;
    }
    if (ir_has_trait(op, TRAIT_TERMINATOR)) op = op->block->parent;
    const ir_opcode step = op->opcode == OP_REDUCE ? reduce_combiner(op) : op->opcode;
    const bool passes = step == OP_MAXIMUMF || step == OP_MINIMUMF || op->opcode == OP_ADDF ||
                        op->opcode == OP_TRUNCF || op->opcode == OP_IF;
    if (!passes || !steps || op->result_count != 1 || !ends_narrow(n, op->results[0], steps - 1))
      return false;
  }
  return true;
}

/* For a result that is only on its way to an operand, as through a shortcut's sum or a maximum pooling. */
static void make_passing_twins(narrowing *n, const ir_op *product) {
  ir_value *tensor = product->result_count == 1 ? product->results[0] : NULL;
  if (!tensor || tensor->type->element != ELEMENT_F32 || map_get(&n->huge, tensor)) return;
  IR_FOR_EACH_USE (use, tensor)
    if (use->op->opcode != OP_EXTRACT || !enclosing_core_op(use->op) ||
        map_get(&n->kept, enclosing_core_op(use->op)) ||
        !ends_narrow(n, use->op->results[0], MAX_PASSING_STEPS))
      return;
  make_twin(n, tensor);
}

/* Operands */

/* Whether what the block yields loses nothing as an `element`. */
static bool is_exactly(const ir_block *block, ir_element element) {
  const ir_value *value = region_yield(block);
  const ir_op *source = value->op;
  double constant = 1;
  if (value->type->element == element || (ir_match_float(value, &constant) && constant == 0)) return true;
  if (ir_defined_by(value, OP_EXTF)) return ir_operand(source, 0)->type->element == element;
  if (source && decodes_float(source->opcode)) return element == ELEMENT_F16;
  return ir_defined_by(value, OP_IF) && source->result_count == 1 && ir_has_one_use(value) &&
         is_exactly(source->regions[0], element) && is_exactly(source->regions[1], element);
}

static void narrow_yield(ir_block *block, ir_element element) {
  ir_builder b = builder_before(block->last);
  const ir_type *type = ir_scalar_type(b.context, element);
  ir_value *value = region_yield(block);
  double zero = 0;
  if (value->type == type) return;
  if (!is_exactly(block, element)) {
    value = build_narrowing(&b, value, element);
  } else if (ir_match_float(value, &zero)) {
    value = build_float(&b, type, zero);
  } else if (value->op->opcode == OP_EXTF) {
    value = ir_operand(value->op, 0);
  } else if (decodes_float(value->op->opcode)) {
    value = build_cast(&b, value->op->opcode, ir_operand(value->op, 0), element);
  } else {
    for (int r = 0; r < 2; r++) narrow_yield(value->op->regions[r], element);
    ir_set_type(value, type);
  }
  ir_set_operand(block->last, 0, value);
}

bool are_operands_exactly(const ir_op *op, ir_element element) {
  for (int r = 0; r < op->region_count; r++)
    if (is_operand(op->regions[r]) && !is_exactly(op->regions[r], element)) return false;
  return true;
}

static bool has_huge_operand(const narrowing *n, const ir_op *op) {
  for (int r = 0; r < op->region_count; r++)
    if (is_operand(op->regions[r]) && map_get(&n->huge, region_yield(op->regions[r]))) return true;
  return false;
}

static void narrow_operands(ir_op *op, ir_element element) {
  for (int r = 0; r < op->region_count; r++)
    if (is_operand(op->regions[r])) narrow_yield(op->regions[r], element);
}

/* The x of x * c, for a positive c of at most 1, which goes into `*scale`. Otherwise NULL. */
static ir_value *unscaled(ir_value *value, double *scale) {
  if (ir_defined_by(value, OP_TRUNCF) && ir_get_int(value->op, KEY_STORAGE, 0))
    value = ir_operand(value->op, 0);
  const ir_op *product = ir_defined_by(value, OP_MULF);
  for (int i = 0; product && i < 2; i++) {
    double factor = 0;
    if (!ir_match_float(ir_operand(product, 1 - i), &factor) || !(factor >= MIN_SCALE && factor <= 1))
      continue;
    *scale *= factor;
    return ir_operand(product, i);
  }
  return NULL;
}

/* PyTorch scales the queries and the keys. With the scores scaled instead, both are copied as they are. */
static void scale_scores(ir_op *attention) {
  double scale = 1;
  for (int r = ATTENTION_QUERY; r <= ATTENTION_KEY; r++) {
    ir_op *yield = attention->regions[r]->last;
    ir_value *scaled = ir_operand(yield, 0), *plain = unscaled(scaled, &scale);
    ir_builder b = builder_before(yield);
    if (!plain) continue;
    if (ir_defined_by(plain, OP_EXTF) && ir_operand(plain->op, 0)->type == scaled->type)
      plain = ir_operand(plain->op, 0);
    ir_set_operand(yield, 0, build_float_cast(&b, plain, scaled->type->element));
  }
  if (scale == 1) return;
  ir_value *sum = region_sum(attention->regions[ATTENTION_SCORE]);
  ir_builder b = builder_at_start(attention->regions[ATTENTION_SCORE]);
  ir_value *factor = build_float(&b, sum->type, scale), *scaled = build_binary(&b, OP_MULF, factor, factor);
  ir_replace_uses(sum, scaled);
  ir_set_operand(scaled->op, 0, sum);
}

/* A processor has faster instructions still for the bytes that a model itself permits. */
static bool may_narrow(const narrowing *n, const ir_op *op) {
  if (n->taken == PRECISION_F32 || map_get(&n->kept, op) || has_huge_operand(n, op)) return false;
  if (n->options->target->is_cooperative || op->opcode == OP_ATTENTION) return true;
  return !rounds_to_blocks(op, n->options->target) && suits_precision(op, n->taken);
}

static void lower_product(narrowing *n, ir_op *op) {
  const target *machine = n->options->target;
  if (takes_precision(machine, PRECISION_F16) && are_operands_exactly(op, ELEMENT_F16)) {
    if (op->opcode == OP_ATTENTION) scale_scores(op);
    narrow_operands(op, ELEMENT_F16);
  } else if (takes_precision(machine, PRECISION_BF16) && are_operands_exactly(op, ELEMENT_BF16)) {
    if (op->opcode == OP_ATTENTION) scale_scores(op);
    narrow_operands(op, ELEMENT_BF16);
  } else if (!may_narrow(n, op)) {
    return;
  } else if (n->taken == PRECISION_TF32 || n->taken == PRECISION_INT16) {
    ir_set_string(op, KEY_PRECISION, n->taken == PRECISION_TF32 ? "tf32" : "int16");
  } else {
    map_put(&n->lowered, op, op);
    if (!machine->is_cooperative) ir_set_string(op, KEY_PRECISION, "bf16");
    if (op->opcode == OP_ATTENTION) scale_scores(op);
    for (int r = 0; r < op->region_count; r++)
      if (is_operand(op->regions[r])) read_twins(n, op->regions[r]);
    narrow_operands(op, n->element);
  }
  if (map_get(&n->kept, op)) return;
  if (n->taken != PRECISION_F32) ir_set_int(ir_enclosing(op, OP_MODULE), KEY_NARROWED, 1);
  for (int r = 0; r < op->region_count; r++)
    if (!is_operand(op->regions[r])) shorten_activations(op->regions[r], machine, n->taken != PRECISION_F32);
}

/* A quantizer divides by way of a reciprocal, after shorter activations, and reads a narrow tensor. */
static void loosen_quantizer(narrowing *n, const ir_value *code) {
  const ir_value *steps = quantized_steps(code);
  ir_op *division = steps ? ir_defined_by(steps, OP_DIVF) : NULL;
  const ir_op *core = steps ? enclosing_core_op(code->op) : NULL;
  if (!core || !core_epilogue(core)->argument_count || map_get(&n->kept, core)) return;
  ir_set_int(ir_enclosing(core, OP_MODULE), KEY_NARROWED, 1);
  if (division) ir_set_int(division, KEY_APPROXIMATE, 1);
  const ir_value *real = division ? ir_operand(division, 0) : steps;
  if (n->taken != PRECISION_TF32 && ir_defined_by(real, OP_EXTRACT) && !map_get(&n->huge, real) &&
      !map_get(&n->kept, access_target(real->op)))
    read_twin(n, real->op);
}

static void loosen_quantizers(narrowing *n, ir_op_list ops) {
  VEC_FOR_EACH (op, &ops)
    if (!(*op)->is_erased && (*op)->result_count == 1) loosen_quantizer(n, (*op)->results[0]);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->is_erased || !ir_has_trait(*op, TRAIT_CORE) || map_get(&n->kept, *op)) continue;
    bool is_quantized = (*op)->opcode == OP_CONTRACT && core_sum_element(*op) == ELEMENT_I32;
    IR_WALK (inner, *op) is_quantized |= inner->result_count == 1 && quantized_steps(inner->results[0]);
    if (is_quantized) shorten_activations(core_epilogue(*op), n->options->target, true);
  }
}

void lower_precision(ir_op *module, const pass_options *options) {
  if (!options->target) return;
  IR_WALK (op, module) /* what is named does not take the bytes that the model permits either */
    if (op->opcode == OP_CONTRACT && is_named(options, op)) ir_set_attr(op, KEY_PRECISION, NULL);
  const precision taken = taken_precision(options);
  if (taken == PRECISION_F32 && !takes_precision(options->target, PRECISION_F16) &&
      !takes_precision(options->target, PRECISION_BF16))
    return;
  arena *pool = module->context->arena;
  narrowing n = {.pool = pool,
                 .options = options,
                 .taken = taken,
                 .element = taken == PRECISION_F16 ? ELEMENT_F16 : ELEMENT_BF16,
                 .huge.pool = pool,
                 .kept.pool = pool,
                 .narrow.pool = pool,
                 .lowered.pool = pool};
  ir_op_list ops = ir_collect(module);
  if (taken != PRECISION_F32) find_huge_values(&n, module);
  find_kept_ops(&n, ops);
  if (taken != PRECISION_F32 && loosens_quantizers(options->target)) loosen_quantizers(&n, ops);
  VEC_FOR_EACH (op, &ops)
    if (((*op)->opcode == OP_CONTRACT || (*op)->opcode == OP_ATTENTION) &&
        region_sum(core_epilogue(*op))->type->element == ELEMENT_F32)
      lower_product(&n, *op);
  move_other_readers(&n, ops);
  VEC_FOR_EACH (op, &ops)
    if (map_get(&n.lowered, *op)) make_passing_twins(&n, *op);
  move_other_readers(&n, ops);
}
