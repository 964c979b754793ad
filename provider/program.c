#include "provider/program.h"

#include "runtime/dtype.h"
#include "runtime/lock.h"
#include "runtime/module/module.h"
#include "runtime/session/host.h"

#include <stdlib.h>
#include <string.h>

enum { NOWHERE = -1 };

/* What one run needs to itself. There are as many as there have been runs at once. */
typedef struct runner {
  struct runner *next;
  const struct program *program;
  tw_session *session;
  session_host host;
  OrtKernelContext *context;
  tw_tensor tensors[]; /* the inputs, and then the outputs */
} runner;

typedef struct program {
  OrtNodeComputeInfo base;
  const settings *settings;
  module_source source;
  tw_module *module; /* the source's */
  size_t input_count, output_count;
  ptrdiff_t *positions; /* among the fused node's inputs, and then among its outputs */
  process_lock lock;
  runner *idle;
} program;

static tw_status supply_output(void *state, size_t index, tw_tensor *output, tw_error *out_error) {
  const runner *r = state;
  const ort_api *ort = r->program->settings->ort;
  const ptrdiff_t position = r->program->positions[r->program->input_count + index];
  OrtValue *value = NULL;
  if (position == NOWHERE) return TW_OK;
  RETURN_IF_FAILED(ort_take_status(
      ort,
      ort->KernelContext_GetOutput(r->context, (size_t)position, output->shape, (size_t)output->rank, &value),
      out_error));
  if (!value) return TW_OK;
  size_t size = 0;
  RETURN_IF_FAILED(ort_take_status(ort, ort->GetTensorSizeInBytes(value, &size), out_error));
  output->capacity = size;
  return ort_take_status(ort, ort->GetTensorMutableData(value, &output->data), out_error);
}

static void lend_threads(void *state, void (*task)(void *, size_t), size_t count, void *argument) {
  const runner *r = state;
  const ort_api *ort = r->program->settings->ort;
  if (ort_take_status(ort, ort->KernelContext_ParallelFor(r->context, task, count, 0, argument), NULL))
    task(argument, 0);
}

static tw_status create_runner(const program *p, runner **out_runner, tw_error *out_error) {
  const settings *s = p->settings;
  runner *r = calloc(1, sizeof *r + (p->input_count + p->output_count) * sizeof *r->tensors);
  if (!r) return error_out_of_memory(out_error);
  const tw_session_options options = {
      .size = sizeof options, .device = s->devices, .threads = s->threads < 0 ? 0 : s->threads};
  const tw_status status = tw_session_create(p->module, &options, &r->session, out_error);
  if (status != TW_OK) {
    free(r);
    return status;
  }
  r->program = p;
  r->host = (session_host){supply_output, s->threads < 0 ? lend_threads : NULL, r};
  session_set_host(r->session, &r->host);
  *out_runner = r;
  return TW_OK;
}

static tw_status take_runner(program *p, runner **out_runner, tw_error *out_error) {
  lock_acquire(&p->lock);
  *out_runner = p->idle;
  if (p->idle) p->idle = p->idle->next;
  lock_release(&p->lock);
  return *out_runner ? TW_OK : create_runner(p, out_runner, out_error);
}

static void return_runner(program *p, runner *r) {
  lock_acquire(&p->lock);
  r->next = p->idle;
  p->idle = r;
  lock_release(&p->lock);
}

static void close_runner(runner *r) {
  tw_session_close(r->session);
  free(r);
}

static tw_status run(const program *p, runner *r, tw_error *out_error) {
  const ort_api *ort = p->settings->ort;
  tw_tensor *outputs = r->tensors + p->input_count;
  for (size_t i = 0; i < p->input_count; i++) {
    const OrtValue *value = NULL;
    RETURN_IF_FAILED(ort_take_status(
        ort, ort->KernelContext_GetInput(r->context, (size_t)p->positions[i], &value), out_error));
    if (!value)
      return error_set(out_error, TW_BAD_INPUT, "input '%s' is missing", p->module->interface.inputs[i].name);
    RETURN_IF_FAILED(ort_view_tensor(ort, value, &r->tensors[i], out_error));
  }
  memset(outputs, 0, p->output_count * sizeof *outputs);
  const tw_status status = tw_session_run(r->session, r->tensors, p->input_count, outputs, p->output_count);
  return status == TW_OK ? TW_OK : error_set(out_error, status, "%s", tw_session_error(r->session));
}

