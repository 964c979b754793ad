/* Runs a module from any number of threads. Each run borrows a session of its own from a list that only the
 * GIL guards, so no run waits for another, and a fork leaves no lock held. */
#include "native.h"

#include "runtime/dtype.h"
#include "runtime/host_memory.h"
#include "runtime/introspect.h"
#include "runtime/module/module.h"
#include "runtime/session/inputs.h"

/* In a decoding loop one run's output is the next one's input, so it is free again for the run after. */
enum { RUNS_REMEMBERED = 2 };
/* After a burst of threads, the sessions that so many runs have not needed are closed. */
enum { MOST_IDLE_RUNS = 256 };

typedef struct worker {
  struct worker *next;
  const model_interface *interface;
  tw_session *session;
  void *stream; /* the caller's CUDA stream, on which the session works, or NULL */
  uint64_t latest_digest;
  uint64_t idle_since; /* a count of runs */
  tw_tensor *inputs, *outputs;
  borrowed_tensor *borrowed; /* the inputs, and then the outputs that are in the caller's memory */
  bool is_profiling;
  PyObject **lent;      /* per output, its latest blocks: one that nothing else refers to is used again */
  block_object **pasts; /* per output, during a run: the block of the input that it may continue, or NULL */
} worker;

typedef struct runner_object {
  PyObject ob_base;
  const native_state *state;
  PyObject *module, *dtypes;
  PyObject *caches; /* the blocks of outputs that may come back as a past */
  bool overwrites_past;
  const model_interface *interface;
  char device[sizeof((device_info *)0)->id];
  int64_t threads;
  uint64_t seed;
  PyObject *run_numbers; /* an iterator, which all the programs of a Python session share */
  PyObject *report;      /* it is called with each run's dispatches, unless it is NULL */
  tw_error skipped;
  worker *idle; /* the latest used first */
  uint64_t runs;
} runner_object;

static void close_worker(const runner_object *runner, worker *own) {
  for (size_t i = 0; own->lent && i < (size_t)runner->interface->output_count * RUNS_REMEMBERED; i++)
    Py_XDECREF(own->lent[i]);
  tw_session_close(own->session);
  free(own->inputs);
  free(own->outputs);
  free(own->borrowed);
  free(own->lent);
  free(own->pasts);
  free(own);
}

static worker *open_worker(const runner_object *runner, const char *device, void *stream) {
  const size_t input_count = runner->interface->input_count, output_count = runner->interface->output_count;
  worker *own = calloc(1, sizeof *own);
  if (!own) return (worker *)PyErr_NoMemory();
  own->interface = runner->interface;
  own->stream = stream;
  tw_error error;
  tw_status status = error_out_of_memory(&error);
  if (NEW_ARRAY(own->inputs, input_count) && NEW_ARRAY(own->borrowed, input_count + output_count) &&
      NEW_ARRAY(own->outputs, output_count) &&
      (own->pasts = calloc(output_count + 1, sizeof(block_object *))) &&
      (own->lent = calloc(output_count * RUNS_REMEMBERED + 1, sizeof(PyObject *)))) {
    const tw_session_options options = {.size = sizeof options,
                                        .device = device,
                                        .threads = runner->threads,
                                        .cuda_stream = stream,
                                        .seed = runner->seed,
                                        .in_place_caches = 1};
    tw_module *module = unwrap_module(runner->module);
    PyThreadState *thread = PyEval_SaveThread();
    status = tw_session_create(module, &options, &own->session, &error);
    PyEval_RestoreThread(thread);
  }
  if (status == TW_OK) {
    lend_outputs(own->session);
    return own;
  }
  close_worker(runner, own);
  return (worker *)raise_error(runner->state, status, error.message);
}

/* A worker keeps to one stream, so its outputs are used again only after that stream's readers. */
static worker *take_worker(runner_object *runner, void *stream) {
  worker **link = &runner->idle;
  while (*link && (*link)->stream != stream) link = &(*link)->next;
  worker *own = *link;
  if (!own) return open_worker(runner, runner->device, stream);
  *link = own->next;
  return own;
}

static void return_worker(runner_object *runner, worker *own, tw_status status) {
  if (status == TW_DEVICE_LOST) {
    close_worker(runner, own);
    return;
  }
  own->next = runner->idle;
  runner->idle = own;
  own->idle_since = ++runner->runs;
  worker *stale = own->next;
  if (!stale || runner->runs - stale->idle_since <= MOST_IDLE_RUNS) return;
  own->next = stale->next;
  close_worker(runner, stale);
}

