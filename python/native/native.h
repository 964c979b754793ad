/* tilewright._native, on Python's stable ABI. python/tilewright/_native.pyi describes what it exports. */
#ifndef PYTHON_NATIVE_NATIVE_H
#define PYTHON_NATIVE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "runtime/session/detach.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct native_state {
  PyObject *error, *ndarray;
  PyTypeObject *block_type;
} native_state;

/* Raises tilewright.Error, unless an exception is set already, and returns NULL. */
PyObject *raise_error(const native_state *state, tw_status status, const char *message);
/* Names from a model need not be UTF-8. */
PyObject *decode_text(const char *text);
void free_instance(PyObject *self);

/* An output's memory. In host memory it is a Python buffer. */
typedef struct block_object {
  PyObject ob_base;
  detached_memory memory;
  uint64_t size;
  PyObject *module; /* what keeps device memory valid */
} block_object;

/* A tensor that stays valid until `view` is released. */
typedef struct borrowed_tensor {
  Py_buffer view;
  int64_t strides[TW_MAX_RANK];
} borrowed_tensor;

/* `source` is a buffer with elements of `dtype`, or a DLPack capsule, which the caller keeps alive.
 * False, with an exception set, if it cannot be used. */
bool borrow_tensor(const native_state *state, PyObject *source, int32_t dtype, borrowed_tensor *borrowed,
                   tw_tensor *out_tensor);

/* Calls `work` without the GIL. Its flag is `stop`, a bytearray of one byte, unless that is None. Ctrl-C
 * stops it on the main thread: if Python's handler raises, the exception is set, and otherwise the work
 * starts over. */
typedef tw_status stoppable_work(void *argument, const atomic_uchar *flag);
tw_status call_stoppably(stoppable_work *work, void *argument, PyObject *stop, bool seems_brief);
/* Comes first. False with an exception set. */
bool find_main_thread(void);

extern PyType_Spec block_spec, runner_spec;

PyObject *compile_source(PyObject *self, PyObject *arguments, PyObject *keywords);
PyObject *parse_ir(PyObject *self, PyObject *arguments);
PyObject *print_ir(PyObject *self, PyObject *arguments);
PyObject *run_passes(PyObject *self, PyObject *arguments);

/* A capsule that owns the module, and `data` unless that is NULL, even on failure. */
PyObject *wrap_module(tw_module *module, void *data);
tw_module *unwrap_module(PyObject *capsule);

#endif
