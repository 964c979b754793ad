/* A kernel's entry point and its control flow. */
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

static void begin_block(translator *t, spirv_id label) {
  spirv_emit(t->module, SECTION_CODE, SpvOpLabel, WORDS(label));
  t->block = label;
}

static void jump(translator *t, spirv_id label) {
  spirv_emit(t->module, SECTION_CODE, SpvOpBranch, WORDS(label));
}

/* A value passes from block to block in pieces, with a phi for each: whole, or else lane by lane. */
typedef VEC(spirv_id) piece_list;

static int piece_count(const ir_type *type) { return stays_whole(type) ? 1 : type->lanes; }

/* Where a phi names a later OpCompositeConstruct, Debian 12's compiler for Intel GPUs moves that up to the
 * phi, ahead of its own operands. A copy stays in its place. */
static spirv_id whole_for_phi(translator *t, const ir_value *value) {
  spirv_id whole = whole_of(t, value);
  return map_get(&t->values.wholes, value)
             ? whole
             : spirv_value(t->module, SpvOpCopyObject, whole_type(t), WORDS(whole));
}

static void add_pieces(translator *t, piece_list *pieces, const ir_op *op, int first_operand) {
  for (int i = first_operand; i < op->operand_count; i++) {
    const ir_value *value = ir_operand(op, i);
    for (int lane = 0; lane < piece_count(value->type); lane++) {
      spirv_id piece =
          stays_whole(value->type) ? whole_for_phi(t, value) : lanes_of(&t->values, value)[lane].id;
      VEC_PUSH(t->module->pool, pieces, piece);
    }
  }
}

/* Their second sources are left for close_phis, at the returned position. */
static size_t open_phis(translator *t, ir_value *const *values, int count, piece_list first, spirv_id from) {
  size_t position = t->module->sections[SECTION_CODE].count, next = 0;
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    spirv_id piece_type = stays_whole(type) ? whole_type(t) : register_type(t, type->element);
    scalar *phis = define_lanes(&t->values, values[i]);
    for (int lane = 0; lane < piece_count(type); lane++, next++)
      phis[lane].id = spirv_value(t->module, SpvOpPhi, piece_type, WORDS(first.items[next], from, 0, 0));
  }
  return position;
}

/* Until this, a whole value has its phi in place of its first lane. */
static void take_apart(translator *t, ir_value *const *values, int count) {
  for (int i = 0; i < count; i++)
    if (stays_whole(values[i]->type)) define_whole(t, values[i], lanes_of(&t->values, values[i])->id);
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
  spirv_emit(m, SECTION_CODE, SpvOpBranchConditional,
             WORDS(operand_lanes(&t->values, op, 0)->id, starts[0], starts[1]));
  for (int i = 0; i < 2; i++) {
    begin_block(t, starts[i]);
    scalarize_block(&t->values, op->regions[i]);
    if (op->result_count) add_pieces(t, &yielded[i], op->regions[i]->last, 0);
    ends[i] = t->block;
    jump(t, join);
  }
  begin_block(t, join);
  close_phis(t, open_phis(t, op->results, op->result_count, yielded[0], ends[0]), yielded[1], ends[1]);
  take_apart(t, op->results, op->result_count);
}

