/* A compiled part of a graph, which ONNX Runtime runs as one node, from any number of threads. */
#ifndef PROVIDER_PROGRAM_H
#define PROVIDER_PROGRAM_H

#include "provider/ort_graph.h"
#include "provider/settings.h"

/* A module in memory, or in a file. */
typedef struct module_source {
  void *data; /* from malloc, and now the program's */
  size_t size;
  const char *path; /* where there is no data */
  /* Each may be NULL. They are the program's too, and keep on a device what has been put there. */
  tw_module *module;
  tw_session *session;
} module_source;

/* All but the file. */
void release_source(module_source *source);

/* `inputs` and `outputs` are the graph's names for those of the module, in order. `*out_program` must be
 * released even after a failure. */
void create_program(const ort_reader *in, const settings *s, module_source source, const OrtNode *fused,
                    const name_list *inputs, const name_list *outputs, OrtNodeComputeInfo **out_program);
void release_program(OrtNodeComputeInfo *info);

#endif
