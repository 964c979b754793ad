/* A card's memory apart from any module, for the tensors that callers make there and read back. */
#include "native.h"

#include "runtime/device_list.h"

typedef struct card_object {
  PyObject ob_base;
  const native_state *state;
  const device_driver *driver;
  device_queue *queue;
  device_program *program; /* it has no kernels, and only holds the context */
} card_object;

static void close_card(card_object *card) {
  if (card->queue) card->driver->close_queue(card->queue);
  if (card->program) card->driver->unload_program(card->program);
  card->queue = NULL;
  card->program = NULL;
}

static tw_status open_card(void *state, const device_driver *driver, int index, const device_info *info,
                           tw_error *out_error) {
  static const module_code no_code = {.target = ""};
  card_object *card = state;
  if (driver->uses_host_memory) return error_set(out_error, TW_BAD_INPUT, "%s is not a card", info->id);
  card->driver = driver;
  RETURN_IF_FAILED(driver->open_queue(index, &(tw_session_options){0}, &card->queue, out_error));
  const tw_status status = driver->load_program(card->queue, &no_code, &card->program, out_error);
  if (status != TW_OK) close_card(card);
  return status;
}

static PyObject *card_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
  (void)keywords;
  tw_session_options options = {0};
  if (!PyArg_ParseTuple(arguments, "s", &options.device)) return NULL;
  card_object *card = (card_object *)PyType_GenericAlloc(type, 0);
  if (!card) return NULL;
  const native_state *state = card->state = PyType_GetModuleState(type);
  tw_error skipped, error;
  PyThreadState *thread = PyEval_SaveThread();
  const tw_status status =
      choose_device(&options, &(device_visitor){.try_device = open_card, .state = card}, &skipped, &error);
  PyEval_RestoreThread(thread);
  if (status == TW_OK) return (PyObject *)card;
  Py_DECREF((PyObject *)card);
  return raise_error(state, status, error.message);
}

static void card_free(PyObject *self) {
  close_card((card_object *)self);
  free_instance(self);
}

static PyObject *card_allocate(PyObject *self, PyObject *arguments) {
  const card_object *card = (card_object *)self;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(arguments, "n", &size)) return NULL;
  detached_memory memory = {NULL, size > 0 ? (uint64_t)size : 1, card->driver, card->program};
  tw_error error;
  const tw_status status = card->driver->allocate(card->program, memory.size, &memory.handle, &error);
  if (status != TW_OK) return raise_error(card->state, status, error.message);
  block_object *block = new_block(card->state, memory, memory.size, self);
  if (!block) release_detached(&memory);
  return (PyObject *)block;
}

/* One end of a copy. */
typedef struct copy_side {
  Py_buffer view; /* of host memory */
  void *handle;   /* of the card's */
  uint64_t size, step;
} copy_side;

static bool borrow_side(const card_object *card, PyObject *given, int flags, copy_side *side) {
  const block_object *block = Py_IS_TYPE(given, card->state->block_type) ? (block_object *)given : NULL;
  if (!(block && block->is_on_device) && PyObject_GetBuffer(given, &side->view, flags) < 0) return false;
  side->handle = side->view.obj ? NULL : block->memory.handle;
  side->size = side->view.obj ? (uint64_t)side->view.len : block->size;
  return true;
}

static tw_status copy_run(const card_object *card, const copy_side *to, const copy_side *from, uint64_t run,
                          uint64_t size, tw_error *out_error) {
  const device_buffer target = {to->handle, run * to->step}, source = {from->handle, run * from->step};
  if (!to->handle)
    return card->driver->read(card->queue, (char *)to->view.buf + target.offset, source, size, out_error);
  if (!from->handle)
    return card->driver->write(card->queue, target, (char *)from->view.buf + source.offset, size, out_error);
  return card->driver->copy(card->queue, target, source, size, out_error);
}

static tw_status copy_runs(const card_object *card, const copy_side *to, const copy_side *from, uint64_t runs,
                           uint64_t size, tw_error *out_error) {
  if (!runs || !size) return TW_OK;
  if ((!to->handle && !from->handle) || (runs - 1) * to->step + size > to->size ||
      (runs - 1) * from->step + size > from->size)
    return error_set(out_error, TW_BAD_INPUT, "the copy does not fit the card's memory");
  tw_status status = TW_OK;
  for (uint64_t run = 0; run < runs && status == TW_OK; run++)
    status = copy_run(card, to, from, run, size, out_error);
  tw_error later;
  const tw_status finished = card->driver->finish(card->queue, status == TW_OK ? out_error : &later);
  return status == TW_OK ? finished : status;
}

static PyObject *card_copy(PyObject *self, PyObject *arguments) {
  const card_object *card = (card_object *)self;
  PyObject *target, *source;
  unsigned long long runs, size, to_step, from_step;
  if (!PyArg_ParseTuple(arguments, "OKOKKK", &target, &to_step, &source, &from_step, &runs, &size))
    return NULL;
  copy_side to = {.step = to_step}, from = {.step = from_step};
  PyObject *result = NULL;
  if (borrow_side(card, target, PyBUF_WRITABLE, &to) && borrow_side(card, source, PyBUF_SIMPLE, &from)) {
    tw_error error;
    PyThreadState *thread = PyEval_SaveThread();
    const tw_status status = copy_runs(card, &to, &from, runs, size, &error);
    PyEval_RestoreThread(thread);
    result = status == TW_OK ? Py_NewRef(Py_None) : raise_error(card->state, status, error.message);
  }
  PyBuffer_Release(&to.view);
  PyBuffer_Release(&from.view);
  return result;
}

static PyMethodDef card_methods[] = {
    {"allocate", card_allocate, METH_VARARGS, NULL}, {"copy", card_copy, METH_VARARGS, NULL}, {0}};
static PyType_Slot card_slots[] = {
    {Py_tp_new, card_new}, {Py_tp_dealloc, card_free}, {Py_tp_methods, card_methods}, {0}};
PyType_Spec card_spec = {.name = "tilewright._native.Card",
                         .basicsize = sizeof(card_object),
                         .flags = Py_TPFLAGS_DEFAULT,
                         .slots = card_slots};
