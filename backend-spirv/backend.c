#include "backend-spirv/backend.h"

#include "backend-spirv/source_writer.h"
#include "backend-spirv/targets.h"
#include "backend-spirv/translator.h"
#include "support/opencl_limits.h"
#include "support/vulkan_variants.h"

#include <string.h>

/* A variant always comes with the plain code, for a device on which its trial fails. */
static bool resolve(arena *pool, const char *name, target_list *out_targets) {
  const bool wants_all = is_variant(name, "opencl");
  const char *limits = name + variant_length(name);
  bool is_known = is_variant(name, "opencl:plain");
  for (const target *const *variant = opencl_variants; *variant; variant++) {
    if (!wants_all && !is_variant(name, (*variant)->name)) continue;
    VEC_PUSH(pool, out_targets, with_limits(pool, *variant, limits));
    is_known = true;
  }
  if (is_known) VEC_PUSH(pool, out_targets, with_limits(pool, &opencl_plain, limits));
  return is_known;
}

static unsigned needs_of(const ir_op *kernel) {
  const ir_block *body = kernel->regions[0];
  unsigned needs = ir_get_attr(kernel, KEY_ROOMY) ? NEEDS_REGISTERS : 0;
  for (int i = 0; i < body->argument_count; i++)
    if (body->arguments[i]->type->element == ELEMENT_F64) needs |= NEEDS_F64;
  IR_WALK (op, kernel) {
    if (op->opcode == OP_SHUFFLE_XOR || op->opcode == OP_SHUFFLE_FROM) needs |= NEEDS_SUBGROUPS;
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

static void add_entry(const ir_op *kernel, target_code *code) {
  const kernel_entry entry = {
      .name = entry_name(kernel), .unit = code->units.count, .shared_bytes = shared_bytes_of(kernel)};
  VEC_PUSH(kernel->context->arena, &code->kernels, entry);
}

/* Writing a kernel takes many times the memory of its code, and changes no op. So that memory goes at once.
 */
static void add_unit(const ir_op *kernel, const target *machine, code_unit unit, target_code *code) {
  ir_context *context = kernel->context;
  arena *pool = context->arena;
  const char *name = entry_name(kernel);
  context->arena = arena_create_inner(pool);
  unit.bytes = unit.format == CODE_OPENCL_C             ? write_source(kernel, name, unit.needs, machine)
               : strcmp(machine->device, "opencl") == 0 ? translate_for_opencl(kernel, name)
                                                        : translate_for_vulkan(kernel, name, machine);
  unit.bytes.data = arena_copy(pool, unit.bytes.data, unit.bytes.size);
  arena_destroy(context->arena);
  context->arena = pool;
  VEC_PUSH(pool, &code->units, unit);
}

/* Each kernel is a unit of its own, followed by its source. A capability holds for a whole SPIR-V module, and
 * so does the driver's slow compilation, which the runtime can then spare the variants that it never
 * launches. A variant with products has only the source, which is all that AMD's drivers take, and all that
 * Intel's older ones take its instructions in. */
static void emit(const ir_op *module, const target *machine, target_code *out_code) {
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (kernel->opcode != OP_KERNEL) continue;
    add_entry(kernel, out_code);
    const unsigned needs = needs_of(kernel) | needs_of_products(kernel);
    if (!machine->product_count) add_unit(kernel, machine, (code_unit){CODE_SPIRV, needs, {0}}, out_code);
    add_unit(kernel, machine, (code_unit){CODE_OPENCL_C, needs, {0}}, out_code);
  }
}

const backend spirv_backend = {
    .resolve = resolve,
    .names = (const char *const[]){"opencl", "opencl:plain", "opencl:xmx8", "opencl:xmx16", "opencl:rdna3",
                                   "opencl:rdna4", "opencl:cdna", "opencl:half", "opencl:dot", NULL},
    .emit = emit};

/* "vulkan" leaves out the variant that only a software device has. */
static bool resolve_vulkan(arena *pool, const char *name, target_list *out_targets) {
  const bool wants_all = strcmp(name, "vulkan") == 0;
  for (const target *const *variant = vulkan_variants; *variant; variant++)
    if (wants_all ? strcmp((*variant)->name, "vulkan:lavapipe") != 0 : strcmp((*variant)->name, name) == 0)
      VEC_PUSH(pool, out_targets, *variant);
  if (!out_targets->count && strcmp(name, VULKAN_PLAIN) != 0) return false;
  VEC_PUSH(pool, out_targets, &vulkan_plain);
  return true;
}

static void emit_shaders(const ir_op *module, const target *machine, target_code *out_code) {
  out_code->has_scalar_tables = true;
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (kernel->opcode != OP_KERNEL) continue;
    add_entry(kernel, out_code);
    add_unit(kernel, machine, (code_unit){CODE_SPIRV, needs_of(kernel), {0}}, out_code);
  }
}

#define NAME(id, ...) "vulkan:" #id,
const backend vulkan_backend = {
    .resolve = resolve_vulkan,
    .names = (const char *const[]){"vulkan", VULKAN_PLAIN, VULKAN_MATRIX_VARIANTS(NAME) NULL},
    .emit = emit_shaders};
