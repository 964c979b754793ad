/* Checks a build's outputs, and after a mismatch searches for the kernel and the pass at fault. */
#ifndef TOOLS_VERIFY_VERIFY_H
#define TOOLS_VERIFY_VERIFY_H

#include "tools/verify/judge.h"

typedef struct output_check {
  const named_tensor *expected;
  tw_tensor actual; /* its type and shape; the data does not last */
  verdict weighed;
} output_check;

/* One result that a kernel stored. */
typedef struct kernel_check {
  int64_t dispatch;
  const char *kernel, *nodes; /* the second lists all that were fused into it */
  const char *node;
  const node_result *expected; /* NULL for an interim result, which is no tensor of the graph */
  verdict weighed;
} kernel_check;

typedef struct overflow {
  const char *product, *operand; /* nodes */
  double greatest;
} overflow;

typedef enum { CURE_UNTRIED, CURE_WORKS, CURE_FAILS } cure;

typedef struct verification {
  double tolerance;
  const char *run_failure; /* or NULL; a run that fails leaves no outputs, and all count as wrong */
  VEC(output_check) outputs;
  size_t wrong_count, expected_count;
  bool is_miscompiled; /* the device departs from the interpreter, and not only from the given outputs */

  bool lacks_notes, is_cut_short; /* the module cannot be followed; the run that was followed failed */
  VEC(kernel_check) kernels;      /* all of them, if that was asked for */
  const kernel_check *departure;  /* the first wrong one that matters, or NULL */
  VEC(kernel_check) suspects;     /* unchecked ones that it read, or without it, that nothing vouches for */

  bool ignores_f16; /* the target computes in f32, so the overflows are those that another would meet */
  VEC(overflow) overflows;
  string_list keep_f32; /* patterns for their products */
  cure keeping;

  bool fresh_build_is_right; /* unlike the module, so the passes were not searched */
  string_list faulty_passes; /* the outputs are right without these */
} verification;

typedef enum { FOUND_OUTPUTS, FOUND_KERNELS, FOUND_OVERFLOWS, FOUND_PASSES } verify_stage;

typedef struct verify_request {
  const char *source; /* from find_source */
  tensor_list inputs;
  tensor_list expected; /* if there are none, the interpreter gives them */
  double tolerance;     /* negative for the one that suits the precision */
  bool lists_kernels;
  /* A search can take minutes, so this, unless NULL, hears of each stage that has ended. */
  void (*announce)(const struct verify_request *asked, const model *built, const verification *found,
                   verify_stage stage);
  void *listener;
} verify_request;

/* The file that holds the graph: `path` itself, `given`, or a model beside the module. NULL only if there is
 * none, and `has_expected` outputs to compare with. */
const char *find_source(arena *pool, const char *path, const char *given, bool has_expected);
verification verify_model(model *built, const verify_request *asked);

#endif
