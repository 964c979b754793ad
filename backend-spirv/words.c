/* Keeps vectors of 8-bit and 16-bit elements in words of 32 bits. Drivers would give each element a register
 * of its own, and take apart what a kernel only moves from one memory to another, or multiplies.
 *
 * A lane that comes from a word remembers it, and costs nothing unless it is used. Lanes that go back
 * together as they came give the word itself. */
#include "backend-spirv/scalarize.h"

#include "midend/interpreter/lanes.h"

enum { WORD_BITS = 32 };

int word_lanes(ir_element element) { return element_bits(element) == 8 ? 4 : 2; }

int words_holding(ir_element element, int lanes) {
  const int bits = element_bits(element), words = lanes * bits / WORD_BITS;
  const bool is_whole = lanes * bits % WORD_BITS == 0 && words <= MAX_WORDS && !(words & (words - 1));
  return (bits == 8 || bits == 16) && is_whole ? words : 0;
}

void unpack_word(scalarizer *s, scalar word, ir_element element, scalar *out_lanes) {
  const scalar *kept = arena_copy(s->lanes.pool, &word, sizeof word);
  s->form->split_word(s, word, element, out_lanes);
  for (int i = 0; i < word_lanes(element); i++) {
    out_lanes[i].word = kept;
    out_lanes[i].position = i;
  }
}

static bool is_one_word(ir_element element, const scalar *lanes) {
  for (int i = 0; i < word_lanes(element); i++)
    if (!lanes[i].word || lanes[i].word != lanes->word || lanes[i].position != i) return false;
  return true;
}

scalar pack_word(scalarizer *s, ir_element element, const scalar *lanes) {
  return is_one_word(element, lanes) ? *lanes->word : s->form->join_word(s, element, lanes);
}

bool select_words(scalarizer *s, const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  if (op->opcode != OP_SELECT || !words_holding(type->element, type->lanes)) return false;
  const ir_op *otherwise = ir_defined_by(ir_operand(op, 2), OP_CONSTANT);
  if (!ir_defined_by(ir_operand(op, 0), OP_BROADCAST) || !otherwise || lane_of_constant(otherwise))
    return false;
  scalar *lanes = define_lanes(s, op->results[0]);
  for (int i = 0; i < type->lanes; i += word_lanes(type->element)) {
    const scalar word = pack_word(s, type->element, operand_lanes(s, op, 1) + i);
    unpack_word(s, s->form->word_or_zero(s, *operand_lanes(s, op, 0), word), type->element, lanes + i);
  }
  return true;
}
