#include "tools/cli/report/report.h"

#include "driver/module/json_writer.h"
#include "runtime/module/module.h"
#include "support/text.h"
#include "tools/model/module_notes.h"

#include <math.h>
#include <string.h>

/* The build makes these from the page's files. */
extern const unsigned char report_html[], report_style[], report_script[];

static void add_words(arena *pool, cJSON *parent, const char *key, const int64_t *words, size_t count) {
  cJSON *list = json_add(pool, parent, key, cJSON_CreateArray());
  for (size_t i = 0; i < count; i++) json_add_integer(pool, list, NULL, words[i]);
}

static void add_dims(arena *pool, cJSON *list, const model_dim *dims, uint32_t count) {
  for (uint32_t i = 0; i < count; i++) {
    cJSON *dim = json_add(pool, list, NULL, cJSON_CreateObject());
    json_add_string(pool, dim, "name", dims[i].name);
    json_add_integer(pool, dim, "min", dims[i].min);
    json_add_integer(pool, dim, "max", dims[i].max);
  }
}

static void add_tables(arena *pool, cJSON *object, const launch_plan *plan) {
  cJSON *values = json_add(pool, object, "values", cJSON_CreateArray());
  for (const plan_value *each = plan->values; each < plan->values + plan->value_count; each++)
    add_words(pool, values, NULL, (int64_t[]){each->op, each->left, each->right}, 3);
  cJSON *buffers = json_add(pool, object, "buffers", cJSON_CreateArray());
  for (const plan_buffer *each = plan->buffers; each < plan->buffers + plan->buffer_count; each++)
    add_words(pool, buffers, NULL, (int64_t[]){each->space, each->index, each->offset, each->size}, 4);
  cJSON *arenas = json_add(pool, object, "arenas", cJSON_CreateArray());
  for (uint32_t i = 0; i < plan->arena_count; i++) json_add_integer(pool, arenas, NULL, plan->arenas[i].size);
}

/* A profile leaves out the steps that had nothing to do. */
static bool is_profile_of(const launch_plan *plan, uint32_t number, const cJSON *entry) {
  const plan_step *step = &plan->steps[number];
  const char *kernel = descriptor_string(entry, "kernel");
  if (descriptor_number(entry, "step") != number || !(descriptor_number(entry, "median_ms") >= 0) ||
      !(descriptor_number(entry, "gflops") >= 0) || !(descriptor_number(entry, "gbps") >= 0))
    return false;
  for (uint32_t i = 0; step->tag == RECORD_DISPATCH && i < step->kernels.count; i++)
    if (strcmp(plan->kernels[step->kernels.at[i]].name, kernel) == 0)
      return strcmp(step->text, descriptor_string(entry, "nodes")) == 0;
  return step->tag == RECORD_COPY && strcmp(kernel, "copy") == 0;
}

/* Returns the first entry of the profile that fits no step, or NULL. */
static const cJSON *add_steps(arena *pool, cJSON *object, const launch_plan *plan, const cJSON *entry) {
  cJSON *steps = json_add(pool, object, "steps", cJSON_CreateArray());
  for (uint32_t number = 0; number < plan->step_count; number++) {
    const plan_step *step = &plan->steps[number];
    if (step->tag != RECORD_DISPATCH && step->tag != RECORD_COPY) continue;
    cJSON *item = json_add(pool, steps, NULL, cJSON_CreateObject());
    add_words(pool, item, "buffers", step->buffers.at, step->buffers.count);
    if (entry && is_profile_of(plan, number, entry)) {
      json_add(pool, item, "profile", cJSON_Duplicate(entry, true));
      entry = entry->next;
    }
    if (step->tag == RECORD_COPY) continue;
    json_add_integer(pool, item, "dispatch", step->index);
    json_add_string(pool, item, "nodes", step->text);
    json_add_integer(pool, item, "flops", step->flops);
    json_add_integer(pool, item, "bytes", step->bytes);
    cJSON *kernels = json_add(pool, item, "kernels", cJSON_CreateArray());
    for (uint32_t i = 0; i < step->kernels.count; i++)
      json_add_string(pool, kernels, NULL, plan->kernels[step->kernels.at[i]].name);
  }
  return entry;
}

