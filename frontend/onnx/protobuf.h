/* A reader of the protobuf wire format that copies nothing and never reads past its message. */
#ifndef FRONTEND_ONNX_PROTOBUF_H
#define FRONTEND_ONNX_PROTOBUF_H

#include "support/file.h"

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 } wire_type;

/* Start one as `proto_reader in = {.pool = pool, .rest = message}`. The other members describe the field
 * that proto_next found. */
typedef struct proto_reader {
  arena *pool;
  byte_span rest;
  uint64_t field;
  wire_type wire;
  uint64_t bits;
  byte_span bytes;
} proto_reader;

/* False at the end of the message. Like the rest, it fails on damaged input. */
bool proto_next(proto_reader *in);

int64_t proto_int(const proto_reader *in);
byte_span proto_bytes(const proto_reader *in);
const char *proto_string(const proto_reader *in);
/* A reader of the nested message. */
proto_reader proto_enter(const proto_reader *in);

/* Walks the numbers of a repeated field, packed or not: `while (proto_next_number(in, wire, &bits))`. */
bool proto_next_number(proto_reader *in, wire_type wire, uint64_t *out_bits);

#endif
