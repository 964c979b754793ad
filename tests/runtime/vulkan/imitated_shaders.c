#include "imitated_shaders.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
enum { OP_EXT_INST = 12, OP_TYPE_BOOL = 20, OP_TYPE_INT = 21, OP_TYPE_FLOAT = 22, OP_TYPE_VECTOR = 23,
       OP_TYPE_ARRAY = 28, OP_TYPE_POINTER = 32, OP_TYPE_FUNCTION = 33, OP_CONSTANT = 43, OP_FUNCTION = 54,
       OP_PARAMETER = 55, OP_FUNCTION_END = 56, OP_CALL = 57, OP_VARIABLE = 59, OP_LOAD = 61, OP_STORE = 62,
       OP_ACCESS_CHAIN = 65, OP_DECORATE = 71, OP_CONSTRUCT = 80, OP_EXTRACT = 81, OP_SCONVERT = 114,
       OP_FCONVERT = 115, OP_BITCAST = 124, OP_IADD = 128, OP_FADD = 129, OP_IMUL = 132, OP_FMUL = 133,
       OP_UDIV = 134, OP_FDIV = 136, OP_UMOD = 137, OP_LESS = 176, OP_PHI = 245, OP_LOOP_MERGE = 246,
       OP_LABEL = 248, OP_BRANCH = 249, OP_BRANCH_IF = 250, OP_RETURN_VALUE = 254, OP_TYPE_MATRIX = 4456,
       OP_MATRIX_LOAD = 4457, OP_MATRIX_STORE = 4458, OP_MATRIX_MULTIPLY = 4459, OP_ENTRY_POINT = 15,
       OP_XOR = 198, OP_BARRIER = 224, OP_SHUFFLE_XOR = 346 };
/* clang-format on */
enum { ID_BOUND = 3, HEADER_WORDS = 5, MOST_GROWTH = 256, GLSL_SQRT = 31, JUST_UNDER_ONE = 0x3f7ffffe };
enum { BUILT_IN = 11, LOCAL_ID = 27, WORKGROUP = 4, USE_SUMS = 2, DONT_UNROLL = 2, NOT_PRIVATE = 0x20 };
enum { MOST_SUMS = 8, SMALL_NUMBERS = 265, MOST_THREADS = 256, WIDEST_SHUFFLE = 16 };
enum { WORKGROUP_SCOPE = 2, SHARED_MEMORY_ORDER = 0x108 };

typedef struct rewriter {
  uint32_t *words, *next;

  /* For imitate_matrices. An id plus `bound` is that of a pointer type's scalar form, or a product's
   * function. */
  uint32_t bound, threads;
  const uint32_t **definitions, *sums_type;
  uint32_t word_type, bool_type, function_type, local_id;
  uint32_t exchange_pointer; /* to a word of the shared array whose id is `bound` */
  uint32_t zero;             /* the ids after it are the next numbers */
} rewriter;

static uint32_t opcode_of(const uint32_t *at) { return *at & 0xffff; }
static uint32_t length_of(const uint32_t *at) { return *at >> 16; }
static uint32_t new_id(rewriter *r) { return r->words[ID_BOUND]++; }

static rewriter start(const uint32_t *words, size_t count) {
  uint32_t *copy = malloc(MOST_GROWTH * count * sizeof *copy);
  memcpy(copy, words, HEADER_WORDS * sizeof *words);
  return (rewriter){.words = copy, .next = copy + HEADER_WORDS};
}

static uint32_t *emit(rewriter *r, uint32_t opcode, const uint32_t *operands, size_t count) {
  uint32_t *own = r->next;
  *own = (uint32_t)(count + 1) << 16 | opcode;
  memcpy(own + 1, operands, count * sizeof *operands);
  r->next += count + 1;
  return own;
}
#define EMIT(r, opcode, ...) emit(r, opcode, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}) / 4)
#define VALUE(r, opcode, type, ...) EMIT(r, opcode, type, new_id(r), __VA_ARGS__)[2]

static uint32_t *keep(rewriter *r, const uint32_t *at) {
  return emit(r, opcode_of(at), at + 1, length_of(at) - 1);
}

uint32_t *roughen(const uint32_t *words, size_t *count) {
  rewriter r = start(words, *count);
  uint32_t f32 = 0, factor = 0;
  for (const uint32_t *at = words + HEADER_WORDS; at < words + *count; at += length_of(at)) {
    const uint32_t opcode = opcode_of(at);
    uint32_t *own = keep(&r, at);
    if (opcode == OP_TYPE_FLOAT && at[2] == 32) {
      f32 = at[1];
      factor = VALUE(&r, OP_CONSTANT, f32, JUST_UNDER_ONE);
    } else if ((opcode == OP_FDIV || (opcode == OP_EXT_INST && at[4] == GLSL_SQRT)) && at[1] == f32) {
      own[2] = new_id(&r);
      EMIT(&r, OP_FMUL, f32, at[2], own[2], factor);
    }
  }
  *count = (size_t)(r.next - r.words);
  return r.words;
}

