/* Compiling models into modules. Link with -ltilewright. Any number of threads may compile at once. */
#ifndef TILEWRIGHT_COMPILER_H
#define TILEWRIGHT_COMPILER_H

#include <stddef.h>
#include <stdint.h>
#include <tilewright/status.h>
#include <tilewright/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Bounds a named dimension, inclusively. Equal bounds fix it, and INT64_MAX leaves it unbounded. */
typedef struct tw_dim_option {
  const char *name;
  int64_t min, max;
} tw_dim_option;

typedef struct tw_shape_option {
  const char *input; /* a name or a glob */
  const char *shape; /* sizes, names or '?' for unchanged, between commas: "batch,3,?,224" */
} tw_shape_option;

/* Replaces an input by a dense tensor in host memory. */
typedef struct tw_const_option {
  const char *input;
  tw_tensor value;
} tw_const_option;

/* Start one as `tw_compile_options options = {.size = sizeof options}`. Zero is each field's default. */
typedef struct tw_compile_options {
  size_t size;
  const char *targets;         /* a comma list, such as "cpu,cuda,opencl"; "cpu" by default */
  const char *precision;       /* "f32" (the default), or a comma list of "tf32", "f16", "bf16" and "int16" */
  const char *const *keep_f32; /* globs over the names of nodes that `precision` leaves alone */
  size_t keep_f32_count;
  const tw_dim_option *dims;
  size_t dim_count;
  const tw_shape_option *shapes;
  size_t shape_count;
  const tw_const_option *consts;
  size_t const_count;
  const char *const *disabled_passes;
  size_t disabled_pass_count;
  const char *dump_folder; /* gets the IR after each pass */
  const char *entry;       /* of a .mlir model; by default `main`, or its only function */
  /* The model's bytes, if it is in memory. Its path then only gives its format, its name in messages and
   * the folder of its external data, which a bare name does not give: the working folder is "./NAME". */
  const void *model_data;
  size_t model_size;
  const char *const *plugins; /* the paths of pass plugins; see plugin.h */
  size_t plugin_count;
  /* Each is called once per target variant, with lines for people to read that last until it returns. */
  void (*explain_copies)(const char *text, void *data); /* what forces each copy or new buffer */
  void (*explain_memory)(const char *text, void *data); /* the memory plan */
  void *explain_data;
  /* Called before each stage, with its name and the share of the stages that is done, from 0 to 1. */
  void (*progress)(const char *stage, double done, void *data);
  void *progress_data;
  int64_t no_cache;   /* nonzero neither reads nor writes the compile cache */
  const char *tuning; /* the path of a file that `tilewright tune` wrote */
  /* Outputs of which only the last position along an axis is wanted. Each is "NAME=AXIS", or "NAME" for the
   * last axis but one. */
  const char *const *keep_last;
  size_t keep_last_count;
  /* The outputs of an ONNX model that the module gives, in this order; by default all. */
  const char *const *keep_outputs;
  size_t keep_output_count;
} tw_compile_options;

/* A model whose path ends in .mlir is read as MLIR, and any other as ONNX. `options` may be NULL.
 * The file at `module_path` is replaced whole, or not at all. A path such as libNAME.so gets a shared library
 * that runs the model, with libNAME.h and libNAME.json beside it. */
TW_API tw_status tw_compile(const char *model_path, const char *module_path,
                            const tw_compile_options *options, tw_error *out_error);
/* Gives the same bytes, aligned for tw_module_open_memory. Release them with free(). */
TW_API tw_status tw_compile_to_memory(const char *model_path, const tw_compile_options *options,
                                      void **out_data, size_t *out_size, tw_error *out_error);

#ifdef __cplusplus
}
#endif

#endif
