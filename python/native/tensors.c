/* Memory on its way in and out of a run, through the buffer protocol and DLPack. */
#include "native.h"

#include "runtime/dtype.h"
#include "runtime/session/inputs.h"

#include <dlpack/dlpack.h>

#define DLPACK_CAPSULE "dltensor"
#define DLPACK_VERSIONED_CAPSULE "dltensor_versioned"

/* These are newer than DLPack 0.6, which Debian 12 has. Only a versioned tensor can be read-only. */
enum { BOOL_CODE = 6, E4M3_CODE = 10, E4M3_UZ_CODE, E5M2_CODE, E5M2_UZ_CODE, E8M0_CODE };
typedef struct versioned_tensor {
  uint32_t major, minor;
  void *manager_ctx;
  void (*deleter)(struct versioned_tensor *self);
  uint64_t flags;
  DLTensor dl_tensor;
} versioned_tensor;

static const struct {
  int32_t dtype;
  uint8_t code;
} type_codes[] = {{TW_FLOAT32, kDLFloat},
                  {TW_FLOAT64, kDLFloat},
                  {TW_FLOAT16, kDLFloat},
                  {TW_BFLOAT16, kDLBfloat},
                  {TW_INT8, kDLInt},
                  {TW_INT16, kDLInt},
                  {TW_INT32, kDLInt},
                  {TW_INT64, kDLInt},
                  {TW_UINT8, kDLUInt},
                  {TW_UINT16, kDLUInt},
                  {TW_UINT32, kDLUInt},
                  {TW_UINT64, kDLUInt},
                  {TW_BOOL, BOOL_CODE},
                  {TW_FLOAT8_E4M3FN, E4M3_CODE},
                  {TW_FLOAT8_E4M3FNUZ, E4M3_UZ_CODE},
                  {TW_FLOAT8_E5M2, E5M2_CODE},
                  {TW_FLOAT8_E5M2FNUZ, E5M2_UZ_CODE},
                  {TW_FLOAT8_E8M0FNU, E8M0_CODE}};
enum { TYPE_COUNT = sizeof type_codes / sizeof *type_codes };

/* The runtime refuses a rank over its limit, or a dtype of 0, by the input's name. */
static void borrow_dlpack(const DLTensor *source, tw_tensor *out_tensor, DLDevice *out_device) {
  *out_device = source->device;
  const DLDeviceType place = source->device.device_type;
  const bool is_on_device = place == kDLCUDA || place == kDLOpenCL || place == kDLVulkan;
  *out_tensor = (tw_tensor){.data = source->data,
                            .byte_offset = source->byte_offset,
                            .memory = is_on_device ? TW_MEMORY_DEVICE : TW_MEMORY_HOST,
                            .rank = source->ndim,
                            .strides = source->strides};
  for (int axis = 0; axis < source->ndim && axis < TW_MAX_RANK; axis++)
    out_tensor->shape[axis] = source->shape[axis];
  for (int i = 0; i < TYPE_COUNT && source->dtype.lanes == 1; i++)
    if (type_codes[i].code == source->dtype.code &&
        tensor_dtype_bytes(type_codes[i].dtype) * 8 == source->dtype.bits)
      out_tensor->dtype = type_codes[i].dtype;
}

static bool borrow_capsule(const native_state *state, PyObject *capsule, tw_tensor *out_tensor,
                           DLDevice *out_device) {
  if (!PyCapsule_IsValid(capsule, DLPACK_VERSIONED_CAPSULE)) {
    const DLManagedTensor *given = PyCapsule_GetPointer(capsule, DLPACK_CAPSULE);
    if (given) borrow_dlpack(&given->dl_tensor, out_tensor, out_device);
    return given != NULL;
  }
  const versioned_tensor *given = PyCapsule_GetPointer(capsule, DLPACK_VERSIONED_CAPSULE);
  if (given->major == 1)
    borrow_dlpack(&given->dl_tensor, out_tensor, out_device);
  else
    raise_error(state, TW_UNSUPPORTED, "an input is of another version of DLPack than 1");
  return given->major == 1;
}

