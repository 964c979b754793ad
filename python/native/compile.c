/* tw_compile, with its options read from Python's tuples. */
#include "native.h"

#include "driver/compile/compile.h"

/* The options point into the caller's tuples, which cannot change while the GIL is released. */
typedef struct request {
  const native_state *state;
  arena *pool;
  PyObject *keep_f32, *dims, *shapes, *consts, *disabled_passes, *plugins, *stop;
  tw_compile_options options;
  const char *path, *output;
  void *data;
  tw_module *module;
  tw_error error;
} request;

/* Python's own exception is set, and says more. */
static void require(const request *given, bool succeeded) {
  if (!succeeded) arena_fail(given->pool, TW_BAD_INPUT, "an option is wrong");
}

static const char *const *read_strings(const request *given, PyObject *tuple, size_t *out_count) {
  *out_count = (size_t)PyTuple_Size(tuple);
  const char **strings = ARENA_NEW(given->pool, const char *, *out_count);
  for (size_t i = 0; i < *out_count; i++)
    require(given, PyArg_Parse(PyTuple_GetItem(tuple, (Py_ssize_t)i), "s", &strings[i]));
  return strings;
}

static void release_view(void *view) { PyBuffer_Release(view); }

static tw_const_option read_const(const request *given, PyObject *item) {
  tw_const_option option = {0};
  int dtype;
  PyObject *array;
  require(given, PyArg_ParseTuple(item, "siO", &option.input, &dtype, &array));
  borrowed_tensor *borrowed = ARENA_NEW(given->pool, borrowed_tensor, 1);
  arena_defer(given->pool, release_view, &borrowed->view);
  require(given, borrow_tensor(given->state, array, dtype, borrowed, &option.value));
  return option;
}

static void read_lists(void *argument) {
  request *given = argument;
  tw_compile_options *options = &given->options;
  options->keep_f32 = read_strings(given, given->keep_f32, &options->keep_f32_count);
  options->disabled_passes = read_strings(given, given->disabled_passes, &options->disabled_pass_count);
  options->plugins = read_strings(given, given->plugins, &options->plugin_count);

  options->dim_count = (size_t)PyTuple_Size(given->dims);
  tw_dim_option *dims = ARENA_NEW(given->pool, tw_dim_option, options->dim_count);
  for (size_t i = 0; i < options->dim_count; i++) {
    long long min, max;
    require(given,
            PyArg_ParseTuple(PyTuple_GetItem(given->dims, (Py_ssize_t)i), "sLL", &dims[i].name, &min, &max));
    dims[i].min = min;
    dims[i].max = max;
  }
  options->dims = dims;

  options->shape_count = (size_t)PyTuple_Size(given->shapes);
  tw_shape_option *shapes = ARENA_NEW(given->pool, tw_shape_option, options->shape_count);
  for (size_t i = 0; i < options->shape_count; i++)
    require(given, PyArg_ParseTuple(PyTuple_GetItem(given->shapes, (Py_ssize_t)i), "ss", &shapes[i].input,
                                    &shapes[i].shape));
  options->shapes = shapes;

  options->const_count = (size_t)PyTuple_Size(given->consts);
  tw_const_option *consts = ARENA_NEW(given->pool, tw_const_option, options->const_count);
  for (size_t i = 0; i < options->const_count; i++)
    consts[i] = read_const(given, PyTuple_GetItem(given->consts, (Py_ssize_t)i));
  options->consts = consts;
}

static tw_status compile_and_open(void *argument, const atomic_uchar *stop) {
  request *given = argument;
  size_t size = 0;
  RETURN_IF_FAILED(
      compile_until(stop, given->path, given->output, &given->options, &given->data, &size, &given->error));
  if (given->output) return TW_OK;
  const tw_status status = tw_module_open_memory(given->data, size, &given->module, &given->error);
  if (status != TW_OK) free(given->data);
  return status;
}

static PyObject *compile_request(request *given) {
  tw_status status = arena_try(given->pool, read_lists, given, &given->error);
  if (status == TW_OK) status = call_stoppably(compile_and_open, given, given->stop, false);
  if (status != TW_OK) return raise_error(given->state, status, given->error.message);
  return given->output ? Py_NewRef(Py_None) : wrap_module(given->module, given->data);
}

PyObject *compile_source(PyObject *self, PyObject *arguments, PyObject *keywords) {
  static char *names[] = {"path",        "data",     "output", "targets", "precision", "entry",
                          "dump_folder", "keep_f32", "dims",   "shapes",  "consts",    "disabled_passes",
                          "plugins",     "no_cache", "tuning", "stop",    NULL};
  request given = {.state = PyModule_GetState(self), .options.size = sizeof given.options};
  tw_compile_options *options = &given.options;
  Py_ssize_t output_length, folder_length;
  Py_buffer data;
  int no_cache;
  PyTypeObject *tuple = &PyTuple_Type;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "yz*z#zzzz#O!O!O!O!O!O!pzO", names, &given.path,
                                   &data, &given.output, &output_length, &options->targets,
                                   &options->precision, &options->entry, &options->dump_folder,
                                   &folder_length, tuple, &given.keep_f32, tuple, &given.dims, tuple,
                                   &given.shapes, tuple, &given.consts, tuple, &given.disabled_passes, tuple,
                                   &given.plugins, &no_cache, &options->tuning, &given.stop))
    return NULL;
  options->no_cache = no_cache;
  options->model_data = data.buf;
  options->model_size = (size_t)data.len;
  given.pool = arena_create();
  PyObject *result = given.pool ? compile_request(&given) : PyErr_NoMemory();
  if (given.pool) arena_destroy(given.pool);
  PyBuffer_Release(&data);
  return result;
}