/* Returns whether the profile is of this target, and fits it. */
static bool add_target(const model *opened, cJSON *list, const launch_plan *plan, const cJSON *profile) {
  arena *pool = opened->pool;
  cJSON *object = json_add(pool, list, NULL, cJSON_CreateObject());
  json_add_string(pool, object, "name", plan->code.target);
  cJSON *dims = json_add(pool, object, "dims", cJSON_CreateArray());
  add_dims(pool, dims, opened->module->interface.dims, opened->module->interface.dim_count);
  add_dims(pool, dims, plan->variables, plan->variable_count);
  add_tables(pool, object, plan);
  const target_notes *notes = read_notes(pool, opened->module, plan->code.target);
  if (notes) json_add(pool, object, "notes", cJSON_Duplicate(notes->json, true));
  const bool is_profiled = strcmp(descriptor_string(profile, "target"), plan->code.target) == 0;
  const cJSON *first = is_profiled ? json_member(profile, "profile")->child : NULL;
  return !add_steps(pool, object, plan, first) && is_profiled;
}

static const cJSON *read_profile(arena *pool, const char *path) {
  const cJSON *profile = json_parse(pool, file_map(pool, path));
  if (!cJSON_IsArray(json_member(profile, "profile")) || isnan(descriptor_number(profile, "median_ms")))
    arena_fail(pool, TW_BAD_INPUT, "%s: not a profile; 'tilewright bench --profile --json' prints one", path);
  return profile;
}

/* With no '<' left, nothing in a name can end the script element that holds the data. */
static const char *as_script_data(arena *pool, const cJSON *root) {
  text out = {.pool = pool};
  for (const char *at = (const char *)json_print(pool, root).data; *at;) {
    const size_t length = strcspn(at, "<");
    text_append(&out, at, length);
    at += length;
    if (*at) text_add(&out, "\\u003c");
    at += *at != '\0';
  }
  return text_string(&out);
}

static void write_page(arena *pool, const cJSON *data, const char *path) {
  const struct {
    const char *marker, *text;
  } parts[] = {{"/*STYLE*/", (const char *)report_style},
               {"/*DATA*/", as_script_data(pool, data)},
               {"/*SCRIPT*/", (const char *)report_script}};
  file_writer *file = file_begin(pool, path);
  const char *rest = (const char *)report_html;
  for (size_t i = 0; i < COUNT_OF(parts); i++) {
    const char *marker = strstr(rest, parts[i].marker);
    file_append(file, rest, (size_t)(marker - rest));
    file_append(file, parts[i].text, strlen(parts[i].text));
    rest = marker + strlen(parts[i].marker);
  }
  file_append(file, rest, strlen(rest));
  file_commit(file);
}

void write_report(const model *opened, const char *title, const char *profile_path, const char *path) {
  arena *pool = opened->pool;
  const cJSON *profile = profile_path ? read_profile(pool, profile_path) : NULL;
  cJSON *root = json_create(pool);
  json_add_string(pool, root, "title", title);
  json_add(pool, root, "descriptor", cJSON_Parse(tw_module_descriptor(opened->module)));
  cJSON *targets = json_add(pool, root, "targets", cJSON_CreateArray());
  bool fits = false;
  for (uint32_t i = 0; i < opened->module->plan_count; i++)
    fits |= add_target(opened, targets, &opened->module->plans[i], profile);
  if (profile && !fits)
    arena_fail(pool, TW_BAD_INPUT,
               "%s: the profile is not of this module; make one with 'tilewright bench %s --profile --json'",
               profile_path, title);
  if (profile)
    cJSON_DeleteItemFromObjectCaseSensitive(json_add(pool, root, "profile", cJSON_Duplicate(profile, true)),
                                            "profile");
  write_page(pool, root, path);
}
