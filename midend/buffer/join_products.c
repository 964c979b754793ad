/* On a GPU, a product of a single row takes hardly longer than its launch. So products of the same row go
 * into one kernel, and so does the norm that gives that row, which each workgroup then computes for itself.
 *
 *   tw.map      { n = norm(x) }                 tw.joined {
 *   tw.contract { g = silu(n * gate) }    =>      %n = memref.alloc()
 *   tw.contract { y = g * (n * up) }              tw.map ..., tw.contract ..., tw.contract ... }
 *
 * A product may read what the one before it wrote at the same column, and otherwise they share nothing that
 * one of them writes. Where the rows are dynamic, this is one side of a tw.branch. */
#include "midend/buffer/joining.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/kernel/cooperative/coalescing.h"
#include "midend/kernel/generator.h"
#include "midend/tensor/few_rows.h"
#include "midend/tensor/narrow/weight_words.h"
#include "midend/tensor/regroup.h"

enum {
  MAX_PRODUCTS = 4,
  MAX_PASSED_OPS = 12,         /* core ops between two products */
  MAX_NORMED_COLUMNS = 1 << 15 /* with more, the workgroups' copies of the norm cost more than its launch */
};

typedef struct joining {
  const target *machine;
  ir_op *norm, *products[MAX_PRODUCTS];
  int count;
  ir_value *normed; /* the buffer that the norm writes */
  const expr *rows;
} joining;

/* Hazards */

static bool uses_buffer(const ir_op *root, ir_value *buffer) {
  IR_WALK (op, root)
    for (int i = 0; i < op->operand_count; i++)
      if (ir_operand(op, i)->type->kind == TYPE_MEMREF && storage_of(ir_operand(op, i)) == storage_of(buffer))
        return true;
  return false;
}

bool writes_for(const ir_op *writer, const ir_op *other) {
  IR_WALK (op, writer)
    if (op->opcode == OP_STORE && uses_buffer(other, access_target(op))) return true;
  return false;
}

bool are_independent(const ir_op *a, const ir_op *b) { return !writes_for(a, b) && !writes_for(b, a); }

/* Where the access lies in the first row, with `column` for the epilogue's own. */
static const expr *offset_in_row(const ir_op *access, const expr *column) {
  const core_space point = core_point_of(access->block);
  const expr *offset = access_offset(access);
  for (int i = 0; i < point.groups[GROUP_ROWS].count; i++)
    offset = expr_replace(offset, point.groups[GROUP_ROWS].at[i], ir_int(access->context, 0));
  return expr_replace(offset, point.groups[GROUP_COLUMNS].at[0], column);
}

/* Whether each access of `other` to what `writer` writes is to the element of the same column. */
static bool meets_by_column(const ir_op *writer, const ir_op *other) {
  const expr *column = core_point_of(core_epilogue(writer)).groups[GROUP_COLUMNS].at[0];
  IR_WALK (store, writer) {
    if (store->opcode != OP_STORE) continue;
    IR_WALK (op, other) {
      if (!ir_has_trait(op, TRAIT_INDEXED) ||
          storage_of(access_target(op)) != storage_of(access_target(store)))
        continue;
      if (store->block != core_epilogue(writer) || op->block != core_epilogue(other) ||
          access_target(op) != access_target(store) ||
          offset_in_row(op, column) != offset_in_row(store, column))
        return false;
    }
  }
  return true;
}

/* Members */

static bool is_candidate(const ir_op *op, const target *machine) {
  if (op->opcode != OP_CONTRACT) return false;
  const core_space space = core_space_of(op);
  const expr *rows = core_group_size(op, GROUP_ROWS);
  const ir_block *rhs = op->regions[CONTRACT_RHS];
  if (space.groups[GROUP_BATCH].count || space.groups[GROUP_COLUMNS].count != 1 || rows->min > 1 ||
      rows->divisor != 1 || streamed_rows(op, GROUP_ROWS, machine) == 1 || ir_holds(op, OP_CHECKED_INDEX) ||
      !main_access(op->regions[CONTRACT_LHS], OP_LOAD))
    return false;
  const ir_op *matrix = main_access(rhs, OP_LOAD);
  return matrix && ir_defined_by(access_target(matrix), OP_WEIGHT) &&
         expr_is_constant(space.groups[GROUP_COLUMNS].at[0]) &&
         expr_is_constant(space.groups[GROUP_DEPTH].at[0]) &&
         (ir_get_attr(op, KEY_WORDS) || access_width(machine, matrix, innermost_index(rhs, GROUP_DEPTH)) ==
                                            widest_run(machine, access_target(matrix)->type->element));
}

