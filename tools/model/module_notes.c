#include "tools/model/module_notes.h"

#include "driver/module/json_writer.h"
#include "runtime/introspect.h"
#include "runtime/module/module.h"

#include <string.h>

static size_t read_position(arena *pool, const cJSON *item, size_t count) {
  const double number = cJSON_GetNumberValue(item);
  if (!(number >= 0 && number < (double)count))
    arena_fail(pool, TW_BAD_INPUT, "the module is damaged: its notes refer to a buffer that it lacks");
  return (size_t)number;
}

static const target_notes *read_target(arena *pool, const cJSON *json) {
  target_notes *notes = ARENA_NEW(pool, target_notes, 1);
  notes->json = json;
  const cJSON *item = NULL, *dispatch = NULL;
  cJSON_ArrayForEach (item, json_member(json, "buffers"))
    VEC_PUSH(pool, &notes->buffer_types, cJSON_IsString(item) ? item->valuestring : "");
  cJSON_ArrayForEach (dispatch, json_member(json, "dispatches")) {
    dispatch_note note = {0};
    cJSON_ArrayForEach (item, json_member(dispatch, "buffers"))
      VEC_PUSH(pool, &note.buffers, read_position(pool, item, notes->buffer_types.count));
    cJSON_ArrayForEach (item, json_member(dispatch, "stores"))
      VEC_PUSH(pool, &note.stores,
               (store_note){read_position(pool, json_member(item, "argument"), note.buffers.count),
                            descriptor_string(item, "node")});
    VEC_PUSH(pool, &notes->dispatches, note);
  }
  return notes;
}

const target_notes *read_notes(arena *pool, tw_module *module, const char *target) {
  for (uint32_t i = 0; i < module->section_count; i++) {
    if (module->sections[i].entry.kind != SECTION_NOTES) continue;
    tw_error error;
    check_status(pool, verify_sections(module, &i, 1, &error), &error);
    const cJSON *json =
        json_parse(pool, (byte_span){section_data(module, i), module->sections[i].entry.size});
    if (strcmp(descriptor_string(json, "target"), target) == 0) return read_target(pool, json);
  }
  return NULL;
}

string_list note_of_each_step(const model *started, const char *key) {
  const launch_plan *plan = started->module->plans;
  while (strcmp(plan->code.target, session_target(started->session)) != 0) plan++;
  const target_notes *notes = read_notes(started->pool, started->module, plan->code.target);
  const cJSON *note = notes ? cJSON_GetArrayItem(json_member(notes->json, "dispatches"), 0) : NULL;
  string_list found = {0};
  for (const plan_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    const bool has_note = note && step->tag == RECORD_DISPATCH;
    VEC_PUSH(started->pool, &found, has_note ? cJSON_GetStringValue(json_member(note, key)) : NULL);
    if (has_note) note = note->next;
  }
  return found;
}
