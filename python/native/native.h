/* tilewright._native, on Python's stable ABI. python/tilewright/_native.pyi describes what it exports. */
#ifndef PYTHON_NATIVE_NATIVE_H
#define PYTHON_NATIVE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "runtime/session/detach.h"
#include "support/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct native_state {
  PyObject *error, *ndarray;
  PyTypeObject *block_type;
} native_state;

/* Raises tilewright.Error, unless an exception is set already, and returns NULL. */
PyObject *raise_error(const native_state *state, tw_status status, const char *message);
/* The same, for the arena's latest failure. */
PyObject *raise_refusal(const native_state *state, const arena *pool, const tw_error *error);
/* Names from a model need not be UTF-8. NULL becomes None. */
PyObject *decode_text(const char *text);
typedef PyObject *converter(const void *item);
PyObject *list_of(const void *items, size_t count, size_t item_size, converter *convert);
#define LIST_OF(vec, convert) list_of((vec)->items, (vec)->count, sizeof *(vec)->items, convert)
/* From a list of pairs, which it releases. */
PyObject *as_dict(PyObject *pairs);
void free_instance(PyObject *self);

/* A tensor's memory. In host memory it is a Python buffer. */
typedef struct block_object {
  PyObject ob_base;
  detached_memory memory;
  uint64_t size;
  PyObject *owner; /* what keeps the memory valid, or NULL */
  bool is_on_device, is_borrowed;
  /* Of an output that may come back as a past: */
  cache_state cache;
  PyObject *caches, *address; /* its runner's table of such blocks, and its key there */
  PyObject *strides;          /* in bytes, of the latest array that had any */
  int64_t element_strides[TW_MAX_RANK];
} block_object;

/* It owns the memory, of which `size` bytes are in use. NULL with an exception set. */
block_object *new_block(const native_state *state, detached_memory memory, uint64_t size, PyObject *owner);
/* Enters the block in a table by address, which holds no reference to it. False with an exception set. */
bool register_block(block_object *block, PyObject *table);
/* A new reference to the block whose memory starts there, or NULL. */
block_object *find_block(PyObject *table, void *address);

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

extern PyType_Spec block_spec, card_spec, runner_spec;

PyObject *borrow_memory(PyObject *self, PyObject *arguments);
PyObject *describe_dlpack(PyObject *self, PyObject *capsule);
PyObject *tuple_of(const int64_t *numbers, int count, int64_t scale);

/* These are left out where there is no compiler. */
PyObject *compile_source(PyObject *self, PyObject *arguments);
PyObject *verify_source(PyObject *self, PyObject *arguments);
PyObject *profile_source(PyObject *self, PyObject *arguments);
PyObject *tune_source(PyObject *self, PyObject *arguments);
PyObject *describe_onnx(PyObject *self, PyObject *file);
PyObject *list_initializers(PyObject *self, PyObject *file);
PyObject *count_nodes(PyObject *self, PyObject *arguments);
PyObject *parse_ir(PyObject *self, PyObject *arguments);
PyObject *print_ir(PyObject *self, PyObject *arguments);
PyObject *run_passes(PyObject *self, PyObject *arguments);

/* A capsule that owns the module, and `data` unless that is NULL, even on failure. */
PyObject *wrap_module(tw_module *module, void *data);
tw_module *unwrap_module(PyObject *capsule);

#endif
