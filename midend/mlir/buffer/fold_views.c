/* Leaves kernels nothing but whole buffers: each access goes straight to the storage behind its views,
 * through checked indices. A memref that a loop or a branch hands on becomes a number that says which storage
 * it is, with its offset and strides if it may be a view.
 *
 *   %v = memref.subview %a[2] [4] [3]; memref.load %v[%i]    =>    memref.load %a[2 + 3 * %i]
 *
 *   %m = scf.if %c { yield %a } else { yield %b }             =>    %k = scf.if %c { yield 0 } else { yield 1
 * } memref.load %m[%i]                                              scf.if %k == 0 { load %a[%i] } else {
 * load %b[%i] }
 */
#include "midend/ir/access.h"
#include "midend/ir/carried.h"
#include "midend/ir/clone.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/index.h"
#include "midend/mlir/sizes.h"
#include "midend/mlir/views.h"
#include "midend/passes.h"

enum { FIELD_STORAGE, FIELD_OFFSET, FIELD_STRIDES };

/* What stands for a memref that control flow hands on. */
typedef struct handle {
  storage_set storages;
  int field_count;
  ir_value *fields[FIELD_STRIDES + IR_MAX_RANK];
} handle;

/* A branch that gives a buffer if none of `holders` has it. */
typedef struct turn {
  ir_op *branch;
  ir_value_list holders;
} turn;

typedef struct folder {
  arena *pool;
  hash_map handles, numbers;
  VEC(turn) turns;
} folder;

/* An element of a storage or of a handle: by its indices, or by its row-major number if that is not NULL. */
typedef struct place {
  ir_value *base;
  dim_list point;
  const expr *number;
} place;

static bool is_memref(const ir_value *value) { return value->type->kind == TYPE_MEMREF; }
static bool is_sequential_flow(const ir_op *op) { return op->opcode == OP_FOR || op->opcode == OP_IF; }

static bool is_view(const ir_value *value) {
  return value->op && ir_has_trait(value->op, TRAIT_VIEW) && value->op->opcode != OP_VIEW && is_memref(value);
}

static bool is_storage(const ir_value *buffer) {
  return !is_view(buffer) && !incoming_values(buffer, (ir_value *[2]){0});
}

/* The carried values around an allocation that may still hold what it gave in an earlier iteration. */
static ir_value_list find_holders(const ir_op *allocation) {
  arena *pool = allocation->context->arena;
  ir_value_list holders = {0};
  for (const ir_op *loop = ir_enclosing(allocation, OP_FOR); loop;
       loop = ir_enclosing(ir_parent(loop), OP_FOR))
    for (int i = 0; i < carried_count(loop); i++) {
      ir_value *carried = carried_argument(loop, i);
      storage_set storages = is_memref(carried) ? possible_storages(carried) : (storage_set){0};
      VEC_FOR_EACH (storage, &storages.buffers)
        if (*storage == allocation->results[0]) VEC_PUSH(pool, &holders, carried);
    }
  return holders;
}

/* With one buffer more than there are holders, one is always free. The branches get their conditions later.
 */
static void rotate_allocation(folder *f, ir_op *op) {
  ir_value_list holders = find_holders(op), buffers = {0};
  if (!holders.count) return;
  ir_builder b = builder_before(op);
  for (size_t i = 0; i <= holders.count; i++)
    VEC_PUSH(f->pool, &buffers, ir_clone(&b, op, &(ir_mapping){.pool = f->pool})->results[0]);
  ir_value *chosen = buffers.items[holders.count],
           *unset = build_zero(&b, ir_scalar_type(b.context, ELEMENT_I1));
  for (size_t i = 0; i < holders.count; i++) {
    begin_if(&b, unset);
    begin_else(&b, &buffers.items[i], 1);
    chosen = end_region_with(&b, &chosen, 1)->results[0];
    VEC_PUSH(f->pool, &f->turns, (turn){chosen->op, holders});
  }
  ir_replace_op(op, chosen);
}

