/* Decoding one instruction. A family takes the modifiers that it knows and reads the operands in order; a
 * modifier that nobody takes makes the instruction unknown. */
#ifndef PTX_DECODER_H
#define PTX_DECODER_H

#include "ptx/lexer.h"

enum { MAX_MODIFIERS = 16, MAX_OPERANDS = 144 };

/* Shared arrays lie this far apart, and from address 0, so that an overrun reaches no neighbour. */
enum { SHARED_GAP = 1024 };

/* `%r<5>` declares five registers; a plain name has a count of 0. */
typedef struct register_range {
  text prefix;
  int count, first_value;
} register_range;

typedef struct label {
  text name;
  int scope;    /* the braces that hold it */
  int position; /* of the label, or of the branch that uses it */
} label;

typedef struct decoder {
  lexer input;
  kernel *function;
  pool scratch;
  value *values;
  int *constants; /* indices of the values that are not registers */
  register_range *ranges;
  variable *variables; /* declared in the body */
  label *labels, *branches;
  operand *operands; /* of all instructions, in order */
  int value_count, constant_count, range_count, variable_count, label_count, branch_count, operand_count;

  int *outer_scopes, scope_count, scope;

  instruction *op;
  text opcode, modifiers[MAX_MODIFIERS];
  int modifier_count;
} decoder;

_Noreturn void decode_unknown(decoder *state);
/* Fails unless the module's .target and .version are at least these. */
void decode_require(decoder *state, int target, int version);

bool take_modifier(decoder *state, const char *name);
/* Takes one of the space-separated `names`, and returns its position there, or NO_INDEX. */
int take_choice(decoder *state, const char *names);
/* Takes the first type that remains. */
ptx_type take_type(decoder *state);

/* With NO_TYPE, a register of either width will do. */
void read_destination(decoder *state, ptx_type type);
void read_source(decoder *state, ptx_type type);
/* A literal, or a register that may be wider than `type`. */
void read_loose_source(decoder *state, ptx_type type);
/* `{a, b}`, or for a count of one also a bare operand. */
void read_vector(decoder *state, void (*read)(decoder *, ptx_type), ptx_type type, int count);
/* `[base + offset]`: the base becomes an operand. */
void read_address(decoder *state);
int64_t read_integer(decoder *state);
void add_literal(decoder *state, uint64_t bits, bool wide);
void add_operand(decoder *state, operand item);
/* Returns the value's index. */
int add_value(decoder *state, value item);

static inline operand *decoded_operand(decoder *state, int index) {
  return &state->operands[state->operand_count - state->op->operand_count + index];
}

/* Turns a > b into b < a. */
static inline void swap_sources(decoder *state) {
  operand first = *decoded_operand(state, 1);
  *decoded_operand(state, 1) = *decoded_operand(state, 2);
  *decoded_operand(state, 2) = first;
}

/* The families. Each returns false, having read nothing, if the instruction is not its own. */
bool decode_move(decoder *state);
bool decode_integer(decoder *state);
bool decode_floating(decoder *state);
bool decode_conversion(decoder *state);
bool decode_access(decoder *state);
bool decode_matrix(decoder *state);
bool decode_collective(decoder *state);
bool decode_transaction(decoder *state);
bool decode_overlap(decoder *state);
bool decode_warpgroup(decoder *state);

/* Splits the kernel into ranked basic blocks. */
void find_blocks(kernel *function, pool *scratch);
/* Gives every value its place in the register file, and fills in the steps and the constants. */
void assign_registers(kernel *function, value *values, int value_count, pool *scratch);

#endif
