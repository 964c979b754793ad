/* Loops that cover a run of elements with vectors, for the cache-blocked generators. */
#ifndef MIDEND_KERNEL_BLOCKED_SWEEP_H
#define MIDEND_KERNEL_BLOCKED_SWEEP_H

#include "midend/kernel/generator.h"

/* Emits the scalar code for the element at `position`. In a reduction it returns that element. */
typedef struct element_emitter {
  ir_value *(*emit)(ir_builder *b, const expr *position, const void *state);
  const void *state;
} element_emitter;

static inline int native_lanes(const target *machine) { return machine->vector_bytes / (int)sizeof(float); }
/* Up to `most` native vectors, as many as divide `extent`. */
int lanes_dividing(const target *machine, const expr *extent, int most);

/* Covers [begin, end) with whole vectors, and what is left with a masked one. `begin` is a multiple of
 * `width`. */
void emit_sweep(ir_builder *b, const expr *begin, const expr *end, int width, element_emitter body);
/* Only the whole vectors. Returns where they end. */
const expr *emit_whole_vectors(ir_builder *b, const expr *begin, const expr *end, int width,
                               element_emitter body);
/* A combiner for floats whose NaN shows by other means: it is one instruction on x86, where a maximum is
 * three. */
#define LOOSE_MAXIMUM OP_SELECT
ir_value *build_combined(ir_builder *b, ir_opcode combiner, ir_value *total, ir_value *element);
/* As emit_sweep, combining each element of each body into its lane of that body's totals. */
void emit_reducing_sweeps(ir_builder *b, const expr *end, const ir_opcode *combiners, ir_value **totals,
                          const element_emitter *bodies, int count);
/* For one body. Returns the new totals. */
static inline ir_value *emit_reducing_sweep(ir_builder *b, const expr *end, ir_opcode combiner,
                                            ir_value *totals, element_emitter body) {
  emit_reducing_sweeps(b, end, &combiner, &totals, &body, 1);
  return totals;
}
/* Combines the halves of a vector, whose lanes are a power of two, until `lanes` are left. */
ir_value *fold_lanes(ir_builder *b, ir_opcode combiner, ir_value *vector, int lanes);
static inline ir_value *build_lane_reduction(ir_builder *b, ir_opcode combiner, ir_value *vector) {
  return fold_lanes(b, combiner, vector, 1);
}

#endif
