/* A kernel's entry point for Vulkan. The runtime adds the execution modes for floats that its device has. */
#include "backend-spirv/translator.h"
#include "support/shader_arguments.h"

static spirv_id pushed_word(translator *t, uint32_t position) {
  spirv_module *m = t->module;
  spirv_id word = spirv_int_type(m, 64), member = spirv_int(m, 32, position);
  spirv_id pointer =
      spirv_value(m, SpvOpAccessChain, spirv_pointer_type(m, SpvStorageClassPushConstant, word),
                  WORDS(t->push_constants, member));
  return spirv_value(m, SpvOpLoad, word, WORDS(pointer));
}

spirv_id shader_workgroup(translator *t) {
  spirv_module *m = t->module;
  const int bits = t->values.index_bits;
  spirv_id type = spirv_int_type(m, bits), width = spirv_int(m, bits, GRID_WIDTH);
  spirv_id first = resize_integer(t, pushed_word(t, 0), 64, bits, false);
  spirv_id column = load_id(t, m->workgroup_id, 0, bits), row = load_id(t, m->workgroup_id, 1, bits);
  spirv_id above = spirv_value(m, SpvOpIMul, type, WORDS(row, width));
  spirv_id within = spirv_value(m, SpvOpIAdd, type, WORDS(above, column));
  return spirv_value(m, SpvOpIAdd, type, WORDS(first, within));
}

static spirv_id word_at(translator *t, spirv_id address, uint32_t position) {
  spirv_module *m = t->module;
  spirv_id word = spirv_int_type(m, 64), offset = spirv_int(m, 64, (int64_t)sizeof(uint64_t) * position);
  return load_at_address(t, spirv_value(m, SpvOpIAdd, word, WORDS(address, offset)), word, sizeof(uint64_t));
}

static spirv_id argument_word(translator *t, uint32_t position, uint32_t pushed) {
  if (position < pushed) return pushed_word(t, 1 + position);
  return word_at(t, pushed_word(t, PUSHED_WORDS - 1), position - pushed);
}

/* Scalars that change with each step of generation come through a table, whose address takes their place. */
static void define_arguments(translator *t, const ir_op *kernel) {
  const ir_block *body = kernel->regions[0];
  const ir_attr *scalars = ir_get_attr(kernel, KEY_SCALARS);
  const uint32_t tabled = scalars && ir_get_attr(kernel, KEY_FOLLOWS_LENGTH) ? (uint32_t)scalars->count : 0;
  const uint32_t direct = (uint32_t)body->argument_count - tabled,
                 pushed = pushed_arguments(direct + (tabled > 0));
  for (uint32_t i = 0; i < direct + tabled; i++) {
    const ir_value *argument = body->arguments[i];
    if (!argument->uses) continue;
    spirv_id word =
        i < direct ? argument_word(t, i, pushed) : word_at(t, argument_word(t, direct, pushed), i - direct);
    define_lanes(&t->values, argument)->id =
        is_buffer(argument) ? word : resize_integer(t, word, 64, t->values.index_bits, true);
  }
}

/* It comes last, since it lists every global variable. */
static void declare_entry_point(translator *t, spirv_id function, const ir_op *kernel, const char *name) {
  spirv_module *m = t->module;
  if (t->has_memory_model) spirv_require(m, SpvCapabilityVulkanMemoryModel);
  spirv_emit(m, SECTION_MEMORY_MODEL, SpvOpMemoryModel,
             WORDS(SpvAddressingModelPhysicalStorageBuffer64,
                   t->has_memory_model ? SpvMemoryModelVulkan : SpvMemoryModelGLSL450));
  spirv_emit(m, SECTION_ENTRY_POINTS, SpvOpEntryPoint, WORDS(SpvExecutionModelGLCompute, function));
  spirv_append_string(m, name);
  spirv_append(m, m->globals.items, m->globals.count);
  spirv_emit(m, SECTION_EXECUTION_MODES, SpvOpExecutionMode,
             WORDS(function, SpvExecutionModeLocalSize, (uint32_t)ir_get_int(kernel, KEY_THREADS, 1), 1, 1));
}

byte_span translate_for_vulkan(const ir_op *kernel, const char *name, const target *machine) {
  static const scalar_form form = {translate_constant,    translate_elementwise,  translate_choice,
                                   translate_shader_load, translate_shader_store, translate_op,
                                   translate_split_word,  translate_join_word,    translate_word_or_zero};
  arena *pool = kernel->context->arena;
  spirv_module *m = spirv_create(pool, FOR_VULKAN);
  translator t = {.values = start_scalarizer(&form, kernel),
                  .module = m,
                  .machine = machine,
                  .arrays = {.pool = pool},
                  .leaders = {.pool = pool},
                  .has_memory_model = ir_holds(kernel, OP_MMA) || ir_holds(kernel, OP_STORE_MATRIX)};
  spirv_id words = spirv_block_type(m, spirv_int_type(m, 64), PUSHED_WORDS, sizeof(uint64_t), false);
  t.push_constants = spirv_global(m, SpvStorageClassPushConstant, words);
  spirv_id nothing = spirv_type(m, SpvOpTypeVoid, NULL, 0),
           type = spirv_type(m, SpvOpTypeFunction, WORDS(nothing));
  spirv_id function = spirv_value(m, SpvOpFunction, nothing, WORDS(SpvFunctionControlMaskNone, type));
  begin_block(&t, spirv_new_id(m));
  find_leading_sums(&t, kernel);
  define_shader_allocations(&t, kernel);
  define_arguments(&t, kernel);
  translate_body(&t, kernel);
  declare_entry_point(&t, function, kernel, name);
  return spirv_finish(m);
}
