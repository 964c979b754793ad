#include "backend-spirv/backend.h"

#include "backend-spirv/source_writer.h"
#include "backend-spirv/translator.h"

#include <string.h>

/* What every OpenCL GPU in use offers. Subgroups are of 8 threads or more wherever they exist. */
static const target baseline = {.name = "opencl",
                                .device = "opencl",
                                .is_cooperative = true,
                                .max_threads = 256,
                                .optional_subgroup_size = 8,
                                .max_buffers =
                                    40, /* of 16 bytes each, and 1024 bytes of arguments are assured */
                                .compute_units = 32,
                                .vector_bytes = 16,
                                .vector_registers = 96, /* of Intel's 128, which also hold addresses */
                                .aligns_vectors = true,
                                .has_fma = true,
                                .has_vector_fma = true,
                                .has_rounding = true,
                                .has_f16_conversion = true,
                                .gains_by_f16_storage = true,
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
  unsigned needs = 0;
  for (int i = 0; i < body->argument_count; i++)
    if (body->arguments[i]->type->element == ELEMENT_F64) needs |= NEEDS_F64;
  IR_WALK (op, kernel) {
    if (op->opcode == OP_SHUFFLE_XOR) needs |= NEEDS_SUBGROUPS;
    for (int i = 0; i < op->result_count; i++)
      if (op->results[i]->type->element == ELEMENT_F64) needs |= NEEDS_F64;
  }
  return needs;
}

/* Generated names are like map_0_rows. One from edited IR could be a word of OpenCL C, or no name at all. */
static const char *entry_name(const ir_op *kernel) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyz", digits[] = "0123456789";
  const char *name = ir_get_string(kernel, KEY_SYM_NAME), *rest = name + strspn(name, letters);
  bool is_plain = rest > name && *rest == '_' && strspn(rest + 1, digits);
  for (; is_plain && *rest; rest++)
    is_plain = *rest == '_' || strchr(letters, *rest) || strchr(digits, *rest);
  return is_plain ? name : "kernel_0";
}

/* Each kernel is a unit of its own, followed by its source. A capability holds for a whole SPIR-V module, and
 * so does the driver's slow compilation, which the runtime can then spare the variants that it never
 * launches. */
static void emit(const ir_op *module, const target *machine, target_code *out_code) {
  (void)machine;
  arena *pool = module->context->arena;
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (kernel->opcode != OP_KERNEL) continue;
    spirv_module *code = spirv_create(pool);
    kernel_entry entry = {
        .name = entry_name(kernel), .unit = out_code->units.count, .shared_bytes = shared_bytes_of(kernel)};
    unsigned needs = needs_of(kernel);
    translate_kernel(code, kernel, entry.name);
    VEC_PUSH(pool, &out_code->kernels, entry);
    VEC_PUSH(pool, &out_code->units, (code_unit){CODE_SPIRV, needs, spirv_finish(code)});
    VEC_PUSH(pool, &out_code->units,
             (code_unit){CODE_OPENCL_C, needs, write_source(kernel, entry.name, needs)});
  }
}

const backend spirv_backend = {
    .resolve = resolve, .names = (const char *const[]){"opencl", NULL}, .emit = emit};
