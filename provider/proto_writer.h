/* Appends fields to a message in the protobuf wire format. */
#ifndef PROVIDER_PROTO_WRITER_H
#define PROVIDER_PROTO_WRITER_H

#include "support/text.h"

void put_int(text *message, unsigned field, int64_t value);
void put_bytes(text *message, unsigned field, const void *data, size_t size);
void put_string(text *message, unsigned field, const char *string);
void put_message(text *message, unsigned field, const text *nested);

#endif