static void offer_past(const runner_object *runner, worker *own, size_t index) {
  const int64_t past = past_of_output(own->session, index);
  if (past < 0) return;
  block_object *block = own->pasts[index] = find_block(runner->caches, own->inputs[past].data);
  offer_cache(own->session, index, block ? &block->cache : NULL);
}

static void prepare_output(worker *own, size_t index, bool on_device) {
  own->outputs[index] = (tw_tensor){.memory = on_device ? TW_MEMORY_DEVICE : TW_MEMORY_HOST};
  for (PyObject **lent = &own->lent[index * RUNS_REMEMBERED], **end = lent + RUNS_REMEMBERED; lent < end;
       lent++) {
    if (!*lent || Py_REFCNT(*lent) > 1) continue;
    detached_memory *memory = &((block_object *)*lent)->memory;
    reattach_output(own->session, index, memory);
    if (!memory->handle) Py_CLEAR(*lent);
  }
}

/* Where an output is wanted: False is the host, True is the device, and anything else is the caller's memory.
 * `places` is one of the first two, or a list with one for each output. */
static PyObject *place_of(PyObject *places, size_t index) {
  return PyBool_Check(places) ? places : PyList_GetItem(places, (Py_ssize_t)index);
}

static bool borrow_output(const runner_object *runner, worker *own, size_t index, PyObject *memory) {
  const model_interface *interface = runner->interface;
  tw_tensor *tensor = &own->outputs[index];
  byte_range range = {0};
  if (!borrow_tensor(runner->state, memory, interface->outputs[index].dtype,
                     &own->borrowed[interface->input_count + index], tensor))
    return false;
  if (tensor->rank <= TW_MAX_RANK && tensor_is_dense(tensor)) tensor_range(tensor, &range);
  tensor->capacity = (uint64_t)range.end;
  tensor->strides = NULL;
  return true;
}

/* Callers who give the memory of every cache may give each its own past, and then mean it to be overwritten.
 */
static bool prepare_outputs(const runner_object *runner, worker *own, PyObject *places) {
  bool lends_a_cache = false;
  for (size_t i = 0; i < runner->interface->output_count; i++) offer_past(runner, own, i);
  for (size_t i = 0; i < runner->interface->output_count; i++) {
    PyObject *place = place_of(places, i);
    if (!place || (!PyBool_Check(place) && !borrow_output(runner, own, i, place))) return false;
    if (!PyBool_Check(place)) continue;
    prepare_output(own, i, place == Py_True);
    lends_a_cache |= past_of_output(own->session, i) >= 0;
  }
  allow_overwriting(own->session, runner->overwrites_past || !lends_a_cache);
  return true;
}

/* NULL makes it forget them all. */
static void remember_block(worker *own, size_t index, block_object *block) {
  PyObject **lent = &own->lent[index * RUNS_REMEMBERED], *newer = Py_XNewRef((PyObject *)block);
  for (int age = 0; newer && age < RUNS_REMEMBERED; age++) {
    PyObject *older = lent[age];
    lent[age] = newer;
    newer = older;
  }
  Py_XDECREF(newer);
  for (int age = 0; !block && age < RUNS_REMEMBERED; age++) Py_CLEAR(lent[age]);
}

static block_object *detach_block(const runner_object *runner, worker *own, size_t index) {
  detached_memory memory = detach_output(own->session, index);
  block_object *block =
      new_block(runner->state, memory, own->outputs[index].capacity, memory.driver ? runner->module : NULL);
  if (!block) {
    release_detached(&memory);
    return NULL;
  }
  block->cache = *latest_cache(own->session, index);
  if (!block->cache.handle || register_block(block, runner->caches)) return block;
  Py_DECREF((PyObject *)block);
  return NULL;
}

static block_object *lend_output(const runner_object *runner, worker *own, size_t index) {
  block_object *block = own->pasts[index];
  if (block && block->memory.handle == own->outputs[index].data)
    Py_INCREF((PyObject *)block);
  else if (!(block = detach_block(runner, own, index)))
    return NULL;
  remember_block(own, index, block->cache.is_own_block ? NULL : block);
  return block;
}

/* A borrowed reference, which lasts from token to token. */
static PyObject *strides_of(block_object *block, const tw_tensor *tensor) {
  const size_t bytes = (size_t)tensor->rank * sizeof *tensor->strides;
  if (block->strides && memcmp(block->element_strides, tensor->strides, bytes) == 0) return block->strides;
  Py_XDECREF(block->strides);
  memcpy(block->element_strides, tensor->strides, bytes);
  return block->strides = tuple_of(tensor->strides, tensor->rank, tensor_dtype_bytes(tensor->dtype));
}

