#include "backend-ptx/backend.h"

#include "backend-llvm/codegen.h"
#include "backend-ptx/cubins.h"
#include "backend-ptx/targets.h"

#include <string.h>

#define TRIPLE "nvptx64-nvidia-cuda"
#define LATER_PTX "+ptx84"

/* Best first. Each has the oldest PTX version that holds its matrix instructions, so that the oldest
 * possible driver loads it. */
static const struct {
  const target *record;
  llvm_machine instructions;
} variants[] = {
    {&ptx_sm_90a, {.triple = TRIPLE, .processor = "sm_90a", .tuning = "sm_90a", .features = "+ptx80"}},
    {&ptx_sm_89, {.triple = TRIPLE, .processor = "sm_89", .tuning = "sm_89", .features = LATER_PTX}},
    {&ptx_sm_80, {.triple = TRIPLE, .processor = "sm_80", .tuning = "sm_80", .features = "+ptx70"}},
    {&ptx_sm_75, {.triple = TRIPLE, .processor = "sm_75", .tuning = "sm_75", .features = "+ptx65"}},
};

static const char *const names[] = {"cuda", "cuda:sm_90a", "cuda:sm_89", "cuda:sm_80", "cuda:sm_75", NULL};

static bool resolve(arena *pool, const char *name, target_list *out_targets) {
  size_t before = out_targets->count;
  for (size_t i = 0; i < COUNT_OF(variants); i++)
    if (strcmp(name, "cuda") == 0 || strcmp(name, variants[i].record->name) == 0)
      VEC_PUSH(pool, out_targets, variants[i].record);
  return out_targets->count > before;
}

static const llvm_machine *instructions_of(arena *pool, const target *machine) {
  for (size_t i = 0; i < COUNT_OF(variants); i++)
    if (strcmp(machine->name, variants[i].record->name) == 0) return &variants[i].instructions;
  arena_fail(pool, TW_INTERNAL_ERROR, "%s is not a CUDA target", machine->name);
}

/* A driver would refuse such a kernel. Tensor maps follow the arguments,
 * and leave them a multiple of their own alignment. */
static void check_arguments(const ir_op *module) {
  enum { PARAMETER_BYTES = 4096, TENSOR_MAP_BYTES = 128 };
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (kernel->opcode != OP_KERNEL) continue;
    int room = PARAMETER_BYTES;
    IR_FOR_EACH_OP (op, kernel->regions[0])
      if (op->opcode == OP_TENSOR_MAP) room -= TENSOR_MAP_BYTES;
    const int limit = room / (int)sizeof(uint64_t);
    if (kernel->regions[0]->argument_count > limit)
      ir_fail(
          kernel, TW_UNSUPPORTED,
          "its kernel takes %d tensors and sizes, over CUDA's limit of %d; fix some dimensions with --dim",
          kernel->regions[0]->argument_count, limit);
  }
}

/* For mma.sync on 8-bit floats, and for wgmma on integers of mixed signs. */
static bool needs_later_ptx(const ir_op *module) {
  IR_WALK (op, module) {
    const char *types = ir_get_string(op, KEY_TYPES);
    if (types &&
        (types[0] == 'e' ? op->opcode == OP_MMA : op->opcode == OP_GROUP_MMA && types[0] != types[3]))
      return true;
  }
  return false;
}

static void emit(const ir_op *module, const target *machine, target_code *out_code) {
  check_arguments(module);
  llvm_machine instructions = *instructions_of(module->context->arena, machine);
  if (needs_later_ptx(module)) instructions.features = LATER_PTX;
  llvm_generate(module, &instructions, CODE_PTX, out_code);
}

static void assemble(ir_context *context, const target *machine, const char *ptxas, target_code *code) {
  add_cubins(context, ptxas, instructions_of(context->arena, machine)->processor, code);
}

const backend ptx_backend = {
    .resolve = resolve, .names = names, .emit = emit, .find_assembler = find_ptxas, .assemble = assemble};
