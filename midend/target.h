/* Everything that the midend knows about a machine. Backends fill these records in; passes read the facts
 * and never the names. */
#ifndef MIDEND_TARGET_H
#define MIDEND_TARGET_H

#include "midend/ir/type.h"

typedef enum { PRECISION_F32, PRECISION_TF32, PRECISION_F16, PRECISION_BF16 } precision;

/* Where element `i` of a lane's fragment lies in a tile, for a lane = 4 * group + position:
 *   row = group * row_per_group + position * row_per_position + rows[i], and likewise its column. */
typedef struct matrix_fragment {
  int count;
  int row_per_group, row_per_position, column_per_group, column_per_position;
  int rows[8], columns[8];
} matrix_fragment;

/* One matrix instruction of a subgroup: C[m, n] += A[m, k] * B[k, n], with C in f32. */
typedef struct matrix_shape {
  precision inputs;
  int m, n, k;
  matrix_fragment a, b, c;
} matrix_shape;

/* One matrix instruction of several subgroups, for 16-bit inputs. It stacks their matrix_shapes, takes any
 * number of those side by side, and reads swizzled tiles that tensor maps can fill. */
typedef struct matrix_group {
  int subgroups;
  int swizzle_bytes; /* the longest line of such a tile */
  int registers;     /* of a workgroup, which its groups may share out unevenly */
  /* For cost models, per cycle of a compute unit on a busy device */
  int multiply_adds, loaded_bytes, copied_bytes, written_results;
} matrix_group;

typedef struct target {
  const char *name;   /* as in --target: "cpu:avx2" */
  const char *device; /* the kind of device that runs it: "cpu", "cuda" or "opencl" */

  int max_threads;   /* in a workgroup. 1 selects the cache-blocked generators, more the cooperative ones */
  int subgroup_size; /* threads that can shuffle; 0 for none */
  int optional_subgroup_size; /* the same on some devices only, which get variants of their own */
  int max_buffers;            /* that a kernel may take, leaving room for its scalars; 0 for any number */
  int compute_units;          /* workgroups needed to fill a typical device */

  int vector_bytes;     /* the widest vector worth using */
  int vector_registers; /* per thread */
  bool has_masks;       /* masked loads and stores, gathers and scatters */
  bool aligns_vectors;  /* a vector access must be aligned to its size */
  bool has_prefetch;

  bool has_fma;
  bool has_vector_fma;       /* in a workgroup of many threads: some devices do a vector of them as one */
  bool has_rounding;         /* floor, ceil and roundeven */
  bool has_f16_conversion;   /* between f16 and f32 */
  bool gains_by_f16_storage; /* even where no matrix instruction multiplies f16 */
  bool has_nan_min_max;      /* NaN-propagating minimum and maximum at full speed */
  bool has_exp2;             /* on f32, within 2 ulp */
  int index_bits;            /* the fast width of an index: 32 adds variants for small tensors */

  int panel_width; /* columns in a panel of packed weights, shared by a family; 0 packs whole rows */
  int l1_bytes, l2_bytes;

  int shared_bytes; /* per workgroup */
  int shared_banks; /* of 4 bytes each; 0 where there are no conflicts to avoid */
  bool has_async_copy;
  bool overlaps_launches; /* on some devices a kernel can start before the last has ended */
  const matrix_shape *matrix_shapes;
  int matrix_shape_count;
  const matrix_group *matrix_group; /* or NULL */
} target;

/* A precision is a permission, which a target takes up only where it gains by it. */
static inline bool takes_precision(const target *machine, precision allowed) {
  for (int i = 0; i < machine->matrix_shape_count; i++)
    if (machine->matrix_shapes[i].inputs == allowed) return true;
  return allowed == PRECISION_F16 && machine->gains_by_f16_storage;
}

#endif
