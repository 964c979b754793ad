/* Words of narrow elements (words.c), in OpenCL C. */
#include "backend-spirv/source_writer.h"

void source_split_word(void *writer, scalar word, ir_element element, scalar *out_lanes) {
  const source_writer *w = writer;
  for (int i = 0; i < word_lanes(element); i++)
    out_lanes[i].text = FORMAT(w, "as_%s%d(%s).s%d", c_type(w, element), word_lanes(element), word.text, i);
}

scalar source_join_word(void *writer, ir_element element, const scalar *lanes) {
  const source_writer *w = writer;
  return (scalar){.text =
                      FORMAT(w, "as_uint(%s)", c_vector(w, c_type(w, element), lanes, word_lanes(element)))};
}

scalar source_word_or_zero(void *writer, scalar condition, scalar word) {
  source_writer *w = writer;
  return (scalar){.text = source_variable(w, "uint", FORMAT(w, "%s ? %s : 0u", condition.text, word.text))};
}

void unpack_words(source_writer *w, c_value words, ir_element element, int count, scalar *out_lanes) {
  const int each = word_lanes(element);
  for (int first = 0; first < count; first += each)
    unpack_word(&w->values, (scalar){.text = c_component(w, words, count / each, first / each)}, element,
                out_lanes + first);
}

const char *pack_words_of(source_writer *w, ir_element element, const scalar *lanes, int count) {
  const int each = word_lanes(element);
  scalar words[MAX_WORDS] = {0};
  for (int first = 0; first < count; first += each)
    words[first / each] = pack_word(&w->values, element, lanes + first);
  return c_vector(w, "uint", words, count / each);
}
