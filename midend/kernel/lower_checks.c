/* Reports bad indices through the status buffer, which each kernel that checks one takes as its last buffer.
 *
 *   %i = tw.checked_index %x {limit = 10}        %is_bad = arith.cmpi uge, %x, %c10 : i64
 *                                          =>    scf.if %is_bad { store 1, %x and the bounds in %status }
 *                                                %safe = arith.select %is_bad, %c0, %x
 *                                                %i = arith.index_cast %safe {limit = 10}
 *
 * The comparison is 64 bits wide, so that narrowing indices cannot bring a bad one back into range. */
#include "midend/ir/access.h"
#include "midend/ir/index.h"
#include "midend/passes.h"
#include "support/bad_index.h"

typedef struct lowering {
  ir_context *context;
  const ir_type *status_type;
  hash_map kernels;  /* by name */
  hash_map statuses; /* from a kernel to its status argument */
  hash_map numbers;  /* from a message and its bounds to the attribute of its number */
  VEC(const ir_attr *) messages;
} lowering;

static int64_t message_number(lowering *l, const ir_op *check) {
  arena *pool = l->context->arena;
  const ir_attr *message = attr_string(
      l->context, check->location ? arena_format(pool, "node '%s': index out of range", check->location)
                                  : "index out of range");
  const void *const key[] = {message, ir_get_expr(check, KEY_LIMIT), ir_get_attr(check, KEY_WRAPS)};
  const ir_attr *number = map_get_bytes(&l->numbers, key, sizeof key);
  if (number) return number->integer;
  VEC_PUSH(pool, &l->messages, message);
  map_put_bytes(&l->numbers, key, sizeof key, attr_int(l->context, (int64_t)l->messages.count));
  return (int64_t)l->messages.count;
}

static void store_word(ir_builder *b, ir_value *status, int64_t position, ir_value *word) {
  const expr *at = ir_int(b->context, position);
  build_store(b, word, status, &at);
}

static void report(lowering *l, ir_builder *b, const ir_op *check, ir_value *status, ir_value *x,
                   ir_value *bound) {
  const int64_t number = message_number(l, check), record = bad_index_record(number);
  ir_value *zero = build_zero(b, x->type);
  store_word(b, status, 0, build_int(b, x->type, number));
  store_word(b, status, record + BAD_INDEX_POSITION, x);
  store_word(b, status, record + BAD_INDEX_LEAST,
             ir_get_attr(check, KEY_WRAPS) ? build_binary(b, OP_SUBI, zero, bound) : zero);
  store_word(b, status, record + BAD_INDEX_LIMIT, bound);
}

static void skip_where_empty(ir_op *access, const expr *limit) {
  ir_builder b = builder_before(access);
  ir_op *branch = begin_if(&b, build_less(&b, ir_int(b.context, 0), limit));
  ir_insert(access, b.block, NULL);
  if (!access->result_count) {
    end_region(&b);
    return;
  }
  begin_else(&b, access->results, 1);
  end_region_yielding(&b, build_zero(&b, access->results[0]->type));
  ir_replace_uses(access->results[0], branch->results[0]);
  ir_set_operand(branch->regions[0]->last, 0, access->results[0]);
}

/* Along an axis of size 0 even index 0 lies outside the buffer. */
static void guard_accesses(const ir_op *check, const expr *limit) {
  ir_op_list ops = ir_collect(ir_parent(check));
  VEC_FOR_EACH (each, &ops) {
    ir_op *access = *each;
    if (!ir_has_trait(access, TRAIT_INDEXED) || ir_has_trait(access, TRAIT_CONVERGENT)) continue;
    bool is_exposed = false;
    for (int i = 0; i < access->operand_count; i++) {
      const ir_type *type = ir_operand(access, i)->type;
      if (type->kind != TYPE_MEMREF || ir_type_element_count(type)->min > 0) continue;
      for (int axis = 0; axis < type->rank; axis++)
        is_exposed |= value_depends_on(ir_operand(access, i + 1 + axis), check->results[0]);
    }
    if (is_exposed) skip_where_empty(access, limit);
  }
}

