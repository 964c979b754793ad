/* The scalars of a command list, in the card's memory. A kernel that depends on a cache's length reads its
 * own from there, so its launch, and the graph that holds it, stay the same from one step of generation to
 * the next. These are called within the card's context. */
#ifndef RUNTIME_CUDA_SCALAR_TABLE_H
#define RUNTIME_CUDA_SCALAR_TABLE_H

#include "runtime/cuda/program.h"
#include "runtime/cuda/transfer.h"

/* A zeroed one is empty. */
typedef struct scalar_table {
  CUdeviceptr address;
  size_t capacity;       /* in scalars */
  const int64_t *source; /* the latest list's */
} scalar_table;

/* Enqueues the copy, if one of the list's kernels reads the table. */
tw_status scalar_table_fill(scalar_table *table, cuda_transfers *transfers, const module_code *code,
                            const command_list *list, tw_error *out_error);
void scalar_table_release(scalar_table *table);

static inline CUdeviceptr scalar_table_place(const scalar_table *table, const device_command *command) {
  return table->address + (uint64_t)(command->scalars - table->source) * sizeof(int64_t);
}

#endif
