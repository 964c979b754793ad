/* A kernel's entry point for OpenCL. */
#include "backend-spirv/translator.h"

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
static void keep_subgroups_whole(translator *t, const ir_op *kernel) {
  IR_WALK (op, kernel) {
    if (op->opcode != OP_SHUFFLE_XOR) continue;
    translate_barrier(t, SpvScopeSubgroup);
    return;
  }
}

byte_span translate_for_opencl(const ir_op *kernel, const char *name) {
  static const scalar_form form = {.constant = translate_constant,
                                   .compute = translate_elementwise,
                                   .choose = translate_choice,
                                   .load = translate_load,
                                   .store = translate_store,
                                   .write_op = translate_op};
  spirv_module *module = spirv_create(kernel->context->arena, FOR_OPENCL);
  translator t = {.values = start_scalarizer(&form, kernel), .module = module};
  spirv_emit(module, SECTION_MEMORY_MODEL, SpvOpMemoryModel,
             WORDS(SpvAddressingModelPhysical64, SpvMemoryModelOpenCL));
  const spirv_id *parameters = begin_entry_point(module, kernel, name);
  begin_block(&t, spirv_new_id(module));
  define_allocations(&t, kernel);
  define_arguments(&t, kernel->regions[0], parameters);
  keep_subgroups_whole(&t, kernel);
  translate_body(&t, kernel);
  return spirv_finish(module);
}