static ir_value *widen(ir_builder *b, ir_value *x) {
  if (x->type->element == ELEMENT_I64) return x;
  return build_cast(b, x->type->element == ELEMENT_INDEX ? OP_INDEX_CAST : OP_EXTSI, x, ELEMENT_I64);
}

static void lower_check(lowering *l, ir_op *check, ir_value *status) {
  const expr *limit = ir_get_expr(check, KEY_LIMIT);
  if (limit->min <= 0) guard_accesses(check, limit);
  ir_builder b = builder_before(check);
  ir_value *x = widen(&b, ir_operand(check, 0));
  ir_value *bound =
      expr_is_constant(limit) ? build_int(&b, x->type, limit->constant) : widen(&b, build_index(&b, limit));
  ir_value *is_bad = build_cmpi(&b, CMPI_UGE, x, bound);
  begin_if(&b, is_bad);
  report(l, &b, check, status, x, bound);
  end_region(&b);
  ir_value *safe = build_select(&b, is_bad, build_zero(&b, x->type), x);
  ir_value *index = build_cast(&b, OP_INDEX_CAST, safe, ELEMENT_INDEX);
  ir_set_expr(index->op, KEY_LIMIT, limit); /* for narrow-indices */
  ir_replace_op(check, index);
}

static void lower_kernel(lowering *l, ir_op *kernel) {
  if (map_get(&l->statuses, kernel)) return;
  if (ir_get_attr(kernel, KEY_SCALARS))
    ir_fail(kernel, TW_BAD_INPUT, "checks must be lowered before indices");
  ir_value *status = ir_add_argument(kernel->regions[0], l->status_type);
  map_put(&l->statuses, kernel, status);
  const ir_attr *before = ir_get_attr(kernel, KEY_READ_ONLY);
  int64_t *read_only = ARENA_NEW(l->context->arena, int64_t, (size_t)status->position + 1);
  for (int i = 0; before && i < before->count && i < status->position; i++)
    read_only[i] = before->items[i]->integer;
  ir_set_attr(kernel, KEY_READ_ONLY, attr_ints(l->context, read_only, status->position + 1));
  ir_op_list ops = ir_collect(kernel);
  VEC_FOR_EACH (op, &ops)
    if ((*op)->opcode == OP_CHECKED_INDEX) lower_check(l, *op, status);
}

static bool needs_status(const lowering *l, const ir_attr *variants) {
  for (int i = 0; i < variants->count; i++) {
    const ir_op *kernel = map_get_string(&l->kernels, variants->items[i]->string);
    if (map_get(&l->statuses, kernel) || ir_holds(kernel, OP_CHECKED_INDEX)) return true;
  }
  return false;
}

void lower_checks(ir_op *module, const pass_options *options) {
  (void)options;
  ir_context *context = module->context;
  ir_op *entry = ir_entry_function(module);
  if (!entry) return;
  const expr *words = ir_int(context, STATUS_WORDS);
  lowering l = {.context = context,
                .status_type = ir_memref_type(context, ELEMENT_I64, &words, 1, SPACE_UNASSIGNED)};
  l.kernels.pool = l.statuses.pool = l.numbers.pool = context->arena;
  IR_FOR_EACH_OP (kernel, module->regions[0])
    if (kernel->opcode == OP_KERNEL) map_put_string(&l.kernels, ir_get_string(kernel, KEY_SYM_NAME), kernel);
  ir_value *status = NULL;
  IR_WALK (dispatch, entry) {
    const ir_attr *variants = dispatch->opcode == OP_DISPATCH ? ir_get_attr(dispatch, KEY_VARIANTS) : NULL;
    if (!variants || !needs_status(&l, variants)) continue;
    ir_builder b = builder_at_start(entry->regions[0]);
    if (!status) status = build_value(&b, OP_STATUS, l.status_type, NULL, 0);
    ir_add_operand(dispatch, status);
    for (int i = 0; i < variants->count; i++)
      lower_kernel(&l, map_get_string(&l.kernels, variants->items[i]->string));
  }
  if (status)
    ir_set_attr(status->op, KEY_MESSAGES, attr_array(context, l.messages.items, (int)l.messages.count));
}
