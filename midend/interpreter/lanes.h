/* Scalar ops on many points at once. A lane holds the bits of one element of any type, sign-extended to 64,
 * so a true i1 is -1, and moving or selecting elements never has to know their type. */
#ifndef MIDEND_INTERPRETER_LANES_H
#define MIDEND_INTERPRETER_LANES_H

#include "midend/ir/ir.h"

enum { MAX_LANES = 256 };

typedef int64_t lane;

/* The loops are so short that counting would otherwise be half of their work. */
#define FOR_EACH_LANE(i, count) _Pragma("GCC unroll 4") for (int i = 0; i < (count); i++)

typedef struct lane_op {
  ir_opcode opcode; /* an elementwise one */
  ir_element from, to;
  int predicate;
} lane_op;

/* `out` may be one of the operands. */
void compute_lanes(lane_op op, lane *out, const lane *const *operands, int count);

lane lane_of_constant(const ir_op *constant);

/* Lane i goes with element base + offsets[i] of `data`. */
void load_lanes(lane *out, ir_element element, const void *data, int64_t base, const int64_t *offsets,
                int count);
void store_lanes(const lane *in, ir_element element, void *data, int64_t base, const int64_t *offsets,
                 int count);

/* The same for elements of 32 bits, where the lanes come in whole runs of this many neighbours. */
enum { WORD_RUN = 8 };
void load_word_runs(lane *out, const void *data, int64_t base, const int64_t *offsets, int count);
void store_word_runs(const lane *in, void *data, int64_t base, const int64_t *offsets, int count);

#endif
