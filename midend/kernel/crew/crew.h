/* Staging by a producer. A crew is a workgroup whose last group of subgroups only moves tiles, while the
 * others only multiply them. It stays on its compute unit and takes one tile of the result after another, so
 * the next tile's operands arrive during an epilogue.
 *
 * The two sides meet in rings of stages, with two barriers to a stage. Each counts its turns through a ring:
 *
 *   producer                                   consumers
 *   wait until freed[turn mod stages]          wait until filled[turn mod stages]
 *   start the transfers, which then arrive     multiply
 *   at filled[turn mod stages]                 arrive at freed[turn mod stages]
 *
 * The consumers may be two teams, which take alternate tiles. One then multiplies during the other's
 * epilogue.
 *
 * The crews of a cluster take the same turns, and copy tiles into each other's rings. So a stage is free only
 * once the consumers of them all have said so.
 *
 * One thread copies the operands that have a tensor map. All of the producer's threads move the others. */
#ifndef MIDEND_KERNEL_CREW_CREW_H
#define MIDEND_KERNEL_CREW_CREW_H

#include "midend/kernel/crew/tensor_map.h"

enum { MAX_RINGS = 3, MAX_RING_TILES = 2, RING_BARRIER_BYTES = 1024 };

typedef struct ring {
  int stages, count;
  const expr *steps;         /* that it takes for each tile of the result */
  bool is_uneven;            /* each tile sets the steps anew; only for a crew of one team */
  const expr *earlier_turns; /* of an uneven ring, in the tiles before this one */
  shared_tile tiles[MAX_RING_TILES];
  const tensor_map *maps[MAX_RING_TILES];
  ir_value *handles[MAX_RING_TILES], *filled, *freed;
} ring;

typedef struct crew {
  const generator *generator;
  variant variant;      /* its thread counts from the first of the side that is being written */
  int teams, consumers; /* the threads of them all */
  ir_value *multiplied; /* a barrier for each team */
  const expr *thread, *subgroup, *tiles, *workgroups;
  int cluster;                    /* crews in it */
  const expr *consumer;           /* its subgroup among those of all teams */
  const expr *tile, *tile_stride; /* of the side that is being written */
  const expr *round;              /* how many tiles of the result this workgroup has done */
  ring rings[MAX_RINGS];
  int ring_count;
} crew;

/* Whether a producer can move this operand in whole vectors. */
bool suits_crew(const generator *g, const operand *source, const tensor_map *map);
/* What each consumer can count on. */
int consumer_registers(const target *machine, int consumers, bool is_all_mapped);
/* The registers that each of its threads spends on a tile without a map, and whether it can spare so many. */
int producer_staging(const target *machine, const operand *source, int outer, int depth);
bool fits_producer(int registers);

/* A variant for so many tiles of the result, each of this size. */
void begin_crew(crew *c, generator *g, const int *size, const expr *guard, const expr *tiles,
                int team_threads, int teams);
/* Each run of so many tiles goes to the crews of one cluster. Every operand must have a tensor map. */
void join_cluster(crew *c, int crews);
ring *add_ring(crew *c, int stages, const expr *steps);
shared_tile *add_ring_tile(crew *c, ring *r, const operand *source, const tensor_map *map, int outer,
                           int depth);

/* The code of each side follows its call, within a loop over the workgroup's tiles. Both return the tile. */
const expr *begin_producer(crew *c);
const expr *begin_consumers(crew *c);
void end_crew(crew *c);

ir_value *leads_subgroup(crew *c);
/* Whether this side takes no tile after this one. */
ir_value *is_last_tile(crew *c);

/* A team reads the rings only between these two. */
void await_turn(crew *c);
void pass_turn(crew *c);

void fill_stage(crew *c, ring *r, const expr *step);
/* After this the ring's tiles can be read. */
void await_stage(crew *c, ring *r, const expr *step);
/* Makes the tiles those of a step that has been awaited. */
void turn_to_stage(const crew *c, ring *r, const expr *step);
/* Frees the stage of the step before this one, if there is one. The subgroup has finished reading it. */
void free_stage_before(crew *c, const ring *r, const expr *step);

#endif