static OrtStatus *compute(OrtNodeComputeInfo *info, void *state, OrtKernelContext *context) {
  (void)state;
  program *p = (program *)info;
  runner *r = NULL;
  tw_error error;
  if (take_runner(p, &r, &error)) return ort_status_of(p->settings->ort, &error);
  r->context = context;
  const tw_status status = run(p, r, &error);
  if (status == TW_DEVICE_LOST)
    close_runner(r);
  else
    return_runner(p, r);
  return status == TW_OK ? NULL : ort_status_of(p->settings->ort, &error);
}

static OrtStatus *create_state(OrtNodeComputeInfo *info, OrtNodeComputeContext *context, void **out_state) {
  (void)context;
  *out_state = info;
  return NULL;
}

static void release_state(OrtNodeComputeInfo *info, void *state) { (void)info, (void)state; }

/* A model may have been edited since its module was written. */
static void find_positions(const ort_reader *in, const ort_values *fused, const name_list *names,
                           const model_tensor *tensors, ptrdiff_t *out_positions) {
  hash_map by_name = {.pool = in->pool};
  VEC_FOR_EACH (value, fused)
    if (*value) map_put_string(&by_name, ort_value_name(in, *value), value);
  for (size_t i = 0; i < names->count; i++) {
    const OrtValueInfo *const *value = map_get_string(&by_name, names->items[i]);
    out_positions[i] = value ? value - fused->items : NOWHERE;
    const int64_t dtype = value ? ort_declaration(in, *value).dtype : tensors[i].dtype;
    if (dtype != tensors[i].dtype)
      arena_fail(in->pool, TW_BAD_INPUT, "'%s' is %s in the graph, but %s in the module", names->items[i],
                 dtype_name(dtype), tensor_dtype_name(tensors[i].dtype));
  }
}

static void connect_module(const ort_reader *in, program *p, const OrtNode *fused, const name_list *inputs,
                           const name_list *outputs) {
  const model_interface *interface = &p->module->interface;
  if (interface->input_count != inputs->count || interface->output_count != outputs->count)
    arena_fail(in->pool, TW_BAD_INPUT,
               "the node has %zu inputs and %zu outputs, but its module has %u and %u", inputs->count,
               outputs->count, interface->input_count, interface->output_count);
  p->input_count = inputs->count;
  p->output_count = outputs->count;
  p->positions = calloc(p->input_count + p->output_count + 1, sizeof *p->positions);
  if (!p->positions) arena_fail(in->pool, TW_OUT_OF_MEMORY, "out of memory");
  ort_values values = {0};
  ORT_LIST(in, &values, Node, Inputs, fused);
  find_positions(in, &values, inputs, interface->inputs, p->positions);
  for (size_t i = 0; i < p->input_count; i++)
    if (p->positions[i] == NOWHERE)
      arena_fail(in->pool, TW_BAD_INPUT, "the node lacks the module's input '%s'", interface->inputs[i].name);
  ORT_LIST(in, &values, Node, Outputs, fused);
  find_positions(in, &values, outputs, interface->outputs, p->positions + p->input_count);
}

void release_source(module_source *source) {
  tw_session_close(source->session);
  tw_module_close(source->module);
  free(source->data);
  *source = (module_source){.path = source->path};
}

void create_program(const ort_reader *in, const settings *s, module_source source, const OrtNode *fused,
                    const name_list *inputs, const name_list *outputs, OrtNodeComputeInfo **out_program) {
  program *p = calloc(1, sizeof *p);
  if (!p) {
    release_source(&source);
    arena_fail(in->pool, TW_OUT_OF_MEMORY, "out of memory");
  }
  p->base = (OrtNodeComputeInfo){OLDEST_API, .CreateState = create_state, .Compute = compute,
                                 .ReleaseState = release_state};
  p->settings = s;
  p->source = source;
  *out_program = &p->base;
  tw_error error;
  tw_module **module = &p->source.module;
  if (!*module && (source.data ? tw_module_open_memory(source.data, source.size, module, &error)
                               : tw_module_open(source.path, module, &error)))
    arena_fail(in->pool, error.status, "%s", error.message);
  p->module = *module;
  connect_module(in, p, fused, inputs, outputs);
  /* A model may be compiled for other machines, and then only a run need fail. */
  if (!s->writes_context && create_runner(p, &p->idle, &error))
    arena_fail(in->pool, error.status, "%s", error.message);
  tw_session_close(p->source.session);
  p->source.session = NULL;
}

void release_program(OrtNodeComputeInfo *info) {
  program *p = (program *)info;
  while (p->idle) {
    runner *r = p->idle;
    p->idle = r->next;
    close_runner(r);
  }
  release_source(&p->source);
  free(p->positions);
  free(p);
}