static PyObject *wrap_output(const runner_object *runner, worker *own, size_t index, PyObject *shape,
                             PyObject *wrap) {
  const tw_tensor *tensor = &own->outputs[index];
  PyObject *dtype = PyTuple_GetItem(runner->dtypes, (Py_ssize_t)index), *result = NULL;
  block_object *block = dtype ? lend_output(runner, own, index) : NULL;
  if (!block) return NULL;
  PyObject *strides = tensor->strides ? strides_of(block, tensor) : Py_None;
  if (strides) result = PyObject_CallFunction(wrap, "OOOiO", shape, dtype, block, 0, strides);
  Py_DECREF((PyObject *)block);
  return result;
}

static bool have_same_shape(const tw_tensor *tensor, const tw_tensor *other) {
  return tensor->rank == other->rank &&
         memcmp(tensor->shape, other->shape, (size_t)tensor->rank * sizeof *tensor->shape) == 0;
}

static PyObject *collect_outputs(const runner_object *runner, worker *own, PyObject *places, PyObject *wrap) {
  const Py_ssize_t count = runner->interface->output_count;
  PyObject *results = PyList_New(count), *shape = NULL;
  for (Py_ssize_t i = 0; results && i < count; i++) {
    const tw_tensor *tensor = &own->outputs[i];
    if (!i || !have_same_shape(tensor, tensor - 1)) {
      Py_XDECREF(shape);
      shape = tuple_of(tensor->shape, tensor->rank, 1);
    }
    const PyObject *place = place_of(places, (size_t)i);
    PyObject *maker = place == Py_True ? wrap : place == Py_False ? runner->state->ndarray : NULL;
    PyObject *result = shape && maker ? wrap_output(runner, own, (size_t)i, shape, maker) : Py_XNewRef(shape);
    if (!result || PyList_SetItem(results, i, result) < 0) Py_CLEAR(results);
  }
  Py_XDECREF(shape);
  return results;
}

static bool borrow_inputs(const runner_object *runner, worker *own, PyObject *inputs) {
  for (uint32_t i = 0; i < runner->interface->input_count; i++) {
    PyObject *source = PyList_GetItem(inputs, i);
    if (!source || !borrow_tensor(runner->state, source, runner->interface->inputs[i].dtype,
                                  &own->borrowed[i], &own->inputs[i]))
      return false;
  }
  return true;
}

static bool number_run(const runner_object *runner, worker *own) {
  if (!runner->seed) return true;
  PyObject *number = PyObject_CallMethod(runner->run_numbers, "__next__", NULL);
  if (!number) return false;
  session_set_run_number(own->session, PyLong_AsUnsignedLongLongMask(number));
  Py_DECREF(number);
  return true;
}

/* Whether the run has the shapes and the steps of one that began within this tick of the clock, and so was
 * brief. */
static bool repeats_a_brief_run(worker *own) {
  struct timespec tick;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
  uint64_t digest = (uint64_t)tick.tv_sec << 32 | (uint64_t)tick.tv_nsec;
  for (const tw_tensor *input = own->inputs; input < own->inputs + own->interface->input_count; input++)
    for (int axis = 0; axis < input->rank && axis < TW_MAX_RANK; axis++)
      digest = digest * 0x100000001b3 + (uint64_t)input->shape[axis];
  const bool repeats = digest == own->latest_digest;
  own->latest_digest = digest;
  return repeats && !session_has_flow(own->session);
}

static tw_status run_worker(void *argument, const atomic_uchar *stop) {
  worker *own = argument;
  const model_interface *interface = own->interface;
  return session_run_until(own->session, stop, own->inputs, interface->input_count, own->outputs,
                           interface->output_count);
}

static bool prepare_profile(const runner_object *runner, worker *own) {
  const bool is_wanted = runner->report;
  tw_error error;
  if (is_wanted != own->is_profiling && session_set_profiling(own->session, is_wanted, &error) != TW_OK)
    return raise_error(runner->state, error.status, error.message);
  own->is_profiling = is_wanted;
  return true;
}

static PyObject *from_dispatch(const void *item) {
  const dispatch_profile *timed = item;
  return Py_BuildValue("NNdLL", decode_text(timed->kernel), decode_text(timed->nodes), timed->milliseconds,
                       (long long)timed->flops, (long long)timed->bytes);
}

static bool report_profile(const runner_object *runner, const worker *own) {
  if (!own->is_profiling || !runner->report) return true;
  const dispatch_profile *dispatches;
  const size_t count = session_profile(own->session, &dispatches);
  PyObject *report = Py_NewRef(runner->report);
  PyObject *result =
      PyObject_CallFunction(report, "(N)", list_of(dispatches, count, sizeof *dispatches, from_dispatch));
  Py_DECREF(report);
  Py_XDECREF(result);
  return result;
}