static void translate_for(translator *t, const ir_op *op) {
  enum { LOWER, UPPER, STEP, FIRST_CARRIED };
  spirv_module *m = t->module;
  const ir_block *body = op->regions[0];
  spirv_id entry = t->block, header = spirv_new_id(m), inside = spirv_new_id(m);
  spirv_id latch = spirv_new_id(m), after = spirv_new_id(m);
  piece_list first = {0}, later = {0};
  VEC_PUSH(m->pool, &first, operand_lanes(&t->values, op, LOWER)->id);
  add_pieces(t, &first, op, FIRST_CARRIED);
  jump(t, header);
  begin_block(t, header);
  size_t phis = open_phis(t, body->arguments, body->argument_count, first, entry);
  for (int i = 0; i < op->result_count; i++)
    map_put(&t->values.lanes, op->results[i], lanes_of(&t->values, body->arguments[i + 1]));
  spirv_id induction = lanes_of(&t->values, body->arguments[0])->id;
  spirv_id goes_on = spirv_value(m, SpvOpSLessThan, spirv_int_type(m, 1),
                                 WORDS(induction, operand_lanes(&t->values, op, UPPER)->id));
  if (ir_get_attr(op, KEY_STOPS))
    goes_on = spirv_value(m, SpvOpLogicalAnd, spirv_int_type(m, 1),
                          WORDS(goes_on, lanes_of(&t->values, body->arguments[1])->id));
  if (is_unrolled_already(op))
    spirv_emit(m, SECTION_CODE, SpvOpLoopMerge, WORDS(after, latch, SpvLoopControlDontUnrollMask));
  spirv_emit(m, SECTION_CODE, SpvOpBranchConditional, WORDS(goes_on, inside, after));

  begin_block(t, inside);
  take_apart(t, body->arguments, body->argument_count);
  scalarize_block(&t->values, body);
  jump(t, latch);
  begin_block(t, latch);
  spirv_id type = register_type(t, body->arguments[0]->type->element);
  spirv_id next = spirv_value(m, SpvOpIAdd, type, WORDS(induction, operand_lanes(&t->values, op, STEP)->id));
  VEC_PUSH(m->pool, &later, next);
  add_pieces(t, &later, body->last, 0);
  close_phis(t, phis, later, t->block);
  jump(t, header);
  begin_block(t, after);
  take_apart(t, op->results, op->result_count);
}

static void translate_id(translator *t, const ir_op *op, spirv_id built_in) {
  spirv_module *m = t->module;
  spirv_id size_type = spirv_int_type(m, 64);
  spirv_id triple = spirv_value(m, SpvOpLoad, spirv_vector_type(m, size_type, 3), WORDS(built_in));
  spirv_id first = spirv_value(m, SpvOpCompositeExtract, size_type, WORDS(triple, 0));
  define_lanes(&t->values, op->results[0])->id = resize_integer(t, first, 64, t->values.index_bits, false);
}

static void translate_barrier(spirv_module *m, SpvScope among) {
  spirv_id scope = spirv_int(m, 32, among);
  spirv_id order =
      spirv_int(m, 32, SpvMemorySemanticsSequentiallyConsistentMask | SpvMemorySemanticsWorkgroupMemoryMask);
  spirv_emit(m, SECTION_CODE, SpvOpControlBarrier, WORDS(scope, scope, order));
}

static void translate_op(void *writer, const ir_op *op) {
  translator *t = writer;
  switch (op->opcode) {
  case OP_IF: translate_if(t, op); break;
  case OP_FOR: translate_for(t, op); break;
  case OP_BLOCK_ID: translate_id(t, op, t->module->workgroup_id); break;
  case OP_THREAD_ID: translate_id(t, op, t->module->local_id); break;
  case OP_BARRIER: translate_barrier(t->module, SpvScopeWorkgroup); break;
  case OP_SHUFFLE_XOR: translate_shuffle(t, op); break;
  default: translate_whole_fma(t, op);
  }
}

/* Returns the parameters' ids: a pointer and an offset for each buffer, and an i64 for each scalar. */
static const spirv_id *begin_entry_point(spirv_module *m, const ir_op *kernel, const char *name) {
  const ir_block *body = kernel->regions[0];
  spirv_id size_type = spirv_int_type(m, 64), nothing = spirv_type(m, SpvOpTypeVoid, NULL, 0);
  spirv_id bytes = spirv_pointer_type(m, SpvStorageClassCrossWorkgroup, spirv_int_type(m, 8));
  VEC(spirv_id) signature = {0};
  VEC_PUSH(m->pool, &signature, nothing);
  for (int i = 0; i < body->argument_count; i++) {
    if (is_buffer(body->arguments[i])) VEC_PUSH(m->pool, &signature, bytes);
    VEC_PUSH(m->pool, &signature, size_type);
  }
  spirv_id type = spirv_type(m, SpvOpTypeFunction, signature.items, signature.count);
  spirv_id function = spirv_value(m, SpvOpFunction, nothing, WORDS(SpvFunctionControlMaskNone, type));
  spirv_id *parameters = ARENA_NEW(m->pool, spirv_id, signature.count);
  for (size_t i = 1; i < signature.count; i++)
    parameters[i - 1] = spirv_value(m, SpvOpFunctionParameter, signature.items[i], NULL, 0);

  spirv_emit(m, SECTION_ENTRY_POINTS, SpvOpEntryPoint, WORDS(SpvExecutionModelKernel, function));
  spirv_append_string(m, name);
  spirv_append(m, WORDS(m->workgroup_id, m->local_id));
  uint32_t threads = (uint32_t)ir_get_int(kernel, KEY_THREADS, 1);
  spirv_emit(m, SECTION_EXECUTION_MODES, SpvOpExecutionMode,
             WORDS(function, SpvExecutionModeLocalSize, threads, 1, 1));
  spirv_emit(m, SECTION_EXECUTION_MODES, SpvOpExecutionMode, WORDS(function, SpvExecutionModeContractionOff));
  return parameters;
}

