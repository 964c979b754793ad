/* The helper program. LLVM's fatal errors end the process and its options are global, so it is kept out of
 * the compiler's own process. backend-llvm/protocol.h says how it is called. */
#include "backend-llvm/helper/translate.h"
#include "midend/text/text_form.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

/* The midend has vectorized, unrolled and hoisted. What is left is to put private arrays in registers and
 * to tidy what translation itself repeats. */
#define PASSES "function(sroa,early-cse,simplifycfg)"

/* Only the targets that are named get linked. */
#define INITIALIZE(target)                                                                                   \
  (LLVMInitialize##target##TargetInfo(), LLVMInitialize##target##Target(),                                   \
   LLVMInitialize##target##TargetMC(), LLVMInitialize##target##AsmPrinter())

static bool has_architecture(const llvm_machine *machine, const char *name) {
  return strncmp(machine->triple, name, strlen(name)) == 0;
}

static bool is_gpu(const llvm_machine *machine) { return has_architecture(machine, "nvptx"); }

/* On a CPU, memory.c lays out the addresses in a loop itself. */
#define EVERY_CPU HELPER_NAME, "-disable-lsr"

static const char *const gpu_options[] = {HELPER_NAME, "-nvptx-short-ptr"};
static const char *const arm_options[] = {EVERY_CPU};
static const char *const x86_options[] = {
    EVERY_CPU, "-x86-experimental-pref-innermost-loop-alignment=5",
    /* It would regroup a tile's integer sums to shorten chains that nothing waits for, and spill. */
    "-x86-machine-combiner=false",
    /* These take time, and make our kernels no faster. */
    "-disable-x86-domain-reassignment", "-disable-x86-lea-opt", "-x86-disable-avoid-SFB",
    "-x86-cmov-converter=false", "-disable-early-ifcvt", "-disable-constant-hoisting", "-disable-mergeicmps",
    "-disable-partial-libcall-inlining", "-disable-early-taildup", "-disable-tail-duplicate",
    "-disable-postra-machine-sink", "-disable-postra-machine-licm", "-enable-shrink-wrap=false",
    "-disable-machine-cse", "-disable-copyprop"};

static void set_options(const llvm_machine *machine) {
  if (is_gpu(machine))
    LLVMParseCommandLineOptions(COUNT_OF(gpu_options), gpu_options, NULL);
  else if (has_architecture(machine, "aarch64"))
    LLVMParseCommandLineOptions(COUNT_OF(arm_options), arm_options, NULL);
  else
    LLVMParseCommandLineOptions(COUNT_OF(x86_options), x86_options, NULL);
}

/* Generators write in a good order, and an x86 processor reorders for itself, so scheduling seldom repays its
 * tenth of the time. It does with 16 registers, where LLVM would otherwise draw neighbouring loads together
 * and spill a tile, and where vectors are filled a lane at a time. The passes that move scalar code between
 * blocks matter to scatters and sorts, but not to a kernel of whole vectors' multiply-adds. */
static void set_kernel_options(arena *pool, const llvm_machine *machine, const ir_op *module) {
  if (!strstr(machine->features, "+avx512f")) return;
  const bool fills_lanes = ir_holds(module, OP_INSERT_LANE);
  bool is_dense = false;
  IR_WALK (op, module) is_dense |= !fills_lanes && op->opcode == OP_FMA && op->results[0]->type->lanes > 1;
  const char *const options[] = {HELPER_NAME,
                                 arena_format(pool, "-enable-misched=%d", fills_lanes),
                                 arena_format(pool, "-disable-cgp=%d", is_dense),
                                 arena_format(pool, "-disable-machine-sink=%d", is_dense),
                                 arena_format(pool, "-disable-ssc=%d", is_dense),
                                 arena_format(pool, "-combiner-store-merging=%d", !is_dense)};
  LLVMParseCommandLineOptions(COUNT_OF(options), options, NULL);
}

typedef struct request {
  arena *pool;
  llvm_machine machine;
  LLVMTargetMachineRef generator;
  byte_span source;
} request;

static byte_span read_input(arena *pool) {
  text input = {.pool = pool};
  char buffer[16384];
  for (size_t size; (size = fread(buffer, 1, sizeof buffer, stdin)) > 0;) text_append(&input, buffer, size);
  if (ferror(stdin)) arena_fail(pool, TW_IO_ERROR, "cannot read the kernels");
  return (byte_span){(const uint8_t *)text_string(&input), input.length};
}

static LLVMTargetMachineRef create_generator(arena *pool, const llvm_machine *machine) {
  if (is_gpu(machine))
    INITIALIZE(NVPTX);
  else if (has_architecture(machine, "aarch64"))
    INITIALIZE(AArch64);
  else
    INITIALIZE(X86);
  set_options(machine);
  LLVMTargetRef architecture;
  char *message;
  if (LLVMGetTargetFromTriple(machine->triple, &architecture, &message))
    arena_fail(pool, TW_UNSUPPORTED, "%s", message);
  return LLVMCreateTargetMachine(architecture, machine->triple, machine->processor, machine->features,
                                 LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall);
}

static translator create_translator(arena *pool, const llvm_machine *machine,
                                    LLVMTargetMachineRef generator) {
  translator t = {.pool = pool, .machine = machine, .context = LLVMContextCreate()};
  t.is_gpu = is_gpu(machine);
  t.module = LLVMModuleCreateWithNameInContext("kernels", t.context);
  t.builder = LLVMCreateBuilderInContext(t.context);
  LLVMSetTarget(t.module, machine->triple);
  LLVMSetModuleDataLayout(t.module, LLVMCreateTargetDataLayout(generator));
  return t;
}

static LLVMMemoryBufferRef generate(const translator *t, LLVMTargetMachineRef generator) {
  char *message;
  if (LLVMVerifyModule(t->module, LLVMReturnStatusAction, &message))
    arena_fail(t->pool, TW_INTERNAL_ERROR, "%s", message);
  LLVMErrorRef error = LLVMRunPasses(t->module, PASSES, generator, LLVMCreatePassBuilderOptions());
  if (error) arena_fail(t->pool, TW_INTERNAL_ERROR, "%s", LLVMGetErrorMessage(error));
  LLVMMemoryBufferRef code;
  if (LLVMTargetMachineEmitToMemoryBuffer(generator, t->module, t->is_gpu ? LLVMAssemblyFile : LLVMObjectFile,
                                          &message, &code))
    arena_fail(t->pool, TW_INTERNAL_ERROR, "%s", message);
  return code;
}

/* ptxas would unroll one of dozens of steps wholly, compute all of its addresses first, and spill them. */
static bool has_long_pipeline(const ir_op *kernel) {
  enum { FEW_STEPS = 4 };
  int64_t steps;
  IR_FOR_EACH_OP (op, kernel->regions[0])
    if (op->opcode == OP_FOR && ir_holds(op, OP_MMA) && ir_holds(op, OP_BARRIER) &&
        ir_match_int(ir_operand(op, FOR_UPPER), &steps) && steps > FEW_STEPS)
      return true;
  return false;
}

/* Those that LLVM 19 cannot give a kernel. They stand before its body. */
static byte_span add_directives(arena *pool, const ir_op *kernel, byte_span code) {
  const char *start = (const char *)code.data, *body = memmem(start, code.size, "\n{", 2);
  if (!body) arena_fail(pool, TW_INTERNAL_ERROR, "the generated PTX has no entry");
  text declared = {.pool = pool};
  text_append(&declared, start, (size_t)(body - start));
  if (ir_get_attr(kernel, KEY_CLUSTER))
    text_format(&declared, "\n.explicitcluster\n.reqnctapercluster %d, 1, 1",
                (int)ir_get_int(kernel, KEY_CLUSTER, 1));
  if (has_long_pipeline(kernel)) text_format(&declared, "\n.pragma \"nounroll\";");
  text_append(&declared, body, code.size - (size_t)(body - start));
  return (byte_span){(const uint8_t *)declared.data, declared.length};
}

/* Each kernel has an LLVM context of its own, so that its code does not depend on the other requests. */
static void answer(void *argument) {
  const request *asked = argument;
  LLVMTargetMachineRef generator = asked->generator;
  const ir_op *module = ir_parse(ir_context_create(asked->pool), "kernels", asked->source);
  translator t = create_translator(asked->pool, &asked->machine, generator);
  reply_header header = {0};
  IR_FOR_EACH_OP (op, module->regions[0])
    if (op->opcode == OP_KERNEL) header.shared_bytes = translate_kernel(&t, op);
  set_kernel_options(asked->pool, &asked->machine, module);
  LLVMMemoryBufferRef code = generate(&t, generator);
  byte_span bytes = {(const uint8_t *)LLVMGetBufferStart(code), LLVMGetBufferSize(code)};
  if (t.is_gpu && t.kernel) bytes = add_directives(asked->pool, t.kernel, bytes);
  header.code_bytes = bytes.size;
  fwrite(&header, sizeof header, 1, stdout);
  fwrite(bytes.data, 1, header.code_bytes, stdout);
  LLVMDisposeMemoryBuffer(code);
  LLVMDisposeBuilder(t.builder);
  LLVMContextDispose(t.context);
}

static void serve(void *argument) {
  const request *asked = argument;
  const byte_span input = read_input(asked->pool);
  LLVMTargetMachineRef generator = create_generator(asked->pool, &asked->machine);
  for (size_t at = 0, length; at < input.size; at += length + 1) {
    length = strlen((const char *)input.data + at);
    request one = {arena_create(), asked->machine, generator, {input.data + at, length}};
    tw_error error = {TW_OUT_OF_MEMORY, "out of memory"};
    if (!one.pool || arena_try(one.pool, answer, &one, &error) != TW_OK)
      arena_fail(asked->pool, error.status, "%s", error.message);
    arena_destroy(one.pool); /* so that the next one finds its memory in the caches */
  }
  if (fflush(stdout) != 0 || ferror(stdout)) arena_fail(asked->pool, TW_IO_ERROR, "cannot write the code");
}

static int run(int count, char **arguments) {
  if (count != 6 || strcmp(arguments[1], TW_VERSION) != 0) {
    fputs("this program is a part of Tilewright " TW_VERSION
          ", and only that version's compiler can use it\n",
          stderr);
    return EXIT_FAILURE;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL); /* a compiler that is ended, as by --timeout, leaves nothing running */
  request asked = {.pool = arena_create(),
                   .machine = {.triple = arguments[2],
                               .processor = arguments[3],
                               .tuning = arguments[4],
                               .features = arguments[5]}};
  tw_error error = {.message = "out of memory"};
  if (asked.pool && arena_try(asked.pool, serve, &asked, &error) == TW_OK) return EXIT_SUCCESS;
  fprintf(stderr, "%s\n", error.message);
  return EXIT_FAILURE;
}

/* The compiler is waiting, so nothing is freed and LLVM's destructors do not run. */
int main(int count, char **arguments) { _Exit(run(count, arguments)); }
