/* Tensors in .npy, .npz and ONNX .pb files. */
#ifndef TOOLS_TENSOR_FILES_TENSOR_FILE_H
#define TOOLS_TENSOR_FILES_TENSOR_FILE_H

#include "tools/model/ports.h"

tensor_list parse_tensor_file(arena *pool, const char *path, byte_span bytes);
tensor_list read_tensor_file(arena *pool, const char *path);
/* The file's tensor of that name, or its only one. */
tw_tensor read_one_tensor(arena *pool, const char *path, const char *name);
/* A whole sequence or optional: a SequenceProto or an OptionalProto, or else an array for each item. */
port_value read_port_value(arena *pool, const char *path, const port *p);
/* As read_one_tensor, for the input `name` of the model at `model_path`, which gives untyped bytes their
 * type. */
tw_tensor read_constant(arena *pool, const char *path, const char *name, const char *model_path);

bool is_npy(byte_span bytes);
tw_tensor npy_read(arena *pool, const char *source, byte_span bytes);
/* What comes before the tensor's bytes. */
byte_span npy_header(arena *pool, const tw_tensor *tensor);
void npy_write(arena *pool, const char *path, const tw_tensor *tensor);

bool is_npz(byte_span bytes);
tensor_list npz_read(arena *pool, const char *path, byte_span bytes);
void npz_write(arena *pool, const char *path, const named_tensor *tensors, size_t count);

#endif