#define WORD_OP(r, opcode, x, y) VALUE(r, opcode, (r)->word_type, x, y)

static uint32_t number_of(const rewriter *r, uint32_t constant) { return r->definitions[constant][3]; }
static uint32_t sum_count(const rewriter *r) {
  return number_of(r, r->sums_type[4]) * number_of(r, r->sums_type[5]) / r->threads;
}

static uint32_t own_thread(rewriter *r) {
  const uint32_t triple = VALUE(r, OP_LOAD, r->definitions[r->definitions[r->local_id][1]][3], r->local_id);
  return WORD_OP(r, OP_EXTRACT, triple, 0);
}

/* Lavapipe says that its subgroups have 32 threads, but runs them in halves. */
static void shuffle_across_halves(rewriter *r, const uint32_t *at) {
  const uint32_t scope = r->zero + WORKGROUP_SCOPE, order = r->zero + SHARED_MEMORY_ORDER;
  const uint32_t thread = own_thread(r), other = WORD_OP(r, OP_XOR, thread, at[5]);
  const uint32_t mine = VALUE(r, OP_ACCESS_CHAIN, r->exchange_pointer, r->bound, thread);
  const uint32_t theirs = VALUE(r, OP_ACCESS_CHAIN, r->exchange_pointer, r->bound, other);
  const uint32_t given = VALUE(r, OP_BITCAST, r->word_type, at[4]);
  EMIT(r, OP_STORE, mine, given);
  EMIT(r, OP_BARRIER, scope, scope, order);
  const uint32_t taken = VALUE(r, OP_LOAD, r->word_type, theirs);
  EMIT(r, OP_BARRIER, scope, scope, order);
  EMIT(r, OP_BITCAST, at[1], at[2], taken);
}

typedef struct sum_place {
  uint32_t row, column;
} sum_place;

/* Threads take the sums in turn, which is no layout that the compiler has in mind. */
static sum_place place_of_sum(rewriter *r, uint32_t i) {
  const uint32_t thread = own_thread(r);
  const uint32_t lane = WORD_OP(r, OP_UMOD, thread, r->zero + r->threads);
  const uint32_t before = WORD_OP(r, OP_IMUL, r->zero + i, r->zero + r->threads),
                 number = WORD_OP(r, OP_IADD, before, lane);
  const uint32_t row = WORD_OP(r, OP_UDIV, number, r->sums_type[5]);
  return (sum_place){row, WORD_OP(r, OP_UMOD, number, r->sums_type[5])};
}

/* The vector that a pointer type points to, or NULL. */
static const uint32_t *vector_behind(const rewriter *r, uint32_t pointer_type) {
  const uint32_t *pointee = r->definitions[r->definitions[pointer_type][3]];
  return pointee && opcode_of(pointee) == OP_TYPE_VECTOR ? pointee : NULL;
}

static uint32_t scalar_behind(const rewriter *r, uint32_t pointer_type) {
  return vector_behind(r, pointer_type) ? vector_behind(r, pointer_type)[2] : r->definitions[pointer_type][3];
}

/* `how` is a load's or a store's layout and stride. `first` stands for the last index of `chain`. */
static uint32_t element_pointer(rewriter *r, const uint32_t *chain, uint32_t first, const uint32_t *how,
                                sum_place at) {
  const bool is_by_rows = number_of(r, how[0]) == 0;
  const uint32_t *vector = vector_behind(r, chain[1]), lanes = r->zero + (vector ? vector[3] : 1);
  const uint32_t along = is_by_rows ? at.column : at.row,
                 skipped = WORD_OP(r, OP_IMUL, is_by_rows ? at.row : at.column, how[1]);
  const uint32_t line = WORD_OP(r, OP_IADD, first, skipped), within = WORD_OP(r, OP_UDIV, along, lanes);
  const uint32_t index = WORD_OP(r, OP_IADD, line, within), lane = WORD_OP(r, OP_UMOD, along, lanes);
  return vector ? VALUE(r, OP_ACCESS_CHAIN, r->bound + chain[1], chain[3], index, lane)
                : VALUE(r, OP_ACCESS_CHAIN, chain[1], chain[3], index);
}

