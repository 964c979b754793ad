#include "frontend/onnx/protobuf.h"

#include <string.h>

static _Noreturn void fail_damaged(arena *pool, const char *cause) {
  arena_fail(pool, TW_BAD_INPUT, "the file is damaged or is not ONNX: %s", cause);
}

static byte_span take(arena *pool, byte_span *from, uint64_t size) {
  if (size > from->size)
    arena_fail(pool, TW_BAD_INPUT,
               "the file is truncated or is not ONNX: a field needs %llu bytes and %zu are left",
               (unsigned long long)size, from->size);
  byte_span taken = {from->data, size};
  *from = (byte_span){from->data + size, from->size - size};
  return taken;
}

static uint64_t take_number(arena *pool, byte_span *from, wire_type wire) {
  uint64_t bits = 0;
  if (wire != WIRE_VARINT) {
    byte_span fixed = take(pool, from, wire == WIRE_FIXED32 ? 4 : 8);
    memcpy(&bits, fixed.data, fixed.size);
    return bits;
  }
  for (int shift = 0; shift < 64; shift += 7) {
    uint8_t byte = *take(pool, from, 1).data;
    bits |= (uint64_t)(byte & 0x7f) << shift;
    if (byte < 0x80) return bits;
  }
  fail_damaged(pool, "a number is longer than 64 bits");
}

bool proto_next(proto_reader *in) {
  if (!in->rest.size) return false;
  uint64_t tag = take_number(in->pool, &in->rest, WIRE_VARINT);
  in->field = tag >> 3;
  in->wire = (wire_type)(tag & 7);
  if (!in->field) fail_damaged(in->pool, "a field has the number 0");
  switch (in->wire) {
  case WIRE_VARINT:
  case WIRE_FIXED32:
  case WIRE_FIXED64: in->bits = take_number(in->pool, &in->rest, in->wire); return true;
  case WIRE_BYTES:
    in->bytes = take(in->pool, &in->rest, take_number(in->pool, &in->rest, WIRE_VARINT));
    return true;
  }
  fail_damaged(in->pool, "a field has an unknown encoding");
}

static void expect_wire(const proto_reader *in, wire_type wire) {
  if (in->wire != wire) fail_damaged(in->pool, "a field has the wrong encoding");
}

int64_t proto_int(const proto_reader *in) {
  expect_wire(in, WIRE_VARINT);
  return (int64_t)in->bits;
}

byte_span proto_bytes(const proto_reader *in) {
  expect_wire(in, WIRE_BYTES);
  return in->bytes;
}

const char *proto_string(const proto_reader *in) {
  byte_span bytes = proto_bytes(in);
  if (memchr(bytes.data, 0, bytes.size)) fail_damaged(in->pool, "a name holds a zero byte");
  return arena_string(in->pool, (const char *)bytes.data, bytes.size);
}

proto_reader proto_enter(const proto_reader *in) {
  return (proto_reader){.pool = in->pool, .rest = proto_bytes(in)};
}

bool proto_next_number(proto_reader *in, wire_type wire, uint64_t *out_bits) {
  if (in->wire != WIRE_BYTES) {
    expect_wire(in, wire);
    *out_bits = in->bits;
    in->wire = WIRE_BYTES; /* what is left of the field is an empty packed run */
    in->bytes.size = 0;
    return true;
  }
  if (!in->bytes.size) return false;
  *out_bits = take_number(in->pool, &in->bytes, wire);
  return true;
}
