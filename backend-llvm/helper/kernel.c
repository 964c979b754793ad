/* A kernel's signature on a CPU and on a GPU, as midend/backend.h gives them. */
#include "backend-llvm/helper/translate.h"

#include <string.h>

enum {
  SCRATCH_ALIGNMENT = 64,
  GPU_SHARED_ALIGNMENT = 128,
  STACK_ALIGNMENT = 64,
  CPU_CODE_ALIGNMENT = 64,
  TENSOR_MAP_BYTES = 128,
  TENSOR_MAP_ALIGNMENT = 64
};

static LLVMValueRef add_function(const translator *t, const char *name, LLVMTypeRef *parameters, int count) {
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(t->context), parameters, (unsigned)count, false);
  LLVMValueRef function = LLVMAddFunction(t->module, name, type);
  add_attribute(t, function, LLVMAttributeFunctionIndex, "nounwind", 0);
  /* An image has no library to call, and no tables of addresses. */
  add_string_attribute(t, function, "no-builtins", "");
  add_string_attribute(t, function, "no-jump-tables", "true");
  LLVMPositionBuilderAtEnd(t->builder, LLVMAppendBasicBlockInContext(t->context, function, ""));
  return function;
}

static LLVMValueRef load_from_table(const translator *t, LLVMValueRef table, int position) {
  LLVMValueRef index = int_constant(t, 64, position);
  LLVMValueRef place = LLVMBuildInBoundsGEP2(t->builder, int_type(t, 64), table, &index, 1, "");
  return LLVMBuildLoad2(t->builder, int_type(t, 64), place, "");
}

/* Begins the function that holds the kernel's ops. Its parameters are the kernel's arguments and `extra`.
 * On a GPU, a kernel that follows a cache's length takes the address of its scalars in their place. */
static void begin_body(translator *t, const char *name, const LLVMTypeRef *extra, int extra_count) {
  const ir_block *body = t->kernel->regions[0];
  LLVMTypeRef buffer = LLVMPointerTypeInContext(t->context, t->is_gpu ? SPACE_GLOBAL : 0);
  const ir_attr *scalars = ir_get_attr(t->kernel, KEY_SCALARS);
  const int tabled = t->is_gpu && scalars && ir_get_attr(t->kernel, KEY_FOLLOWS_LENGTH) ? scalars->count : 0;
  const int direct = body->argument_count - tabled, count = direct + (tabled > 0);
  LLVMTypeRef *parameters = ARENA_NEW(t->pool, LLVMTypeRef, (size_t)(count + extra_count));
  for (int i = 0; i < count; i++)
    parameters[i] = i == direct || body->arguments[i]->type->kind == TYPE_MEMREF ? buffer : int_type(t, 64);
  for (int i = 0; i < extra_count; i++) parameters[count + i] = extra[i];
  t->function = add_function(t, name, parameters, count + extra_count);

  if (tabled) add_attribute(t, t->function, (unsigned)count, "readonly", 0);
  if (tabled) add_attribute(t, t->function, (unsigned)count, "noalias", 0);
  for (int i = 0; i < body->argument_count; i++) {
    LLVMValueRef parameter = LLVMGetParam(t->function, (unsigned)(i < direct ? i : direct));
    if (i >= direct) parameter = load_from_table(t, parameter, i - direct);
    if (i < direct && parameters[i] == buffer) {
      bool is_constant = is_read_only(t, body->arguments[i]);
      if (is_constant) add_attribute(t, t->function, (unsigned)i + 1, "readonly", 0);
      /* On a GPU other threads write too, and noalias would let an access cross a barrier. */
      if (is_constant || !t->is_gpu) add_attribute(t, t->function, (unsigned)i + 1, "noalias", 0);
    } else {
      parameter = LLVMBuildTruncOrBitCast(t->builder, parameter, value_type(t, body->arguments[i]->type), "");
    }
    define_value(t, body->arguments[i], parameter);
  }
}

static void end_body(translator *t) {
  translate_block(t, t->kernel->regions[0]);
  LLVMBuildRetVoid(t->builder);
}

