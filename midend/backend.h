/* What a backend offers: target records, and a translation of kernel-level IR into code. */
#ifndef MIDEND_BACKEND_H
#define MIDEND_BACKEND_H

#include "midend/ir/ir.h"
#include "midend/target.h"

typedef enum {
  CODE_IMAGE,  /* position-independent machine code with its constants, ready to be mapped */
  CODE_OBJECT, /* an ELF object that went into an image, kept for people to read */
  CODE_PTX,
  CODE_SPIRV,
  CODE_OPENCL_C, /* the source of the SPIR-V unit before it, or a kernel that has no other form */
  CODE_CUBIN     /* the machine code of the PTX unit before it */
} code_format;

/* Optional abilities of a device. A variant whose unit needs one that is missing is passed over. */
typedef enum {
  NEEDS_F16 = 1 << 0,
  NEEDS_F64 = 1 << 1,
  NEEDS_SUBGROUPS = 1 << 2,
  NEEDS_MATRICES = 1 << 3,
  NEEDS_DOTS = 1 << 4,
  NEEDS_REGISTERS = 1 << 5
} code_need;

typedef struct code_unit {
  code_format format;
  unsigned needs;
  byte_span bytes;
} code_unit;

/* A kernel takes one argument per argument of its gpu.func, and each scalar is 64 bits wide.
 *
 *   image   void kernel(const uint64_t *arguments, uint64_t workgroup, void *scratch), where a buffer is its
 *           address and scratch is aligned to 64 bytes. One more argument is the distance in bytes from
 * itself to a byte that is set when the run is cancelled, at which a long loop returns. PTX     a buffer is a
 * global address; shared memory is dynamic SPIR-V  a buffer is two arguments, a global pointer and a 64-bit
 * offset in bytes; shared memory is static
 */
typedef struct kernel_entry {
  const char *name;
  size_t unit;
  uint64_t offset;       /* within an image */
  uint64_t shared_bytes; /* per workgroup */
  bool takes_stop_flag;
} kernel_entry;

typedef struct target_code {
  VEC(code_unit) units;
  VEC(kernel_entry) kernels; /* one per gpu.func, in the module's order */
  bool has_scalar_tables;    /* for the kernels that follow a cache's length; PTX always has */
} target_code;

typedef VEC(const target *) target_list;

typedef struct backend {
  /* Appends the variants that a --target name stands for, best first. False if the name is not its own. */
  bool (*resolve)(arena *pool, const char *name, target_list *out_targets);
  /* The names that it resolves, ending in NULL. */
  const char *const *names;
  void (*emit)(const ir_op *module, const target *machine, target_code *out_code);
  /* Both or neither may be NULL. They find a vendor's program that does a driver's compiling ahead of time,
   * if there is one, and add its units to emitted code. */
  const char *(*find_assembler)(arena *pool);
  void (*assemble)(ir_context *context, const target *machine, const char *assembler, target_code *code);
} backend;

#endif
