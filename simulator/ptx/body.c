/* The statements of a kernel: declarations, labels, and instructions, which go to their families. */
#include "ptx/decoder.h"

#include <stdlib.h>

enum { MAX_REGISTERS = 1 << 22, MAX_LOCAL_BYTES = 512 * 1024, MAX_NESTING = 64 };

static void declare_registers(decoder *state) {
  lexer *input = &state->input;
  text word = lexer_next(input);
  ptx_type type = type_named((text){word.start + 1, word.length - 1});
  if (!type) lexer_fail(input, "unknown register type '%.*s'", word.length, word.start);
  do {
    register_range range = {.prefix = lexer_next(input), .first_value = state->value_count};
    if (lexer_accept(input, "<")) {
      int64_t count = lexer_integer(input);
      if (count < 0 || count > MAX_REGISTERS) lexer_fail(input, "too many registers");
      range.count = (int)count;
      lexer_expect(input, ">");
    }
    for (int index = 0; index < range.count || index == 0; index++)
      add_value(state, (value){.wide = type_size(type) == 8});
    *POOL_APPEND(&state->scratch, state->ranges, state->range_count) = range;
  } while (lexer_accept(input, ","));
  lexer_expect(input, ";");
}

static void declare_variable(decoder *state, state_space space) {
  variable declared = parse_variable(&state->input, &state->scratch, space);
  if (space == SPACE_LOCAL) {
    declared.address = align_up(state->function->local_bytes, declared.alignment);
    state->function->local_bytes = (uint32_t)declared.address + declared.size;
    if (state->function->local_bytes > MAX_LOCAL_BYTES)
      lexer_fail(&state->input, "local memory exceeds 512 KiB");
  }
  *POOL_APPEND(&state->scratch, state->variables, state->variable_count) = declared;
  lexer_expect(&state->input, ";");
}

static bool decode_control(decoder *state) {
  if (text_is(state->opcode, "bra")) {
    take_modifier(state, "uni");
    state->op->kind = KIND_BRANCH;
    *POOL_APPEND(&state->scratch, state->branches, state->branch_count) =
        (label){lexer_next(&state->input), state->scope, state->function->instruction_count - 1};
    return true;
  }
  if (!text_is(state->opcode, "ret") && !text_is(state->opcode, "exit")) return false;
  state->op->kind = KIND_EXIT;
  return true;
}

static void split_mnemonic(decoder *state) {
  text rest = state->op->mnemonic;
  for (state->modifier_count = -1; rest.length > 0; state->modifier_count++) {
    if (state->modifier_count == MAX_MODIFIERS) decode_unknown(state);
    text part = {rest.start, 0};
    while (part.length < rest.length && part.start[part.length] != '.') part.length++;
    *(state->modifier_count < 0 ? &state->opcode : &state->modifiers[state->modifier_count]) = part;
    rest = (text){rest.start + part.length + 1, rest.length - part.length - 1};
  }
}

static void decode_instruction(decoder *state, text first, int line) {
  static bool (*const families[])(decoder *) = {decode_move,       decode_floating,   decode_transaction,
                                                decode_overlap,    decode_warpgroup,  decode_access,
                                                decode_integer,    decode_conversion, decode_matrix,
                                                decode_collective, decode_control};
  kernel *function = state->function;
  instruction *op = state->op =
      POOL_APPEND(&state->scratch, function->instructions, function->instruction_count);
  *op = (instruction){.line = line, .mnemonic = first, .guarded = text_is(first, "@")};
  operand guard = {0};
  if (op->guarded) {
    op->guard_negated = lexer_accept(&state->input, "!");
    read_source(state, PRED);
    guard = state->operands[--state->operand_count];
    op->operand_count = 0;
    op->mnemonic = lexer_next(&state->input);
  }
  split_mnemonic(state);
  size_t family = 0;
  while (family < COUNT_OF(families) && !families[family](state)) family++;
  if (family == COUNT_OF(families) || state->modifier_count) decode_unknown(state);
  if (op->guarded) *POOL_APPEND(&state->scratch, state->operands, state->operand_count) = guard;
  lexer_expect(&state->input, ";");
}

