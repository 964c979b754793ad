/* The JSON is written by hand, since the text may hold a NUL, which cJSON's strings cannot. */
#include "driver/compile/metadata.h"

#include "frontend/onnx/model_proto.h"
#include "support/text.h"

#include <inttypes.h>

static void add_quoted(text *out, byte_span string) {
  text_add(out, "\"");
  for (size_t i = 0; i < string.size; i++) {
    const uint8_t byte = string.data[i];
    if (byte == '"' || byte == '\\') text_add(out, "\\");
    if (byte < ' ')
      text_format(out, "\\u%04x", byte);
    else
      text_append(out, (const char *)&byte, 1);
  }
  text_add(out, "\"");
}

static void add_member(text *out, const char *key, byte_span string) {
  text_format(out, "\"%s\":", key);
  add_quoted(out, string);
  text_add(out, ",");
}

static const void *key_of(const onnx_property *property) {
  return property->key.size ? (const void *)property->key.data : "";
}

/* Of those with one key, the last counts. */
static void add_properties(text *out, const onnx_interface *declared) {
  hash_map latest = {.pool = out->pool};
  VEC_FOR_EACH (property, &declared->properties)
    map_put_bytes(&latest, key_of(property), property->key.size, property);
  const char *separator = "";
  VEC_FOR_EACH (property, &declared->properties) {
    if (map_get_bytes(&latest, key_of(property), property->key.size) != property) continue;
    text_add(out, separator);
    add_quoted(out, property->key);
    text_add(out, ":");
    add_quoted(out, property->value);
    separator = ",";
  }
}

const char *describe_metadata(arena *pool, byte_span model) {
  const onnx_interface declared = onnx_read_interface(pool, model);
  text out = {.pool = pool};
  text_add(&out, "{");
  add_member(&out, "producer_name", declared.producer);
  add_member(&out, "graph_name", declared.graph_name);
  add_member(&out, "graph_description", declared.graph_description);
  add_member(&out, "domain", declared.domain);
  add_member(&out, "description", declared.description);
  text_format(&out, "\"version\":%" PRId64 ",\"custom_metadata_map\":{", declared.version);
  add_properties(&out, &declared);
  text_add(&out, "}}");
  return text_string(&out);
}
