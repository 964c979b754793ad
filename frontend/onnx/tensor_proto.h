/* A reader of TensorProto: a model's weights, and `.pb` tensor files. */
#ifndef FRONTEND_ONNX_TENSOR_PROTO_H
#define FRONTEND_ONNX_TENSOR_PROTO_H

#include "frontend/tensor/dtype.h"

/* `message` is a TensorProto from the file at `path`, which errors name and beside which external data is
 * found. Raw and external data are copied only to unpack them. `mapped_files` keeps each external file of a
 * model mapped once over many calls. It is NULL for a `.pb` file. */
host_tensor onnx_read_tensor(arena *pool, const char *path, byte_span message, hash_map *mapped_files);
/* The same for a SparseTensorProto, which it makes dense. */
host_tensor onnx_read_sparse_tensor(arena *pool, const char *path, byte_span message, hash_map *mapped_files);
/* The file that a TensorProto names for its data, or NULL. */
const char *onnx_external_location(arena *pool, byte_span message);

#endif
