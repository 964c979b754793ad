/* A launch's counts as one line of JSON: in total, for each loop, and for each line with bank conflicts. */
#include "machine/machine.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

static void write_totals(FILE *file, const kernel *function, int lowest_rank, int highest_rank) {
  static const char *const names[COUNTERS] = {
      "instructions",   "tensor_core_instructions", "barriers",           "shared_loads", "shared_stores",
      "bank_conflicts", "global_sectors",           "warpgroup_products", "tensor_copies"};
  uint64_t totals[COUNTERS] = {0};
  for (const basic_block *block = function->blocks; block < function->blocks + function->block_count;
       block++) {
    if (block->rank < lowest_rank || block->rank > highest_rank) continue;
    totals[COUNT_INSTRUCTIONS] += block->visits * (uint64_t)(block->end - block->first);
    for (int position = block->first; position < block->end; position++)
      for (int kind = 0; kind < COUNTERS; kind++)
        totals[kind] += function->instructions[position].counts[kind];
  }
  for (int kind = 0; kind < COUNTERS; kind++) fprintf(file, ", \"%s\": %" PRIu64, names[kind], totals[kind]);
}

static void write_loops(FILE *file, const kernel *function, int lowest_rank, int highest_rank) {
  fputs(", \"loops\": [", file);
  for (const char *separator = "";; separator = ", ") {
    const basic_block *header = NULL;
    for (const basic_block *block = function->blocks; block < function->blocks + function->block_count;
         block++)
      if (block->loop_end && block->rank >= lowest_rank && block->rank <= highest_rank &&
          (!header || block->rank < header->rank))
        header = block;
    if (!header) break;
    fprintf(file, "%s{\"line\": %d", separator, function->instructions[header->first].line);
    write_totals(file, function, header->rank, header->loop_end);
    write_loops(file, function, header->rank + 1, header->loop_end);
    fputc('}', file);
    lowest_rank = header->loop_end;
  }
  fputc(']', file);
}

static void write_conflicts(FILE *file, const kernel *function) {
  fputs(", \"conflicts\": [", file);
  const char *separator = "";
  for (const instruction *op = function->instructions;
       op < function->instructions + function->instruction_count; op++) {
    if (!op->counts[COUNT_BANK_CONFLICTS]) continue;
    fprintf(file, "%s{\"line\": %d, \"instruction\": \"%.*s\", \"bank_conflicts\": %" PRIu64 "}", separator,
            op->line, op->mnemonic.length, op->mnemonic.start, op->counts[COUNT_BANK_CONFLICTS]);
    separator = ", ";
  }
  fputc(']', file);
}

bool machine_write_counts(const launch *plan, const char *path) {
  FILE *file = fopen(path, "a");
  if (!file) return false;
  const kernel *function = plan->function;
  fprintf(file,
          "{\"kernel\": \"%.*s\", \"grid\": [%u, %u, %u], \"block\": [%u, %u, %u], \"shared_bytes\": %u",
          function->name.length, function->name.start, plan->grid[0], plan->grid[1], plan->grid[2],
          plan->block[0], plan->block[1], plan->block[2], function->shared_bytes + plan->dynamic_shared);
  fprintf(file, ", \"starts_early\": %s", plan->starts_early ? "true" : "false");
  write_totals(file, function, 0, INT_MAX);
  write_loops(file, function, 0, INT_MAX);
  write_conflicts(file, function);
  fputs("}\n", file);
  return fclose(file) == 0;
}
