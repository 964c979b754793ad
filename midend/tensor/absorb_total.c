#include "midend/tensor/absorb_total.h"

#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/ir/work.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/generator.h"
#include "midend/tensor/region_facts.h"
#include "midend/tensor/region_values.h"

enum { MAX_REDUCING_PASSES = 2 };

static bool visits_each_element_once(const ir_op *access, const ir_block *region) {
  const expr *element[IR_MAX_RANK], *point[IR_MAX_RANK];
  access_indices(access, element);
  return access->block == region && invert_access(access, region, element, point);
}

/* A map that transposes would read each of the parts an element at a time. */
static bool runs_with_result(const ir_op *read, const ir_block *body) {
  const ir_op *write = main_access(body, OP_WRITE);
  for (int i = 0; i < body->argument_count; i++)
    if (access_step(write, body->arguments[i]) == 1 && access_step(read, body->arguments[i]) != 1)
      return false;
  return true;
}

static ir_op *first_reader(const ir_op *op) {
  for (ir_op *later = op->next; later; later = later->next)
    IR_FOR_EACH_USE (use, op->results[0])
      if (ir_ancestor_in(use->op, op->block) == later) return later;
  return NULL;
}

/* Whether it runs as often as the map's own body does. */
static bool is_pass_over_rows(const ir_op *reduce, const ir_op *map) {
  const ir_block *body = map->regions[0];
  if (reduce->opcode != OP_REDUCE || reduce->block != body) return false;
  const expr *extents[IR_MAX_RANK], *runs = core_group_size(reduce, GROUP_EXTENTS);
  const uint64_t rows = indices_behind(reduce->results[0], body);
  for (int i = core_extents(body, extents); i-- > 0;)
    if (rows >> i & 1) runs = expr_mul(runs, extents[i]);
  return runs == core_group_size(map, GROUP_EXTENTS);
}

static ir_op *norm_after(const ir_op *op) {
  const ir_op *write = op->result_count == 1 ? core_only_write(op->results[0]) : NULL;
  ir_op *map = write && visits_each_element_once(write, op->regions[0]) ? first_reader(op) : NULL;
  if (!map || map->opcode != OP_MAP || core_updates(map)) return NULL;
  int own = 0, passes = 0;
  IR_FOR_EACH_USE (use, op->results[0]) {
    const ir_op *read = use->op;
    if (ir_ancestor_in(read, op->block) != map) continue;
    if (read->opcode != OP_EXTRACT || access_is_lookup(read)) return NULL;
    if (visits_each_element_once(read, map->regions[0]) && runs_with_result(read, map->regions[0]))
      own++;
    else if (is_pass_over_rows(ir_parent(read), map))
      passes++;
    else
      return NULL;
  }
  return own == 1 && passes && passes <= MAX_REDUCING_PASSES ? map : NULL;
}

void absorb_total(ir_op *total) {
  ir_op *norm = norm_after(total);
  if (!norm) return;
  lower_reductions(total); /* the norm would take that for one of its own */
  ir_value *result = total->results[0];
  const ir_op *write = core_only_write(result);
  ir_op_list reads = {0};
  bool is_needed = false;
  IR_FOR_EACH_USE (use, result) {
    is_needed |= ir_ancestor_in(use->op, norm->block) != norm;
    if (ir_ancestor_in(use->op, norm->block) == norm) VEC_PUSH(total->context->arena, &reads, use->op);
  }
  ir_value *destination = is_needed ? core_add_result(norm, result->type) : NULL;
  VEC_FOR_EACH (read, &reads) {
    const expr *element[IR_MAX_RANK], *point[IR_MAX_RANK];
    access_indices(*read, element);
    invert_access(write, total->regions[0], element, point);
    ir_builder b = builder_before(*read);
    ir_value *sum = inline_element(&b, total, point);
    b = builder_before(norm->regions[0]->last);
    if (is_needed && ir_parent(*read) == norm) build_store(&b, sum, destination, element);
    ir_replace_op(*read, sum);
  }
  if (is_needed) ir_replace_uses(result, norm->results[norm->result_count - 1]);
  ir_erase(total);
}