/* One whose sizes change from one iteration to the next is a view of a buffer for the largest. */
static void hoist_allocation(ir_op *op, ir_op *before) {
  ir_builder outside = builder_before(before), here = builder_before(op);
  outside.location = op->location;
  const ir_type *type = op->results[0]->type;
  dim_list sizes = known_sizes(op->results[0]), strides = sizes;
  const expr *capacity = ir_int(op->context, 1), *stride = capacity;
  bool varies = false;
  for (int i = type->rank - 1; i >= 0; i--) {
    const expr *bound = size_bound(sizes.at[i]);
    if (!bound)
      ir_fail(op, TW_UNSUPPORTED,
              "a size that changes within a loop needs an upper bound, as affine.min gives");
    varies |= sizes.at[i] != type->dims[i];
    capacity = expr_mul(capacity, expr_max_int(bound, 0));
    strides.at[i] = stride;
    stride = expr_mul(stride, sizes.at[i]);
  }
  ir_value *buffer = build_allocation(
      &outside, varies ? ir_memref_type(op->context, type->element, &capacity, 1, type->space) : type);
  ir_set_attr(buffer->op, KEY_REASON, ir_get_attr(op, KEY_REASON));
  if (varies) {
    buffer = build_value(&here, OP_REINTERPRET, type, &buffer, 1);
    set_mixed_exprs(buffer->op, LIST_OFFSETS, &(dim_list){1, {ir_int(op->context, 0)}});
    set_mixed_exprs(buffer->op, LIST_SIZES, &sizes);
    set_mixed_exprs(buffer->op, LIST_STRIDES, &strides);
  }
  ir_replace_op(op, buffer);
}

/* Now that allocations take turns, each needs only one buffer. */
static void hoist_storage(ir_op *op) {
  ir_op *outermost = op;
  while (is_sequential_flow(ir_parent(outermost))) outermost = ir_parent(outermost);
  if (outermost == op) return;
  if (op->opcode == OP_ALLOC)
    hoist_allocation(op, outermost);
  else
    ir_insert(op, outermost->block, outermost);
}

/* The host copies whole dense buffers. Any other copy is a grid, or loops where it stands in sequential code.
 */
static void lower_copy(ir_op *copy) {
  ir_value *from = ir_operand(copy, 0), *to = ir_operand(copy, 1);
  bool is_between_kernels = ir_parent(copy)->opcode == OP_FUNC || is_host_flow(ir_parent(copy));
  if (is_between_kernels && is_storage(from) && is_storage(to) && ir_type_is_dense(from->type) &&
      ir_type_is_dense(to->type))
    return;
  ir_builder b = builder_before(copy);
  dim_list sizes = known_sizes(to), point = sizes;
  if (is_between_kernels) begin_map(&b, to->type->dims, sizes.count, point.at);
  for (int i = 0; !is_between_kernels && i < sizes.count; i++)
    point.at[i] = begin_for(&b, ir_int(b.context, 0), sizes.at[i], 1);
  ir_value *element = build_load(&b, from, point.at);
  ir_op *store = build_store(&b, element, to, point.at);
  if (!is_between_kernels) check_access(element->op), check_access(store);
  for (int i = 0; i < (is_between_kernels ? 1 : sizes.count); i++) end_region(&b);
  ir_erase(copy);
}

static const expr *strided_number(const dim_list *point, const expr *offset, const dim_list *strides) {
  for (int i = 0; i < point->count; i++) offset = expr_add(offset, expr_mul(point->at[i], strides->at[i]));
  return offset;
}

/* With a builder, each step is checked. */
static place locate(const folder *f, ir_builder *b, ir_value *buffer, dim_list point) {
  for (; is_view(buffer) && buffer->op->opcode != OP_REINTERPRET; buffer = ir_operand(buffer->op, 0)) {
    point = view_source_point(buffer->op, &point);
    for (int i = 0; b && i < point.count; i++)
      point.at[i] = build_index_below(b, point.at[i], known_size(ir_operand(buffer->op, 0), i));
  }
  place found = {buffer, point, NULL};
  const handle *carried = map_get(&f->handles, buffer);
  if (is_view(buffer)) {
    dim_list strides = mixed_exprs(buffer->op, LIST_STRIDES);
    found.number = strided_number(&point, mixed_exprs(buffer->op, LIST_OFFSETS).at[0], &strides);
    while (is_view(found.base)) found.base = ir_operand(found.base->op, 0);
    if (is_storage(found.base) && !ir_type_is_dense(found.base->type))
      ir_fail(buffer->op, TW_UNSUPPORTED, "only a buffer with the default layout can be reinterpreted");
  } else if (carried && !carried->storages.is_whole) {
    dim_list strides = {.count = point.count};
    for (int i = 0; i < point.count; i++) strides.at[i] = index_expr(carried->fields[FIELD_STRIDES + i]);
    found.number = strided_number(&point, index_expr(carried->fields[FIELD_OFFSET]), &strides);
  }
  return found;
}

