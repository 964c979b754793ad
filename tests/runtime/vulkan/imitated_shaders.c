#include "imitated_shaders.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
enum { OP_EXT_INST = 12, OP_ENTRY_POINT = 15, OP_TYPE_BOOL = 20, OP_TYPE_INT = 21, OP_TYPE_FLOAT = 22,
       OP_TYPE_VECTOR = 23, OP_TYPE_ARRAY = 28, OP_TYPE_POINTER = 32, OP_TYPE_FUNCTION = 33, OP_CONSTANT = 43,
       OP_FUNCTION = 54, OP_PARAMETER = 55, OP_FUNCTION_END = 56, OP_CALL = 57, OP_VARIABLE = 59, OP_LOAD = 61,
       OP_STORE = 62, OP_ACCESS_CHAIN = 65, OP_DECORATE = 71, OP_CONSTRUCT = 80, OP_EXTRACT = 81,
       OP_INSERT = 82, OP_UCONVERT = 113, OP_SCONVERT = 114, OP_FCONVERT = 115, OP_BITCAST = 124,
       OP_IADD = 128, OP_FADD = 129, OP_IMUL = 132, OP_FMUL = 133, OP_UDIV = 134, OP_FDIV = 136,
       OP_UMOD = 137, OP_LESS = 176, OP_SHIFT_RIGHT = 194, OP_XOR = 198, OP_BARRIER = 224,
       OP_PHI = 245, OP_LOOP_MERGE = 246, OP_LABEL = 248, OP_BRANCH = 249, OP_BRANCH_IF = 250,
       OP_RETURN_VALUE = 254, OP_SHUFFLE = 345, OP_SHUFFLE_XOR = 346, OP_TYPE_MATRIX = 4456,
       OP_MATRIX_LOAD = 4457, OP_MATRIX_STORE = 4458, OP_MATRIX_MULTIPLY = 4459 };
/* clang-format on */
enum { ID_BOUND = 3, HEADER_WORDS = 5, MOST_GROWTH = 256, GLSL_SQRT = 31, JUST_UNDER_ONE = 0x3f7ffffe };
enum { BUILT_IN = 11, LOCAL_ID = 27, WORKGROUP = 4, DONT_UNROLL = 2, NOT_PRIVATE = 0x20 };
enum { WORKGROUP_SCOPE = 2, SHARED_MEMORY_ORDER = 0x108, WORD_BITS = 32 };
enum { MOST_COMPONENTS = 16, MOST_THREADS = 256, WARP = 32, WIDEST_SHUFFLE = 16 };
enum { LINE_WORDS = 8, OPERAND_LINES = 16 + 8 }; /* of a warp's A and B, in f16 and in bytes alike */

typedef struct rewriter {
  uint32_t *words, *next;

  /* For imitate_matrices. Types and constants are added to `globals` while functions are written here. */
  struct rewriter *globals;
  const uint32_t **definitions;
  uint32_t bound; /* the id of `exchange`. A product's id plus this is that of its function */
  uint32_t threads, misordered, local_id;
  bool has_quads;
} rewriter;

static uint32_t opcode_of(const uint32_t *at) { return *at & 0xffff; }
static uint32_t length_of(const uint32_t *at) { return *at >> 16; }
static uint32_t new_id(rewriter *r) { return (r->globals ? r->globals : r)->words[ID_BOUND]++; }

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

/* Types, numbers and threads */

/* The type or the constant with these operands, of which the one at `own` is left for its id. */
static uint32_t declared(rewriter *r, uint32_t opcode, size_t own, uint32_t *operands, size_t count) {
  rewriter *globals = r->globals;
  for (const uint32_t *at = globals->words + HEADER_WORDS; at < globals->next; at += length_of(at)) {
    if (opcode_of(at) != opcode || length_of(at) != count + 1) continue;
    operands[own] = at[1 + own];
    if (!memcmp(at + 1, operands, count * sizeof *operands)) return operands[own];
  }
  operands[own] = new_id(r);
  return emit(globals, opcode, operands, count)[1 + own];
}
#define TYPE(r, opcode, ...)                                                                                 \
  declared(r, opcode, 0, (uint32_t[]){0, __VA_ARGS__}, sizeof((uint32_t[]){0, __VA_ARGS__}) / 4)