/* What a kernel writes overlaps no other argument. */
static void describe_pointer(spirv_module *m, const ir_value *buffer, spirv_id pointer) {
  spirv_emit(m, SECTION_DECORATIONS, SpvOpDecorate,
             WORDS(pointer, SpvDecorationFuncParamAttr, SpvFunctionParameterAttributeNoAlias));
  if (is_read_only_argument(buffer))
    spirv_emit(m, SECTION_DECORATIONS, SpvOpDecorate,
               WORDS(pointer, SpvDecorationFuncParamAttr, SpvFunctionParameterAttributeNoWrite));
}

static void define_arguments(translator *t, const ir_block *body, const spirv_id *parameters) {
  for (int i = 0; i < body->argument_count; i++) {
    const ir_value *argument = body->arguments[i];
    if (is_buffer(argument)) {
      describe_pointer(t->module, argument, parameters[0]);
      define_buffer(t, argument, parameters[0], parameters[1]);
    } else {
      define_lanes(&t->values, argument)->id =
          resize_integer(t, parameters[0], 64, t->values.index_bits, true);
    }
    parameters += 1 + is_buffer(argument);
  }
}

static void define_allocations(translator *t, const ir_op *kernel) {
  spirv_module *m = t->module;
  IR_WALK (op, kernel) {
    if (op->opcode == OP_ALLOC)
      define_lanes(&t->values, op->results[0])->id = declare_allocation(t, op->results[0]);
    if (t->half_bits || !converts_half(op)) continue;
    spirv_id type = spirv_pointer_type(m, SpvStorageClassFunction, spirv_int_type(m, 16));
    t->half_bits = spirv_value(m, SpvOpVariable, type, WORDS(SpvStorageClassFunction));
  }
  IR_WALK (op, kernel)
    if (op->opcode == OP_ALLOC)
      define_allocation(t, op->results[0], lanes_of(&t->values, op->results[0])->id);
}

/* Intel's CPU runtime does not start work-items that it finds to store nothing, although their neighbours
 * shuffle values from them. It does start all that must reach a barrier. */
static void keep_subgroups_whole(spirv_module *m, const ir_op *kernel) {
  IR_WALK (op, kernel) {
    if (op->opcode != OP_SHUFFLE_XOR) continue;
    translate_barrier(m, SpvScopeSubgroup);
    return;
  }
}

void translate_kernel(spirv_module *module, const ir_op *kernel, const char *name) {
  static const scalar_form form = {translate_constant, translate_elementwise, translate_choice,
                                   translate_load,     translate_store,       translate_op};
  translator t = {.values = start_scalarizer(&form, kernel), .module = module};
  const spirv_id *parameters = begin_entry_point(module, kernel, name);
  begin_block(&t, spirv_new_id(module));
  define_allocations(&t, kernel);
  define_arguments(&t, kernel->regions[0], parameters);
  keep_subgroups_whole(module, kernel);
  scalarize_block(&t.values, kernel->regions[0]);
  spirv_emit(module, SECTION_CODE, SpvOpReturn, NULL, 0);
  spirv_emit(module, SECTION_CODE, SpvOpFunctionEnd, NULL, 0);
}
