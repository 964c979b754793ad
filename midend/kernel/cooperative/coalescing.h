/* Which way a region's memory runs. Neighbouring threads should step the index that moves an access least,
 * and each should take as many elements at once as one aligned vector holds. */
#ifndef MIDEND_KERNEL_COOPERATIVE_COALESCING_H
#define MIDEND_KERNEL_COOPERATIVE_COALESCING_H

#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/target.h"
#include "midend/tensor/region_facts.h"

/* Steps that are no distance, ordered after all that are. */
#define STEP_ARBITRARY (INT64_MAX - 1)
#define STEP_INVARIANT INT64_MAX

/* The region's last index of `group`, or NULL if the group is empty. */
ir_value *innermost_index(const ir_block *region, dim_group group);
/* Typical elements between the accesses at two neighbouring values of `index`. Either may be NULL. */
int64_t access_step(const ir_op *access, ir_value *index);
/* The widest run along `index` that divides its extent and is one vector access; 1 if there is none. */
int access_width(const target *machine, const ir_op *access, ir_value *index);
/* The most elements of this type that a thread takes at once. */
int widest_run(const target *machine, ir_element element);

/* A scope for each element of a run, which is tw.lanes unless the run is one element. Returns the lane. */
const expr *begin_run(ir_builder *b, int width);
/* Returns the run of what each lane gave as `element`, or NULL if that is NULL. */
ir_value *end_run(ir_builder *b, int width, ir_value *element);
/* `start`, or the start of the last run where it lies past `extent`. Threads that have no work of their own
 * repeat some, which costs less than a branch and keeps them in step for barriers and shuffles. */
const expr *clamp_run(const expr *start, const expr *extent, int width);

/* For cost models: the size of an extent on a small input, such as a batch of 1, and on a large one. */
int64_t small_size(const expr *extent);
int64_t large_size(const expr *extent);

#endif
