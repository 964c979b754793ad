/* Lets a kernel start while the one before it still runs, and do what needs only weights.
 *
 *   gpu.func @k(%x, %w, %y) {              gpu.func @k(%x, %w, %y) {constant = [0, 1, 0]} {
 *                                            memref.prefetch %w[this thread's share]
 *     set up barriers               =>       set up barriers
 *                                            tw.await_previous
 *                                            tw.release_next
 *     read %x and %w, write %y               read %x and %w, write %y
 *
 * Every thread waits, even in a kernel that reads only weights: a kernel that ends has then seen all the
 * earlier ones end. */
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/generator.h"
#include "midend/passes.h"

/* A weight that takes more lines for each thread is a table to look up, or would not stay in the cache. */
enum { MAX_PREFETCHES = 8, PREFETCH_TO_L2 = 2, LINE_BYTES = 128, HEAD_LINES = 256 };

/* By kernel name, 1 for each argument that is a weight in every dispatch. */
static hash_map find_constants(const ir_op *module) {
  hash_map flags_of = {.pool = module->context->arena};
  IR_WALK (op, module) {
    const ir_attr *variants = op->opcode == OP_DISPATCH ? ir_get_attr(op, KEY_VARIANTS) : NULL;
    for (int v = 0; variants && v < variants->count; v++) {
      const int64_t *before = map_get_string(&flags_of, variants->items[v]->string);
      int64_t *flags = ARENA_NEW(flags_of.pool, int64_t, (size_t)op->operand_count + 1);
      for (int i = 0; i < op->operand_count; i++)
        flags[i] = (!before || before[i]) && ir_defined_by(ir_operand(op, i), OP_WEIGHT);
      map_put_string(&flags_of, variants->items[v]->string, flags);
    }
  }
  return flags_of;
}

static bool touches_changing_memory(const ir_op *root, const ir_block *body, const int64_t *is_constant) {
  IR_WALK (op, root) {
    if (op->opcode == OP_TENSOR_COPY || op->opcode == OP_TENSOR_STORE) return true;
    for (int i = 0; i < op->operand_count; i++) {
      const ir_value *operand = ir_operand(op, i);
      if (operand->block == body && !operand->op && operand->type->kind == TYPE_MEMREF &&
          !is_constant[operand->position])
        return true;
    }
  }
  return false;
}

/* The workgroups that start first share it out. */
static void prefetch_weight(ir_op *kernel, ir_value *weight, int64_t most_lines, const target *machine) {
  const int64_t threads = ir_get_int(kernel, KEY_THREADS, 1),
                grid = small_size(ir_get_expr(kernel, KEY_GRID));
  if (!weight->uses && !ir_get_attr(kernel, KEY_PERSISTENT)) return;
  if (weight->type->rank != 1 || !ir_type_is_static(weight->type) || grid < 1) return;
  const int64_t step = LINE_BYTES / element_bytes(weight->type->element);
  int64_t lines = (weight->type->dims[0]->constant + step - 1) / step;
  if (lines > most_lines) lines = most_lines;
  const int64_t sharers = threads * (grid < machine->compute_units ? grid : machine->compute_units);
  if (lines > MAX_PREFETCHES * sharers) return;
  ir_builder b = builder_at_start(kernel->regions[0]);
  while (b.before->opcode == OP_ALLOC) b.before = b.before->next;
  const expr *workgroup = build_position(&b, OP_BLOCK_ID);
  const expr *own = expr_add(expr_mul_int(workgroup, threads), build_position(&b, OP_THREAD_ID));
  for (int64_t first = 0; first < lines; first += sharers) {
    begin_if(&b, build_less(&b, own, ir_int(b.context, lines - first < sharers ? lines - first : sharers)));
    const expr *start = expr_mul_int(expr_add_int(own, first), step);
    ir_set_int(build_access(&b, OP_PREFETCH, NULL, weight, &start), KEY_LOCALITY, PREFETCH_TO_L2);
    end_region(&b);
  }
}

/* A stream reads each weight once, at its own pace, and long prefetches only hold up its loads and those of
 * the kernel before. It then prefetches just the head of each weight. That is all of a norm's gains, and
 * without any prefetch ptxas would move the stream's first loads below the wait. */
static bool streams_too_much(const ir_op *kernel, const int64_t *is_constant, const target *machine) {
  const ir_block *body = kernel->regions[0];
  const bool streams = ir_get_attr(kernel, KEY_STREAMS);
  int64_t bytes = 0;
  for (int i = 0; streams && i < body->argument_count; i++)
    if (is_constant[i]) bytes += ir_type_bytes(body->arguments[i]->type)->min;
  return bytes > (int64_t)machine->l2_bytes / 6;
}

static void overlap(ir_op *kernel, const int64_t *is_constant, const target *machine) {
  const ir_block *body = kernel->regions[0];
  ir_op *first = body->first;
  while (first != body->last && !touches_changing_memory(first, body, is_constant)) first = first->next;
  ir_builder b = builder_before(first);

  build_op(&b, OP_AWAIT_PREVIOUS, NULL, 0);

  build_op(&b, OP_RELEASE_NEXT, NULL, 0);
  ir_set_attr(kernel, KEY_CONSTANT, attr_ints(kernel->context, is_constant, body->argument_count));
  const int64_t most_lines = streams_too_much(kernel, is_constant, machine) ? HEAD_LINES : INT64_MAX;
  for (int i = 0; i < body->argument_count; i++)
    if (is_constant[i]) prefetch_weight(kernel, body->arguments[i], most_lines, machine);
}

void overlap_launches(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->overlaps_launches) return;
  const hash_map flags_of = find_constants(module);
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    if (kernel->opcode != OP_KERNEL || ir_get_attr(kernel, KEY_CONSTANT) ||
        ir_get_attr(kernel, KEY_SCALARS) || !ir_get_attr(kernel, KEY_GRID))
      continue;
    const int64_t *is_constant = map_get_string(&flags_of, ir_get_string(kernel, KEY_SYM_NAME));
    if (is_constant) overlap(kernel, is_constant, options->target);
  }
}
