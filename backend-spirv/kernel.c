/* A kernel's control flow, and the ops between its threads. */
#include "backend-spirv/translator.h"

spirv_id whole_type(translator *t) { return spirv_vector_type(t->module, register_type(t, ELEMENT_F32), 4); }

spirv_id whole_of(translator *t, const ir_value *value) {
  const spirv_id *whole = map_get(&t->values.wholes, value);
  const scalar *lanes = lanes_of(&t->values, value);
  return whole ? *whole
               : spirv_value(t->module, SpvOpCompositeConstruct, whole_type(t),
                             WORDS(lanes[0].id, lanes[1].id, lanes[2].id, lanes[3].id));
}

void define_whole(translator *t, const ir_value *value, spirv_id whole) {
  map_put(&t->values.wholes, value, arena_copy(t->module->pool, &whole, sizeof whole));
  spirv_id type = register_type(t, ELEMENT_F32);
  scalar *lanes = define_lanes(&t->values, value);
  for (int i = 0; i < value->type->lanes; i++)
    lanes[i].id = spirv_value(t->module, SpvOpCompositeExtract, type, WORDS(whole, i));
}

void begin_block(translator *t, spirv_id label) {
  spirv_emit(t->module, SECTION_CODE, SpvOpLabel, WORDS(label));
  t->block = label;
}

void jump(translator *t, spirv_id label) { spirv_emit(t->module, SECTION_CODE, SpvOpBranch, WORDS(label)); }

/* A value passes from block to block in pieces, with a phi for each: whole, in words, or else lane by lane.
 */
typedef VEC(spirv_id) piece_list;

static int word_count(const translator *t, const ir_type *type) {
  return is_shader(t) ? words_holding(type->element, type->lanes) : 0;
}

static int piece_count(const translator *t, const ir_type *type) {
  return stays_whole(type) ? 1 : word_count(t, type) ? word_count(t, type) : type->lanes;
}

/* Where a phi names a later OpCompositeConstruct, Debian 12's compiler for Intel GPUs moves that up to the
 * phi, ahead of its own operands. A copy stays in its place. */
static spirv_id whole_for_phi(translator *t, const ir_value *value) {
  spirv_id whole = whole_of(t, value);
  return map_get(&t->values.wholes, value)
             ? whole
             : spirv_value(t->module, SpvOpCopyObject, whole_type(t), WORDS(whole));
}

static spirv_id piece_of(translator *t, const ir_value *value, int number) {
  const ir_element element = value->type->element;
  const scalar *lanes = lanes_of(&t->values, value);
  if (word_count(t, value->type))
    return pack_word(&t->values, element, lanes + number * word_lanes(element)).id;
  return stays_whole(value->type) ? whole_for_phi(t, value) : lanes[number].id;
}

static void add_pieces(translator *t, piece_list *pieces, const ir_op *op, int first_operand,
                       ir_value *const *results) {
  for (int i = first_operand; i < op->operand_count; i++) {
    const ir_value *value = ir_operand(op, i), *result = results[i - first_operand];
    if (leader_type(t, result)) {
      spirv_id sums = sums_for_leader(t, result, value);
      VEC_PUSH(t->module->pool, pieces, sums);
      continue;
    }
    for (int number = 0; number < piece_count(t, value->type); number++) {
      spirv_id piece = piece_of(t, value, number);
      VEC_PUSH(t->module->pool, pieces, piece);
    }
  }
}

/* Their second sources are left for close_phis, at the returned position. */
static size_t open_phis(translator *t, ir_value *const *values, int count, piece_list first, spirv_id from) {
  size_t position = t->module->sections[SECTION_CODE].count, next = 0;
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    spirv_id piece_type = stays_whole(type)
                              ? whole_type(t)
                              : register_type(t, word_count(t, type) ? ELEMENT_I32 : type->element);
    if (leader_type(t, values[i])) piece_type = leader_type(t, values[i]);
    scalar *phis = define_lanes(&t->values, values[i]);
    for (int lane = 0; lane < piece_count(t, type); lane++, next++)
      phis[lane].id = spirv_value(t->module, SpvOpPhi, piece_type, WORDS(first.items[next], from, 0, 0));
  }
  return position;
}

/* Until this, a value has its phis in place of its first lanes. */
static void take_apart(translator *t, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    const scalar *phis = lanes_of(&t->values, values[i]);
    if (stays_whole(type)) define_whole(t, values[i], phis->id);
    scalar *lanes = word_count(t, type) ? define_lanes(&t->values, values[i]) : NULL;
    for (int word = 0; word < word_count(t, type); word++)
      unpack_word(&t->values, phis[word], type->element, lanes + word * word_lanes(type->element));
  }
}

