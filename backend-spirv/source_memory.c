/* Buffers, and accesses to them, in OpenCL C. */
#include "backend-spirv/source_writer.h"

static const char *space_of(const ir_value *buffer) {
  if (!buffer->op) return is_read_only_argument(buffer) ? "__global const" : "__global";
  return buffer->type->space == SPACE_PRIVATE ? "__private" : "__local";
}

static const char *stored_type(const source_writer *w, const ir_value *buffer, int lanes) {
  return c_vector_type(w, c_type(w, stored_element(buffer->type->element)), lanes);
}

static const char *pointer_type(const source_writer *w, const ir_value *buffer, int lanes) {
  return FORMAT(w, "%s %s *", space_of(buffer), stored_type(w, buffer, lanes));
}

void source_buffer(source_writer *w, const ir_value *buffer, c_value base, c_value offset) {
  const char *type = pointer_type(w, buffer, 1);
  c_value name = define_lanes(&w->values, buffer)->text = source_name(w);
  source_line(w, FORMAT(w, "%s%s = (%s)(%s + %s);", type, name, type, base, offset));
}

void source_allocation(source_writer *w, const ir_value *buffer) {
  c_value name = define_lanes(&w->values, buffer)->text = source_name(w);
  source_line(w, FORMAT(w, "%s %s %s[%lld] __attribute__((aligned(%d)));", space_of(buffer),
                        stored_type(w, buffer, 1), name, (long long)allocation_length(buffer),
                        MAX_ACCESS_BYTES));
}

/* The index is summed first: its base alone may be negative, and C allows no pointer outside of its buffer.
 */
const char *source_address(const source_writer *w, const ir_op *op, int first_lane) {
  int64_t constant = 0;
  const char *index = c_signed(w, lanes_of(&w->values, access_base(op, &constant))->text, ELEMENT_INDEX);
  if (constant + first_lane) index = FORMAT(w, "(%s + %lldl)", index, (long long)constant + first_lane);
  return FORMAT(w, "%s + %s", lanes_of(&w->values, accessed_buffer(op))->text, index);
}

/* The place of `lanes` lanes of an access. Unlike vloadn, a cast tells the driver that they are aligned. */
static const char *place_of(const source_writer *w, const ir_op *op, int first_lane, int lanes) {
  const ir_value *buffer = accessed_buffer(op);
  const char *address = source_address(w, op, first_lane);
  return lanes == 1 ? FORMAT(w, "*(%s)", address)
                    : FORMAT(w, "*(%s)(%s)", pointer_type(w, buffer, lanes), address);
}

/* C's own conversions make any byte but zero true, and narrow an index. */
void source_load(void *writer, const ir_op *op, int first, int count, scalar *out_lanes) {
  source_writer *w = writer;
  const ir_element element = op->results[0]->type->element;
  if (words_holding(element, count)) {
    const char *words = c_vector_type(w, "uint", words_holding(element, count));
    unpack_words(w, source_variable(w, words, FORMAT(w, "as_%s(%s)", words, place_of(w, op, first, count))),
                 element, count, out_lanes);
    return;
  }
  c_value loaded =
      source_variable(w, stored_type(w, accessed_buffer(op), count), place_of(w, op, first, count));
  for (int i = 0; i < count; i++) {
    c_value x = c_component(w, loaded, count, i);
    out_lanes[i].text = stored_element(element) == element ? x : source_variable(w, c_type(w, element), x);
  }
}

static const char *to_stored(const source_writer *w, c_value x, ir_element element) {
  if (element == ELEMENT_INDEX) return FORMAT(w, "(ulong)%s", c_signed(w, x, element));
  return element == ELEMENT_I1 ? FORMAT(w, "(uchar)%s", x) : x;
}

void source_store(void *writer, const ir_op *op, int first, int count, const scalar *lanes) {
  source_writer *w = writer;
  const ir_element element = ir_operand(op, 0)->type->element;
  const char *place = place_of(w, op, first, count);
  if (words_holding(element, count)) {
    source_line(w, FORMAT(w, "%s = as_%s(%s);", place, stored_type(w, accessed_buffer(op), count),
                          pack_words_of(w, element, lanes, count)));
    return;
  }
  scalar stored[MAX_ACCESS_BYTES];
  for (int i = 0; i < count; i++) stored[i].text = to_stored(w, lanes[i].text, element);
  source_line(
      w, FORMAT(w, "%s = %s;", place, c_vector(w, stored_type(w, accessed_buffer(op), 1), stored, count)));
}
