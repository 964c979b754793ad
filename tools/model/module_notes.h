/* Reading the notes that driver/compile/notes.h writes. Every number in them has been checked against the
 * others. */
#ifndef TOOLS_MODEL_MODULE_NOTES_H
#define TOOLS_MODEL_MODULE_NOTES_H

#include "tools/model/model.h"

typedef struct store_note {
  size_t argument;
  const char *node;
} store_note;

typedef struct dispatch_note {
  VEC(size_t) buffers; /* one per argument */
  VEC(store_note) stores;
} dispatch_note;

typedef struct target_notes {
  const cJSON *json;
  string_list buffer_types;
  VEC(dispatch_note) dispatches;
} target_notes;

/* NULL for a module that has none. */
const target_notes *read_notes(arena *pool, tw_module *module, const char *target);
/* For each step of the plan that a started model runs, the string of this key in its dispatch's note, or
 * NULL. */
string_list note_of_each_step(const model *started, const char *key);

#endif