static uint32_t word_type(rewriter *r) { return TYPE(r, OP_TYPE_INT, WORD_BITS, 0); }
static uint32_t number(rewriter *r, uint32_t value) {
  return declared(r, OP_CONSTANT, 1, (uint32_t[]){word_type(r), 0, value}, 3);
}
static uint32_t number_of(const rewriter *r, uint32_t constant) { return r->definitions[constant][3]; }

static uint32_t word_op(rewriter *r, uint32_t opcode, uint32_t x, uint32_t y) {
  return VALUE(r, opcode, word_type(r), x, y);
}
static uint32_t with_number(rewriter *r, uint32_t opcode, uint32_t x, uint32_t value) {
  return word_op(r, opcode, x, number(r, value));
}

static uint32_t own_thread(rewriter *r) {
  const uint32_t triple = VALUE(r, OP_LOAD, TYPE(r, OP_TYPE_VECTOR, word_type(r), 3), r->local_id);
  return word_op(r, OP_EXTRACT, triple, 0);
}

static void wait_for_all(rewriter *r) {
  EMIT(r, OP_BARRIER, number(r, WORKGROUP_SCOPE), number(r, WORKGROUP_SCOPE), number(r, SHARED_MEMORY_ORDER));
}

/* Lavapipe says that its subgroups have 32 threads, but runs them in halves. So whatever passes between those
 * goes through this shared array. */
static void declare_exchange(rewriter *r) {
  const uint32_t length = number(r, MOST_THREADS / WARP * OPERAND_LINES * LINE_WORDS);
  const uint32_t array = TYPE(r, OP_TYPE_ARRAY, word_type(r), length);
  EMIT(r->globals, OP_VARIABLE, TYPE(r, OP_TYPE_POINTER, WORKGROUP, array), r->bound, WORKGROUP);
}

static uint32_t in_exchange(rewriter *r, uint32_t index) {
  return VALUE(r, OP_ACCESS_CHAIN, TYPE(r, OP_TYPE_POINTER, WORKGROUP, word_type(r)), r->bound, index);
}

static void shuffle_across_halves(rewriter *r, const uint32_t *at) {
  const uint32_t thread = own_thread(r), other = word_op(r, OP_XOR, thread, at[5]);
  const uint32_t mine = in_exchange(r, thread), theirs = in_exchange(r, other);
  const uint32_t given = VALUE(r, OP_BITCAST, word_type(r), at[4]);
  EMIT(r, OP_STORE, mine, given);
  wait_for_all(r);
  const uint32_t taken = VALUE(r, OP_LOAD, word_type(r), theirs);
  wait_for_all(r);
  EMIT(r, OP_BITCAST, at[1], at[2], taken);
}

/* Only some of a workgroup's subgroups may come here, so there can be no barrier. The other thread must be in
 * the same half. */
static void shuffle_within_half(rewriter *r, const uint32_t *at) {
  const uint32_t other = with_number(r, OP_UMOD, at[5], WIDEST_SHUFFLE);
  keep(r, at)[5] = other;
}

/* Layouts. A matrix becomes an array of the components that a thread holds. */

typedef struct matrix {
  uint32_t type, component, bits, rows, columns, use, count;
} matrix;

static bool is_matrix_type(const rewriter *r, uint32_t type) {
  return r->definitions[type] && opcode_of(r->definitions[type]) == OP_TYPE_MATRIX;
}

static matrix matrix_of(const rewriter *r, uint32_t type) {
  const uint32_t *at = r->definitions[type];
  const uint32_t rows = number_of(r, at[4]), columns = number_of(r, at[5]);
  return (matrix){
      type, at[2], r->definitions[at[2]][2], rows, columns, number_of(r, at[6]), rows * columns / r->threads};
}

