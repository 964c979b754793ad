/* A model's interface and a target's launch plan, as read from a module. Every index in them has been
 * checked. Strings and lists point into the module's bytes. */
#ifndef RUNTIME_MODULE_PLAN_H
#define RUNTIME_MODULE_PLAN_H

#include "runtime/device.h"
#include "runtime/module/record.h"

typedef struct model_dim {
  const char *name;
  int64_t min, max, divisor;
} model_dim;

typedef struct model_tensor {
  const char *name;
  int32_t dtype;
  word_list axes; /* of an input: a size, or -1 - dim */
} model_tensor;

typedef struct model_interface {
  model_dim *dims;
  model_tensor *inputs, *outputs;
  uint32_t dim_count, input_count, output_count;
} model_interface;

/* The position of a value, which is an integer that depends on the dimensions and the variables. */
typedef uint32_t value_id;

typedef struct plan_value {
  value_op op;
  int64_t left, right;
} plan_value;

typedef struct plan_buffer {
  buffer_space space;
  uint32_t index;
  value_id offset, size; /* in bytes */
} plan_buffer;

typedef struct plan_launch {
  value_id grid;
  int64_t guard; /* a value, or -1 */
  word_list scalars;
} plan_launch;

typedef struct plan_arena {
  value_id size;
  int64_t max_bytes; /* or -1 */
  bool is_late;      /* a step reserves it, once its size is known */
} plan_arena;

typedef struct plan_output {
  word_list shape;
  bool is_late;
  const struct plan_step *growth; /* the step that ties it to an input, or NULL */
} plan_output;

/* What a read gives, in terms of an input: the least or the greatest of its elements, or of the sums along
 * its last axis, plus the offset. */
typedef struct plan_tally {
  bool is_known, sums_rows, takes_greatest;
  uint32_t input;
  int32_t offset;
} plan_tally;

typedef struct plan_trial {
  const char *instruction;
  uint32_t kernel;
  bool is_unsigned[2]; /* left and right */
} plan_trial;

typedef struct plan_step {
  record_tag tag;
  const char *text;     /* a message, or a dispatch's nodes */
  uint32_t value_count; /* it uses only the first so many */
  value_id value; /* a condition, what is assigned, the bytes that a reservation keeps, or a first row */
  uint32_t index; /* a dispatch's number, the variable assigned, what is reserved, or a jump's target */
  uint32_t past;  /* the input that a growing output starts as */
  int32_t axis;   /* along which it grows */
  buffer_space space;
  value_id flops, bytes;
  word_list kernels, buffers, variables;
  plan_tally tally;
} plan_step;

static inline bool is_flow(record_tag step) { return step >= RECORD_READ; }

typedef struct launch_plan {
  const char *device;
  module_code code;
  module_unit *units;
  module_kernel *kernels;
  module_tensor_map *tensor_maps;
  uint32_t *unit_sections, *weight_sections;
  plan_launch *launches; /* one per kernel */
  plan_value *values;
  plan_buffer *buffers;
  plan_arena *arenas;
  const char **messages;
  plan_output *outputs;
  model_dim *variables;
  plan_step *steps;
  plan_trial *trials;
  uint32_t weight_count, value_count, buffer_count, arena_count, message_count, output_count, step_count;
  uint32_t variable_count, dispatch_count, tensor_map_count, trial_count;
  bool has_flow, takes_run_key, reports_indices;
} launch_plan;

/* Each fills a zeroed struct, which must be freed even if reading failed. */
tw_status read_interface(record_reader section, model_interface *out_interface, tw_error *out_error);
void free_interface(model_interface *interface);
tw_status read_plan(const tw_module *module, record_reader section, launch_plan *out_plan,
                    tw_error *out_error);
void free_plan(launch_plan *plan);

#endif
