#include "provider/compiled_parts.h"

#include "driver/compile/compile.h"
#include "provider/context.h"
#include "runtime/introspect.h"
#include "support/refusal.h"

#include <string.h>
#include <unistd.h>

/* A round compiles everything again, so after these a refusal costs the whole part and not one node. */
enum { MAX_REFUSED_ROUNDS = 4 };

void discard_parts(compiled_parts *compiled) {
  VEC_FOR_EACH (part, &compiled->waiting) {
    release_source(&(*part)->source);
    if ((*part)->source.path) unlink((*part)->source.path);
  }
  compiled->waiting.count = 0;
  compiled->by_output = (hash_map){.pool = compiled->pool};
}

typedef struct attempt {
  arena *pool; /* its own, since a failed compilation leaves its memory there */
  compiled_parts *compiled;
  const graph *g;
  const OrtGraph *source;
  const graph_part *part;
  const char *path;
  size_t number;
  compiled_part *result;
} attempt;

static name_list copy_names(arena *pool, const value_list *values) {
  name_list names = {0};
  VEC_FOR_EACH (value, values) VEC_PUSH(pool, &names, arena_format(pool, "%s", (*value)->declared.name));
  return names;
}

static void add_waiting(void *state) {
  attempt *a = state;
  arena *pool = a->compiled->pool;
  a->result = ARENA_NEW(pool, compiled_part, 1);
  a->result->inputs = copy_names(pool, &a->part->inputs);
  a->result->outputs = copy_names(pool, &a->part->outputs);
  const settings *s = a->g->settings;
  if (s->writes_context && !s->embeds_context)
    a->path = context_module_path(&(ort_reader){s->ort, pool}, s, a->source, a->number);
  VEC_PUSH(pool, &a->compiled->waiting, a->result);
  VEC_FOR_EACH (name, &a->result->outputs) map_put_string(&a->compiled->by_output, *name, a->result);
}

/* Only a compiled part shows whether a device has the features and the memory for it. Returns whether
 * `*device` has become a later one. Any other failure comes again when the program is made. */
static bool gives_way(const attempt *a, device_info *device, const char **refusals) {
  const settings *s = a->g->settings;
  module_source *source = &a->result->source;
  const tw_session_options options = {.size = sizeof options, .device = device->id};
  tw_error error;
  if (!s->follows_device || strcmp(device->id, "cpu") == 0 ||
      tw_module_open_memory(source->data, source->size, &source->module, &error) != TW_OK ||
      tw_session_create(source->module, &options, &source->session, &error) == TW_OK ||
      error.status == TW_BAD_INPUT)
    return false;
  const char *reason = refusal_reason(device, &error);
  const char *line = arena_format(a->pool, "passed over %s: %s", device->id, reason);
  *refusals = arena_format(a->pool, "%s%s\n", *refusals, reason);
  if (find_later_device(s->devices, *refusals, device, NULL, &error) != TW_OK) return false;
  log_line(s, ORT_LOGGING_LEVEL_WARNING, line);
  release_source(source);
  return true;
}

static void compile_part(void *state) {
  const attempt *a = state;
  const byte_span model = write_model(a->pool, a->g, a->part);
  tw_compile_options options = a->g->settings->compile;
  options.model_data = model.data;
  options.model_size = model.size;
  file_lend(a->pool, &a->g->lent);
  module_source *source = &a->result->source;
  device_info device = a->g->settings->device;
  for (const char *refusals = "";; options.targets = device.target) {
    source->data = compile_within(a->pool, NULL, arena_format(a->pool, "<part %zu>", a->number), a->path,
                                  &options, &source->size);
    source->path = a->path;
    if (!gives_way(a, &device, &refusals)) return;
  }
}

static void destroy_arena(void *pool) { arena_destroy(pool); }

/* False for a refusal. What is wrong with the options or the machine is to fail the session. */
static bool try_to_compile(attempt *a) {
  const graph *g = a->g;
  tw_error error;
  if (arena_try(a->compiled->pool, add_waiting, a, &a->compiled->failure)) return true;
  a->pool = arena_create();
  if (!a->pool) arena_fail(g->in.pool, TW_OUT_OF_MEMORY, "out of memory");
  const tw_status status = arena_try(a->pool, compile_part, a, &error);
  if (status == TW_OK) {
    arena_destroy(a->pool);
    return true;
  }
  arena_defer(g->in.pool, destroy_arena, a->pool);
  const char *node = latest_refusal(a->pool).node;
  if (status != TW_UNSUPPORTED && status != TW_INTERNAL_ERROR && (status != TW_BAD_INPUT || !node)) {
    a->compiled->failure = error;
    return true;
  }
  log_line(g->settings, ORT_LOGGING_LEVEL_WARNING,
           arena_format(g->in.pool, "leaves to ONNX Runtime what it could not compile: %s", error.message));
  leave_refused(g, a->part, a->compiled->refused_rounds < MAX_REFUSED_ROUNDS ? node : NULL, error.message);
  return false;
}

bool compile_parts(compiled_parts *compiled, const graph *g, const OrtGraph *source, const part_list *parts) {
  bool has_all = true;
  discard_parts(compiled);
  for (size_t i = 0; i < parts->count && !compiled->failure.status; i++) {
    attempt a = {.compiled = compiled,
                 .g = g,
                 .source = source,
                 .part = &parts->items[i],
                 .number = compiled->taken_count + i};
    has_all &= try_to_compile(&a);
  }
  compiled->refused_rounds += !has_all;
  return has_all;
}

compiled_part take_part(compiled_parts *compiled, const ort_reader *in, const OrtNode *fused) {
  if (compiled->failure.status)
    arena_fail(in->pool, compiled->failure.status, "%s", compiled->failure.message);
  ort_values outputs = {0};
  ORT_LIST(in, &outputs, Node, Outputs, fused);
  VEC_FOR_EACH (output, &outputs) {
    compiled_part *waiting = map_get_string(&compiled->by_output, ort_value_name(in, *output));
    if (!waiting || (!waiting->source.data && !waiting->source.path)) continue;
    const compiled_part taken = *waiting;
    waiting->source = (module_source){0};
    compiled->taken_count++;
    return taken;
  }
  arena_fail(in->pool, TW_INTERNAL_ERROR, "ONNX Runtime asks for a part that has not been compiled");
}
