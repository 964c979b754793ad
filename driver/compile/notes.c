#include "driver/compile/notes.h"

#include "driver/compile/explain.h"
#include "driver/module/json_writer.h"

typedef struct note_writer {
  arena *pool;
  cJSON *buffers, *dispatches, *copies;
  hash_map numbers; /* of the buffers, by IR value */
} note_writer;

static int64_t buffer_number(note_writer *w, const ir_value *buffer) {
  const int64_t *known = map_get(&w->numbers, buffer);
  if (known) return *known;
  const int64_t number = (int64_t)w->numbers.count;
  map_put(&w->numbers, buffer, arena_copy(w->pool, &number, sizeof number));
  json_add_string(w->pool, w->buffers, NULL, describe_type(w->pool, buffer->type));
  return number;
}

static void add_dispatch(note_writer *w, const ir_op *op) {
  cJSON *note = json_add(w->pool, w->dispatches, NULL, cJSON_CreateObject());
  cJSON *buffers = json_add(w->pool, note, "buffers", cJSON_CreateArray());
  for (int i = 0; i < op->operand_count; i++)
    json_add_integer(w->pool, buffers, NULL, buffer_number(w, ir_operand(op, i)));
  const char *source_op = ir_get_string(op, KEY_FROM);
  if (source_op) json_add_string(w->pool, note, "op", source_op);
  const ir_attr *shape = ir_get_attr(op, KEY_TUNED_AS);
  if (shape && shape->kind == ATTR_STRING) json_add_string(w->pool, note, "tuned_as", shape->string);
  const ir_attr *positions = ir_get_attr(op, KEY_STORED), *nodes = ir_get_attr(op, KEY_STORED_BY);
  cJSON *stores = json_add(w->pool, note, "stores", cJSON_CreateArray());
  if (!positions || !nodes || positions->kind != ATTR_ARRAY || nodes->kind != ATTR_ARRAY) return;
  for (int i = 0; i < positions->count && i < nodes->count; i++) {
    if (positions->items[i]->kind != ATTR_INT || nodes->items[i]->kind != ATTR_STRING) continue;
    cJSON *store = json_add(w->pool, stores, NULL, cJSON_CreateObject());
    json_add_integer(w->pool, store, "argument", positions->items[i]->integer);
    json_add_string(w->pool, store, "node", nodes->items[i]->string);
  }
}

static void add_copy(note_writer *w, const ir_op *op) {
  const ir_value *buffer = NULL;
  const char *reason = reason_for_copy(op, &buffer);
  if (!reason) return;
  cJSON *note = json_add(w->pool, w->copies, NULL, cJSON_CreateObject());
  json_add_string(w->pool, note, "kind", op->opcode == OP_COPY ? "copy" : "new buffer");
  json_add_string(w->pool, note, "type", describe_type(w->pool, buffer->type));
  json_add_string(w->pool, note, "reason", reason);
}

byte_span write_notes(const ir_op *module) {
  arena *pool = module->context->arena;
  cJSON *root = json_create(pool);
  json_add_string(pool, root, "target", ir_get_string(module, KEY_TARGET));
  note_writer w = {.pool = pool, .numbers.pool = pool};
  w.buffers = json_add(pool, root, "buffers", cJSON_CreateArray());
  w.dispatches = json_add(pool, root, "dispatches", cJSON_CreateArray());
  w.copies = json_add(pool, root, "copies", cJSON_CreateArray());
  IR_WALK (op, ir_entry_function(module)) {
    if (op->opcode == OP_DISPATCH) add_dispatch(&w, op);
    add_copy(&w, op);
  }
  return json_print(pool, root);
}
