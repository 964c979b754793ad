#include "runtime/cuda/scalar_table.h"

enum { LEAST_CAPACITY = 8192 };

void scalar_table_release(scalar_table *table) {
  if (table->address) cuda.release(table->address);
  *table = (scalar_table){0};
}

static tw_status grow(scalar_table *table, CUstream stream, size_t count, tw_error *out_error) {
  if (table->address)
    RETURN_IF_FAILED(cuda_check(cuda.stream_wait(stream), "finish the card's work", out_error));
  scalar_table_release(table);
  const size_t capacity = 2 * count + LEAST_CAPACITY;
  CUdeviceptr address = 0;
  RETURN_IF_FAILED(cuda_check(cuda.allocate(&address, capacity * sizeof(int64_t)),
                              "allocate memory on the card", out_error));
  *table = (scalar_table){.address = address, .capacity = capacity};
  return TW_OK;
}

tw_status scalar_table_fill(scalar_table *table, cuda_transfers *transfers, const module_code *code,
                            const command_list *list, tw_error *out_error) {
  const size_t count = tabled_scalar_count(code, list);
  if (count > table->capacity) RETURN_IF_FAILED(grow(table, transfers->stream, count, out_error));
  table->source = list->scalars;
  return transfer_write(transfers, table->address, (const char *)list->scalars, count * sizeof(int64_t),
                        out_error);
}
