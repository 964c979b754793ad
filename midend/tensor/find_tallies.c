/* Says how the host can work out a size from one of the model's inputs, so that it need not wait for the
 * device.
 *
 *   %lasts = tw.map (%i) { reduce addi (%j) { %mask[%i, %j] } - 1 }
 *   %least = tw.map () { reduce minsi (%i) { %lasts[%i] } }
 *   tw.read_sizes %least                  =>        tw.read_sizes %least {tally = [1, 1, 0, -1]}
 *
 * That covers a decoder's lengths and flags. The maps stay, for an input that is on the device, and for
 * numbers outside the range of a tally, where a cast or a clamp might change them. */
#include "midend/ir/access.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/passes.h"

enum { MAX_OFFSET = 1 << 16, MAX_DEPTH = 32 };

typedef struct tally {
  const ir_op *entry;
  int64_t input, offset;
  bool sums_rows, takes_greatest;
  int depth;
} tally;

/* The indices that run where a value is computed, with their extents. */
typedef struct scope {
  dim_list indices, extents;
} scope;

static scope scope_of(const ir_block *region, scope outer) {
  const dim_list own = core_point_of(region).groups[GROUP_EXTENTS],
                 extents = core_space_of(region->parent).groups[GROUP_EXTENTS];
  for (int i = 0; i < own.count; i++) {
    if (expr_is(extents.at[i], 1)) continue;
    outer.indices.at[outer.indices.count++] = own.at[i];
    outer.extents.at[outer.extents.count++] = extents.at[i];
  }
  return outer;
}

/* Whether the access meets each element of its tensor once, in order. */
static bool covers(const ir_op *access, const scope *within) {
  const expr *indices[IR_MAX_RANK], *const *dims = access_target(access)->type->dims;
  int next = 0;
  for (int i = 0, rank = access_indices(access, indices); i < rank; i++) {
    if (expr_is(dims[i], 1)) continue;
    if (next == within->indices.count || indices[i] != within->indices.at[next] ||
        dims[i] != within->extents.at[next])
      return false;
    next++;
  }
  return next == within->indices.count;
}

static bool match_scalar(tally *t, ir_value *value, scope within);

static bool match_tensor(tally *t, ir_value *tensor) {
  const ir_block *body = t->entry->regions[0];
  const ir_element element = tensor->type->element;
  if (!tensor->op) {
    t->input = tensor->position;
    return tensor->block == body &&
           tensor->position < body->argument_count - ir_get_int(t->entry, KEY_TAKES_RUN_KEY, 0) &&
           (element == ELEMENT_I1 || element == ELEMENT_I32 || element == ELEMENT_I64);
  }
  const ir_op *write =
      tensor->op->opcode == OP_MAP && !core_updates(tensor->op) ? core_only_write(tensor) : NULL;
  if (!write || write->block != tensor->op->regions[0] || t->sums_rows) return false;
  const scope within = scope_of(write->block, (scope){0});
  return covers(write, &within) && match_scalar(t, ir_operand(write, 0), within);
}

static bool match_reduction(tally *t, const ir_op *reduce, scope within) {
  const ir_opcode combiner = reduce_combiner(reduce);
  const dim_list extents = core_space_of(reduce).groups[GROUP_EXTENTS];
  if (t->sums_rows || within.indices.count + extents.count > IR_MAX_RANK) return false;
  t->sums_rows = combiner == OP_ADDI;
  if (!t->sums_rows && (within.indices.count || (combiner != OP_MINSI && combiner != OP_MAXSI))) return false;
  if (!t->sums_rows) t->takes_greatest = combiner == OP_MAXSI;
  if (!match_scalar(t, region_yield(reduce->regions[0]), scope_of(reduce->regions[0], within))) return false;
  const ir_type *input = t->entry->regions[0]->arguments[t->input]->type;
  return combiner != OP_ADDI ||
         (extents.count == 1 && input->rank && extents.at[0] == input->dims[input->rank - 1]);
}

static bool match_scalar(tally *t, ir_value *value, scope within) {
  const ir_op *op = value->op;
  const ir_element element = value->type->element;
  int64_t constant = 0;
  if (!op || ++t->depth > MAX_DEPTH ||
      (op->opcode != OP_EXTRACT && element != ELEMENT_I32 && element != ELEMENT_I64 &&
       element != ELEMENT_INDEX))
    return false;
  switch (op->opcode) {
  case OP_EXTSI:
  case OP_INDEX_CAST:
    return ir_operand(op, 0)->type->element != ELEMENT_I1 && match_scalar(t, ir_operand(op, 0), within);
  case OP_EXTUI:
  case OP_TRUNCI: return match_scalar(t, ir_operand(op, 0), within);
  case OP_ADDI:
  case OP_SUBI:
    if (t->sums_rows || t->offset || !ir_match_int(ir_operand(op, 1), &constant) || constant < -MAX_OFFSET ||
        constant > MAX_OFFSET)
      return false;
    t->offset = op->opcode == OP_ADDI ? constant : -constant;
    return match_scalar(t, ir_operand(op, 0), within);
  case OP_INDEX:
    return op->operand_count == 1 && !t->sums_rows &&
           index_expr(value) == expr_max_int(expr_min_int(index_expr(ir_operand(op, 0)), INT32_MAX), 0) &&
           match_scalar(t, ir_operand(op, 0), within);
  case OP_REDUCE: return match_reduction(t, op, within);
  case OP_EXTRACT: return covers(op, &within) && match_tensor(t, access_target(op));
  default: return false;
  }
}

void find_tallies(ir_op *module, const pass_options *options) {
  const ir_op *entry = ir_entry_function(module);
  if (!entry || !options->target || !options->target->is_cooperative) return;
  const ir_op_list ops = collect_host_level(entry);
  VEC_FOR_EACH (op, &ops) {
    tally t = {.entry = entry};
    if ((*op)->opcode == OP_READ_SIZES && symbols_bound_by(*op)->count == 1 &&
        match_tensor(&t, ir_operand(*op, 0)))
      ir_set_attr(
          *op, KEY_TALLY,
          attr_ints(module->context, (int64_t[]){t.input, t.sums_rows, t.takes_greatest, t.offset}, 4));
  }
}