bool borrow_tensor(const native_state *state, PyObject *source, int32_t dtype, borrowed_tensor *borrowed,
                   tw_tensor *out_tensor) {
  if (PyCapsule_CheckExact(source)) return borrow_capsule(state, source, out_tensor, &(DLDevice){0});
  const Py_buffer *view = &borrowed->view;
  /* The format is not asked for, since bfloat16 has none. */
  if (PyObject_GetBuffer(source, &borrowed->view, PyBUF_STRIDES) < 0) return false;
  if (view->itemsize != (Py_ssize_t)tensor_dtype_bytes(dtype)) {
    raise_error(state, TW_BAD_INPUT, "an array's elements have the wrong size");
    return false;
  }
  *out_tensor =
      (tw_tensor){.data = view->buf, .dtype = dtype, .rank = view->ndim, .strides = borrowed->strides};
  for (int axis = 0; axis < view->ndim && axis < TW_MAX_RANK; axis++) {
    out_tensor->shape[axis] = view->shape[axis];
    borrowed->strides[axis] = view->strides[axis] / view->itemsize;
  }
  return true;
}

PyObject *describe_dlpack(PyObject *self, PyObject *capsule) {
  const native_state *state = PyModule_GetState(self);
  tw_tensor tensor;
  DLDevice device;
  if (!borrow_capsule(state, capsule, &tensor, &device)) return NULL;
  if (!tensor.dtype || tensor.rank > TW_MAX_RANK)
    return raise_error(state, TW_UNSUPPORTED, "the tensor's type or rank is not supported");
  return Py_BuildValue("NiNN(ii)", PyLong_FromVoidPtr((void *)((uintptr_t)tensor.data + tensor.byte_offset)),
                       tensor.dtype, tuple_of(tensor.shape, tensor.rank, 1),
                       PyBool_FromLong(tensor_is_dense(&tensor)), (int)device.device_type, device.device_id);
}

block_object *new_block(const native_state *state, detached_memory memory, uint64_t size, PyObject *owner) {
  block_object *block = (block_object *)PyType_GenericAlloc(state->block_type, 0);
  if (!block) return NULL;
  block->memory = memory;
  block->size = size;
  block->owner = Py_XNewRef(owner);
  block->is_on_device = memory.driver;
  return block;
}

PyObject *borrow_memory(PyObject *self, PyObject *arguments) {
  unsigned long long address, size;
  int is_on_device;
  PyObject *owner;
  if (!PyArg_ParseTuple(arguments, "KKpO", &address, &size, &is_on_device, &owner)) return NULL;
  block_object *block = new_block(PyModule_GetState(self),
                                  (detached_memory){.handle = (void *)(uintptr_t)address}, size, owner);
  if (!block) return NULL;
  block->is_on_device = is_on_device;
  block->is_borrowed = true;
  return (PyObject *)block;
}

typedef struct exported_tensor {
  DLManagedTensor managed;
  int64_t shape[TW_MAX_RANK], strides[TW_MAX_RANK];
} exported_tensor;

/* A consumer may call this from any thread, and after Python has ended. */
static void release_export(DLManagedTensor *tensor) {
  if (Py_IsInitialized()) {
    const PyGILState_STATE lock = PyGILState_Ensure();
    Py_DECREF((PyObject *)tensor->manager_ctx);
    PyGILState_Release(lock);
  }
  free(tensor);
}

/* A consumer that takes the tensor renames the capsule. */
static void drop_capsule(PyObject *capsule) {
  if (!PyCapsule_IsValid(capsule, DLPACK_CAPSULE)) return;
  DLManagedTensor *tensor = PyCapsule_GetPointer(capsule, DLPACK_CAPSULE);
  Py_DECREF((PyObject *)tensor->manager_ctx);
  free(tensor);
}