static ir_value *build_storage_number(folder *f, ir_builder *b, const ir_value *storage) {
  if (!map_get(&f->numbers, storage))
    map_put(&f->numbers, storage, attr_int(b->context, (int64_t)f->numbers.count));
  return build_int(b, ir_scalar_type(b->context, ELEMENT_I32),
                   ((const ir_attr *)map_get(&f->numbers, storage))->integer);
}

/* Sets the operands of `op` from `first` on to the fields that describe `buffer`. A view is linear, so its
 * first element and one step along each axis tell all. */
static void describe(folder *f, ir_op *op, int first, int count, ir_value *buffer) {
  ir_builder b = builder_before(op);
  const expr *offset = NULL;
  for (int field = FIELD_STORAGE; field < count; field++) {
    dim_list point = {.count = buffer->type->rank};
    for (int i = 0; i < point.count; i++) point.at[i] = ir_int(b.context, field == FIELD_STRIDES + i);
    place at = locate(f, NULL, buffer, point);
    const handle *carried = map_get(&f->handles, at.base);
    if (field == FIELD_STORAGE) {
      ir_set_operand(op, first,
                     carried ? carried->fields[FIELD_STORAGE] : build_storage_number(f, &b, at.base));
      continue;
    }
    if (!at.number)
      at.number = expr_linearize(&b.context->exprs, at.point.at, known_sizes(at.base).at, at.point.count);
    if (field == FIELD_OFFSET) offset = at.number;
    ir_set_operand(op, first + field,
                   build_index(&b, field == FIELD_OFFSET ? offset : expr_sub(at.number, offset)));
  }
}

/* The new operands are only placeholders. */
static void add_handle(folder *f, ir_op *op, int position) {
  ir_builder b = builder_before(op);
  handle *after = ARENA_NEW(f->pool, handle, 2), *within = after + 1;
  after->storages = possible_storages(op->results[position]);
  after->field_count = after->storages.is_whole ? 1 : FIELD_STRIDES + op->results[position]->type->rank;
  *within = *after;
  for (int field = 0; field < after->field_count; field++) {
    ir_value *zero =
        build_zero(&b, ir_scalar_type(b.context, field == FIELD_STORAGE ? ELEMENT_I32 : ELEMENT_INDEX));
    after->fields[field] = ir_add_result(op, zero->type);
    for (int r = 0; r < op->region_count; r++) ir_add_operand(op->regions[r]->last, zero);
    if (op->opcode != OP_FOR) continue;
    ir_add_operand(op, zero);
    within->fields[field] = ir_add_argument(op->regions[0], zero->type);
  }
  map_put(&f->handles, op->results[position], after);
  if (op->opcode == OP_FOR) map_put(&f->handles, carried_argument(op, position), within);
}

static void fill_handle(folder *f, ir_op *op, int position) {
  const handle *own = map_get(&f->handles, op->results[position]);
  int first = own->fields[0]->position;
  for (int r = 0; r < op->region_count; r++)
    describe(f, op->regions[r]->last, first, own->field_count, ir_operand(op->regions[r]->last, position));
  if (op->opcode == OP_FOR)
    describe(f, op, carried_initial_position(op, first), own->field_count,
             destination_of(op->results[position]));
}

static void test_if_free(folder *f, const turn *each) {
  ir_builder b = builder_before(each->branch);
  ir_value *number = build_storage_number(f, &b, storage_of(ir_operand(each->branch->regions[0]->last, 0)));
  ir_value *is_free = NULL;
  VEC_FOR_EACH (holder, &each->holders) {
    const handle *held = map_get(&f->handles, *holder);
    is_free = build_and(&b, is_free, build_cmpi(&b, CMPI_NE, held->fields[FIELD_STORAGE], number));
  }
  ir_set_operand(each->branch, 0, is_free);
}