static void close_phis(translator *t, size_t position, piece_list second, spirv_id from) {
  uint32_t *words = t->module->sections[SECTION_CODE].items;
  VEC_FOR_EACH (piece, &second) {
    position += words[position] >> SpvWordCountShift;
    words[position - 2] = *piece;
    words[position - 1] = from;
  }
}

static void translate_if(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  spirv_id starts[2], ends[2];
  piece_list yielded[2] = {0};
  for (int i = 0; i < 2; i++) starts[i] = spirv_new_id(m);
  spirv_id join = spirv_new_id(m);
  if (is_shader(t))
    spirv_emit(m, SECTION_CODE, SpvOpSelectionMerge, WORDS(join, SpvSelectionControlMaskNone));
  spirv_emit(m, SECTION_CODE, SpvOpBranchConditional,
             WORDS(operand_lanes(&t->values, op, 0)->id, starts[0], starts[1]));
  for (int i = 0; i < 2; i++) {
    begin_block(t, starts[i]);
    scalarize_block(&t->values, op->regions[i]);
    if (op->result_count) add_pieces(t, &yielded[i], op->regions[i]->last, 0, op->results);
    ends[i] = t->block;
    jump(t, join);
  }
  begin_block(t, join);
  close_phis(t, open_phis(t, op->results, op->result_count, yielded[0], ends[0]), yielded[1], ends[1]);
  take_apart(t, op->results, op->result_count);
}

enum { LOWER, UPPER, STEP, FIRST_CARRIED }; /* the operands of a loop */

/* A loop's pieces are its induction variable and then those of what it carries. */
static piece_list first_pieces(translator *t, const ir_op *loop) {
  piece_list pieces = {0};
  VEC_PUSH(t->module->pool, &pieces, operand_lanes(&t->values, loop, LOWER)->id);
  add_pieces(t, &pieces, loop, FIRST_CARRIED, loop->results);
  return pieces;
}

/* Ends in the latch, and gives the pieces for the next turn. */
static piece_list translate_turn(translator *t, const ir_op *loop, spirv_id inside, spirv_id latch) {
  const ir_block *body = loop->regions[0];
  begin_block(t, inside);
  take_apart(t, body->arguments, body->argument_count);
  scalarize_block(&t->values, body);
  jump(t, latch);
  begin_block(t, latch);
  spirv_id type = register_type(t, body->arguments[0]->type->element);
  spirv_id next = spirv_value(
      t->module, SpvOpIAdd, type,
      WORDS(lanes_of(&t->values, body->arguments[0])->id, operand_lanes(&t->values, loop, STEP)->id));
  piece_list later = {0};
  VEC_PUSH(t->module->pool, &later, next);
  add_pieces(t, &later, body->last, 0, loop->results);
  return later;
}

/* Reads a second piece only for a loop that stops early. */
static spirv_id goes_on(translator *t, const ir_op *loop, const spirv_id *pieces) {
  spirv_module *m = t->module;
  spirv_id type = spirv_int_type(m, 1);
  spirv_id is_within =
      spirv_value(m, SpvOpSLessThan, type, WORDS(pieces[0], operand_lanes(&t->values, loop, UPPER)->id));
  return ir_get_attr(loop, KEY_STOPS) ? spirv_value(m, SpvOpLogicalAnd, type, WORDS(is_within, pieces[1]))
                                      : is_within;
}

static void translate_for(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  const ir_block *body = op->regions[0];
  spirv_id entry = t->block, header = spirv_new_id(m), inside = spirv_new_id(m);
  spirv_id latch = spirv_new_id(m), after = spirv_new_id(m), present[2] = {0};
  const piece_list first = first_pieces(t, op);
  jump(t, header);
  begin_block(t, header);
  size_t phis = open_phis(t, body->arguments, body->argument_count, first, entry);
  for (int i = 0; i < op->result_count; i++)
    map_put(&t->values.lanes, op->results[i], lanes_of(&t->values, body->arguments[i + 1]));
  for (int i = 0; i < 2 && i < body->argument_count; i++)
    present[i] = lanes_of(&t->values, body->arguments[i])->id;
  spirv_id condition = goes_on(t, op, present);
  if (is_unrolled_already(op))
    spirv_emit(m, SECTION_CODE, SpvOpLoopMerge, WORDS(after, latch, SpvLoopControlDontUnrollMask));
  spirv_emit(m, SECTION_CODE, SpvOpBranchConditional, WORDS(condition, inside, after));
  close_phis(t, phis, translate_turn(t, op, inside, latch), latch);
  jump(t, header);
  begin_block(t, after);
  take_apart(t, op->results, op->result_count);
}

static piece_list without_induction(piece_list pieces) {
  pieces.items++;
  pieces.count--;
  return pieces;
}

