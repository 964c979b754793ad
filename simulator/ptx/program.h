/* A PTX module, and its kernels in the decoded form that the machine runs. */
#ifndef PTX_PROGRAM_H
#define PTX_PROGRAM_H

#include "ptx/pool.h"

#include <stdbool.h>
#include <stdint.h>

enum { LANES = 32, MESSAGE_SIZE = 512, NO_INDEX = -1, MAX_CLUSTER = 4 };
#define ALL_LANES UINT32_MAX

typedef enum ptx_type {
  NO_TYPE,
  PRED,
  B8,
  U8,
  S8,
  B16,
  U16,
  S16,
  B32,
  U32,
  S32,
  B64,
  U64,
  S64,
  F16,
  BF16,
  F16X2,
  BF16X2,
  TF32,
  F32,
  F64,
  E4M3,
  E5M2,
  E4M3X2,
  E5M2X2
} ptx_type;

static inline unsigned type_size(ptx_type type) {
  static const uint8_t sizes[] = {0, 4, 1, 1, 1, 2, 2, 2, 4, 4, 4, 8, 8, 8, 2, 2, 4, 4, 4, 4, 8, 1, 1, 2, 2};
  return sizes[type];
}
static inline bool type_is_signed(ptx_type type) {
  return type == S8 || type == S16 || type == S32 || type == S64;
}
static inline bool type_is_float(ptx_type type) { return type >= F16; }

typedef enum state_space {
  SPACE_GENERIC,
  SPACE_GLOBAL,
  SPACE_SHARED,
  SPACE_LOCAL,
  SPACE_PARAMETER
} state_space;

/* A piece of the module's source. */
typedef struct text {
  const char *start;
  int length;
} text;

typedef struct variable {
  text name;
  state_space space;
  bool is_extern;
  uint32_t size, alignment;
  uint64_t address;       /* within its space */
  const uint8_t *initial; /* NULL for zeros */
} variable;

typedef enum special_register {
  SPECIAL_TID = 0, /* these four are followed by their y and z */
  SPECIAL_NTID = 3,
  SPECIAL_CTAID = 6,
  SPECIAL_NCTAID = 9,
  SPECIAL_LANEID = 12,
  SPECIAL_WARPID,
  SPECIAL_CLUSTER_RANK,
  SPECIAL_DYNAMIC_SHARED /* the address that every .extern .shared array has */
} special_register;

/* A register, literal or special register. Each is an array of 32 lanes in a warp's register file: of 64
 * bits if it is wide, else of 32, with anything above a narrower type's bits ignored. A true predicate is
 * all ones. */
typedef struct value {
  enum { VALUE_REGISTER, VALUE_LITERAL, VALUE_SPECIAL } kind;
  bool wide;
  uint32_t offset;
  uint64_t bits; /* the literal, or which special register */
} value;

typedef struct operand {
  uint32_t at; /* the value's index while decoding, then its offset in the register file */
  bool wide, written;
} operand;

typedef enum counter {
  COUNT_INSTRUCTIONS,
  COUNT_TENSOR_CORE,
  COUNT_BARRIERS,
  COUNT_SHARED_LOADS,
  COUNT_SHARED_STORES,
  COUNT_BANK_CONFLICTS,
  COUNT_GLOBAL_SECTORS,
  COUNT_WARPGROUP_PRODUCTS,
  COUNT_TENSOR_COPIES,
  COUNTERS
} counter;

typedef struct warp warp;
typedef struct instruction instruction;

/* Computes all 32 lanes, cannot fail, and has no other effect. The result may be one of the sources. */
typedef void lane_function(void *result, const void *first, const void *second, const void *third,
                           const void *fourth);
/* Acts for the lanes in `mask`, which is not empty. */
typedef void warp_function(warp *self, instruction *op, uint32_t mask);

typedef enum instruction_kind {
  KIND_PURE,       /* writes every lane of its destinations; the machine restores the inactive ones */
  KIND_MASKED,     /* touches only the active lanes */
  KIND_WAIT,       /* masked, and waits for an mbarrier */
  KIND_COLLECTIVE, /* masked, and waits for the lanes that it names */
  KIND_BARRIER,    /* of the block, or with a `mode` of the cluster */
  KIND_BRANCH,
  KIND_EXIT
} instruction_kind;

struct instruction {
  instruction_kind kind;
  warp_function *execute; /* if NULL, `compute` is applied to the operands */
  lane_function *compute;
  operand *operands; /* as written, with vectors flattened; then the guard, if any */
  int operand_count;
  bool guarded, guard_negated;
  bool has_member_mask; /* as the last operand; otherwise a collective needs the whole warp */
  ptx_type type, source_type;
  state_space space;
  int count;      /* of vector elements, matrices or bytes */
  int mode;       /* private to the instruction's family */
  int64_t offset; /* added to the address; in a branch, the target */
  int line;
  text mnemonic;
  uint64_t counts[COUNTERS]; /* of the current launch */
};

/* What the inner loop needs of an instruction. `compute` is NULL unless it is unguarded and nothing more. */
typedef struct step {
  lane_function *compute;
  uint32_t at[5];
} step;

/* Ranks order the blocks so that every edge leads upward, except those back to a loop's header, and so
 * that a loop is the ranks from its header's up to `loop_end`. */
typedef struct basic_block {
  int first, end;
  int rank, loop_end; /* `loop_end` is 0 outside headers */
  uint64_t visits;
} basic_block;

typedef struct kernel {
  struct module *module;
  text name;
  variable *parameters;
  int parameter_count;
  uint32_t parameter_bytes;
  uint32_t max_threads, required_threads[3]; /* 0 where not declared */
  uint32_t cluster;                          /* blocks along x that run together; 1 where not declared */
  const char *body;
  int body_line;
  uint32_t dynamic_shared_limit; /* 0 until it is set */

  bool decoded;
  instruction *instructions;
  step *steps;
  int *block_of;
  int instruction_count;
  basic_block *blocks;
  int block_count;
  value *constants; /* the values that are not registers */
  int constant_count;
  uint32_t register_bytes, local_bytes;
  variable *shared; /* the static arrays */
  int shared_count;
  uint32_t shared_bytes;    /* their total size */
  uint32_t dynamic_address; /* past them and the gaps between them */
  unsigned narrowest_shared_access;
  bool is_asynchronous; /* it has mbarriers or wgmma */
} kernel;

typedef struct module {
  pool memory;
  int version, target; /* 70 for PTX 7.0, 80 for sm_80 */
  bool is_specific;    /* as sm_90a is: for that capability alone */
  variable *variables;
  int variable_count;
  kernel *kernels;
  int kernel_count;
} module;

/* Reads the declarations and finds the kernels. Release `out->memory` afterwards, whatever the result. */
bool module_parse(const char *source, module *out, char message[MESSAGE_SIZE]);

/* Decodes the body, once. The module's global variables must have their addresses by now. */
bool kernel_decode(kernel *function, char message[MESSAGE_SIZE]);

#endif