static matrix matrix_in(const rewriter *r, uint32_t value) { return matrix_of(r, r->definitions[value][1]); }

typedef struct place {
  uint32_t row, column;
} place;

static uint32_t run_length(matrix m) { return m.bits == 8 ? 4 : 2; }

/* As numbers, from the thread's first component. NVIDIA's go row by row, in runs that the four threads of a
 * quad take in turn. Elsewhere threads take single sums in turn, which the compiler does not have in mind. */
static place offset_of(const rewriter *r, matrix m, uint32_t i) {
  if (!r->has_quads) return (place){i * r->threads / m.columns, 0};
  const uint32_t run = run_length(m), each = m.use == USE_B ? m.count : m.count / 2;
  const uint32_t along = i % run + i % each / run * 4 * run;
  return m.use == USE_B ? (place){along, 0} : (place){i / each * 8, along};
}

static place place_of(rewriter *r, matrix m, uint32_t i) {
  const uint32_t lane = with_number(r, OP_UMOD, own_thread(r), r->threads);
  const uint32_t sharers = r->has_quads ? 4 : m.columns, line = with_number(r, OP_UDIV, lane, sharers);
  const uint32_t along =
      with_number(r, OP_IMUL, with_number(r, OP_UMOD, lane, sharers), r->has_quads ? run_length(m) : 1);
  const place offset = offset_of(r, m, i);
  return (place){with_number(r, OP_IADD, m.use == USE_B ? along : line, offset.row),
                 with_number(r, OP_IADD, m.use == USE_B ? line : along, offset.column)};
}

/* Another order swaps the middle quarters, which gives A that of mma.sync's registers. */
static uint32_t numbered_component(const rewriter *r, uint32_t composite, uint32_t i) {
  if (!r->definitions[composite] || !is_matrix_type(r, r->definitions[composite][1])) return i;
  const matrix m = matrix_in(r, composite);
  if (!(r->misordered >> m.use & 1)) return i;
  const uint32_t quarter = m.count / 4;
  return i / quarter == 1 ? i + quarter : i / quarter == 2 ? i - quarter : i;
}

/* Matrices in shared memory */

/* An array's elements are cells, or vectors of them. A cell is one component, or a word that several fill. */
typedef struct storage {
  uint32_t array, first; /* ids */
  uint32_t cell, cell_bits, cells, stride;
  bool is_by_rows;
} storage;

/* `how` is a load's or a store's layout and stride. */
static storage storage_at(const rewriter *r, uint32_t pointer, const uint32_t *how) {
  const uint32_t *chain = r->definitions[pointer], *element = r->definitions[r->definitions[chain[1]][3]];
  const bool is_vector = opcode_of(element) == OP_TYPE_VECTOR;
  const uint32_t *cell = is_vector ? r->definitions[element[2]] : element;
  return (storage){chain[3],
                   chain[4],
                   cell[1],
                   cell[2],
                   is_vector ? element[3] : 1,
                   number_of(r, how[1]),
                   number_of(r, how[0]) == 0};
}

static uint32_t cell_pointer(rewriter *r, matrix m, storage s, place at) {
  const uint32_t cell = with_number(r, OP_UDIV, s.is_by_rows ? at.column : at.row, s.cell_bits / m.bits);
  const uint32_t skipped = with_number(r, OP_IMUL, s.is_by_rows ? at.row : at.column, s.stride);
  const uint32_t line = word_op(r, OP_IADD, s.first, skipped);
  const uint32_t index = word_op(r, OP_IADD, line, with_number(r, OP_UDIV, cell, s.cells));
  const uint32_t type = TYPE(r, OP_TYPE_POINTER, WORKGROUP, s.cell);
  const uint32_t lane = with_number(r, OP_UMOD, cell, s.cells);
  return s.cells > 1 ? VALUE(r, OP_ACCESS_CHAIN, type, s.array, index, lane)
                     : VALUE(r, OP_ACCESS_CHAIN, type, s.array, index);
}