/* A shader's loop is tested before it and at its end. Lavapipe 26.2 runs the rest of a turn after every
 * thread has left, and still makes the loads whose addresses all threads share, which are then out of bounds.
 */
static void translate_shader_for(translator *t, const ir_op *op) {
  spirv_module *m = t->module;
  const ir_block *body = op->regions[0];
  spirv_id entry = t->block, header = spirv_new_id(m), inside = spirv_new_id(m), latch = spirv_new_id(m);
  spirv_id after = spirv_new_id(m), join = spirv_new_id(m);
  const piece_list first = first_pieces(t, op);
  spirv_id starts = goes_on(t, op, first.items);
  spirv_emit(m, SECTION_CODE, SpvOpSelectionMerge, WORDS(join, SpvSelectionControlMaskNone));
  spirv_emit(m, SECTION_CODE, SpvOpBranchConditional, WORDS(starts, header, join));
  begin_block(t, header);
  size_t phis = open_phis(t, body->arguments, body->argument_count, first, entry);
  const bool stays_rolled = is_unrolled_already(op) || ir_holds(op, OP_MMA);
  spirv_emit(m, SECTION_CODE, SpvOpLoopMerge,
             WORDS(after, latch, stays_rolled ? SpvLoopControlDontUnrollMask : SpvLoopControlMaskNone));
  jump(t, inside);
  const piece_list later = translate_turn(t, op, inside, latch);
  close_phis(t, phis, later, latch);
  spirv_id repeats = goes_on(t, op, later.items);
  spirv_emit(m, SECTION_CODE, SpvOpBranchConditional, WORDS(repeats, header, after));
  begin_block(t, after);
  jump(t, join);
  begin_block(t, join);
  close_phis(t, open_phis(t, op->results, op->result_count, without_induction(first), entry),
             without_induction(later), after);
  take_apart(t, op->results, op->result_count);
}

spirv_id load_id(translator *t, spirv_id built_in, int axis, int bits) {
  spirv_module *m = t->module;
  spirv_id type = spirv_int_type(m, spirv_id_bits(m));
  spirv_id triple = spirv_value(m, SpvOpLoad, spirv_vector_type(m, type, 3), WORDS(built_in));
  return resize_integer(t, spirv_value(m, SpvOpCompositeExtract, type, WORDS(triple, axis)), spirv_id_bits(m),
                        bits, false);
}

static void translate_id(translator *t, const ir_op *op) {
  const spirv_module *m = t->module;
  const bool is_thread = op->opcode == OP_THREAD_ID;
  define_lanes(&t->values, op->results[0])->id =
      !is_thread && is_shader(t)
          ? shader_workgroup(t)
          : load_id(t, is_thread ? m->local_id : m->workgroup_id, 0, t->values.index_bits);
}

void translate_barrier(translator *t, SpvScope among) {
  spirv_module *m = t->module;
  uint32_t order =
      is_shader(t) ? SpvMemorySemanticsAcquireReleaseMask : SpvMemorySemanticsSequentiallyConsistentMask;
  if (t->has_memory_model) order |= SpvMemorySemanticsMakeAvailableMask | SpvMemorySemanticsMakeVisibleMask;
  spirv_id scope = spirv_int(m, 32, among),
           semantics = spirv_int(m, 32, order | SpvMemorySemanticsWorkgroupMemoryMask);
  spirv_emit(m, SECTION_CODE, SpvOpControlBarrier, WORDS(scope, scope, semantics));
}

void translate_op(void *writer, const ir_op *op) {
  translator *t = writer;
  switch (op->opcode) {
  case OP_IF: translate_if(t, op); break;
  case OP_FOR: (is_shader(t) ? translate_shader_for : translate_for)(t, op); break;
  case OP_BLOCK_ID:
  case OP_THREAD_ID: translate_id(t, op); break;
  case OP_BARRIER: translate_barrier(t, SpvScopeWorkgroup); break;
  case OP_SUBGROUP_BARRIER: translate_barrier(t, SpvScopeSubgroup); break;
  case OP_LOAD_MATRIX:
  case OP_STORE_MATRIX:
  case OP_MMA: translate_matrix_op(t, op); break;
  case OP_FMA_PAIR: translate_pair_fma(t, op); break;
  case OP_SHUFFLE_FROM:
  case OP_SHUFFLE_XOR: translate_shuffle(t, op); break;
  default: translate_whole_fma(t, op);
  }
}

void translate_body(translator *t, const ir_op *kernel) {
  scalarize_block(&t->values, kernel->regions[0]);
  spirv_emit(t->module, SECTION_CODE, SpvOpReturn, NULL, 0);
  spirv_emit(t->module, SECTION_CODE, SpvOpFunctionEnd, NULL, 0);
}
