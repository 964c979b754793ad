#include "backend-llvm/codegen.h"

#include "backend-llvm/locate.h"
#include "backend-llvm/process.h"
#include "midend/text/text_form.h"

#include <stdlib.h>
#include <string.h>

/* Starting a helper costs about as much as compiling a thousand ops. */
enum { MIN_OPS_PER_PART = 2500, MAX_PARTS = 16 };

typedef struct weighed_kernel {
  const ir_op *op;
  size_t entry; /* in the target_code */
  size_t ops;
} weighed_kernel;

typedef VEC(weighed_kernel) kernel_list;

/* What one helper compiles. */
typedef struct part {
  kernel_list kernels;
  size_t ops;
} part;

static kernel_list list_kernels(const ir_op *module, target_code *code) {
  arena *pool = module->context->arena;
  kernel_list kernels = {0};
  IR_FOR_EACH_OP (op, module->regions[0]) {
    if (op->opcode != OP_KERNEL) continue;
    weighed_kernel kernel = {.op = op, .entry = code->kernels.count};
    IR_WALK (nested, op) kernel.ops++;
    VEC_PUSH(pool, &kernels, kernel);
    VEC_PUSH(pool, &code->kernels, (kernel_entry){.name = ir_get_string(op, "sym_name")});
  }
  return kernels;
}

/* A power of two, which keeps the usual numbers of cores evenly busy. */
static size_t count_parts(const kernel_list *kernels) {
  size_t ops = 0, count = 1;
  for (size_t i = 0; i < kernels->count; i++) ops += kernels->items[i].ops;
  while (2 * count <= MAX_PARTS && 2 * count <= kernels->count && 2 * count * MIN_OPS_PER_PART <= ops)
    count *= 2;
  return count;
}

static int largest_first(const void *left, const void *right) {
  const weighed_kernel *x = left, *y = right;
  if (x->ops != y->ops) return x->ops > y->ops ? -1 : 1;
  return (x->entry > y->entry) - (x->entry < y->entry);
}

static part *deal_kernels(arena *pool, kernel_list *kernels, size_t part_count) {
  part *parts = ARENA_NEW(pool, part, part_count);
  qsort(kernels->items, kernels->count, sizeof *kernels->items, largest_first);
  VEC_FOR_EACH (kernel, kernels) {
    part *lightest = parts;
    for (size_t i = 1; i < part_count; i++)
      if (parts[i].ops < lightest->ops) lightest = &parts[i];
    VEC_PUSH(pool, &lightest->kernels, *kernel);
    lightest->ops += kernel->ops;
  }
  return parts;
}

static byte_span write_request(arena *pool, const kernel_list *kernels) {
  const ir_op **ops = ARENA_NEW(pool, const ir_op *, kernels->count);
  for (size_t i = 0; i < kernels->count; i++) ops[i] = kernels->items[i].op;
  text request = {.pool = pool};
  ir_print_kernels(&request, ops, kernels->count);
  return (byte_span){(const uint8_t *)request.data, request.length};
}

static void read_reply(arena *pool, const text *reply, const kernel_list *kernels, code_format format,
                       target_code *code) {
  size_t header = (kernels->count + 1) * sizeof(uint64_t);
  uint64_t size = 0;
  if (reply->length >= header) memcpy(&size, reply->data + header - sizeof size, sizeof size);
  if (size == 0 || size != reply->length - header)
    arena_fail(pool, TW_INTERNAL_ERROR, HELPER_NAME " gave an incomplete reply");
  for (size_t i = 0; i < kernels->count; i++) {
    kernel_entry *entry = &code->kernels.items[kernels->items[i].entry];
    entry->unit = code->units.count;
    memcpy(&entry->shared_bytes, reply->data + i * sizeof(uint64_t), sizeof(uint64_t));
  }
  VEC_PUSH(pool, &code->units,
           (code_unit){.format = format, .bytes = {(uint8_t *)reply->data + header, size}});
}

void llvm_generate(const ir_op *module, const llvm_machine *machine, code_format format,
                   target_code *out_code) {
  arena *pool = module->context->arena;
  kernel_list kernels = list_kernels(module, out_code);
  if (kernels.count == 0) return;
  const char *arguments[] = {locate_program(pool, HELPER_NAME),
                             TW_VERSION,
                             machine->triple,
                             machine->processor,
                             machine->tuning,
                             machine->features,
                             NULL};
  size_t count = count_parts(&kernels);
  part *parts = deal_kernels(pool, &kernels, count);
  byte_span *requests = ARENA_NEW(pool, byte_span, count);
  for (size_t i = 0; i < count; i++) requests[i] = write_request(pool, &parts[i].kernels);
  const text *replies = run_processes(pool, arguments, requests, count);
  for (size_t i = 0; i < count; i++) read_reply(pool, &replies[i], &parts[i].kernels, format, out_code);
}