static ir_value *operand_buffer(const ir_op *op, int region) {
  return access_target(main_access(op->regions[region], OP_LOAD));
}

/* Whether one schedule suits both. */
static bool are_alike(const ir_op *a, const ir_op *b) {
  for (int r = CONTRACT_LHS; r <= CONTRACT_RHS; r++)
    if (region_yield(a->regions[r])->type != region_yield(b->regions[r])->type) return false;
  return operand_buffer(a, CONTRACT_LHS) == operand_buffer(b, CONTRACT_LHS) &&
         operand_buffer(a, CONTRACT_RHS)->type->element == operand_buffer(b, CONTRACT_RHS)->type->element &&
         weight_words_of(a).bits == weight_words_of(b).bits &&
         core_group_size(a, GROUP_ROWS) == core_group_size(b, GROUP_ROWS) &&
         core_group_size(a, GROUP_DEPTH) == core_group_size(b, GROUP_DEPTH);
}

static bool may_join(const joining *j, const ir_op *op) {
  const ir_op *last = j->products[j->count - 1];
  if (!is_candidate(op, j->machine) || !are_alike(last, op)) return false;
  for (const ir_op *passed = last->next; passed != op; passed = passed->next)
    if (ir_has_trait(passed, TRAIT_CORE) && !are_independent(passed, op)) return false;
  for (int i = 0; i < j->count - 1; i++)
    if (!are_independent(j->products[i], op)) return false;
  if (are_independent(last, op)) return true;
  /* A thread holds the loads of no more than two at once. */
  return (j->count < 2 || are_independent(j->products[j->count - 2], last)) &&
         core_group_size(last, GROUP_COLUMNS) == core_group_size(op, GROUP_COLUMNS) &&
         meets_by_column(last, op) && meets_by_column(op, last);
}

bool only_defines(const ir_op *op) {
  return !op->region_count && op->result_count &&
         !ir_has_trait(op, TRAIT_HOST | TRAIT_READS | TRAIT_WRITES | TRAIT_EFFECT);
}

static bool can_be_passed(const ir_op *op) { return ir_has_trait(op, TRAIT_CORE) || only_defines(op); }

/* Moves the definitions that follow `first` ahead of it, as far as `end`. */
static void raise_definitions(ir_op *first, const ir_op *end) {
  for (ir_op *op = first->next, *next; op != end; op = next) {
    next = op->next;
    if (only_defines(op)) ir_insert(op, first->block, first);
  }
}

static void find_products(joining *j) {
  int passed = 0;
  for (ir_op *op = j->products[0]->next, *next; can_be_passed(op) && passed < MAX_PASSED_OPS; op = next) {
    next = op->next;
    if (j->count == MAX_PRODUCTS || !may_join(j, op)) {
      passed += ir_has_trait(op, TRAIT_CORE);
      continue;
    }
    raise_definitions(j->products[0], op);
    if (j->products[j->count - 1]->next != op) ir_insert(op, op->block, j->products[j->count - 1]->next);
    j->products[j->count++] = op;
  }
}

/* The one buffer that the map writes, if that has the products' rows and the map reduces each of them. It is
 * the row itself, or a statistic that the products' lhs applies. Otherwise NULL. */
static ir_value *written_rows(const joining *j, const ir_op *map) {
  const int last = map->regions[0]->argument_count - 1;
  const map_rows split = map_rows_of(map);
  const ir_op *store = main_access(map->regions[0], OP_STORE);
  if (core_updates(map) || !split.reductions.count || last < 0 || !store || ir_holds(map, OP_CHECKED_INDEX))
    return NULL;
  ir_value *buffer = access_target(store);
  const expr *length = core_space_of(map).groups[GROUP_EXTENTS].at[last], *size = expr_mul(j->rows, length);
  if (split.is_row[last] || !expr_is_constant(length) || core_group_size(map, GROUP_EXTENTS) != size ||
      !ir_defined_by(buffer, OP_ALLOC) || ir_type_element_count(buffer->type) != size ||
      length->constant > j->machine->shared_bytes / 4 / element_bytes(buffer->type->element))
    return NULL;
  IR_WALK (op, map)
    if (ir_has_trait(op, TRAIT_INDEXED) && (op->opcode == OP_STORE) != (access_target(op) == buffer))
      return NULL;
  return buffer;
}

