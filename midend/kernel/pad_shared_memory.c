/* Lengthens the rows of shared buffers until threads that access them together reach different banks.
 *
 *   %tile = memref.alloc() : memref<32x32xf32, 3>     =>     memref<32x32xf32, strided<[33, 1]>, 3>
 *   memref.load %tile[%thread, 0]
 *
 * Each padding that keeps the accesses aligned is tried on the addresses that the first threads really use,
 * and the least one with the fewest conflicts wins, as far as the target's shared memory allows.
 * A tile that goes from asynchronous copies to matrix loads is swizzled instead, which keeps each copied line
 * of the cache in one piece. */
#include "midend/kernel/shared_access.h"
#include "midend/passes.h"

enum { BANK_BYTES = 4, MAX_BANKS = 64, LOOP_WEIGHT = 16, MAX_PADDING_BYTES = 32, BUFFER_ALIGNMENT = 16 };
enum { SWIZZLED_PIECE = 16, SWIZZLED_LINES = 8, SHORTEST_SWIZZLE = 32, LONGEST_SWIZZLE = 512 };

/* The threads that the banks serve at once, each as a row of the buffer and an element within that. */
typedef struct wave {
  int threads, run;
  int64_t weight;
  int64_t rows[MAX_BANKS], columns[MAX_BANKS];
} wave;

typedef VEC(wave) wave_list;

static wave wave_of(const shared_access *access, int banks, int threads) {
  const ir_type *type = access->buffer->type;
  int words = (access->run * element_bytes(type->element) + BANK_BYTES - 1) / BANK_BYTES;
  wave w = {.threads = banks / words < threads ? banks / words : threads, .run = access->run, .weight = 1};
  if (ir_enclosing(access->op, OP_FOR)) w.weight = LOOP_WEIGHT;
  for (int thread = 0; thread < w.threads; thread++) {
    for (int i = 0; i < type->rank - 1; i++)
      w.rows[thread] =
          w.rows[thread] * type->dims[i]->constant + index_for_thread(access->indices[i], thread);
    if (ir_get_attr(access->op, KEY_INSTRUCTION))
      w.rows[thread] += thread; /* all name a matrix's first line */
    w.columns[thread] = index_for_thread(access->indices[type->rank - 1], thread);
  }
  return w;
}

/* How many times the busiest bank is asked. Threads that want the same word share one answer. */
static int passes_needed(const wave *w, int64_t row_length, int bytes, int banks) {
  int64_t first_words[MAX_BANKS];
  int requests[MAX_BANKS] = {0}, most = 0;
  for (int thread = 0; thread < w->threads; thread++) {
    int64_t start = (w->rows[thread] * row_length + w->columns[thread]) * bytes;
    int earlier = 0;
    first_words[thread] = start / BANK_BYTES;
    while (first_words[earlier] != first_words[thread]) earlier++;
    if (earlier < thread || start < 0) continue;
    for (int64_t word = start / BANK_BYTES; word * BANK_BYTES < start + (int64_t)w->run * bytes; word++)
      if (++requests[word % banks] > most) most++;
  }
  return most;
}

static const ir_type *with_row_length(ir_context *context, const ir_type *type, int64_t row_length) {
  const expr *strides[IR_MAX_RANK];
  strides[type->rank - 1] = ir_int(context, 1);
  strides[type->rank - 2] = ir_int(context, row_length);
  for (int i = type->rank - 3; i >= 0; i--) strides[i] = expr_mul(strides[i + 1], type->dims[i + 1]);
  ir_type padded = *type;
  padded.strides = strides;
  return ir_intern_type(context, padded);
}

static int64_t allocated_bytes(const ir_type *type) {
  return (ir_type_bytes(type)->constant + BUFFER_ALIGNMENT - 1) / BUFFER_ALIGNMENT * BUFFER_ALIGNMENT;
}

static void pad_buffer(ir_value *buffer, int banks, int threads, int64_t *spare_bytes) {
  ir_context *context = buffer->op->context;
  const ir_type *type = buffer->type;
  wave_list waves = {0};
  int step = 1, bytes = element_bytes(type->element);
  IR_FOR_EACH_USE (use, buffer) {
    shared_access access;
    if (!describe_shared_access(use->op, &access) || access.buffer != buffer) return;
    VEC_PUSH(context->arena, &waves, wave_of(&access, banks, threads));
    if (access.run > step) step = access.run;
  }
  int64_t fewest = INT64_MAX;
  for (int padding = 0; padding * bytes <= MAX_PADDING_BYTES; padding += step) {
    int64_t row_length = type->dims[type->rank - 1]->constant + padding, passes = 0;
    const ir_type *padded = with_row_length(context, type, row_length);
    if (allocated_bytes(padded) - allocated_bytes(type) > *spare_bytes) break;
    VEC_FOR_EACH (w, &waves) passes += w->weight * passes_needed(w, row_length, bytes, banks);
    if (passes < fewest) fewest = passes, ir_set_type(buffer, padded);
  }
  *spare_bytes -= allocated_bytes(buffer->type) - allocated_bytes(type);
}

static bool swizzle_buffer(ir_value *buffer) {
  const ir_type *type = buffer->type;
  const int64_t bytes = element_bytes(type->element), line = type->dims[type->rank - 1]->constant * bytes;
  if (bytes > 2 || line & (line - 1) || line < SHORTEST_SWIZZLE || line > LONGEST_SWIZZLE ||
      !expr_is_multiple(type->dims[type->rank - 2], SWIZZLED_LINES))
    return false;
  bool is_copied = false;
  IR_FOR_EACH_USE (use, buffer) {
    if (use->op->opcode == OP_LOAD_MATRIX) continue;
    is_copied =
        use->op->opcode == OP_ASYNC_COPY && ir_get_int(use->op, KEY_ELEMENTS, 0) * bytes == SWIZZLED_PIECE;
    if (!is_copied) return false;
  }
  if (is_copied) ir_set_int(buffer->op, KEY_SWIZZLE, line);
  return is_copied;
}

static bool is_shared_buffer(const ir_op *op) {
  return op->opcode == OP_ALLOC && op->results[0]->type->space == SPACE_SHARED &&
         ir_type_is_static(op->results[0]->type);
}

static void pad_kernel(const ir_op *kernel, const target *machine) {
  int64_t spare_bytes = machine->shared_bytes;
  IR_FOR_EACH_OP (op, kernel->regions[0])
    if (is_shared_buffer(op)) spare_bytes -= allocated_bytes(op->results[0]->type);
  IR_FOR_EACH_OP (op, kernel->regions[0])
    if (is_shared_buffer(op) && op->results[0]->type->rank >= 2 && ir_type_is_dense(op->results[0]->type) &&
        !ir_get_attr(op, KEY_SWIZZLE) && !ir_get_attr(op, KEY_PACKED) && !swizzle_buffer(op->results[0]))
      pad_buffer(op->results[0], machine->shared_banks, (int)ir_get_int(kernel, KEY_THREADS, 1),
                 &spare_bytes);
}

void pad_shared_memory(ir_op *module, const pass_options *options) {
  const target *machine = options->target;
  if (!machine || machine->shared_banks == 0 || machine->shared_banks > MAX_BANKS) return;
  IR_FOR_EACH_OP (op, module->regions[0])
    if (op->opcode == OP_KERNEL) pad_kernel(op, machine);
}
