/* IR for tilewright.ir. A parsed module and all that passes make of it share one arena, which the GIL guards.
 * Passes work on copies, so a failure leaves every module as it was. */
#include "native.h"

#include "driver/compile/model_source.h"
#include "driver/compile/pass_list.h"
#include "driver/compile/recorded_options.h"
#include "midend/ir/clone.h"
#include "midend/text/text_form.h"
#include "support/deep_stack.h"

#define IR_CAPSULE "tilewright.ir"
#define ARENA_CAPSULE "tilewright.arena"

typedef struct ir_job {
  PyObject *owner; /* the capsule of the module's arena */
  arena *pool;
  ir_op *module;
  const char *path, *text, *target;
  Py_ssize_t length;
  tw_compile_options options;
  pass_list list;
  VEC(ir_op *) snapshots;
} ir_job;

static void destroy_arena(PyObject *owner) { arena_destroy(PyCapsule_GetPointer(owner, ARENA_CAPSULE)); }
static void release_owner(PyObject *capsule) { Py_DECREF((PyObject *)PyCapsule_GetContext(capsule)); }

static PyObject *wrap_ir(const ir_job *job, ir_op *module) {
  PyObject *capsule = PyCapsule_New(module, IR_CAPSULE, release_owner);
  if (capsule) PyCapsule_SetContext(capsule, Py_NewRef(job->owner));
  return capsule;
}

/* Takes a module's arena, or for None a new one. The caller releases `owner` if this succeeds. */
static bool begin(ir_job *job, PyObject *module) {
  if (module != Py_None) {
    job->module = PyCapsule_GetPointer(module, IR_CAPSULE);
    if (!job->module) return false;
    job->pool = job->module->context->arena;
    job->owner = Py_NewRef((PyObject *)PyCapsule_GetContext(module));
    return true;
  }
  job->pool = arena_create();
  job->owner = job->pool ? PyCapsule_New(job->pool, ARENA_CAPSULE, destroy_arena) : PyErr_NoMemory();
  if (job->pool && !job->owner) arena_destroy(job->pool);
  return job->owner != NULL;
}

static PyObject *perform(PyObject *self, ir_job *job, PyObject *module, void (*work)(void *),
                         PyObject *(*result_of)(const ir_job *)) {
  if (!begin(job, module)) return NULL;
  tw_error error;
  const tw_status status = try_on_deep_stack(job->pool, work, job, NULL, &error);
  PyObject *result =
      status == TW_OK ? result_of(job) : raise_refusal(PyModule_GetState(self), job->pool, &error);
  Py_DECREF(job->owner);
  return result;
}

static void parse(void *argument) {
  ir_job *job = argument;
  const byte_span source = {(const uint8_t *)arena_string(job->pool, job->text, (size_t)job->length),
                            (size_t)job->length};
  ir_context *context = ir_context_create(job->pool);
  const char *path = arena_format(job->pool, "%s", job->path);
  job->module = import_dialect(context, path, source, &(tw_compile_options){0});
  if (!job->module) job->module = ir_parse(context, path, source);
}

static PyObject *parsed_module(const ir_job *job) { return wrap_ir(job, job->module); }

PyObject *parse_ir(PyObject *self, PyObject *arguments) {
  ir_job job = {0};
  if (!PyArg_ParseTuple(arguments, "s#y", &job.text, &job.length, &job.path)) return NULL;
  return perform(self, &job, Py_None, parse, parsed_module);
}

static void print(void *argument) {
  ir_job *job = argument;
  text out = {.pool = job->pool};
  ir_print(&out, job->module, job->path ? file_folder(job->pool, job->path) : NULL);
  job->text = text_string(&out);
  if (job->path) file_write(job->pool, job->path, job->text, out.length);
}

static PyObject *printed_text(const ir_job *job) { return decode_text(job->text); }

PyObject *print_ir(PyObject *self, PyObject *arguments) {
  ir_job job = {0};
  PyObject *module;
  if (!PyArg_ParseTuple(arguments, "O!|y", &PyCapsule_Type, &module, &job.path)) return NULL;
  return perform(self, &job, module, print, printed_text);
}

static void run_pipeline(void *argument) {
  ir_job *job = argument;
  pass_manager *manager = ARENA_NEW(job->pool, pass_manager, 1);
  configure_passes(job->pool, manager, &job->options, job->module);
  job->list = (pass_list){.pool = job->pool, .manager = manager};
  pass_list_add_pipeline(&job->list, job->text);
  if (!job->module) return;
  manager->options.target = target_for_passes(job->pool, job->target, job->module);
  VEC_FOR_EACH (chosen, &job->list.passes) {
    job->module = ir_clone_module(job->module);
    run_chosen_pass(manager, chosen, job->module);
    VEC_PUSH(job->pool, &job->snapshots, job->module);
  }
}

static PyObject *named_snapshots(const ir_job *job) {
  PyObject *list = PyList_New((Py_ssize_t)job->list.passes.count);
  for (size_t i = 0; list && i < job->list.passes.count; i++) {
    PyObject *module = job->module ? wrap_ir(job, job->snapshots.items[i]) : Py_NewRef(Py_None);
    PyObject *pair = Py_BuildValue("sN", job->list.passes.items[i].pass->name, module);
    if (!pair || PyList_SetItem(list, (Py_ssize_t)i, pair) < 0) Py_CLEAR(list);
  }
  return list;
}

PyObject *run_passes(PyObject *self, PyObject *arguments) {
  ir_job job = {0};
  PyObject *module;
  if (!PyArg_ParseTuple(arguments, "Oszz", &module, &job.text, &job.target, &job.options.precision))
    return NULL;
  return perform(self, &job, module, run_pipeline, named_snapshots);
}
