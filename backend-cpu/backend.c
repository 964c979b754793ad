#include "backend-cpu/backend.h"

#include "backend-cpu/link.h"
#include "backend-cpu/targets.h"
#include "backend-llvm/codegen.h"

#include <string.h>

static const char *const names[] = {"cpu",
                                    "cpu:native",
                                    "cpu:zen5",
                                    "cpu:avx512_bf16",
                                    "cpu:avx512_vnni",
                                    "cpu:avx512",
                                    "cpu:avx_vnni",
                                    "cpu:avx2",
                                    "cpu:sse2",
                                    "cpu:neon_i8mm",
                                    "cpu:neon_dotprod",
                                    "cpu:neon",
                                    NULL};

static const cpu_variant *variant_named(const char *name) {
  const cpu_variant_id id = cpu_variant_named(name);
  return id < CPU_VARIANT_COUNT ? &cpu_variants[id] : NULL;
}

static const cpu_variant *host_variant(arena *pool) {
  const cpu_variant_id host = best_cpu_variant(processor_variants());
  if (host == CPU_VARIANT_COUNT)
    arena_fail(pool, TW_UNSUPPORTED,
               "this processor is neither x86-64 nor AArch64: name a variant, such as cpu:avx2");
  return &cpu_variants[host];
}

static bool resolve(arena *pool, const char *name, target_list *out_targets) {
  if (strcmp(name, "cpu") == 0) {
    const char *triple = host_variant(pool)->instructions.triple;
    for (int i = 0; i < CPU_VARIANT_COUNT; i++)
      if (strcmp(cpu_variants[i].instructions.triple, triple) == 0)
        VEC_PUSH(pool, out_targets, &cpu_variants[i].record);
    return true;
  }
  const cpu_variant *variant = strcmp(name, "cpu:native") == 0 ? host_variant(pool) : variant_named(name);
  if (variant) VEC_PUSH(pool, out_targets, &variant->record);
  return variant != NULL;
}

static void emit(const ir_op *module, const target *machine, target_code *out_code) {
  arena *pool = module->context->arena;
  const cpu_variant *variant = variant_named(machine->name);
  if (!variant) arena_fail(pool, TW_INTERNAL_ERROR, "%s is not a CPU target", machine->name);
  VEC_PUSH(pool, &out_code->units, (code_unit){.format = CODE_IMAGE});
  llvm_generate(module, &variant->instructions, CODE_OBJECT, out_code);

  linked_image image = {.bytes.pool = pool, .symbols.pool = pool};
  VEC_FOR_EACH (unit, &out_code->units)
    if (unit->format == CODE_OBJECT) link_object(&image, unit->bytes);
  out_code->units.items[0].bytes =
      (byte_span){(const uint8_t *)text_string(&image.bytes), image.bytes.length};
  VEC_FOR_EACH (kernel, &out_code->kernels) {
    kernel->unit = 0;
    kernel->takes_stop_flag = true;
    kernel->offset = link_find_symbol(&image, kernel->name);
  }
}

const backend cpu_backend = {.resolve = resolve, .names = names, .emit = emit};
