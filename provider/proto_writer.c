#include "provider/proto_writer.h"

#include "frontend/onnx/protobuf.h"

#include <string.h>

static void put_varint(text *message, uint64_t bits) {
  uint8_t bytes[10];
  size_t count = 0;
  for (; bits >= 0x80; bits >>= 7) bytes[count++] = (uint8_t)(bits | 0x80);
  bytes[count++] = (uint8_t)bits;
  text_append(message, bytes, count);
}

void put_int(text *message, unsigned field, int64_t value) {
  put_varint(message, field << 3 | WIRE_VARINT);
  put_varint(message, (uint64_t)value);
}

void put_bytes(text *message, unsigned field, const void *data, size_t size) {
  put_varint(message, field << 3 | WIRE_BYTES);
  put_varint(message, size);
  if (size) text_append(message, data, size);
}

void put_string(text *message, unsigned field, const char *string) {
  put_bytes(message, field, string, strlen(string));
}

void put_message(text *message, unsigned field, const text *nested) {
  put_bytes(message, field, nested->data, nested->length);
}