static void decode_scope(decoder *state, int depth) {
  lexer *input = &state->input;
  if (depth == MAX_NESTING) lexer_fail(input, "braces nest too deeply");
  int outer_ranges = state->range_count;
  *POOL_APPEND(&state->scratch, state->outer_scopes, state->scope_count) = depth ? state->scope : NO_INDEX;
  state->scope = state->scope_count - 1;
  while (!lexer_accept(input, "}")) {
    int line = input->line;
    text word = lexer_next(input);
    if (text_is(word, "{"))
      decode_scope(state, depth + 1);
    else if (text_is(word, ".reg"))
      declare_registers(state);
    else if (text_is(word, ".shared"))
      declare_variable(state, SPACE_SHARED);
    else if (text_is(word, ".local"))
      declare_variable(state, SPACE_LOCAL);
    else if (text_is(word, ".loc"))
      lexer_skip_line(input);
    else if (text_is(word, ".pragma"))
      lexer_skip_past(input, ";");
    else if (lexer_accept(input, ":"))
      *POOL_APPEND(&state->scratch, state->labels, state->label_count) =
          (label){word, state->scope, state->function->instruction_count};
    else
      decode_instruction(state, word, line);
  }
  state->range_count = outer_ranges;
  state->scope = state->outer_scopes[state->scope];
}

static int find_label(const decoder *state, label use) {
  for (int scope = use.scope; scope != NO_INDEX; scope = state->outer_scopes[scope])
    for (int index = 0; index < state->label_count; index++)
      if (state->labels[index].scope == scope && text_equal(state->labels[index].name, use.name))
        return index;
  return NO_INDEX;
}

static void resolve_branches(decoder *state) {
  for (int index = 0; index < state->branch_count; index++) {
    label use = state->branches[index];
    instruction *branch = &state->function->instructions[use.position];
    int found = find_label(state, use);
    state->input.line = branch->line;
    if (found == NO_INDEX) lexer_fail(&state->input, "unknown label '%.*s'", use.name.length, use.name.start);
    branch->offset = state->labels[found].position;
  }
}

/* Moves the instructions and their operands out of scratch memory. */
static void keep_instructions(decoder *state) {
  kernel *function = state->function;
  instruction *kept = POOL_NEW(&function->module->memory, instruction, function->instruction_count);
  operand *operands = POOL_NEW(&function->module->memory, operand, state->operand_count);
  for (int index = 0; index < state->operand_count; index++) operands[index] = state->operands[index];
  for (int index = 0; index < function->instruction_count; index++) {
    kept[index] = function->instructions[index];
    kept[index].operands = operands;
    operands += kept[index].operand_count + kept[index].guarded;
  }
  function->instructions = kept;
}

static void decode_body(decoder *state, char *message) {
  kernel *function = state->function;
  if (setjmp(state->input.failure)) return;
  function->instructions = NULL;
  function->instruction_count = function->shared_count = 0;
  function->local_bytes = function->shared_bytes = 0;
  function->dynamic_address = SHARED_GAP;
  function->narrowest_shared_access = 16;
  lexer_start(&state->input, function->body + 1, function->body_line, message);
  decode_scope(state, 0);
  *POOL_APPEND(&state->scratch, function->instructions, function->instruction_count) =
      (instruction){.kind = KIND_EXIT, .line = state->input.line, .mnemonic = {"ret", 3}};
  resolve_branches(state);
  keep_instructions(state);
  find_blocks(function, &state->scratch);
  assign_registers(function, state->values, state->value_count, &state->scratch);
  function->decoded = true;
}

bool kernel_decode(kernel *function, char message[MESSAGE_SIZE]) {
  if (function->decoded) return true;
  decoder state = {.function = function};
  decode_body(&state, message);
  pool_release(&state.scratch);
  return function->decoded;
}
