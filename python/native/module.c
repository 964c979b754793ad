/* The extension's entry point, and its small functions. */
#include "native.h"

#include "runtime/host_memory.h"
#include "runtime/introspect.h"
#include "support/refusal.h"

#define MODULE_CAPSULE "tilewright.module"

PyObject *decode_text(const char *message) {
  return message ? PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace") : Py_NewRef(Py_None);
}

static PyObject *raise_with(const native_state *state, tw_status status, const char *message, refusal why) {
  if (PyErr_Occurred()) return NULL;
  PyObject *error = PyObject_CallFunction(state->error, "NiiNN", decode_text(message), (int)status,
                                          (int)why.remedy, decode_text(why.subject), decode_text(why.node));
  if (error) PyErr_SetObject(state->error, error);
  Py_XDECREF(error);
  return NULL;
}

PyObject *raise_error(const native_state *state, tw_status status, const char *message) {
  return raise_with(state, status, message, (refusal){0});
}

PyObject *raise_refusal(const native_state *state, const arena *pool, const tw_error *error) {
  return raise_with(state, error->status, error->message, latest_refusal(pool));
}

PyObject *list_of(const void *items, size_t count, size_t item_size, converter *convert) {
  PyObject *list = PyList_New((Py_ssize_t)count);
  for (size_t i = 0; list && i < count; i++) {
    PyObject *item = convert((const char *)items + i * item_size);
    if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
  }
  return list;
}

PyObject *tuple_of(const int64_t *numbers, int count, int64_t scale) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *number = PyLong_FromLongLong(numbers[i] * scale);
    if (!number || PyTuple_SetItem(tuple, i, number) < 0) Py_CLEAR(tuple);
  }
  return tuple;
}

PyObject *as_dict(PyObject *pairs) { return PyObject_CallFunction((PyObject *)&PyDict_Type, "(N)", pairs); }

