#include "backend-spirv/backend.h"

#include "backend-spirv/translator.h"

#include <string.h>

/* What every OpenCL GPU in use offers. Converting f16 would take a capability that some lack. */
static const target baseline = {.name = "opencl",
                                .device = "opencl",
                                .max_threads = 256,
                                .compute_units = 32,
                                .vector_bytes = 16,
                                .vector_registers = 128,
                                .aligns_vectors = true,
                                .has_fma = true,
                                .has_rounding = true,
                                .index_bits = 32,
                                .shared_bytes = 32 * 1024,
                                .shared_banks = 32};

static bool resolve(arena *pool, const char *name, target_list *out_targets) {
  if (strcmp(name, baseline.name) != 0) return false;
  VEC_PUSH(pool, out_targets, &baseline);
  return true;
}

static unsigned needs_of(const ir_op *kernel) {
  const ir_block *body = kernel->regions[0];
  for (int i = 0; i < body->argument_count; i++)
    if (body->arguments[i]->type->element == ELEMENT_F64) return NEEDS_F64;
  IR_WALK (op, kernel)
    for (int i = 0; i < op->result_count; i++)
      if (op->results[i]->type->element == ELEMENT_F64) return NEEDS_F64;
  return 0;
}

/* A capability holds for a whole SPIR-V module, so kernels are grouped by what they need. Those with 64-bit
 * indices stand apart as well: few runs use them, and the runtime builds only the units that it uses. */
typedef struct kernel_group {
  unsigned needs;
  int64_t index_bits;
  spirv_module *code;
} kernel_group;

typedef VEC(kernel_group) group_list;

static size_t group_of(group_list *groups, const ir_op *kernel) {
  arena *pool = kernel->context->arena;
  kernel_group wanted = {needs_of(kernel), ir_get_int(kernel, "index_bits", 64), NULL};
  for (size_t i = 0; i < groups->count; i++)
    if (groups->items[i].needs == wanted.needs && groups->items[i].index_bits == wanted.index_bits) return i;
  wanted.code = spirv_create(pool);
  VEC_PUSH(pool, groups, wanted);
  return groups->count - 1;
}

static void emit(const ir_op *module, const target *machine, target_code *out_code) {
  (void)machine;
  arena *pool = module->context->arena;
  group_list groups = {0};
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (kernel->opcode != OP_KERNEL) continue;
    kernel_entry entry = {.name = ir_get_string(kernel, "sym_name"), .unit = group_of(&groups, kernel)};
    entry.shared_bytes = translate_kernel(groups.items[entry.unit].code, kernel);
    VEC_PUSH(pool, &out_code->kernels, entry);
  }
  VEC_FOR_EACH (group, &groups)
    VEC_PUSH(pool, &out_code->units, (code_unit){CODE_SPIRV, group->needs, spirv_finish(group->code)});
}

const backend spirv_backend = {resolve, (const char *const[]){"opencl", NULL}, emit};
