/* Reads a request from Python's tuples, and does its work without the GIL. */
#include "job.h"

#include "runtime/introspect.h"
#include "support/deep_stack.h"

typedef struct request {
  const native_state *state;
  arena *pool;
  PyObject *tuple;
  native_job *read;
  void (*work)(void *);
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

/* Of a tuple of a name, a type and a dense array. */
static named_tensor read_array(const request *given, PyObject *tuple) {
  named_tensor read = {0};
  int dtype;
  PyObject *array;
  require(given, PyArg_ParseTuple(tuple, "siO", &read.name, &dtype, &array));
  borrowed_tensor *borrowed = ARENA_NEW(given->pool, borrowed_tensor, 1);
  arena_defer(given->pool, release_view, &borrowed->view);
  require(given, borrow_tensor(given->state, array, dtype, borrowed, &read.tensor));
  if (read.tensor.rank > TW_MAX_RANK)
    arena_fail(given->pool, TW_BAD_INPUT, "the rank of '%s' is over the limit of %d", read.name, TW_MAX_RANK);
  read.tensor.strides = NULL;
  return read;
}

static named_values read_values(const request *given, PyObject *tuple) {
  named_values values = {0};
  for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
    named_value read = {0};
    int form;
    PyObject *arrays;
    require(given, PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "siO", &read.name, &form, &arrays));
    read.value.form = form;
    for (Py_ssize_t j = 0; j < PyTuple_Size(arrays); j++)
      VEC_PUSH(given->pool, &read.value.items, read_array(given, PyTuple_GetItem(arrays, j)));
    VEC_PUSH(given->pool, &values, read);
  }
  return values;
}

static void read_request(void *argument) {
  const request *given = argument;
  native_job *read = given->read;
  tw_compile_options *options = &read->request.options;
  PyObject *keep_f32, *keep_last, *keep_outputs, *given_dims, *given_shapes, *consts, *disabled_passes,
      *plugins, *inputs, *expected;
  Py_buffer *data = ARENA_NEW(given->pool, Py_buffer, 1);
  arena_defer(given->pool, release_view, data);
  Py_ssize_t length;
  long long threads, seed;
  int no_cache;
  require(given, PyArg_ParseTuple(given->tuple, "yz*zzzz#z#pOOOOOOOO(zLLOOz)", &read->request.path, data,
                                  &options->targets, &options->precision, &options->entry,
                                  &options->dump_folder, &length, &options->tuning, &length, &no_cache,
                                  &keep_f32, &keep_last, &keep_outputs, &given_dims, &given_shapes, &consts,
                                  &disabled_passes, &plugins, &read->request.session.device, &threads, &seed,
                                  &inputs, &expected, &read->compile_keyword));
  read->request.session.size = sizeof(tw_session_options);
  read->request.session.threads = threads;
  read->request.session.seed = seed_option(seed);
  read->inputs = read_values(given, inputs);
  read->expected = read_values(given, expected);
  options->size = sizeof *options;
  options->no_cache = no_cache;
  options->model_data = data->buf;
  options->model_size = (size_t)data->len;
  options->keep_f32 = read_strings(given, keep_f32, &options->keep_f32_count);
  options->keep_last = read_strings(given, keep_last, &options->keep_last_count);
  options->keep_outputs = read_strings(given, keep_outputs, &options->keep_output_count);
  options->disabled_passes = read_strings(given, disabled_passes, &options->disabled_pass_count);
  options->plugins = read_strings(given, plugins, &options->plugin_count);

  options->dim_count = (size_t)PyTuple_Size(given_dims);
  tw_dim_option *dims = ARENA_NEW(given->pool, tw_dim_option, options->dim_count);
  for (size_t i = 0; i < options->dim_count; i++) {
    long long min, max;
    require(given,
            PyArg_ParseTuple(PyTuple_GetItem(given_dims, (Py_ssize_t)i), "sLL", &dims[i].name, &min, &max));
    dims[i].min = min;
    dims[i].max = max;
  }
  options->dims = dims;

  options->shape_count = (size_t)PyTuple_Size(given_shapes);
  tw_shape_option *shapes = ARENA_NEW(given->pool, tw_shape_option, options->shape_count);
  for (size_t i = 0; i < options->shape_count; i++)
    require(given, PyArg_ParseTuple(PyTuple_GetItem(given_shapes, (Py_ssize_t)i), "ss", &shapes[i].input,
                                    &shapes[i].shape));
  options->shapes = shapes;

  options->const_count = (size_t)PyTuple_Size(consts);
  tw_const_option *constants = ARENA_NEW(given->pool, tw_const_option, options->const_count);
  for (size_t i = 0; i < options->const_count; i++) {
    const named_tensor constant = read_array(given, PyTuple_GetItem(consts, (Py_ssize_t)i));
    constants[i] = (tw_const_option){constant.name, constant.tensor};
  }
  options->consts = constants;
}

static tw_status attempt(void *argument, const atomic_uchar *stop) {
  request *given = argument;
  native_job *read = given->read;
  arena_destroy(read->work);
  read->work = arena_create();
  if (!read->work) return error_out_of_memory(&given->error);
  read->request.stop = stop;
  arena_watch(read->work, stop);
  return try_on_deep_stack(read->work, given->work, read, NULL, &given->error);
}

PyObject *run_job(PyObject *self, native_job *out_job, PyObject *tuple, PyObject *stop, void (*work)(void *),
                  converter *result_of) {
  request given = {.state = PyModule_GetState(self),
                   .pool = arena_create(),
                   .tuple = tuple,
                   .read = out_job,
                   .work = work};
  if (!given.pool) return PyErr_NoMemory();
  tw_status status = arena_try(given.pool, read_request, &given, &given.error);
  if (status == TW_OK) status = call_stoppably(attempt, &given, stop, false);
  PyObject *result =
      status == TW_OK ? result_of(out_job)
                      : raise_refusal(given.state, out_job->work ? out_job->work : given.pool, &given.error);
  arena_destroy(out_job->work);
  arena_destroy(given.pool);
  return result;
}