static uint32_t load_component(rewriter *r, matrix m, storage s, place at) {
  const uint32_t pointer = cell_pointer(r, m, s, at);
  uint32_t bits = VALUE(r, OP_LOAD, s.cell, pointer, NOT_PRIVATE);
  if (s.cell_bits > m.bits) {
    const uint32_t before = with_number(r, OP_IMUL, s.is_by_rows ? at.column : at.row, m.bits);
    bits = word_op(r, OP_SHIFT_RIGHT, bits, with_number(r, OP_UMOD, before, s.cell_bits));
    bits = VALUE(r, OP_UCONVERT, TYPE(r, OP_TYPE_INT, m.bits, 0), bits);
  }
  return VALUE(r, OP_BITCAST, m.component, bits);
}

static void load_components(rewriter *r, const uint32_t *at) {
  const matrix m = matrix_of(r, at[1]);
  uint32_t whole[2 + MOST_COMPONENTS] = {at[1], at[2]};
  for (uint32_t i = 0; i < m.count; i++)
    whole[2 + i] = load_component(r, m, storage_at(r, at[3], at + 4), place_of(r, m, i));
  emit(r, OP_CONSTRUCT, whole, 2 + m.count);
}

static void store_components(rewriter *r, uint32_t value, storage s) {
  const matrix m = matrix_in(r, value);
  const uint32_t each = s.cell_bits / m.bits;
  for (uint32_t first = 0; first < m.count; first += each) {
    uint32_t run[2 + MOST_COMPONENTS] = {each > 1 ? TYPE(r, OP_TYPE_VECTOR, m.component, each) : 0,
                                         new_id(r)};
    for (uint32_t i = 0; i < each; i++) run[2 + i] = VALUE(r, OP_EXTRACT, m.component, value, first + i);
    if (each > 1) emit(r, OP_CONSTRUCT, run, 2 + each);
    const uint32_t stored = VALUE(r, OP_BITCAST, s.cell, run[each > 1 ? 1 : 2]);
    const uint32_t pointer = cell_pointer(r, m, s, place_of(r, m, first));
    EMIT(r, OP_STORE, pointer, stored, NOT_PRIVATE);
  }
}

/* Products */

/* Where a product reads that operand: from the exchange, or where its load would have. */
static storage operand_storage(rewriter *r, const uint32_t *product, int use, uint32_t first) {
  const uint32_t *load = r->definitions[product[3 + use]];
  storage s = r->has_quads ? (storage){r->bound, 0, word_type(r), WORD_BITS, 1, LINE_WORDS, use == USE_A}
                           : storage_at(r, load[3], load + 4);
  if (first) s.first = first;
  return s;
}

static void call_product(rewriter *r, const uint32_t *product) {
  uint32_t starts[2];
  for (int use = USE_A; use <= USE_B; use++) {
    starts[use] = operand_storage(r, product, use, 0).first;
    if (!r->has_quads) continue;
    const uint32_t warp = with_number(r, OP_UDIV, own_thread(r), WARP);
    starts[use] = with_number(r, OP_IADD, with_number(r, OP_IMUL, warp, OPERAND_LINES * LINE_WORDS),
                              use == USE_B ? matrix_in(r, product[3]).rows * LINE_WORDS : 0);
    store_components(r, product[3 + use], operand_storage(r, product, use, starts[use]));
  }
  if (r->has_quads) wait_for_all(r);
  EMIT(r, OP_CALL, product[1], product[2], r->bound + product[2], product[5], starts[0], starts[1]);
  if (r->has_quads) wait_for_all(r);
}

