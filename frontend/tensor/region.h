/* A branch or a loop body while it is imported. What is learnt inside one holds only there, since it may
 * never run. */
#ifndef FRONTEND_TENSOR_REGION_H
#define FRONTEND_TENSOR_REGION_H

#include "frontend/tensor/value.h"

typedef struct region region;

/* `branch` is any address that tells one branch from the others, and NULL for a loop body. */
region *region_enter(builder *t, const void *branch);
/* Also leaves the regions inside it that an error left open. */
void region_leave(builder *t, region *left);
int region_depth(const builder *t);
bool region_is_in_loop(const builder *t);
/* The innermost region that is in no loop, or NULL. */
region *region_around_loops(const builder *t);
/* Whether `e` means something outside the region: none of its symbols is bound inside. */
bool region_exports(const region *inner, const expr *e);

/* Puts an entry in one of the facts' maps until the current region is left. */
void region_learn(builder *t, hash_map *facts, const void *key, const void *fact);

/* `equals` is the facts' aliases or ties. Those outlast an attempt at the import, so that the next one knows
 * them from the start of the region. */
void region_add_lasting(builder *t, hash_map *equals, const expr *size, const expr *plainer);
const expr *region_find_lasting(builder *t, const hash_map *equals, const expr *size);

/* The cursor, moved out of any core op to where the host runs. */
ir_builder host_cursor(const builder *t);

#endif
