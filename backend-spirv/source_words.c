/* Keeps vectors of 8-bit and 16-bit elements in words of 32 bits, in OpenCL C. Drivers would give each
 * element a register of its own, and take apart what a kernel only moves from one memory to another, or
 * multiplies.
 *
 * A lane that comes from a word is an expression, which costs nothing unless it is used. Lanes that go back
 * together as they came give the word itself. */
#include "backend-spirv/source_writer.h"

#include <string.h>

enum { WORD_BITS = 32, MAX_WORDS = 16 };

typedef struct field {
  c_value word;
  int position;
} field;

int lanes_per_word(ir_element element, int lanes) {
  const int bits = element_bits(element), words = lanes * bits / WORD_BITS;
  const bool is_whole = lanes * bits % WORD_BITS == 0 && words <= MAX_WORDS && !(words & (words - 1));
  return (bits == 8 || bits == 16) && is_whole ? WORD_BITS / bits : 0;
}

static int word_lanes(ir_element element) { return element_bits(element) == 8 ? 4 : 2; }

static c_value field_of(source_writer *w, ir_element element, field place) {
  c_value lane =
      FORMAT(w, "as_%s%d(%s).s%d", c_type(w, element), word_lanes(element), place.word, place.position);
  map_put(&w->fields, lane, arena_copy(w->out.pool, &place, sizeof place));
  return lane;
}

void unpack_words(source_writer *w, c_value words, ir_element element, int count, scalar *out_lanes) {
  const int each = word_lanes(element);
  for (int first = 0; first < count; first += each) {
    c_value word = c_component(w, words, count / each, first / each);
    for (int i = 0; i < each; i++) out_lanes[first + i].text = field_of(w, element, (field){word, i});
  }
}

static const char *pack_word(const source_writer *w, ir_element element, const scalar *lanes, int count) {
  const field *first = map_get(&w->fields, lanes[0].text);
  for (int i = 0; i < count; i++) {
    const field *own = map_get(&w->fields, lanes[i].text);
    if (!first || !own || own->word != first->word || own->position != i)
      return FORMAT(w, "as_uint(%s)", c_vector(w, c_type(w, element), lanes, count));
  }
  return first->word;
}

const char *pack_words_of(const source_writer *w, ir_element element, const scalar *lanes, int count) {
  const int each = word_lanes(element);
  scalar words[MAX_WORDS] = {0};
  for (int first = 0; first < count; first += each)
    words[first / each].text = pack_word(w, element, lanes + first, each);
  return c_vector(w, "uint", words, count / each);
}

/* As past the depth of a product, where a whole run is replaced by zeros. */
c_value select_field(source_writer *w, const ir_op *op, const scalar *operands) {
  const ir_element element = op->results[0]->type->element;
  const field *kept = op->opcode == OP_SELECT ? map_get(&w->fields, operands[1].text) : NULL;
  if (!kept || !ir_defined_by(ir_operand(op, 0), OP_BROADCAST) ||
      strcmp(operands[2].text, source_constant(w, element, 0).text) != 0)
    return NULL;
  const void *const key[] = {op, kept->word};
  c_value word = map_get_bytes(&w->selections, key, sizeof key);
  if (!word) {
    word = source_variable(w, "uint", FORMAT(w, "%s ? %s : 0u", operands[0].text, kept->word));
    map_put_bytes(&w->selections, key, sizeof key, word);
  }
  return field_of(w, element, (field){word, kept->position});
}