static void tune_for_cpu(const translator *t, LLVMValueRef function) {
  add_string_attribute(t, function, "tune-cpu", t->machine->tuning);
  /* The midend has chosen the width of each vector, and LLVM must not halve it. */
  add_string_attribute(t, function, "prefer-vector-width", "512");
  add_string_attribute(t, function, "min-legal-vector-width", "512");
}

static LLVMValueRef argument_slot(const translator *t, LLVMValueRef entry, unsigned position) {
  LLVMValueRef index = int_constant(t, 64, position);
  return LLVMBuildInBoundsGEP2(t->builder, int_type(t, 64), LLVMGetParam(entry, 0), &index, 1, "");
}

/* A spilled vector that straddles two lines is slow, and two pages very slow. The entry aligns the stack, so
 * that the body need not give up a register to do it. */
static void align_stack(const translator *t, LLVMValueRef entry) {
  static const char flag[] = "override-stack-alignment";
  add_string_attribute(t, entry, "stackrealign", "");
  if (!LLVMGetModuleFlag(t->module, flag, strlen(flag)))
    LLVMAddModuleFlag(t->module, LLVMModuleFlagBehaviorError, flag, strlen(flag),
                      LLVMValueAsMetadata(int_constant(t, 32, STACK_ALIGNMENT)));
}

/* Only a parameter can promise that it aliases nothing, so the entry unpacks the arguments and calls the
 * body. Inlining it would turn that promise into metadata, which is slower to compile and no more use. */
static void add_cpu_entry(const translator *t, const char *name) {
  LLVMTypeRef pointer = LLVMPointerTypeInContext(t->context, 0), word = int_type(t, 64);
  LLVMValueRef entry = add_function(t, name, (LLVMTypeRef[]){pointer, word, pointer}, 3);
  tune_for_cpu(t, entry);
  /* Most of LLVM's passes then skip it. */
  add_attribute(t, entry, LLVMAttributeFunctionIndex, "optnone", 0);
  add_attribute(t, entry, LLVMAttributeFunctionIndex, "noinline", 0);
  unsigned count = (unsigned)t->kernel->regions[0]->argument_count;
  LLVMValueRef *arguments = ARENA_NEW(t->pool, LLVMValueRef, count + 3);
  for (unsigned i = 0; i < count; i++)
    arguments[i] =
        LLVMBuildLoad2(t->builder, LLVMTypeOf(LLVMGetParam(t->function, i)), argument_slot(t, entry, i), "");
  LLVMValueRef last = argument_slot(t, entry, count), distance = LLVMBuildLoad2(t->builder, word, last, "");
  arguments[count + 2] = LLVMBuildGEP2(t->builder, int_type(t, 8), last, &distance, 1, "");
  arguments[count] = LLVMGetParam(entry, 1);
  arguments[count + 1] = LLVMGetParam(entry, 2);
  LLVMBuildCall2(t->builder, LLVMGlobalGetValueType(t->function), t->function, arguments, count + 3, "");
  if (strstr(t->machine->triple, "x86_64")) align_stack(t, entry);
  LLVMBuildRetVoid(t->builder);
}

static void translate_for_cpu(translator *t, const char *name) {
  unsigned count = (unsigned)t->kernel->regions[0]->argument_count;
  LLVMTypeRef pointer = LLVMPointerTypeInContext(t->context, 0),
              extra[] = {int_type(t, 64), pointer, pointer};
  begin_body(t, arena_format(t->pool, "%s.body", name), extra, COUNT_OF(extra));
  LLVMSetLinkage(t->function, LLVMInternalLinkage);
  LLVMSetAlignment(t->function, CPU_CODE_ALIGNMENT);
  tune_for_cpu(t, t->function);
  add_attribute(t, t->function, count + 2, "noalias", 0);
  add_attribute(t, t->function, count + 2, "align", SCRATCH_ALIGNMENT);
  t->workgroup = LLVMBuildTruncOrBitCast(t->builder, LLVMGetParam(t->function, count), t->index_type, "");
  t->shared_memory = LLVMGetParam(t->function, count + 1);
  t->shared_alignment = SCRATCH_ALIGNMENT;
  t->stop_flag = LLVMGetParam(t->function, count + 2);
  t->long_loops = find_long_loops(t->pool, t->kernel);
  end_body(t);
  add_cpu_entry(t, name);
}