void free_instance(PyObject *self) {
  PyObject *type = (PyObject *)Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

tw_module *unwrap_module(PyObject *capsule) { return PyCapsule_GetPointer(capsule, MODULE_CAPSULE); }

static void close_module(PyObject *capsule) {
  tw_module_close(unwrap_module(capsule));
  free(PyCapsule_GetContext(capsule));
}

PyObject *wrap_module(tw_module *module, void *data) {
  PyObject *capsule = PyCapsule_New(module, MODULE_CAPSULE, close_module);
  if (capsule) {
    PyCapsule_SetContext(capsule, data);
    return capsule;
  }
  tw_module_close(module);
  free(data);
  return NULL;
}

static PyObject *open_module(PyObject *self, PyObject *arguments) {
  const char *path;
  if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
  tw_module *module;
  tw_error error;
  const tw_status status = tw_module_open(path, &module, &error);
  return status == TW_OK ? wrap_module(module, NULL)
                         : raise_error(PyModule_GetState(self), status, error.message);
}

static PyObject *load_module(PyObject *self, PyObject *arguments) {
  const char *bytes;
  Py_ssize_t size;
  if (!PyArg_ParseTuple(arguments, "y#", &bytes, &size)) return NULL;
  void *copy = aligned_alloc(CACHE_LINE, round_up((uint64_t)size + 1, CACHE_LINE));
  if (!copy) return PyErr_NoMemory();
  tw_module *module;
  tw_error error;
  const tw_status status =
      tw_module_open_memory(memcpy(copy, bytes, (size_t)size), (size_t)size, &module, &error);
  if (status == TW_OK) return wrap_module(module, copy);
  free(copy);
  return raise_error(PyModule_GetState(self), status, error.message);
}

static PyObject *descriptor(PyObject *self, PyObject *capsule) {
  (void)self;
  const tw_module *module = unwrap_module(capsule);
  return module ? decode_text(tw_module_descriptor(module)) : NULL;
}

static PyObject *first_device(PyObject *self, PyObject *arguments) {
  const char *list, *refusals = "";
  if (!PyArg_ParseTuple(arguments, "s|s", &list, &refusals)) return NULL;
  device_info device;
  tw_error skipped, error;
  PyThreadState *thread = PyEval_SaveThread();
  const tw_status status = find_later_device(list, refusals, &device, &skipped, &error);
  PyEval_RestoreThread(thread);
  if (status != TW_OK) return raise_error(PyModule_GetState(self), status, error.message);
  return Py_BuildValue("ssN", device.id, device.target, decode_text(skipped.message));
}

static PyObject *import_name(const char *module_name, const char *name) {
  PyObject *module = PyImport_ImportModule(module_name);
  PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
  Py_XDECREF(module);
  return found;
}

static bool add_type(PyObject *self, PyType_Spec *spec) {
  PyObject *type = PyType_FromModuleAndSpec(self, spec, NULL);
  const bool is_added = type && PyModule_AddType(self, (PyTypeObject *)type) == 0;
  Py_XDECREF(type);
  return is_added;
}

static int set_up(PyObject *self) {
  native_state *state = PyModule_GetState(self);
  state->error = import_name("tilewright._error", "Error");
  state->ndarray = state->error ? import_name("numpy", "ndarray") : NULL;
  if (!state->ndarray || !find_main_thread()) return -1;
  state->block_type = (PyTypeObject *)PyType_FromSpec(&block_spec);
  if (!state->block_type || PyModule_AddType(self, state->block_type) < 0) return -1;
  if (!add_type(self, &runner_spec) || !add_type(self, &card_spec)) return -1;
  return PyModule_AddStringConstant(self, "VERSION", TW_VERSION);
}

static void tear_down(void *self) {
  native_state *state = PyModule_GetState(self);
  Py_CLEAR(state->error);
  Py_CLEAR(state->ndarray);
  Py_CLEAR(state->block_type);
}

#ifdef TW_HAS_COMPILER
#define OF_COMPILER(function) function
#else
#define OF_COMPILER(function) refuse_to_compile
static PyObject *refuse_to_compile(PyObject *self, PyObject *arguments) {
  (void)arguments;
  return raise_error(PyModule_GetState(self), TW_UNSUPPORTED,
                     "this needs the compiler, and tilewright-runtime only runs compiled modules (.twm): "
                     "install the full wheel, tilewright");
}
#endif

static PyMethodDef functions[] = {{"compile", OF_COMPILER(compile_source), METH_VARARGS, NULL},
                                  {"verify", OF_COMPILER(verify_source), METH_VARARGS, NULL},
                                  {"profile", OF_COMPILER(profile_source), METH_VARARGS, NULL},
                                  {"tune", OF_COMPILER(tune_source), METH_VARARGS, NULL},
                                  {"open_module", open_module, METH_VARARGS, NULL},
                                  {"load_module", load_module, METH_VARARGS, NULL},
                                  {"descriptor", descriptor, METH_O, NULL},
                                  {"first_device", first_device, METH_VARARGS, NULL},
                                  {"borrow_memory", borrow_memory, METH_VARARGS, NULL},
                                  {"describe_dlpack", describe_dlpack, METH_O, NULL},
                                  {"parse_ir", OF_COMPILER(parse_ir), METH_VARARGS, NULL},
                                  {"print_ir", OF_COMPILER(print_ir), METH_VARARGS, NULL},
                                  {"run_passes", OF_COMPILER(run_passes), METH_VARARGS, NULL},
                                  {"describe_onnx", OF_COMPILER(describe_onnx), METH_O, NULL},
                                  {"count_nodes", OF_COMPILER(count_nodes), METH_VARARGS, NULL},
                                  {"list_initializers", OF_COMPILER(list_initializers), METH_O, NULL},
                                  {0}};
static PyModuleDef_Slot slots[] = {{Py_mod_exec, set_up}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT,
                                 .m_name = "tilewright._native",
                                 .m_size = sizeof(native_state),
                                 .m_methods = functions,
                                 .m_slots = slots,
                                 .m_free = tear_down};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&definition); }
