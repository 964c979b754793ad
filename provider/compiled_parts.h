/* Parts are compiled before they are claimed, since ONNX Runtime takes no node back. Their modules wait here
 * until it asks for them. */
#ifndef PROVIDER_COMPILED_PARTS_H
#define PROVIDER_COMPILED_PARTS_H

#include "provider/partition.h"
#include "provider/program.h"

typedef struct compiled_part {
  module_source source; /* empty once it has been taken */
  name_list inputs, outputs;
} compiled_part;

typedef struct compiled_parts {
  arena *pool; /* lasts as long as they do */
  VEC(compiled_part *) waiting;
  hash_map by_output;
  size_t taken_count, refused_rounds;
  tw_error failure; /* kept for take_part, since ONNX Runtime only logs what fails before that */
} compiled_parts;

/* Their modules replace those that were waiting. False if the compiler refused a part, some of whose nodes
 * then have a problem. */
bool compile_parts(compiled_parts *compiled, const graph *g, const OrtGraph *source, const part_list *parts);
/* The part for which ONNX Runtime made this node. Its source is now the caller's. */
compiled_part take_part(compiled_parts *compiled, const ort_reader *in, const OrtNode *fused);
/* Frees the modules that are waiting, and removes their files. */
void discard_parts(compiled_parts *compiled);

#endif
