/* EPContext nodes, each of which stands for a module that is in the model or in a file beside it. */
#ifndef PROVIDER_CONTEXT_H
#define PROVIDER_CONTEXT_H

#include "provider/program.h"

/* Whether it is an EPContext node that this provider wrote. */
bool is_own_context(const ort_reader *in, const OrtNode *node);
module_source read_context(const ort_reader *in, const settings *s, const OrtGraph *graph,
                           const OrtNode *node);

/* Where the module of that number goes, beside the model that is being written. */
const char *context_module_path(const ort_reader *in, const settings *s, const OrtGraph *graph,
                                size_t number);
/* The node that stands for `fused` in that model. */
OrtNode *write_context(const ort_reader *in, const settings *s, module_source source, const OrtNode *fused,
                       const name_list *inputs, const name_list *outputs);

#endif
