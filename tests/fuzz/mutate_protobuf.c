/* Changes, drops or repeats one field of a protobuf message, and corrects the lengths around it. A change to
 * the bytes alone seldom gets past the wire format to an op's importer. */
#include "fuzzer.h"

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5, MAX_VARINT = 10, MAX_DEPTH = 16 };

typedef struct field {
  int kind;
  size_t start, value, payload, end; /* `value` follows the tag, and `payload` any length */
} field;

typedef struct message {
  uint8_t *data;
  size_t size, capacity;
  unsigned seed;
} message;

static uint64_t read_varint(const message *m, size_t *at, size_t end) {
  uint64_t number = 0;
  for (int shift = 0; shift < 64 && *at < end; shift += 7) {
    const uint8_t byte = m->data[(*at)++];
    number |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return number;
  }
  *at = end + 1;
  return 0;
}

static void write_varint(message *m, size_t at, size_t end, uint64_t number) {
  uint8_t bytes[MAX_VARINT];
  size_t count = 0;
  for (; number >= 0x80; number >>= 7) bytes[count++] = (uint8_t)(number | 0x80);
  bytes[count++] = (uint8_t)number;
  m->size = splice_bytes(m->data, m->size, m->capacity, at, end - at, (byte_span){bytes, count});
}

/* Fails unless the bytes are a message. A field that has a length is the likelier, the longer it is. */
static bool choose_field(message *m, size_t at, size_t end, field *out_field) {
  size_t total = 0;
  while (at < end) {
    field each = {.start = at};
    const uint64_t tag = read_varint(m, &at, end);
    each.kind = (int)(tag & 7);
    each.value = at;
    const uint64_t number = each.kind == VARINT || each.kind == DELIMITED ? read_varint(m, &at, end) : 0;
    const uint64_t length = each.kind == DELIMITED ? number : each.kind == FIXED64 ? 8 : each.kind ? 4 : 0;
    if (tag < 8 || (each.kind > DELIMITED && each.kind != FIXED32) || at > end || length > end - at)
      return false;
    each.payload = at;
    each.end = at += length;
    const size_t weight = 8 + (length < 200 ? length : 200);
    total += weight;
    if (draw(&m->seed, total) < weight) *out_field = each;
  }
  return total > 0;
}

static void mutate_leaf(message *m, size_t at, size_t end) {
  const int64_t number = draw_number(&m->seed);
  const float real = (float)number;
  const size_t width = (end - at) % 8 ? 4 : 8;
  if (at == end) return;
  if ((end - at) % width)
    LLVMFuzzerMutate(m->data + at, end - at, end - at);
  else
    memcpy(m->data + at + draw(&m->seed, (end - at) / width) * width,
           width == 8 ? (const void *)&number : &real, width);
}

static void mutate_within(message *m, size_t at, size_t end, int depth) {
  field chosen = {0};
  uint8_t copy[256];
  if (depth == MAX_DEPTH || !choose_field(m, at, end, &chosen)) {
    mutate_leaf(m, at, end);
    return;
  }
  const size_t before = m->size, whole = chosen.end - chosen.start, action = draw(&m->seed, 20);
  if (action == 0) {
    m->size = splice_bytes(m->data, m->size, m->capacity, chosen.start, whole, (byte_span){copy, 0});
  } else if (action == 1 && whole <= sizeof copy) {
    const byte_span repeated = {memcpy(copy, m->data + chosen.start, whole), whole};
    m->size = splice_bytes(m->data, m->size, m->capacity, chosen.start, 0, repeated);
  } else if (chosen.kind == VARINT) {
    write_varint(m, chosen.value, chosen.end, (uint64_t)draw_number(&m->seed));
  } else if (chosen.kind == DELIMITED) {
    mutate_within(m, chosen.payload, chosen.end, depth + 1);
    write_varint(m, chosen.value, chosen.payload, chosen.end - chosen.payload + m->size - before);
  } else {
    mutate_leaf(m, chosen.payload, chosen.end);
  }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
  message m = {data, size, capacity, seed};
  if (!size || !draw(&m.seed, 8)) return LLVMFuzzerMutate(data, size, capacity);
  do mutate_within(&m, 0, m.size, 0);
  while (draw(&m.seed, 2));
  return m.size;
}
