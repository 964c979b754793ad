/* Only adds the slice. The hoist-slices pass then moves it back through the model. */
#include "driver/compile/last_positions.h"

#include "driver/module/signature.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/index.h"
#include "support/spelling.h"

#include <stdlib.h>
#include <string.h>

enum { USUAL_AXIS = -2, LEAST_USUAL_RANK = 3 }; /* a matrix may as well be [batch, positions] */

static const signature_tensor *find_output(const signature_tensors *outputs, const char *name) {
  VEC_FOR_EACH (output, outputs)
    if (strcmp(output->name, name) == 0) return output;
  return NULL;
}

static _Noreturn void fail_unknown(arena *pool, const signature_tensors *outputs, const char *name) {
  VEC(const char *) names = {0};
  VEC_FOR_EACH (output, outputs) VEC_PUSH(pool, &names, output->name);
  arena_fail(pool, TW_BAD_INPUT, "--keep-last: the model has no output '%s'%s", name,
             suggest_name(pool, name, names.items, names.count));
}

/* `written` is NULL where no axis was given. */
static int choose_axis(arena *pool, const signature_tensor *output, const char *written) {
  const int rank = output->type->rank;
  if (!written && rank < LEAST_USUAL_RANK)
    arena_fail(pool, TW_BAD_INPUT, "--keep-last: '%s' has a rank of %d, so name its axis, as in %s=0",
               output->name, rank, output->name);
  char *end = NULL;
  const long axis = written ? strtol(written, &end, 10) : USUAL_AXIS;
  if ((written && (end == written || *end)) || axis < -rank || axis >= rank)
    arena_fail(pool, TW_BAD_INPUT, "--keep-last: '%s' has a rank of %d, and no axis '%s'", output->name, rank,
               written);
  return (int)(axis < 0 ? axis + rank : axis);
}

static ir_value *build_last(ir_builder *b, ir_value *whole, int axis, const char *name) {
  const expr *dims[IR_MAX_RANK], *point[IR_MAX_RANK], *last = expr_add_int(whole->type->dims[axis], -1);
  const char *if_empty =
      arena_format(b->context->arena, "the output '%s' is empty, and has no last position", name);
  if (last->max < 0) arena_fail(b->context->arena, TW_BAD_INPUT, "--keep-last: %s", if_empty);
  build_assert(b, last, if_empty);
  for (int i = 0; i < whole->type->rank; i++)
    dims[i] = i == axis ? ir_int(b->context, 1) : whole->type->dims[i];
  begin_map(b, dims, whole->type->rank, point);
  point[axis] = last;
  return end_map(b, build_load(b, whole, point));
}

void keep_last_position(ir_op *module, const char *choice) {
  arena *pool = module->context->arena;
  if (ir_get_attr(module, KEY_NEXT_PASS))
    arena_fail(pool, TW_BAD_INPUT, "--keep-last applies to a model, and not to a dump of its compilation");
  ir_op *entry = ir_entry_function(module), *results = entry->regions[0]->last;
  const signature_tensors outputs = read_signature(entry).outputs;
  const char *sign = find_output(&outputs, choice) ? NULL : strrchr(choice, '=');
  const char *name = sign ? arena_string(pool, choice, (size_t)(sign - choice)) : choice;
  const signature_tensor *output = find_output(&outputs, name);
  if (!output) fail_unknown(pool, &outputs, name);
  const int position = (int)(output - outputs.items);
  if (output->kind || (position && output[-1].kind & VALUE_SEQUENCE) || output->type->kind != TYPE_TENSOR ||
      position >= results->operand_count)
    arena_fail(pool, TW_BAD_INPUT, "--keep-last: the output '%s' is not a plain tensor", name);
  ir_builder b = builder_before(results);
  ir_value *whole = ir_operand(results, position);
  b.location = whole->op ? whole->op->location : NULL;
  ir_set_operand(results, position,
                 build_last(&b, whole, choose_axis(pool, output, sign ? sign + 1 : NULL), name));
}