static void find_norm(joining *j) {
  int64_t columns = 0;
  for (int i = 0; i < j->count; i++) columns += core_group_size(j->products[i], GROUP_COLUMNS)->constant;
  ir_op *map = j->products[0]->previous;
  while (map && only_defines(map)) map = map->previous;
  ir_value *buffer =
      map && map->opcode == OP_MAP && columns <= MAX_NORMED_COLUMNS ? written_rows(j, map) : NULL;
  if (!buffer) return;
  IR_FOR_EACH_USE (use, buffer) {
    bool is_member = ir_ancestor_in(use->op, map->regions[0]);
    for (int i = 0; i < j->count; i++)
      is_member |= ir_ancestor_in(use->op, j->products[i]->regions[CONTRACT_LHS]) != NULL;
    if (!is_member) return;
  }
  for (int i = 0; i < j->count; i++)
    if (writes_for(j->products[i], map)) return;
  raise_definitions(map, j->products[0]);
  j->norm = map;
  j->normed = buffer;
}

/* Rewriting */

/* A copy of the op for the first row, with `own_row` in place of the norm's buffer.
 */
static void copy_member(ir_builder *b, const joining *j, const ir_op *op, ir_value *own_row) {
  regrouping plan = regrouping_identity(op);
  plan.counts[GROUP_ROWS] = 0;
  if (op == j->norm) {
    plan.sources[GROUP_EXTENTS][0].position = plan.counts[GROUP_EXTENTS] - 1;
    plan.counts[GROUP_EXTENTS] = 1;
  }
  ir_op *copy = regroup(ir_clone(b, op, &(ir_mapping){.pool = op->context->arena}), &plan);
  ir_set_attr(copy, KEY_TUNED_AS, NULL);
  const ir_op_list ops = ir_collect(copy);
  VEC_FOR_EACH (access, &ops)
    if (own_row && ir_has_trait(*access, TRAIT_INDEXED) && access_target(*access) == j->normed)
      access_retarget(*access, own_row, (const expr *[]){access_offset(*access)});
}

bool fit_one_kernel(const ir_op_list *members, const target *machine) {
  int accesses = 0;
  VEC_FOR_EACH (member, members)
    IR_WALK (op, *member) accesses += ir_has_trait(op, TRAIT_INDEXED);
  return !machine->max_buffers || accesses <= machine->max_buffers;
}

static void join(const joining *j) {
  ir_op_list members = {0};
  arena *pool = j->rows->pool->arena;
  if (j->norm) VEC_PUSH(pool, &members, j->norm);
  for (int i = 0; i < j->count; i++) VEC_PUSH(pool, &members, j->products[i]);
  if (members.count < 2 || !fit_one_kernel(&members, j->machine)) return;
  ir_builder b = builder_before(members.items[0]);
  const bool is_always = expr_is(j->rows, 1);
  if (!is_always)
    begin_host_branch(&b, expr_min(expr_add_int(j->rows, -1), expr_sub(ir_int(b.context, 1), j->rows)));
  builder_enter(&b, build_op(&b, OP_JOINED, NULL, 0)->regions[0]);
  ir_value *own_row = NULL;
  if (j->norm) {
    const dim_list extents = core_space_of(j->norm).groups[GROUP_EXTENTS];
    own_row = build_allocation(&b, ir_memref_type(b.context, j->normed->type->element,
                                                  extents.at + extents.count - 1, 1, SPACE_UNASSIGNED));
  }
  VEC_FOR_EACH (member, &members) copy_member(&b, j, *member, own_row);
  end_region(&b);
  if (is_always) {
    VEC_FOR_EACH (member, &members) ir_erase(*member);
    if (j->norm) ir_erase(j->normed->op);
    return;
  }
  begin_host_else(&b);
  VEC_FOR_EACH (member, &members) ir_insert(*member, b.block, NULL);
  end_region(&b);
}

void join_products(ir_op *module, const pass_options *options) {
  if (!options->target || !options->target->is_cooperative) return;
  const ir_op_list ops = ir_collect(module);
  hash_map taken = {.pool = module->context->arena};
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->is_erased || map_get(&taken, *op) || !is_candidate(*op, options->target) ||
        ir_enclosing(*op, OP_KERNEL) || ir_enclosing(*op, OP_JOINED))
      continue;
    joining j = {options->target, .products = {*op}, .count = 1, .rows = core_group_size(*op, GROUP_ROWS)};
    find_products(&j);
    find_norm(&j);
    for (int i = 0; i < j.count; i++) map_put(&taken, j.products[i], *op);
    join(&j);
  }
  join_cache_maps(module, options->target);
}