static void add_products(rewriter *r, const uint32_t *product, const uint32_t *starts, uint32_t k,
                         uint32_t sums, uint32_t result) {
  const bool is_integer = length_of(product) > 6;
  const matrix c = matrix_of(r, product[1]);
  uint32_t whole[2 + MOST_COMPONENTS] = {c.type, result}, loaded[2][MOST_COMPONENTS] = {0};
  for (uint32_t i = 0; i < c.count; i++) {
    const place own = place_of(r, c, i), offset = offset_of(r, c, i);
    uint32_t *factors[] = {&loaded[USE_A][offset.row], &loaded[USE_B][offset.column]};
    for (int use = USE_A; use <= USE_B; use++) {
      if (*factors[use]) continue;
      const uint32_t narrow =
          load_component(r, matrix_in(r, product[3 + use]), operand_storage(r, product, use, starts[use]),
                         use == USE_A ? (place){own.row, k} : (place){k, own.column});
      *factors[use] = VALUE(r, is_integer ? OP_SCONVERT : OP_FCONVERT, c.component, narrow);
    }
    const uint32_t term = VALUE(r, is_integer ? OP_IMUL : OP_FMUL, c.component, *factors[0], *factors[1]);
    const uint32_t sum = VALUE(r, OP_EXTRACT, c.component, sums, i);
    whole[2 + i] = VALUE(r, is_integer ? OP_IADD : OP_FADD, c.component, sum, term);
  }
  emit(r, OP_CONSTRUCT, whole, 2 + c.count);
}

/* A function of the sums and of where the operands start, with a loop over the depth. */
static void define_product(rewriter *r, const uint32_t *product) {
  enum { ENTRY, HEADER, BODY, AFTER, NEXT_K, NEXT_SUMS, ID_COUNT };
  const uint32_t type = product[1], word = word_type(r), depth = number(r, matrix_in(r, product[3]).columns);
  uint32_t ids[ID_COUNT], starts[2];
  for (int i = 0; i < ID_COUNT; i++) ids[i] = new_id(r);
  EMIT(r, OP_FUNCTION, type, r->bound + product[2], 0, TYPE(r, OP_TYPE_FUNCTION, type, type, word, word));
  const uint32_t given = EMIT(r, OP_PARAMETER, type, new_id(r))[2];
  for (int i = 0; i < 2; i++) starts[i] = EMIT(r, OP_PARAMETER, word, new_id(r))[2];
  EMIT(r, OP_LABEL, ids[ENTRY]);
  EMIT(r, OP_BRANCH, ids[HEADER]);
  EMIT(r, OP_LABEL, ids[HEADER]);
  const uint32_t k = VALUE(r, OP_PHI, word, number(r, 0), ids[ENTRY], ids[NEXT_K], ids[BODY]);
  const uint32_t sums = VALUE(r, OP_PHI, type, given, ids[ENTRY], ids[NEXT_SUMS], ids[BODY]);
  const uint32_t goes_on = VALUE(r, OP_LESS, declared(r, OP_TYPE_BOOL, 0, (uint32_t[]){0}, 1), k, depth);
  EMIT(r, OP_LOOP_MERGE, ids[AFTER], ids[BODY], DONT_UNROLL);
  EMIT(r, OP_BRANCH_IF, goes_on, ids[BODY], ids[AFTER]);
  EMIT(r, OP_LABEL, ids[BODY]);
  add_products(r, product, starts, k, sums, ids[NEXT_SUMS]);
  EMIT(r, OP_IADD, word, ids[NEXT_K], k, number(r, 1));
  EMIT(r, OP_BRANCH, ids[HEADER]);
  EMIT(r, OP_LABEL, ids[AFTER]);
  EMIT(r, OP_RETURN_VALUE, sums);
  *r->next++ = 1 << 16 | OP_FUNCTION_END;
}

/* The module */

