/* An operand as a box of evenly spaced elements, from which one instruction copies a tile.
 *
 *   key (%b, %h, %n, %k) { qkv[%b, %n, 1, %h, %k] } : memref<s0 x s1 x 3 x 12 x 64>
 * is, from offset 768,
 *   extent   64   12   s1     s0
 *   stride    1   64   2304   2304 * s1
 *   index    %k   %h   %n     %b
 *
 * A tile may reach past the extents, and holds zeros there. */
#ifndef MIDEND_KERNEL_CREW_TENSOR_MAP_H
#define MIDEND_KERNEL_CREW_TENSOR_MAP_H

#include "midend/kernel/cooperative/staging.h"

enum { MAX_MAP_RANK = 5 };

/* Neighbouring dimensions of one group that are evenly spaced as a whole. */
typedef struct map_axis {
  dim_group group;
  int first, count;
  const expr *extent, *stride;
  int unit; /* where the group is cut into several axes: the lines that one step along the outermost takes */
  bool is_inner; /* and any other of those, which a box covers wholly */
} map_axis;

typedef struct tensor_map {
  int rank; /* 0 where the operand is no such box */
  int argument;
  const expr *offset;
  map_axis axes[MAX_MAP_RANK]; /* the contiguous one first */
  const expr *guard;           /* at least 0 where the sizes of a run allow it */
  int sharers; /* workgroups of a cluster, which each copy some lines of a tile for all; or 0 */
} tensor_map;

/* For a load or a store of a buffer argument, in which `along` is contiguous. */
tensor_map describe_box(const generator *g, const ir_op *access, dim_group along, dim_group across);
tensor_map describe_tensor_map(const generator *g, const operand *source);
/* Makes a tile's lines arrive in that order. False if the map has no room for the axes that it takes. */
bool interleave_tensor_map(tensor_map *map, interleaving order);
/* Whether a tile of so many lines can be cut into so many boxes. */
bool can_share_lines(const tensor_map *map, int lines, int sharers);
/* The tw.tensor_map whose box is one panel of a swizzled buffer, or one sharer's lines of that. */
ir_value *build_tensor_map(ir_builder *b, const tensor_map *map, const ir_value *buffer);
/* An index for each axis, of the box that starts at `origins`, which go by group. */
void build_coordinates(ir_builder *b, const generator *g, const tensor_map *map, const dim_list *batch,
                       const expr *const *origins, ir_value **out_indices);
/* Starts the copy of that step's tile into `tile->stage`. Its bytes count towards barriers[tile->stage]. */
void copy_mapped_tile(const pipeline *p, const tensor_map *map, ir_value *handle, const shared_tile *tile,
                      const expr *step, ir_value *barriers);

#endif