static void store_sums(rewriter *r, const uint32_t *at) {
  const uint32_t *chain = r->definitions[at[1]];
  for (uint32_t i = 0; i < sum_count(r); i++) {
    const uint32_t pointer = element_pointer(r, chain, chain[4], at + 3, place_of_sum(r, i));
    const uint32_t sum = VALUE(r, OP_EXTRACT, r->sums_type[2], at[2], i);
    const uint32_t stored = VALUE(r, OP_BITCAST, scalar_behind(r, chain[1]), sum);
    EMIT(r, OP_STORE, pointer, stored, NOT_PRIVATE);
  }
}

static uint32_t factor_at(rewriter *r, const uint32_t *load, uint32_t first, sum_place at, bool is_integer) {
  const uint32_t *chain = r->definitions[load[3]], pointer = element_pointer(r, chain, first, load + 4, at);
  const uint32_t bits = VALUE(r, OP_LOAD, scalar_behind(r, chain[1]), pointer, NOT_PRIVATE);
  const uint32_t narrow = VALUE(r, OP_BITCAST, r->definitions[load[1]][2], bits);
  return VALUE(r, is_integer ? OP_SCONVERT : OP_FCONVERT, r->sums_type[2], narrow);
}

static void add_products(rewriter *r, const uint32_t *product, const uint32_t *starts, uint32_t k,
                         uint32_t sums, uint32_t result) {
  const bool is_integer = length_of(product) > 6;
  const uint32_t type = r->sums_type[2];
  const uint32_t b = factor_at(r, r->definitions[product[4]], starts[1],
                               (sum_place){k, place_of_sum(r, 0).column}, is_integer);
  uint32_t whole[2 + MOST_SUMS] = {r->sums_type[1], result};
  for (uint32_t i = 0; i < sum_count(r); i++) {
    const uint32_t a = factor_at(r, r->definitions[product[3]], starts[0],
                                 (sum_place){place_of_sum(r, i).row, k}, is_integer);
    const uint32_t term = VALUE(r, is_integer ? OP_IMUL : OP_FMUL, type, a, b),
                   sum = VALUE(r, OP_EXTRACT, type, sums, i);
    whole[2 + i] = VALUE(r, is_integer ? OP_IADD : OP_FADD, type, sum, term);
  }
  emit(r, OP_CONSTRUCT, whole, 2 + sum_count(r));
}

/* A function of the sums and of where the operands start, with a loop over the depth. */
static void define_product(rewriter *r, const uint32_t *product) {
  enum { ENTRY, HEADER, BODY, AFTER, NEXT_K, NEXT_SUMS, ID_COUNT };
  const uint32_t type = r->sums_type[1], depth = r->definitions[r->definitions[product[3]][1]][5];
  uint32_t ids[ID_COUNT], starts[2];
  for (int i = 0; i < ID_COUNT; i++) ids[i] = new_id(r);
  EMIT(r, OP_FUNCTION, type, r->bound + product[2], 0, r->function_type);
  const uint32_t given = EMIT(r, OP_PARAMETER, type, new_id(r))[2];
  for (int i = 0; i < 2; i++) starts[i] = EMIT(r, OP_PARAMETER, r->word_type, new_id(r))[2];
  EMIT(r, OP_LABEL, ids[ENTRY]);
  EMIT(r, OP_BRANCH, ids[HEADER]);
  EMIT(r, OP_LABEL, ids[HEADER]);
  const uint32_t k = VALUE(r, OP_PHI, r->word_type, r->zero, ids[ENTRY], ids[NEXT_K], ids[BODY]);
  const uint32_t sums = VALUE(r, OP_PHI, type, given, ids[ENTRY], ids[NEXT_SUMS], ids[BODY]);
  const uint32_t goes_on = VALUE(r, OP_LESS, r->bool_type, k, depth);
  EMIT(r, OP_LOOP_MERGE, ids[AFTER], ids[BODY], DONT_UNROLL);
  EMIT(r, OP_BRANCH_IF, goes_on, ids[BODY], ids[AFTER]);
  EMIT(r, OP_LABEL, ids[BODY]);
  add_products(r, product, starts, k, sums, ids[NEXT_SUMS]);
  EMIT(r, OP_IADD, r->word_type, ids[NEXT_K], k, r->zero + 1);
  EMIT(r, OP_BRANCH, ids[HEADER]);
  EMIT(r, OP_LABEL, ids[AFTER]);
  EMIT(r, OP_RETURN_VALUE, sums);
  *r->next++ = 1 << 16 | OP_FUNCTION_END;
}