static PyObject *block_to_dlpack(PyObject *self, PyObject *arguments) {
  PyObject *shape, *strides;
  int dtype, device_type, device_index;
  if (!PyArg_ParseTuple(arguments, "O!Oi(ii)", &PyTuple_Type, &shape, &strides, &dtype, &device_type,
                        &device_index))
    return NULL;
  if (PyTuple_Size(shape) > TW_MAX_RANK) return PyErr_Format(PyExc_BufferError, "the rank is too high");
  int type = 0;
  while (type < TYPE_COUNT && type_codes[type].dtype != dtype) type++;
  if (type == TYPE_COUNT)
    return PyErr_Format(PyExc_BufferError,
                        "DLPack packs elements of fewer than 8 bits, and these take a byte each");
  exported_tensor *exported = malloc(sizeof *exported);
  if (!exported) return PyErr_NoMemory();
  exported->managed = (DLManagedTensor){.manager_ctx = self, .deleter = release_export};
  DLTensor *tensor = &exported->managed.dl_tensor;
  *tensor = (DLTensor){
      .data = ((block_object *)self)->memory.handle,
      .device = {(DLDeviceType)device_type, device_index},
      .ndim = (int32_t)PyTuple_Size(shape),
      .dtype = {.code = type_codes[type].code, .bits = (uint8_t)(tensor_dtype_bytes(dtype) * 8), .lanes = 1},
      .shape = exported->shape,
      .strides = exported->strides};
  uint64_t stride = 1;
  for (int axis = tensor->ndim; axis-- > 0; stride *= (uint64_t)exported->shape[axis]) {
    exported->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    exported->strides[axis] = (int64_t)stride;
    PyObject *own = strides != Py_None ? PyTuple_GetItem(strides, axis) : NULL;
    if (own) exported->strides[axis] = PyLong_AsLongLong(own) / tensor_dtype_bytes(dtype);
  }
  PyObject *capsule =
      PyErr_Occurred() ? NULL : PyCapsule_New(&exported->managed, DLPACK_CAPSULE, drop_capsule);
  if (capsule)
    Py_INCREF(self);
  else
    free(exported);
  return capsule;
}

static int block_get_buffer(PyObject *self, Py_buffer *view, int flags) {
  const block_object *block = (block_object *)self;
  if (!block->is_on_device || block->cache.is_shared)
    return PyBuffer_FillInfo(view, self, block->memory.handle, (Py_ssize_t)block->size, 0, flags);
  view->obj = NULL;
  PyErr_SetString(PyExc_BufferError, "this memory is on a device");
  return -1;
}

static block_object *block_at(PyObject *table, PyObject *address) {
  PyObject *entry = PyDict_GetItem(table, address);
  return entry ? PyLong_AsVoidPtr(entry) : NULL;
}

bool register_block(block_object *block, PyObject *table) {
  block->caches = Py_NewRef(table);
  block->address = PyLong_FromVoidPtr(block->memory.handle);
  PyObject *entry = block->address ? PyLong_FromVoidPtr(block) : NULL;
  const bool is_entered = entry && PyDict_SetItem(table, block->address, entry) == 0;
  Py_XDECREF(entry);
  return is_entered;
}

block_object *find_block(PyObject *table, void *address) {
  PyObject *key = PyLong_FromVoidPtr(address);
  if (!key) PyErr_Clear(); /* it costs only a copy */
  block_object *block = key ? block_at(table, key) : NULL;
  Py_XDECREF(key);
  return (block_object *)Py_XNewRef((PyObject *)block);
}

static void block_free(PyObject *self) {
  block_object *block = (block_object *)self;
  if (block->address && block_at(block->caches, block->address) == block)
    PyDict_DelItem(block->caches, block->address);
  Py_XDECREF(block->caches);
  Py_XDECREF(block->address);
  Py_XDECREF(block->strides);
  if (!block->is_borrowed) release_detached(&block->memory);
  Py_XDECREF(block->owner);
  free_instance(self);
}

static PyObject *block_address(PyObject *self, PyObject *unused) {
  (void)unused;
  return PyLong_FromVoidPtr(((block_object *)self)->memory.handle);
}

static PyObject *block_is_cache(PyObject *self, PyObject *unused) {
  (void)unused;
  return PyBool_FromLong(((block_object *)self)->cache.handle != NULL);
}

static PyMethodDef block_methods[] = {{"address", block_address, METH_NOARGS, NULL},
                                      {"is_cache", block_is_cache, METH_NOARGS, NULL},
                                      {"to_dlpack", block_to_dlpack, METH_VARARGS, NULL},
                                      {0}};
static PyType_Slot block_slots[] = {
    {Py_tp_dealloc, block_free}, {Py_bf_getbuffer, block_get_buffer}, {Py_tp_methods, block_methods}, {0}};
PyType_Spec block_spec = {.name = "tilewright._native.Block",
                          .basicsize = sizeof(block_object),
                          .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                          .slots = block_slots};
