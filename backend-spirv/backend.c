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

/* Each kernel is a unit of its own. A capability holds for a whole SPIR-V module, and so does the driver's
 * slow compilation, which the runtime can then spare the variants that it never launches. */
static void emit(const ir_op *module, const target *machine, target_code *out_code) {
  (void)machine;
  arena *pool = module->context->arena;
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (kernel->opcode != OP_KERNEL) continue;
    spirv_module *code = spirv_create(pool);
    kernel_entry entry = {.name = ir_get_string(kernel, "sym_name"), .unit = out_code->units.count};
    entry.shared_bytes = translate_kernel(code, kernel);
    VEC_PUSH(pool, &out_code->kernels, entry);
    VEC_PUSH(pool, &out_code->units, (code_unit){CODE_SPIRV, needs_of(kernel), spirv_finish(code)});
  }
}

const backend spirv_backend = {resolve, (const char *const[]){"opencl", NULL}, emit};
