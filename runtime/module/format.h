/* The layout of a module file, shared by its writer and its reader. See docs/reference/module-format.md.
 * Every number here is released for good: add new ones, and never reuse or change the old. */
#ifndef RUNTIME_MODULE_FORMAT_H
#define RUNTIME_MODULE_FORMAT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MODULE_MAGIC "\x89TWM\r\n\x1a\n"
enum { MODULE_FORMAT_VERSION = 1, SECTION_ALIGNMENT = 64 };

/* The section table follows it directly. */
typedef struct file_header {
  char magic[8];
  uint32_t format_version;
  uint32_t header_size; /* up to the first section: this struct, the table and padding */
  uint64_t checksum;    /* of the rest of those bytes, from the next field on */
  uint64_t file_size;
  uint32_t section_count;
  uint32_t entry_size;
} file_header;

typedef struct section_entry {
  uint64_t kind;
  uint64_t offset, size;
  uint64_t checksum; /* of section_extent(size) bytes */
} section_entry;

/* In a section's kind or a record's tag: a reader that does not know it skips it, instead of refusing. */
#define TAG_OPTIONAL 0x80000000U

typedef enum {
  SECTION_DESCRIPTOR = 1,
  SECTION_INTERFACE = 2,
  SECTION_PLAN = 3,
  SECTION_CODE = 4,
  SECTION_WEIGHT = 5
} section_kind;

/* Optional kinds, which are too large for an enum. */
#define SECTION_NOTES (TAG_OPTIONAL | 6U)

/* Its fields follow, as 64-bit words. A list is a count and that many words. A string is a length and its
 * bytes, padded with at least one NUL to whole words. Readers ignore fields past those that they know. */
typedef struct record_header {
  uint32_t tag;
  uint32_t words;
} record_header;

/* A record refers to earlier ones by their position among those of their tag. */
typedef enum {
  /* In the interface */
  RECORD_DIM = 1,    /* name, min, max, divisor */
  RECORD_INPUT = 2,  /* name, dtype, list of axes: a size, or -1 - dim */
  RECORD_OUTPUT = 3, /* name, dtype */
  /* In a plan */
  RECORD_TARGET = 4,   /* name, kind of device */
  RECORD_VALUE = 5,    /* value_op, left, right */
  RECORD_UNIT = 6,     /* section, format, needs */
  RECORD_KERNEL = 7,   /* name, unit, offset, shared bytes, threads, buffers, grid, guard or -1, scalars, and
                          optionally whether it is persistent, may start early, and takes the stop flag, its
                          cluster, and a bit for each buffer that it only reads */
  RECORD_WEIGHT = 8,   /* section */
  RECORD_ARENA = 9,    /* size, the most bytes that it can take or -1 */
  RECORD_MESSAGE = 10, /* text */
  RECORD_BUFFER = 11,  /* buffer_space, index, offset, size */
  RECORD_OUTPUT_SHAPE = 12, /* list of values */
  /* The steps of a plan, in order */
  RECORD_ASSERT = 13,   /* condition, text */
  RECORD_DISPATCH = 14, /* list of kernels, list of buffers, nodes, flops, bytes */
  RECORD_COPY = 15,     /* source, destination */
  /* A plan with flow has variables, and these steps too */
  RECORD_VARIABLE = 16, /* name, min, max, divisor */
  RECORD_READ = 17,     /* buffer, list of variables, text, and optionally the fields of a plan_tally */
  RECORD_ASSIGN = 18,   /* variable, value */
  RECORD_RESERVE = 19,  /* buffer_space, index, bytes to keep */
  RECORD_JUMP = 20,     /* condition, step */
  /* Of the kernel before it */
  RECORD_TENSOR_MAP = 21, /* buffer, first scalar, element bytes, swizzle bytes, box */
  /* In a plan whose kernels draw random numbers */
  RECORD_RUN_KEY = 22, /* no fields */
  /* A step that reserves an output which starts as an input */
  RECORD_GROW = 23, /* output, input, axis, first row that differs, list of variables as in grow_variable */
  /* In a plan whose status buffer is laid out as support/bad_index.h says */
  RECORD_INDEX_REPORTS = 24, /* no fields */
  /* Of the kernel before it, which takes the address of its scalars in their place */
  RECORD_SCALAR_TABLE = 25, /* no fields */
  /* Of the kernel before it, which is a product as support/trial.h describes */
  RECORD_TRIAL = 26, /* instruction, whether the left bytes are unsigned, whether the right ones are */
  RECORD_TAG_COUNT
} record_tag;

static inline bool is_step(uint32_t tag) {
  return (tag >= RECORD_ASSERT && tag <= RECORD_JUMP && tag != RECORD_VARIABLE) || tag == RECORD_GROW;
}

typedef enum { VARIABLE_PAST_ROOM, VARIABLE_ROOM, VARIABLE_IS_IN_PLACE, GROW_VARIABLE_COUNT } grow_variable;

typedef enum {
  VALUE_CONSTANT = 0, /* left */
  VALUE_DIM = 1,      /* the dimension numbered left; variables are numbered after the dimensions */
  VALUE_ADD = 2,
  VALUE_MUL = 3,
  VALUE_DIV = 4, /* rounds down; a divisor below 1 counts as 1 */
  VALUE_MOD = 5, /* in [0, divisor), likewise */
  VALUE_MIN = 6,
  VALUE_MAX = 7,
  VALUE_OP_COUNT
} value_op;

typedef enum {
  BUFFER_INPUT = 0,
  BUFFER_OUTPUT = 1,
  BUFFER_WEIGHT = 2,
  BUFFER_ARENA = 3,
  BUFFER_STATUS = 4,
  BUFFER_RUN_KEY = 5,
  BUFFER_SPACE_COUNT
} buffer_space;

/* A section's size with its padding of at least one zero, so that every byte of a file has a checksum. */
static inline uint64_t section_extent(uint64_t size) {
  return (size / SECTION_ALIGNMENT + 1) * SECTION_ALIGNMENT;
}

uint64_t module_checksum(const void *data, size_t size);
/* The same, faster, where the processor has AVX2. */
uint64_t module_checksum_avx2(const void *data, size_t size);
/* The checksum that the bytes will have as a section, once padded. */
uint64_t section_checksum(const void *data, size_t size);

#endif