static PyObject *runner_run(PyObject *self, PyObject *arguments) {
  runner_object *runner = (runner_object *)self;
  const size_t input_count = runner->interface->input_count, output_count = runner->interface->output_count;
  PyObject *inputs, *stop, *places = Py_False, *wrap = Py_None, *handle = NULL, *results = NULL;
  if (!PyArg_UnpackTuple(arguments, "run", 2, 5, &inputs, &stop, &places, &wrap, &handle)) return NULL;
  void *stream = handle ? PyLong_AsVoidPtr(handle) : NULL;
  worker *own = PyErr_Occurred() ? NULL : take_worker(runner, stream);
  if (!own) return NULL;
  tw_status status = TW_BAD_INPUT;
  if (borrow_inputs(runner, own, inputs) && number_run(runner, own) && prepare_profile(runner, own) &&
      prepare_outputs(runner, own, places)) {
    status = call_stoppably(run_worker, own, stop, repeats_a_brief_run(own));
    if (status != TW_OK)
      raise_error(runner->state, status, tw_session_error(own->session));
    else if (report_profile(runner, own))
      results = collect_outputs(runner, own, places, wrap);
  }
  for (size_t i = 0; i < input_count + (PyBool_Check(places) ? 0 : output_count); i++)
    PyBuffer_Release(&own->borrowed[i].view);
  for (size_t i = 0; i < output_count; i++) Py_CLEAR(own->pasts[i]);
  return_worker(runner, own, status);
  return results;
}

static PyObject *runner_report_to(PyObject *self, PyObject *report) {
  runner_object *runner = (runner_object *)self;
  PyObject *earlier = runner->report;
  runner->report = report == Py_None ? NULL : Py_NewRef(report);
  Py_XDECREF(earlier);
  return Py_NewRef(Py_None);
}

static PyObject *runner_device(PyObject *self, PyObject *unused) {
  (void)unused;
  const runner_object *runner = (runner_object *)self;
  return Py_BuildValue("ss", runner->device, runner->skipped.message);
}

static PyObject *runner_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  PyObject *module, *run_numbers, *dtypes;
  const char *device;
  long long threads, seed;
  int overwrites_past;
  if (!PyArg_ParseTuple(arguments, "OsLLOO!p", &module, &device, &threads, &seed, &run_numbers, &PyTuple_Type,
                        &dtypes, &overwrites_past))
    return NULL;
  const tw_module *opened = unwrap_module(module);
  runner_object *runner = opened ? (runner_object *)PyType_GenericAlloc(type, 0) : NULL;
  if (!runner) return NULL;
  runner->state = PyType_GetModuleState(type);
  runner->module = Py_NewRef(module);
  runner->dtypes = Py_NewRef(dtypes);
  runner->interface = &opened->interface;
  runner->threads = threads;
  runner->seed = seed < 0 ? 0 : seed_option(seed);
  runner->run_numbers = Py_NewRef(run_numbers);
  runner->overwrites_past = overwrites_past;
  runner->caches = PyDict_New();
  runner->idle = runner->caches ? open_worker(runner, device, NULL) : NULL;
  if (!runner->idle) {
    Py_DECREF((PyObject *)runner);
    return NULL;
  }
  snprintf(runner->device, sizeof runner->device, "%s", tw_session_device(runner->idle->session));
  error_set(&runner->skipped, TW_NO_DEVICE, "%s", tw_session_skipped_devices(runner->idle->session));
  return (PyObject *)runner;
}

static void runner_free(PyObject *self) {
  runner_object *runner = (runner_object *)self;
  while (runner->idle) close_worker(runner, take_worker(runner, runner->idle->stream));
  Py_DECREF(runner->module);
  Py_DECREF(runner->dtypes);
  Py_DECREF(runner->run_numbers);
  Py_XDECREF(runner->caches);
  Py_XDECREF(runner->report);
  free_instance(self);
}

static PyMethodDef runner_methods[] = {{"run", runner_run, METH_VARARGS, NULL},
                                       {"report_to", runner_report_to, METH_O, NULL},
                                       {"device", runner_device, METH_NOARGS, NULL},
                                       {0}};
static PyType_Slot runner_slots[] = {
    {Py_tp_new, runner_new}, {Py_tp_dealloc, runner_free}, {Py_tp_methods, runner_methods}, {0}};
PyType_Spec runner_spec = {.name = "tilewright._native.Runner",
                           .basicsize = sizeof(runner_object),
                           .flags = Py_TPFLAGS_DEFAULT,
                           .slots = runner_slots};