static void note_definition(rewriter *r, const uint32_t *at) {
  switch (opcode_of(at)) {
  case OP_TYPE_MATRIX:
  case OP_TYPE_VECTOR:
  case OP_TYPE_POINTER: r->definitions[at[1]] = at; break;
  case OP_CONSTANT:
  case OP_VARIABLE:
  case OP_ACCESS_CHAIN:
  case OP_MATRIX_LOAD: r->definitions[at[2]] = at; break;
  case OP_TYPE_BOOL: r->bool_type = at[1]; break;
  case OP_TYPE_INT: r->word_type = at[2] == 32 && !at[3] ? at[1] : r->word_type; break;
  case OP_DECORATE: r->local_id = at[2] == BUILT_IN && at[3] == LOCAL_ID ? at[1] : r->local_id; break;
  default: break;
  }
}

static void add_globals(rewriter *r) {
  r->zero = r->words[ID_BOUND];
  for (uint32_t i = 0; i < SMALL_NUMBERS; i++) EMIT(r, OP_CONSTANT, r->word_type, new_id(r), i);
  const uint32_t array = EMIT(r, OP_TYPE_ARRAY, new_id(r), r->word_type, r->zero + MOST_THREADS)[1];
  const uint32_t pointer = EMIT(r, OP_TYPE_POINTER, new_id(r), WORKGROUP, array)[1];
  EMIT(r, OP_VARIABLE, pointer, r->bound, WORKGROUP);
  r->exchange_pointer = EMIT(r, OP_TYPE_POINTER, new_id(r), WORKGROUP, r->word_type)[1];
  if (!r->sums_type) return;
  if (!r->bool_type) r->bool_type = EMIT(r, OP_TYPE_BOOL, new_id(r))[1];
  r->function_type =
      EMIT(r, OP_TYPE_FUNCTION, new_id(r), r->sums_type[1], r->sums_type[1], r->word_type, r->word_type)[1];
}

static void rewrite(rewriter *r, const uint32_t *at) {
  const uint32_t opcode = opcode_of(at);
  if (opcode == OP_FUNCTION) add_globals(r);
  if (opcode == OP_TYPE_MATRIX && number_of(r, at[6]) == USE_SUMS) {
    r->sums_type = at;
    const uint32_t length = VALUE(r, OP_CONSTANT, r->word_type, sum_count(r));
    EMIT(r, OP_TYPE_ARRAY, at[1], at[2], length);
  } else if (opcode == OP_CONSTRUCT && r->sums_type && at[1] == r->sums_type[1]) {
    emit(r, OP_CONSTRUCT, (uint32_t[]){at[1], at[2], at[3], at[3], at[3], at[3], at[3], at[3], at[3], at[3]},
         2 + sum_count(r));
  } else if (opcode == OP_MATRIX_MULTIPLY) {
    const uint32_t *left = r->definitions[r->definitions[at[3]][3]],
                   *right = r->definitions[r->definitions[at[4]][3]];
    EMIT(r, OP_CALL, at[1], at[2], r->bound + at[2], at[5], left[4], right[4]);
  } else if (opcode == OP_MATRIX_STORE) {
    store_sums(r, at);
  } else if (opcode == OP_SHUFFLE_XOR && number_of(r, at[5]) >= WIDEST_SHUFFLE) {
    shuffle_across_halves(r, at);
  } else if (opcode == OP_ENTRY_POINT) {
    *keep(r, at) += 1 << 16;
    *r->next++ = r->bound;
  } else if (opcode != OP_TYPE_MATRIX && opcode != OP_MATRIX_LOAD) {
    keep(r, at);
  }
  if (opcode == OP_TYPE_POINTER && at[2] == WORKGROUP && vector_behind(r, at[1]))
    EMIT(r, OP_TYPE_POINTER, r->bound + at[1], WORKGROUP, scalar_behind(r, at[1]));
}

uint32_t *imitate_matrices(const uint32_t *words, size_t *count, uint32_t threads) {
  rewriter r = start(words, *count);
  r.threads = threads;
  r.bound = words[ID_BOUND];
  r.words[ID_BOUND] *= 2;
  r.definitions = calloc(r.bound, sizeof *r.definitions);
  for (const uint32_t *at = words + HEADER_WORDS; at < words + *count; at += length_of(at)) {
    note_definition(&r, at);
    rewrite(&r, at);
  }
  for (const uint32_t *at = words + HEADER_WORDS; at < words + *count; at += length_of(at))
    if (opcode_of(at) == OP_MATRIX_MULTIPLY) define_product(&r, at);
  free(r.definitions);
  *count = (size_t)(r.next - r.words);
  return r.words;
}