static void note_definition(rewriter *r, const uint32_t *at) {
  switch (opcode_of(at)) {
  case OP_TYPE_MATRIX:
    r->has_quads |= r->threads == WARP && number_of(r, at[5]) == 8;
    r->definitions[at[1]] = at;
    break;
  case OP_TYPE_INT:
  case OP_TYPE_FLOAT:
  case OP_TYPE_VECTOR:
  case OP_TYPE_POINTER: r->definitions[at[1]] = at; break;
  case OP_CONSTANT:
  case OP_ACCESS_CHAIN:
  case OP_CONSTRUCT:
  case OP_INSERT:
  case OP_PHI:
  case OP_MATRIX_MULTIPLY:
  case OP_MATRIX_LOAD: r->definitions[at[2]] = at; break;
  case OP_DECORATE: r->local_id = at[2] == BUILT_IN && at[3] == LOCAL_ID ? at[1] : r->local_id; break;
  default: break;
  }
}

static void fill_matrix(rewriter *r, const uint32_t *at) {
  uint32_t whole[2 + MOST_COMPONENTS] = {at[1], at[2]};
  for (int i = 0; i < MOST_COMPONENTS; i++) whole[2 + i] = at[3];
  emit(r, OP_CONSTRUCT, whole, 2 + matrix_of(r, at[1]).count);
}

static void rewrite(rewriter *r, const uint32_t *at) {
  const uint32_t opcode = opcode_of(at);
  if (opcode == OP_CONSTRUCT && is_matrix_type(r, at[1])) {
    fill_matrix(r, at);
  } else if (opcode == OP_EXTRACT || opcode == OP_INSERT) {
    const uint32_t last = length_of(at) - 1;
    keep(r, at)[last] = numbered_component(r, at[opcode == OP_INSERT ? 4 : 3], at[last]);
  } else if (opcode == OP_MATRIX_LOAD) {
    if (r->has_quads) load_components(r, at);
  } else if (opcode == OP_MATRIX_MULTIPLY) {
    call_product(r, at);
  } else if (opcode == OP_MATRIX_STORE) {
    store_components(r, at[2], storage_at(r, at[1], at + 3));
  } else if (opcode == OP_SHUFFLE) {
    shuffle_within_half(r, at);
  } else if (opcode == OP_SHUFFLE_XOR && number_of(r, at[5]) >= WIDEST_SHUFFLE) {
    shuffle_across_halves(r, at);
  } else {
    keep(r, at);
  }
}

static void rewrite_global(rewriter *r, const uint32_t *at) {
  if (opcode_of(at) == OP_TYPE_MATRIX) {
    EMIT(r->globals, OP_TYPE_ARRAY, at[1], at[2], number(r, matrix_of(r, at[1]).count));
    return;
  }
  uint32_t *own = keep(r->globals, at);
  if (opcode_of(at) != OP_ENTRY_POINT) return;
  *own += 1 << 16;
  *r->globals->next++ = r->bound;
}

uint32_t *imitate_matrices(const uint32_t *words, size_t *count, uint32_t threads, uint32_t misordered) {
  const uint32_t *const first = words + HEADER_WORDS, *const end = words + *count, *at = first;
  rewriter globals = start(words, *count), r = start(words, *count);
  r.globals = &globals;
  r.threads = threads;
  r.misordered = misordered;
  r.bound = words[ID_BOUND];
  globals.words[ID_BOUND] *= 2;
  r.definitions = calloc(r.bound, sizeof *r.definitions);
  for (; at < end; at += length_of(at)) note_definition(&r, at);
  for (at = first; opcode_of(at) != OP_FUNCTION; at += length_of(at)) rewrite_global(&r, at);
  declare_exchange(&r);
  for (; at < end; at += length_of(at)) rewrite(&r, at);
  for (at = first; at < end; at += length_of(at))
    if (opcode_of(at) == OP_MATRIX_MULTIPLY) define_product(&r, at);
  for (at = r.words + HEADER_WORDS; at < r.next; at += length_of(at)) keep(&globals, at);
  free(r.definitions);
  free(r.words);
  *count = (size_t)(globals.next - globals.words);
  return globals.words;
}