/* A directive for ptxas. Early versions of LLVM take it as metadata, and name each axis of it apart. */
static void add_directive(const translator *t, const char *name, const char *axis, int64_t value) {
#if LLVM_VERSION_MAJOR >= 21
  (void)axis;
  add_string_attribute(t, t->function, arena_format(t->pool, "nvvm.%s", name),
                       arena_format(t->pool, "%lld", (long long)value));
#else
  const char *key = arena_format(t->pool, "%s%s", name, axis);
  LLVMValueRef items[] = {t->function, LLVMMDStringInContext(t->context, key, (unsigned)strlen(key)),
                          int_constant(t, 32, value)};
  LLVMAddNamedMetadataOperand(t->module, "nvvm.annotations",
                              LLVMMDNodeInContext(t->context, items, COUNT_OF(items)));
#endif
}

/* Each tensor map is a parameter, passed by value. */
static void begin_gpu_body(translator *t, const char *name) {
  VEC(LLVMTypeRef) maps = {0};
  IR_FOR_EACH_OP (op, t->kernel->regions[0])
    if (op->opcode == OP_TENSOR_MAP) VEC_PUSH(t->pool, &maps, LLVMPointerTypeInContext(t->context, 0));
  begin_body(t, name, maps.items, (int)maps.count);
  const unsigned by_value = LLVMGetEnumAttributeKindForName("byval", strlen("byval"));
  for (unsigned i = 0, last = LLVMCountParams(t->function); i < maps.count; i++) {
    LLVMTypeRef type = LLVMArrayType2(int_type(t, 8), TENSOR_MAP_BYTES);
    LLVMAddAttributeAtIndex(t->function, last - i, LLVMCreateTypeAttribute(t->context, by_value, type));
    add_attribute(t, t->function, last - i, "align", TENSOR_MAP_ALIGNMENT);
  }
}

static void translate_for_gpu(translator *t, const char *name) {
  if (!t->shared_memory) {
    t->shared_memory =
        LLVMAddGlobalInAddressSpace(t->module, LLVMArrayType2(int_type(t, 8), 0), "tw_shared", SPACE_SHARED);
    /* All of a target's kernels share this declaration. */
    LLVMSetAlignment(t->shared_memory,
                     compute_capability(t) == 90 ? SWIZZLE_LINES * WIDEST_SWIZZLE : GPU_SHARED_ALIGNMENT);
  }
  t->shared_alignment = GPU_SHARED_ALIGNMENT;
  begin_gpu_body(t, name);
  LLVMSetFunctionCallConv(t->function, LLVMPTXKernelCallConv);
  add_attribute(t, t->function, LLVMAttributeFunctionIndex, "convergent", 0);
  end_body(t);
  add_directive(t, "reqntid", "x", ir_get_int(t->kernel, KEY_THREADS, 1));
  /* ptxas cannot see dynamic shared memory, and would spill to reach an occupancy that it rules out. */
  if (t->shared_bytes) add_directive(t, "minctasm", "", ir_get_int(t->kernel, KEY_STREAMS, 1));
}

uint64_t translate_kernel(translator *t, const ir_op *kernel) {
  t->kernel = kernel;
  t->index_type = int_type(t, (unsigned)ir_get_int(kernel, KEY_INDEX_BITS, 64));
  t->values = (hash_map){.pool = t->pool};
  t->addresses = arena_copy(t->pool, &t->values, sizeof t->values);
  t->shared_bytes = 0;
  t->tensor_maps = 0;
  (t->is_gpu ? translate_for_gpu : translate_for_cpu)(t, ir_get_string(kernel, KEY_SYM_NAME));
  return t->shared_bytes;
}