static void remove_memref(folder *f, ir_op *op, int position) {
  (void)f;
  (op->opcode == OP_FOR ? remove_carried : remove_branch_result)(op, position);
}

static void for_each_handed_on(folder *f, const ir_op_list *ops, void (*visit)(folder *, ir_op *, int)) {
  VEC_FOR_EACH (op, ops)
    for (int i = is_sequential_flow(*op) ? (*op)->result_count : 0; i-- > 0;)
      if (is_memref((*op)->results[i])) visit(f, *op, i);
}

/* Returns what it loads, or NULL. */
static ir_value *access_storage(ir_builder *b, const ir_op *access, ir_value *storage, const place *at) {
  const ir_type *type = storage->type;
  dim_list point = at->point;
  if (at->number)
    expr_delinearize(build_index_below(b, at->number, ir_type_element_count(type)), type->dims, type->rank,
                     point.at);
  for (int i = 0; !at->number && storage != at->base && i < type->rank; i++)
    point.at[i] = build_index_below(b, point.at[i], type->dims[i]);
  if (access->opcode == OP_LOAD) return build_load(b, storage, point.at);
  build_store(b, ir_operand(access, 0), storage, point.at);
  return NULL;
}

static void fold_access(folder *f, ir_op *access) {
  if (access->opcode != OP_LOAD && access->opcode != OP_STORE)
    ir_fail(access, TW_UNSUPPORTED, "'%s' cannot go through a view", ir_op_name(access));
  ir_builder b = builder_before(access);
  dim_list point;
  point.count = access_indices(access, point.at);
  place at = locate(f, &b, access_target(access), point);
  const handle *carried = map_get(&f->handles, at.base);
  ir_value_list storages = carried ? carried->storages.buffers : (ir_value_list){&at.base, 1, 1};
  for (size_t i = 0; carried && i + 1 < storages.count; i++) {
    begin_if(&b, build_cmpi(&b, CMPI_EQ, carried->fields[FIELD_STORAGE],
                            build_storage_number(f, &b, storages.items[i])));
    ir_value *loaded = access_storage(&b, access, storages.items[i], &at);
    begin_else(&b, &loaded, access->result_count);
  }
  ir_value *loaded = access_storage(&b, access, storages.items[storages.count - 1], &at);
  for (size_t i = 1; i < storages.count; i++) {
    ir_op *branch = end_region_with(&b, &loaded, access->result_count);
    if (loaded) loaded = branch->results[0];
  }
  if (loaded) ir_replace_uses(access->results[0], loaded);
  ir_erase(access);
}

static void fold_function(ir_op *function) {
  arena *pool = function->context->arena;
  folder f = {.pool = pool, .handles.pool = pool, .numbers.pool = pool};
  ir_op_list ops = ir_collect(function);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_ALLOC) rotate_allocation(&f, *op);
  ops = ir_collect(function);
  VEC_FOR_EACH (op, &ops) {
    if ((*op)->opcode == OP_ALLOC || (*op)->opcode == OP_WEIGHT) hoist_storage(*op);
    if ((*op)->opcode == OP_COPY) lower_copy(*op);
  }
  ops = ir_collect(function);
  for_each_handed_on(&f, &ops, add_handle);
  for_each_handed_on(&f, &ops, fill_handle);
  VEC_FOR_EACH (each, &f.turns) test_if_free(&f, each);
  VEC_FOR_EACH (op, &ops)
    if (ir_has_trait(*op, TRAIT_INDEXED) && is_memref(access_target(*op)) && !is_storage(access_target(*op)))
      fold_access(&f, *op);
  for_each_handed_on(&f, &ops, remove_memref);
  for (size_t i = ops.count; i-- > 0;)
    if (ops.items[i]->result_count == 1 && is_view(ops.items[i]->results[0]) &&
        !ops.items[i]->results[0]->uses)
      ir_erase(ops.items[i]);
}

void fold_views(ir_op *module, const pass_options *options) {
  convert_linalg_to_loops(module, options);
  IR_FOR_EACH_OP (function, module->regions[0])
    if (function->opcode == OP_FUNC && ir_level_of(module) == LEVEL_BUFFER) fold_function(function);
}
