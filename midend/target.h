/* Everything that the midend knows about a machine. Backends fill these records in; passes read the facts
 * and never the names. */
#ifndef MIDEND_TARGET_H
#define MIDEND_TARGET_H

#include "midend/ir/type.h"

/* From the finest to the coarsest. */
typedef enum {
  PRECISION_F32,
  PRECISION_TF32,
  PRECISION_INT16,
  PRECISION_F16,
  PRECISION_BF16,
  PRECISION_COUNT
} precision;
/* What --precision permits, with bit 1 << p for each. */
typedef unsigned precision_set;

typedef enum {
  OPERAND_U8,
  OPERAND_S8,
  OPERAND_S16,
  OPERAND_E4M3,
  OPERAND_E5M2,
  OPERAND_F16,
  OPERAND_BF16,
  OPERAND_TF32,
  OPERAND_F32
} operand_type;

/* Where element `i` of a lane's fragment lies in a tile, for a lane = positions * group + position:
 *   row = group * row_per_group + position * row_per_position + rows[i], and likewise its column. */
enum { MAX_FRAGMENT = 32 };
typedef struct matrix_fragment {
  int count;
  int row_per_group, row_per_position, column_per_group, column_per_position;
  uint8_t rows[MAX_FRAGMENT], columns[MAX_FRAGMENT];
} matrix_fragment;

/* How the fragments of a subgroup's instruction leave shared memory. */
typedef enum {
  LOADING_PLAIN,       /* each thread loads its own elements */
  LOADING_QUADS,       /* by ldmatrix: four neighbouring threads share each line, of the sums too */
  LOADING_WHOLE_QUADS, /* in that layout, but whole operands from lines that are evenly spaced */
  LOADING_BLOCKS,      /* plain, but one read gives a whole right operand that lies in one piece */
  LOADING_HIDDEN /* whole operands, in an unknown layout. Sums get that of `c` by way of shared memory */
} fragment_loading;

/* One way to multiply: sums[m, n] += left[m, k] * right[k, n]. Integers are summed in i32, and floats in f32.
 * Every target can also multiply f32 with plain multiply-adds, which have no row. */
typedef struct product_row {
  const char *instruction; /* the backend lowers the row by this name */
  operand_type left, right;
  int m, n, k; /* a vector instruction repeats this shape along its lanes */
  int rate;    /* in percent of the target's f32 multiply-adds */

  /* Of a vector instruction */
  int right_limit;     /* it is exact only where no right operand is larger in size; 0 for no limit */
  int right_registers; /* that a vector's worth of right operands takes */
  int spare_registers; /* for a left operand and for partial results */

  /* Of a subgroup's instruction */
  int threads, positions;
  int registers; /* of a thread in a kernel that uses it, where those are not the target's vector_registers */
  int address_registers; /* that the driver keeps for each `k` of depth in a turn of a loop, if that matters
                          */
  fragment_loading loading;
  matrix_fragment a, b, c;
  bool
      is_dot; /* a thread has whole lines, so the threads need not be the one subgroup that attention needs */
  bool has_short_sums; /* they keep fewer bits than f32, so a step or two is all that they should hold */
} product_row;

#define FIRST_32_OFFSETS                                                                                     \
  0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,  \
      29, 30, 31
/* The shape and the layout of a row with LOADING_HIDDEN, for at least as many threads as rows. */
#define HIDDEN_LAYOUT(height, width, depth, subgroup)                                                        \
  .m = (height), .n = (width), .k = (depth), .threads = (subgroup), .positions = (subgroup) / (height),      \
  .loading = LOADING_HIDDEN,                                                                                 \
  .c = {.count = (height) * (width) / (subgroup),                                                            \
        .row_per_group = 1,                                                                                  \
        .column_per_position = (height) * (width) / (subgroup),                                              \
        .columns = {FIRST_32_OFFSETS}}

/* One matrix instruction of several subgroups, for narrow inputs. It stacks their products, takes any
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

  /* The variant that serves as well wherever this one's further products go unused, or NULL. */
  const struct target *extends;

  bool is_cooperative; /* the threads of a workgroup work together. Otherwise it is one, and blocks for caches
                        */
  int max_threads;     /* in a workgroup */
  int subgroup_size;   /* threads that can shuffle; 0 for none */
  int optional_subgroup_size; /* the same on some devices only, which get variants of their own */
  int max_buffers;            /* that a kernel may take, leaving room for its scalars; 0 for any number */
  int compute_units;          /* workgroups needed to fill a typical device */

  int vector_bytes;       /* the widest vector worth using */
  int vector_registers;   /* per thread */
  int optional_registers; /* more, on some devices only, which get variants of their own; or 0 */
  bool has_masks;         /* masked loads and stores, gathers and scatters */
  bool aligns_vectors;    /* a vector access must be aligned to its size */
  bool has_prefetch;

  bool has_fma;
  bool has_loose_floats;      /* a multiply-add may round its product; division and sqrt are a few ulp off */
  bool has_vector_fma;        /* in a workgroup of many threads: some devices do a vector of them as one */
  bool has_rounding;          /* floor, ceil and roundeven */
  bool has_f16_conversion;    /* between f16 and f32 */
  bool may_truncate_to_f16;   /* so only its conversion to f32 serves */
  bool has_f8_conversion;     /* from e4m3 and e5m2 to f16, and from f32 to those and to saturated bytes */
  bool has_bf16_rounding;     /* from f32, flushing subnormal numbers */
  bool gains_by_f16_storage;  /* even where no matrix instruction multiplies f16 */
  bool has_nan_min_max;       /* NaN-propagating minimum and maximum at full speed */
  bool has_three_input_logic; /* tw.mask_bits is one instruction */
  bool has_exp2;              /* on f32, within 2 ulp */
  int index_bits;             /* the fast width of an index: 32 adds variants for small tensors */

  int panel_width; /* columns in a panel of packed weights, shared by a family; 0 packs whole rows */
  int l1_bytes, l2_bytes;

  int shared_bytes;          /* per workgroup */
  int optional_shared_bytes; /* more, on some devices only, which get variants of their own; or 0 */
  int shared_banks;          /* of 4 bytes each; 0 where there are no conflicts to avoid */
  bool has_async_copy;
  bool overlaps_launches; /* on some devices a kernel can start before the last has ended */

  const product_row *products;
  int product_count;
  bool tries_products;               /* the runtime checks a small tile of each row before it trusts it */
  bool tries_plain_code;             /* the same for multiply-adds, in a module that uses no row */
  const matrix_group *matrix_group;  /* or NULL */
  const product_row *paired_product; /* where additions have pipes of their own; or NULL */
} target;

#define PRODUCTS(rows) .products = (rows), .product_count = COUNT_OF(rows)

/* In memory and in registers. */
ir_element operand_element(operand_type type);
/* As in "u8" and "e4m3". */
const char *operand_name(operand_type type);
static inline bool operand_is_integer(operand_type type) { return type <= OPERAND_S16; }
/* The fastest row with that right operand, or NULL. */
const product_row *find_product(const target *machine, operand_type right);
/* The first row with that instruction, or NULL. */
const product_row *row_named(const target *machine, const char *instruction);
/* The first row with both of those operands, or NULL. */
const product_row *find_product_of(const target *machine, operand_type left, operand_type right);

/* A precision is a permission, which a target takes up only where it gains by it. */
bool takes_precision(const target *machine, precision allowed);
/* The fastest of those that it takes, the finer of two that are equally fast, or else f32. */
precision fastest_precision(const target *machine, precision_set permitted);

#endif
