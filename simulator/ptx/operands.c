/* The modifiers and operands of an instruction. */
#include "ptx/decoder.h"

void decode_unknown(decoder *state) {
  state->input.line = state->op->line;
  lexer_fail(&state->input, "unknown instruction '%.*s'", state->op->mnemonic.length,
             state->op->mnemonic.start);
}

void decode_require(decoder *state, int target, int version) {
  const module *owner = state->function->module;
  if (owner->target >= target && owner->version >= version) return;
  lexer_fail(&state->input, "'%.*s' needs sm_%d and PTX %d.%d, but the module is for sm_%d and PTX %d.%d",
             state->op->mnemonic.length, state->op->mnemonic.start, target, version / 10, version % 10,
             owner->target, owner->version / 10, owner->version % 10);
}

static void drop_modifier(decoder *state, int index) {
  state->modifier_count--;
  for (; index < state->modifier_count; index++) state->modifiers[index] = state->modifiers[index + 1];
}

int take_choice(decoder *state, const char *names) {
  for (int choice = 0; *names && state->modifier_count; choice++) {
    text name = {names, 0};
    while (names[name.length] > ' ') name.length++;
    for (int index = 0; index < state->modifier_count; index++) {
      if (!text_equal(state->modifiers[index], name)) continue;
      drop_modifier(state, index);
      return choice;
    }
    names += name.length + (names[name.length] == ' ');
  }
  return NO_INDEX;
}

bool take_modifier(decoder *state, const char *name) { return take_choice(state, name) == 0; }

ptx_type take_type(decoder *state) {
  for (int index = 0; index < state->modifier_count; index++) {
    ptx_type type = type_named(state->modifiers[index]);
    if (!type) continue;
    drop_modifier(state, index);
    return type;
  }
  decode_unknown(state);
}

int add_value(decoder *state, value item) {
  *POOL_APPEND(&state->scratch, state->values, state->value_count) = item;
  return state->value_count - 1;
}

void add_operand(decoder *state, operand item) {
  if (state->op->operand_count++ == MAX_OPERANDS) lexer_fail(&state->input, "too many operands");
  *POOL_APPEND(&state->scratch, state->operands, state->operand_count) = item;
}

static void add_constant(decoder *state, value wanted) {
  int found = NO_INDEX;
  for (int index = 0; index < state->constant_count && found == NO_INDEX; index++) {
    const value *known = &state->values[state->constants[index]];
    if (known->bits == wanted.bits && known->kind == wanted.kind && known->wide == wanted.wide)
      found = state->constants[index];
  }
  if (found == NO_INDEX) {
    found = add_value(state, wanted);
    *POOL_APPEND(&state->scratch, state->constants, state->constant_count) = found;
  }
  add_operand(state, (operand){.at = (uint32_t)found, .wide = wanted.wide});
}

void add_literal(decoder *state, uint64_t bits, bool wide) {
  add_constant(state, (value){.kind = VALUE_LITERAL, .wide = wide, .bits = bits});
}

static int find_register(const decoder *state, text name) {
  text prefix = name;
  int number = 0;
  for (int scale = 1; prefix.length > 1 && scale < 100000000; scale *= 10, prefix.length--) {
    char digit = prefix.start[prefix.length - 1];
    if (digit < '0' || digit > '9') break;
    number += scale * (digit - '0');
  }
  for (int index = state->range_count - 1; index >= 0; index--) {
    const register_range *range = &state->ranges[index];
    if (!range->count && text_equal(range->prefix, name)) return range->first_value;
    if (number < range->count && prefix.length < name.length && text_equal(range->prefix, prefix))
      return range->first_value + number;
  }
  return NO_INDEX;
}

static bool add_register(decoder *state, text name, ptx_type type, bool written) {
  int index = find_register(state, name);
  if (index == NO_INDEX) return false;
  bool wide = state->values[index].wide;
  if (type && wide != (type_size(type) == 8))
    lexer_fail(&state->input, "register %.*s has the wrong width", name.length, name.start);
  add_operand(state, (operand){(uint32_t)index, wide, written});
  return true;
}

