/* Which values in a tw.lanes differ from lane to lane, and whether vector ops can express the region. */
#ifndef MIDEND_KERNEL_LANE_ANALYSIS_H
#define MIDEND_KERNEL_LANE_ANALYSIS_H

#include "midend/ir/builder.h"
#include "midend/target.h"

typedef struct lane_analysis {
  ir_op *op;
  int width;
  const expr *lane;
  hash_map varying;
  bool needs_masks; /* some lanes skip some ops */
  bool is_vectorizable;
} lane_analysis;

/* This also restates comparisons that come out the same in every lane, such as k + lane < n where k and n
 * are multiples of the width, without the lane. */
lane_analysis analyze_lanes(ir_op *op);

bool is_varying(const lane_analysis *analysis, const ir_value *value);
/* Whether the expression has a varying value in it, and whether it has one other than the lane itself. */
bool expr_is_varying(const lane_analysis *analysis, const expr *e);
bool expr_has_varying_data(const lane_analysis *analysis, const expr *e);
const expr *expr_in_lane(const lane_analysis *analysis, const expr *e, int lane);

/* Of loads and stores. Narrower vectors have no such instruction, and LLVM branches on each lane. */
static inline bool masks_cheaply(const target *machine, ir_element element) {
  return machine->vector_bytes >= (element_bytes(element) < 4 ? 64 : 32);
}

#endif
