/* A dialect's text once it has been read. Values are numbered within their function, and a tuple is replaced
 * by its tensors everywhere. Attributes stay text until an importer asks for them. */
#ifndef FRONTEND_DIALECT_PROGRAM_H
#define FRONTEND_DIALECT_PROGRAM_H

#include "frontend/dialect/dialect.h"
#include "midend/text/scanner.h"

enum { UNKNOWN = -1 };

/* !quant.uniform<i8<-127:127>:f32:0, {0.5:1, 0.25}> */
typedef struct quantized_type {
  data_type expressed;
  int64_t min, max;
  int axis; /* or UNKNOWN, where there is one scale */
  VEC(double) scales;
  VEC(int64_t) zeros;
} quantized_type;

/* A scalar is a tensor of rank 0, a token is an empty tensor, and !tosa.shape<N> is N integers. */
typedef struct source_type {
  data_type dtype; /* int64 for index and i48; the storage of a quantized type */
  int bits;        /* as written */
  int rank;        /* it and the sizes may be UNKNOWN */
  int64_t dims[MAX_RANK];
  const quantized_type *quantized;
  const char *unsupported; /* what this type needs that cannot be had, or NULL */
  bool is_tuple;
  int tensor_count;
  VEC(const struct source_type *) items; /* of a tuple */
} source_type;

typedef VEC(const source_type *) type_list;
typedef VEC(int) slot_list;

/* Where the value of an attribute starts in the text, or NULL if it is absent. */
typedef const char *attribute;

typedef struct source_attr {
  token name;
  attribute value;
} source_attr;

typedef struct source_block {
  slot_list arguments;
  VEC(struct source_op *) ops; /* without the terminator */
  slot_list results;
  bool is_ended;
} source_block;

typedef struct source_op {
  const char *name;
  const op_row *row; /* NULL if the dialect has none */
  int line, column;
  slot_list operands, results;
  type_list written_operands, written_results; /* tuples are whole here */
  VEC(source_attr) attrs;
  VEC(source_block *) regions;
} source_op;

typedef struct source_function {
  const char *name;
  bool is_private;
  source_block *body;                 /* NULL if it is only declared */
  type_list types;                    /* by slot */
  VEC(source_op *) ops;               /* at any depth */
  VEC(const source_op *) definitions; /* by slot; NULL for an argument */
  name_list unsupported;              /* ops and types */
} source_function;

/* A tensor that outlasts a run. It is the input `name`, which may be absent if there is an initial value, and
 * the output "`name`.next". */
typedef struct program_state {
  const char *name;
  attribute initial;
} program_state;

typedef struct source_program {
  scanner text;
  VEC(source_function *) functions;
  hash_map functions_by_name;
  source_function globals;     /* holds the ops that stand outside any function */
  hash_map aliases, resources; /* from a name to its place in the text */
  hash_map decoded;            /* what has been read at a place, so that it is read once */
  hash_map computations;       /* from a value to what it was computed from, where a dialect notes that */
  size_t op_count;
  VEC(program_state) state; /* the last arguments and results of every function */
} source_program;

/* Numbers a new value. `definition` may be NULL. */
int add_slot(arena *pool, source_function *function, const source_type *type, const source_op *definition);

source_program *read_program(arena *pool, const dialect *language, const char *path, byte_span source);
/* Refuses, in one message, all that `entry` or the functions that it names need and cannot have. */
void check_coverage(source_program *program, const dialect *language, const source_function *entry);
_Noreturn void refuse_unsupported(const source_program *program, const name_list *names);

/* These read at a scanner, and follow aliases. */
const source_type *scan_type(source_program *program, scanner *in);
/* The text that an alias at `at` stands for, or `at` itself. */
const char *behind_aliases(const source_program *program, const char *at);
/* Steps over the value of an attribute in a dictionary. */
void skip_attribute(scanner *in);
/* As "float32[?, 3]", for messages. */
const char *source_type_text(arena *pool, const source_type *type);

#endif
