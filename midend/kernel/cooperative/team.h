/* A team is the threads of a workgroup that share one row of a reduction. Its members stand `stride`
 * threads apart, so that neighbouring threads touch neighbouring memory whichever way the rows lie:
 *
 *   thread              0 1 2 3 4 5 6 7
 *   size 4, stride 1    a a a a b b b b     each row is contiguous
 *   size 4, stride 2    a b a b a b a b     the rows are side by side */
#ifndef MIDEND_KERNEL_COOPERATIVE_TEAM_H
#define MIDEND_KERNEL_COOPERATIVE_TEAM_H

#include "midend/kernel/generator.h"

/* All powers of two. */
typedef struct team_schedule {
  int threads; /* in the workgroup */
  int size, stride;
} team_schedule;

typedef struct team {
  variant *variant;
  const target *target;
  team_schedule schedule;
  const expr *member; /* this thread within its team */
  const expr *row;    /* the team within the grid */
} team;

/* For `rows` reductions over `runs` vectors each. */
team_schedule choose_teams(const target *machine, int64_t rows, int64_t runs, bool is_row_contiguous);
const expr *team_grid(team_schedule schedule, const expr *rows);
team make_team(variant *v, const target *machine, team_schedule schedule);

/* Replaces each value by its combination over the team. Every thread of the workgroup must get here. */
void team_combine(const team *t, ir_opcode combiner, ir_value **values, int count);

/* Emits the work at one position, and returns its element where that is to be reduced. */
typedef ir_value *position_emitter(ir_builder *b, const expr *position, void *state);
/* These share the positions below `extent` among the members, in runs of `width`, which divides it. */
void team_for_each(const team *t, const expr *extent, int width, position_emitter *emit, void *state);
ir_value *team_reduce(const team *t, ir_opcode combiner, const ir_type *type, const expr *extent, int width,
                      position_emitter *emit, void *state);

#endif