static bool add_special(decoder *state, text name, bool wide) {
  static const char *const names[] = {"%tid.x",    "%tid.y",    "%tid.z",   "%ntid.x",  "%ntid.y",
                                      "%ntid.z",   "%ctaid.x",  "%ctaid.y", "%ctaid.z", "%nctaid.x",
                                      "%nctaid.y", "%nctaid.z", "%laneid",  "%warpid",  "%cluster_ctarank"};
  for (size_t index = 0; index < COUNT_OF(names); index++) {
    if (!text_is(name, names[index])) continue;
    add_constant(state, (value){.kind = VALUE_SPECIAL, .wide = wide, .bits = index});
    return true;
  }
  return false;
}

static const variable *find_variable(const variable *list, int count, text name) {
  for (int index = 0; index < count; index++)
    if (text_equal(list[index].name, name)) return &list[index];
  return NULL;
}

/* A kernel has room only for the shared arrays that it names. */
static const variable *place_shared(kernel *function, const variable *declared) {
  const variable *known = find_variable(function->shared, function->shared_count, declared->name);
  if (known) return known;
  variable *placed = POOL_APPEND(&function->module->memory, function->shared, function->shared_count);
  *placed = *declared;
  placed->address = function->dynamic_address;
  function->shared_bytes = align_up(function->shared_bytes, declared->alignment) + declared->size;
  function->dynamic_address += align_up(declared->size, SHARED_GAP) + SHARED_GAP;
  return placed;
}

static void add_symbol(decoder *state, text name, bool wide) {
  kernel *function = state->function;
  const variable *found = find_variable(function->parameters, function->parameter_count, name);
  if (!found) found = find_variable(state->variables, state->variable_count, name);
  if (!found) found = find_variable(function->module->variables, function->module->variable_count, name);
  if (!found) lexer_fail(&state->input, "unknown name '%.*s'", name.length, name.start);
  if (found->space == SPACE_SHARED && found->is_extern) {
    add_constant(state, (value){.kind = VALUE_SPECIAL, .wide = wide, .bits = SPECIAL_DYNAMIC_SHARED});
    return;
  }
  if (found->space == SPACE_SHARED) found = place_shared(function, found);
  if (function->shared_bytes > 48 * 1024) lexer_fail(&state->input, "static shared memory exceeds 48 KiB");
  add_literal(state, found->address, wide);
}

void read_destination(decoder *state, ptx_type type) {
  text name = lexer_next(&state->input);
  if (text_is(name, "_")) {
    bool wide = type_size(type) == 8;
    add_operand(state, (operand){(uint32_t)add_value(state, (value){.wide = wide}), wide, true});
  } else if (!add_register(state, name, type, true)) {
    lexer_fail(&state->input, "unknown register '%.*s'", name.length, name.start);
  }
  lexer_accept(&state->input, ",");
}

static void read_value(decoder *state, ptx_type type, ptx_type register_type) {
  bool wide = type_size(type) == 8;
  if (lexer_at_number(&state->input)) {
    add_literal(state, lexer_literal(&state->input, type), wide);
  } else {
    text name = lexer_next(&state->input);
    if (!add_register(state, name, register_type, false) && !add_special(state, name, wide))
      add_symbol(state, name, wide);
  }
  lexer_accept(&state->input, ",");
}

void read_source(decoder *state, ptx_type type) { read_value(state, type, type); }

void read_loose_source(decoder *state, ptx_type type) {
  read_value(state, type, type_size(type) == 8 ? type : NO_TYPE);
}

void read_vector(decoder *state, void (*read)(decoder *, ptx_type), ptx_type type, int count) {
  bool braced = count > 1 || text_is(state->input.token, "{");
  if (braced) lexer_expect(&state->input, "{");
  for (int index = 0; index < count; index++) read(state, type);
  if (braced) lexer_expect(&state->input, "}");
  lexer_accept(&state->input, ",");
}

void read_address(decoder *state) {
  lexer_expect(&state->input, "[");
  read_value(state, U64, NO_TYPE);
  lexer_accept(&state->input, "+");
  state->op->offset = lexer_at_number(&state->input) ? lexer_integer(&state->input) : 0;
  lexer_expect(&state->input, "]");
  lexer_accept(&state->input, ",");
}

int64_t read_integer(decoder *state) {
  int64_t number = lexer_integer(&state->input);
  lexer_accept(&state->input, ",");
  return number;
}
