/* Results that leave a crew through shared memory and a tensor map, so that its threads wait for no store.
 *
 * Each subgroup works alone. It writes a batch of its columns into one of its two buffers, starts the batch's
 * stores, and waits only until those of the batch before have been read:
 *
 *   buffer[subgroup, turn mod 2, panel, 16 rows, 32 columns] */
#ifndef MIDEND_KERNEL_CREW_RESULT_TILES_H
#define MIDEND_KERNEL_CREW_RESULT_TILES_H

#include "midend/kernel/cooperative/contraction.h"
#include "midend/kernel/crew/crew.h"

typedef struct result_tiles {
  result_sink sink;
  crew *crew;
  const tensor_map *map;
  ir_value *buffer, *handle;
} result_tiles;

/* Of rank 0 unless the epilogue stores one box of 16-bit elements, in whole vectors. */
tensor_map describe_result_map(const contraction *c);
int result_tiles_bytes(const contraction *c, const contract_schedule *s);
/* Before the crew parts. */
result_tiles make_result_tiles(crew *workers, const contraction *c, const contract_schedule *s,
                               const tensor_map *map);
/* After the epilogue of each tile. The shared memory must outlive the last stores. */
void finish_result_tiles(const result_tiles *results);

#endif
