/* Gives kernel-level IR straight to a backend.
 *
 *   emit-kernels TARGET KERNELS.mlir FOLDER
 *
 * Writes each unit to FOLDER/0, FOLDER/1, ..., and prints each kernel's name, unit, offset and shared bytes.
 */
#include "backend-cpu/backend.h"
#include "backend-ptx/backend.h"
#include "midend/text/text_form.h"

#include <stdio.h>

typedef struct job {
  arena *pool;
  const char *target_name, *source, *folder;
} job;

static void emit(void *argument) {
  const job *asked = argument;
  arena *pool = asked->pool;
  target_list targets = {0};
  const backend *emitter =
      cpu_backend.resolve(pool, asked->target_name, &targets) ? &cpu_backend : &ptx_backend;
  if (!targets.count && !emitter->resolve(pool, asked->target_name, &targets))
    arena_fail(pool, TW_BAD_INPUT, "no such target");
  target_code code = {0};
  emitter->emit(ir_parse(ir_context_create(pool), asked->source, file_map(pool, asked->source)),
                targets.items[0], &code);
  for (size_t i = 0; i < code.units.count; i++) {
    byte_span bytes = code.units.items[i].bytes;
    file_write(pool, arena_format(pool, "%s/%zu", asked->folder, i), bytes.data, bytes.size);
  }
  VEC_FOR_EACH (kernel, &code.kernels)
    printf("%s %zu %llu %llu\n", kernel->name, kernel->unit, (unsigned long long)kernel->offset,
           (unsigned long long)kernel->shared_bytes);
}

int main(int count, char **arguments) {
  if (count != 4) return 2;
  job asked = {arena_create(), arguments[1], arguments[2], arguments[3]};
  tw_error error = {.message = "out of memory"};
  bool succeeded = asked.pool && arena_try(asked.pool, emit, &asked, &error) == TW_OK;
  if (!succeeded) fprintf(stderr, "%s\n", error.message);
  if (asked.pool) arena_destroy(asked.pool);
  return !succeeded;
}
