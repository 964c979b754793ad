/* What the importer reads of an ONNX model without compiling it. */
#include "native.h"

#include "frontend/onnx/external_files.h"
#include "support/deep_stack.h"

typedef struct description {
  arena *pool;
  byte_span file;
  onnx_interface declared;
  name_list external_files;
  const char *outputs; /* with a NUL after each */
  Py_ssize_t outputs_size;
  size_t needed_nodes;
  name_list initializers;
} description;

static void read_description(void *state) {
  description *d = state;
  d->declared = onnx_read_interface(d->pool, d->file);
  d->external_files = onnx_list_external_files(d->pool, d->file);
}

static PyObject *from_span(byte_span span) {
  return PyUnicode_DecodeUTF8(span.size ? (const char *)span.data : "", (Py_ssize_t)span.size, "replace");
}

static PyObject *from_dim(const void *item) {
  const declared_dim *dim = item;
  return dim->size >= 0 ? PyLong_FromLongLong(dim->size) : decode_text(dim->name);
}

static PyObject *from_declaration(const void *item) {
  const declared_input *tensor = item;
  return Py_BuildValue("NLNii", decode_text(tensor->name), (long long)tensor->dtype,
                       tensor->has_shape ? LIST_OF(&tensor->dims, from_dim) : Py_NewRef(Py_None),
                       tensor->has_default, (int)tensor->kind);
}

static PyObject *from_property(const void *item) {
  const onnx_property *property = item;
  return Py_BuildValue("NN", from_span(property->key), from_span(property->value));
}

static PyObject *from_path(const void *item) { return PyBytes_FromString(*(const char *const *)item); }

static PyObject *from_description(const description *d) {
  const onnx_interface *own = &d->declared;
  return Py_BuildValue(
      "NN(NNNNNLN)N", LIST_OF(&own->inputs, from_declaration), LIST_OF(&own->outputs, from_declaration),
      from_span(own->producer), from_span(own->graph_name), from_span(own->graph_description),
      from_span(own->domain), from_span(own->description), (long long)own->version,
      as_dict(LIST_OF(&own->properties, from_property)), LIST_OF(&d->external_files, from_path));
}

static PyObject *read_file(PyObject *self, description *d, PyObject *file, void (*read)(void *),
                           PyObject *(*result_of)(const description *)) {
  Py_buffer view;
  if (PyObject_GetBuffer(file, &view, PyBUF_SIMPLE) < 0) return NULL;
  d->pool = arena_create();
  d->file = (byte_span){view.buf, (size_t)view.len};
  tw_error error = {TW_OUT_OF_MEMORY, "out of memory"};
  PyObject *result = d->pool && try_on_deep_stack(d->pool, read, d, NULL, &error) == TW_OK
                         ? result_of(d)
                         : raise_error(PyModule_GetState(self), error.status, error.message);
  arena_destroy(d->pool);
  PyBuffer_Release(&view);
  return result;
}

PyObject *describe_onnx(PyObject *self, PyObject *file) {
  return read_file(self, &(description){0}, file, read_description, from_description);
}

static void read_node_count(void *state) {
  description *d = state;
  onnx_graph graph = onnx_read_model(d->pool, d->file).graph;
  name_list names = {0};
  for (const char *name = d->outputs; name < d->outputs + d->outputs_size; name += strlen(name) + 1)
    VEC_PUSH(d->pool, &names, name);
  onnx_keep_outputs(d->pool, &graph, names.items, names.count);
  d->needed_nodes = graph.nodes.count;
}

static PyObject *from_node_count(const description *d) { return PyLong_FromSize_t(d->needed_nodes); }

PyObject *count_nodes(PyObject *self, PyObject *arguments) {
  description d = {0};
  PyObject *file;
  if (!PyArg_ParseTuple(arguments, "Os#", &file, &d.outputs, &d.outputs_size)) return NULL;
  return read_file(self, &d, file, read_node_count, from_node_count);
}

static void read_initializer_names(void *state) {
  description *d = state;
  const onnx_graph graph = onnx_read_model(d->pool, d->file).graph;
  VEC_FOR_EACH (initializer, &graph.initializers) VEC_PUSH(d->pool, &d->initializers, initializer->name);
}

static PyObject *from_name(const void *item) { return decode_text(*(const char *const *)item); }

static PyObject *from_initializer_names(const description *d) { return LIST_OF(&d->initializers, from_name); }

PyObject *list_initializers(PyObject *self, PyObject *file) {
  return read_file(self, &(description){0}, file, read_initializer_names, from_initializer_names);
}
