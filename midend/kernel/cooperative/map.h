/* The forms of a tw.map, for a kernel that holds other ops too. `map` is the variant's copy of the
 * generator's op. */
#ifndef MIDEND_KERNEL_COOPERATIVE_MAP_H
#define MIDEND_KERNEL_COOPERATIVE_MAP_H

#include "midend/kernel/generator.h"

/* A map in which each thread takes its own points. */
int point_threads(const generator *g);
const expr *point_grid(const generator *g);
void emit_points(const generator *g, variant *v, const ir_op *map, const expr *workgroup);
/* Has the whole workgroup compute a map of one row that holds reductions. */
void emit_single_row(const generator *g, variant *v, const ir_op *map, int threads);

#endif
