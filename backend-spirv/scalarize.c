#include "backend-spirv/scalarize.h"

#include "midend/interpreter/lanes.h"

scalarizer start_scalarizer(const scalar_form *form, const ir_op *kernel) {
  arena *pool = kernel->context->arena;
  return (scalarizer){form, {.pool = pool}, {.pool = pool}, (int)ir_get_int(kernel, KEY_INDEX_BITS, 64)};
}

scalar *define_lanes(scalarizer *s, const ir_value *value) {
  scalar *lanes = ARENA_NEW(s->lanes.pool, scalar, (size_t)value->type->lanes);
  map_put(&s->lanes, value, lanes);
  return lanes;
}

static scalar splat_of(scalarizer *s, const ir_op *constant) {
  const ir_element element = constant->results[0]->type->element;
  return s->form->constant(s, element,
                           (uint64_t)lane_of_constant(constant) & UINT64_MAX >> (64 - element_bits(element)));
}

static scalar choose_lane(scalarizer *s, const ir_op *op, int number, scalar if_chosen, scalar otherwise) {
  int64_t known = 0;
  if (!ir_match_int(ir_operand(op, op->operand_count - 1), &known))
    return s->form->choose(s, op, number, if_chosen, otherwise);
  return known == number ? if_chosen : otherwise;
}

static scalar result_lane(scalarizer *s, const ir_op *op, int number) {
  scalar operands[3] = {0};
  switch (op->opcode) {
  case OP_CONSTANT: return number ? *lanes_of(s, op->results[0]) : splat_of(s, op);
  case OP_STEP: return s->form->constant(s, ELEMENT_INDEX, (uint64_t)number);
  case OP_BROADCAST: return *operand_lanes(s, op, 0);
  case OP_INSERT_LANE:
    return choose_lane(s, op, number, *operand_lanes(s, op, 0), operand_lanes(s, op, 1)[number]);
  case OP_EXTRACT_LANE: {
    scalar found = *operand_lanes(s, op, 0);
    for (int i = 1; i < ir_operand(op, 0)->type->lanes; i++)
      found = choose_lane(s, op, i, operand_lanes(s, op, 0)[i], found);
    return found;
  }
  case OP_SHUFFLE_LANES: {
    const int64_t source = ir_get_attr(op, KEY_MASK)->items[number]->integer,
                  count = ir_operand(op, 0)->type->lanes;
    return source < count ? operand_lanes(s, op, 0)[source] : operand_lanes(s, op, 1)[source - count];
  }
  default:
    if (!ir_has_trait(op, TRAIT_ELEMENTWISE))
      ir_fail(op, TW_UNSUPPORTED, "'%s' has no SPIR-V form", ir_op_name(op));
    for (int i = 0; i < op->operand_count; i++)
      operands[i] = operand_lanes(s, op, i)[ir_operand(op, i)->type->lanes > 1 ? number : 0];
    return s->form->compute(s, op, operands);
  }
}

int aligned_lanes(const ir_op *access, int first_lane, int total_lanes) {
  int size = element_bytes(accessed_buffer(access)->type->element), lanes = 1;
  int64_t alignment = ir_get_int(access, KEY_ALIGNMENT, size);
  while (first_lane + 2 * lanes <= total_lanes && 2 * lanes * size <= MAX_ACCESS_BYTES &&
         alignment % (2 * lanes * size) == 0)
    lanes *= 2;
  return lanes;
}

static void scalarize_access(scalarizer *s, const ir_op *op) {
  const ir_value *moved = op->result_count ? op->results[0] : ir_operand(op, 0);
  scalar *loaded = op->result_count ? define_lanes(s, moved) : NULL;
  for (int first = 0, count = 0; first < moved->type->lanes; first += count) {
    count = aligned_lanes(op, first, moved->type->lanes);
    if (loaded)
      s->form->load(s, op, first, count, loaded + first);
    else
      s->form->store(s, op, first, count, lanes_of(s, moved) + first);
  }
}

static void scalarize_result(scalarizer *s, const ir_op *op) {
  if (op->result_count != 1 || ir_type_is_shaped(op->results[0]->type))
    ir_fail(op, TW_UNSUPPORTED, "'%s' has no SPIR-V form", ir_op_name(op));
  if (s->form->word_or_zero && select_words(s, op)) return;
  scalar *lanes = define_lanes(s, op->results[0]);
  for (int i = 0; i < op->results[0]->type->lanes; i++) lanes[i] = result_lane(s, op, i);
}

void scalarize_block(scalarizer *s, const ir_block *block) {
  for (const ir_op *op = block->first; op != block->last; op = op->next) {
    switch (op->opcode) {
    case OP_ALLOC: /* made on entry */
    case OP_PREFETCH: break;
    case OP_LOAD:
    case OP_VECTOR_LOAD:
    case OP_STORE:
    case OP_VECTOR_STORE: scalarize_access(s, op); break;
    case OP_IF:
    case OP_FOR:
    case OP_BLOCK_ID:
    case OP_THREAD_ID:
    case OP_BARRIER:
    case OP_SUBGROUP_BARRIER:
    case OP_LOAD_MATRIX:
    case OP_STORE_MATRIX:
    case OP_MMA:
    case OP_FMA_PAIR:
    case OP_SHUFFLE_FROM:
    case OP_SHUFFLE_XOR: s->form->write_op(s, op); break;
    default:
      if (op->opcode == OP_FMA && stays_whole(op->results[0]->type))
        s->form->write_op(s, op);
      else
        scalarize_result(s, op);
    }
  }
}
