#include "driver/module/plan_builder.h"

#include "driver/module/plan_flow.h"
#include "midend/ir/index.h"
#include "runtime/device.h"
#include "support/trial.h"

#include <string.h>

typedef struct kernel_source {
  const ir_op *function;
  const kernel_entry *entry;
  bool may_read_table;
  hash_map records; /* by the offset values of the dispatches that have needed it */
} kernel_source;

static void add_units(plan_builder *b, const target_code *code) {
  static const unit_format formats[] = {
      [CODE_IMAGE] = UNIT_IMAGE, [CODE_OBJECT] = UNIT_OBJECT,     [CODE_PTX] = UNIT_PTX,
      [CODE_SPIRV] = UNIT_SPIRV, [CODE_OPENCL_C] = UNIT_OPENCL_C, [CODE_CUBIN] = UNIT_CUBIN};
  VEC_FOR_EACH (unit, &code->units) {
    const int64_t needs = (unit->needs & NEEDS_F16 ? FEATURE_F16 : 0) |
                          (unit->needs & NEEDS_F64 ? FEATURE_F64 : 0) |
                          (unit->needs & NEEDS_SUBGROUPS ? FEATURE_SUBGROUPS : 0) |
                          (unit->needs & NEEDS_MATRICES ? FEATURE_MATRICES : 0) |
                          (unit->needs & NEEDS_DOTS ? FEATURE_DOTS : 0) |
                          (unit->needs & NEEDS_REGISTERS ? FEATURE_REGISTERS : 0);
    const int64_t section = add_section(b->writer, SECTION_CODE, unit->bytes);
    add_record(&b->out, RECORD_UNIT, (int64_t[]){section, formats[unit->format], needs}, 3);
  }
}

static void index_kernels(plan_builder *b, const ir_op *module, const target_code *code) {
  size_t position = 0;
  IR_FOR_EACH_OP (function, module->regions[0]) {
    if (function->opcode != OP_KERNEL) continue;
    if (position == code->kernels.count)
      ir_fail(function, TW_INTERNAL_ERROR, "internal error: the backend left a kernel out");
    const kernel_entry *entry = &code->kernels.items[position++];
    kernel_source source = {function,
                            entry,
                            code->has_scalar_tables || code->units.items[entry->unit].format == CODE_PTX,
                            {.pool = b->pool}};
    map_put_string(&b->kernels, ir_get_string(function, KEY_SYM_NAME),
                   arena_copy(b->pool, &source, sizeof source));
  }
}

static int64_t mapped_element_bytes(const ir_op *map) {
  return element_bytes(map->block->arguments[ir_get_int(map, KEY_ARGUMENT, 0)]->type->element);
}

static void add_map_scalars(plan_builder *b, const ir_op *map, word_vec *scalars) {
  const ir_attr *extents = ir_get_attr(map, KEY_EXTENTS), *strides = ir_get_attr(map, KEY_STRIDES);
  const int64_t bytes = mapped_element_bytes(map);
  VEC_PUSH(b->pool, scalars, value_of(b, expr_mul_int(ir_get_expr(map, KEY_OFFSET), bytes)));
  for (int i = 0; i < extents->count; i++) VEC_PUSH(b->pool, scalars, value_of(b, extents->items[i]->expr));
  for (int i = 0; i < strides->count; i++)
    VEC_PUSH(b->pool, scalars, value_of(b, expr_mul_int(strides->items[i]->expr, bytes)));
}

static void add_tensor_maps(plan_builder *b, const ir_op *kernel, int64_t first_scalar) {
  IR_FOR_EACH_OP (map, kernel->regions[0]) {
    if (map->opcode != OP_TENSOR_MAP) continue;
    const ir_attr *box = ir_get_attr(map, KEY_BOX);
    begin_record(&b->out, RECORD_TENSOR_MAP);
    add_word(&b->out, ir_get_int(map, KEY_ARGUMENT, 0));
    add_word(&b->out, first_scalar);
    add_word(&b->out, mapped_element_bytes(map));
    add_word(&b->out, ir_get_int(map, KEY_SWIZZLE, 0));
    add_word(&b->out, box->count);
    for (int i = 0; i < box->count; i++) add_word(&b->out, box->items[i]->integer);
    first_scalar += (int64_t)2 * box->count;
  }
}

static bool awaits_previous(const ir_op *function) {
  IR_FOR_EACH_OP (op, function->regions[0])
    if (op->opcode == OP_AWAIT_PREVIOUS) return true;
  return false;
}

static int64_t read_only_buffers(const ir_op *function) {
  const ir_attr *flags = ir_get_attr(function, KEY_READ_ONLY);
  int64_t bits = 0;
  for (int i = 0; flags && i < flags->count && i < 63; i++) bits |= flags->items[i]->integer << i;
  return bits;
}

static int64_t add_kernel(plan_builder *b, const kernel_source *source) {
  const ir_op *function = source->function;
  const ir_attr *expressions = ir_get_attr(function, KEY_SCALARS);
  word_vec scalars = {0};
  for (int i = 0; expressions && i < expressions->count; i++)
    VEC_PUSH(b->pool, &scalars, value_of(b, expressions->items[i]->expr));
  const int64_t own_scalars = (int64_t)scalars.count;
  IR_FOR_EACH_OP (op, function->regions[0])
    if (op->opcode == OP_TENSOR_MAP) add_map_scalars(b, op, &scalars);
  /* A runtime that does not know the flag passes this 0, which then serves as a flag that is never set. */
  if (source->entry->takes_stop_flag) VEC_PUSH(b->pool, &scalars, constant_value(b, 0));
  const int64_t grid = attribute_value(b, function, KEY_GRID, 1);
  const expr *condition = ir_get_attr(function, KEY_GUARD) ? ir_get_expr(function, KEY_GUARD) : NULL;
  const int64_t guard = condition && !expr_is_nonnegative(condition) ? value_of(b, condition) : -1;
  const int64_t record = begin_record(&b->out, RECORD_KERNEL);
  add_string(&b->out, source->entry->name);
  add_word(&b->out, (int64_t)source->entry->unit);
  add_word(&b->out, (int64_t)source->entry->offset);
  add_word(&b->out, (int64_t)source->entry->shared_bytes);
  add_word(&b->out, ir_get_int(function, KEY_THREADS, 1));
  add_word(&b->out, function->regions[0]->argument_count - own_scalars);
  add_word(&b->out, grid);
  add_word(&b->out, guard);
  add_list(&b->out, &scalars);
  add_word(&b->out, ir_get_int(function, KEY_PERSISTENT, 0));
  add_word(&b->out, awaits_previous(function));
  add_word(&b->out, source->entry->takes_stop_flag);
  add_word(&b->out, ir_get_int(function, KEY_CLUSTER, 1));
  add_word(&b->out, read_only_buffers(function));
  add_tensor_maps(b, function, own_scalars);
  if (source->may_read_table && own_scalars && ir_get_attr(function, KEY_FOLLOWS_LENGTH))
    begin_record(&b->out, RECORD_SCALAR_TABLE);
  return record;
}

static int64_t add_kernel_with_offsets(plan_builder *b, const kernel_source *source, const ir_op *dispatch) {
  const hash_map own = values_during(b, dispatch), usual = b->values;
  b->values = own;
  const int64_t record = add_kernel(b, source);
  b->values = usual;
  return record;
}

/* Dispatches with different offsets share a kernel's code, but each has a record for its own scalars. */
static int64_t kernel_record(plan_builder *b, const ir_op *dispatch, const char *name) {
  kernel_source *source = map_get_string(&b->kernels, name);
  const ir_attr *key[] = {ir_get_attr(dispatch, KEY_OFFSETS), ir_get_attr(dispatch, KEY_OFFSET_VALUES)};
  const int64_t *known = map_get_bytes(&source->records, key, sizeof key);
  if (known) return *known;
  const int64_t record = key[0] ? add_kernel_with_offsets(b, source, dispatch) : add_kernel(b, source);
  map_put_bytes(&source->records, key, sizeof key, arena_copy(b->pool, &record, sizeof record));
  return record;
}

static void add_dispatch(plan_builder *b, const ir_op *op) {
  const ir_attr *variants = ir_get_attr(op, KEY_VARIANTS), *nodes = ir_get_attr(op, KEY_NODES);
  word_vec kernels = {0}, buffers = {0};
  for (int i = 0; i < variants->count; i++)
    VEC_PUSH(b->pool, &kernels, kernel_record(b, op, variants->items[i]->string));
  for (int i = 0; i < op->operand_count; i++) VEC_PUSH(b->pool, &buffers, buffer_record(b, op, i));
  text names = {.pool = b->pool};
  for (int i = 0; nodes && i < nodes->count; i++)
    text_format(&names, "%s%s", i ? ", " : "", nodes->items[i]->string);
  const int64_t flops = attribute_value(b, op, KEY_FLOPS, 0), bytes = attribute_value(b, op, KEY_BYTES, 0);
  begin_record(&b->out, RECORD_DISPATCH);
  add_list(&b->out, &kernels);
  add_list(&b->out, &buffers);
  add_string(&b->out, text_string(&names));
  add_word(&b->out, flops);
  add_word(&b->out, bytes);
  b->summary.dispatches++;
}

static void add_trials(plan_builder *b, const ir_op *module, const target *machine) {
  IR_FOR_EACH_OP (kernel, module->regions[0]) {
    const char *instruction = ir_get_string(kernel, KEY_TRIAL);
    if (!instruction) continue;
    static const product_row plain = {.left = OPERAND_F32, .right = OPERAND_F32};
    const product_row *row = strcmp(instruction, PLAIN_TRIAL) == 0 ? &plain : row_named(machine, instruction);
    if (!row) ir_fail(kernel, TW_UNSUPPORTED, "%s has no product '%s'", machine->name, instruction);
    add_kernel(b, map_get_string(&b->kernels, ir_get_string(kernel, KEY_SYM_NAME)));
    begin_record(&b->out, RECORD_TRIAL);
    b->out.words.items[b->out.open_record] |=
        TAG_OPTIONAL; /* an older runtime knows no variant that has one */
    add_string(&b->out, instruction);
    add_word(&b->out, row->left == OPERAND_U8);
    add_word(&b->out, row->right == OPERAND_U8);
  }
}

static void add_copy(plan_builder *b, const ir_op *op) {
  if (!ir_type_is_dense(ir_operand(op, 0)->type) || !ir_type_is_dense(ir_operand(op, 1)->type))
    ir_fail(op, TW_UNSUPPORTED, "a copy between kernels must be of dense buffers");
  const int64_t source = buffer_record(b, op, 0), destination = buffer_record(b, op, 1);
  add_record(&b->out, RECORD_COPY, (int64_t[]){source, destination}, 2);
}

static void add_assert(plan_builder *b, const ir_op *op) {
  add_assertion(b, op, attribute_value(b, op, KEY_CONDITION, 0), ir_get_string(op, KEY_MESSAGE));
}

static void add_weight(plan_builder *b, const ir_op *op) {
  const byte_span bytes = ir_get_attr(op, KEY_VALUE)->blob;
  const int64_t known = b->out.counts[RECORD_WEIGHT], section = add_section(b->writer, SECTION_WEIGHT, bytes);
  const int64_t weight = intern_record(b, RECORD_WEIGHT, &section, 1);
  if (weight == known) b->summary.weight_bytes += (int64_t)bytes.size;
  set_place(b, op->results[0], BUFFER_WEIGHT, weight, NULL);
}

static void add_to_total(int64_t *total, int64_t bytes) {
  if (*total < 0 || bytes < 0 || __builtin_add_overflow(*total, bytes, total)) *total = -1;
}

static void add_arena(plan_builder *b, const ir_op *op) {
  const expr *size = ir_type_bytes(op->results[0]->type);
  const int64_t fields[] = {value_of(b, size), largest_size(size)};
  const int64_t index = add_record(&b->out, RECORD_ARENA, fields, 2);
  set_place(b, op->results[0], BUFFER_ARENA, index, NULL);
  if (!is_known_from_inputs(b, size)) add_reservation(b, BUFFER_ARENA, index, constant_value(b, 0));
  add_to_total(&b->summary.arena_bytes, largest_size(size));
  add_to_total(&b->summary.peak_live_bytes,
               largest_size(ir_get_attr(op, KEY_PEAK_LIVE) ? ir_get_expr(op, KEY_PEAK_LIVE) : size));
}

static void add_status(plan_builder *b, const ir_op *op) {
  const ir_attr *messages = ir_get_attr(op, KEY_MESSAGES);
  set_place(b, op->results[0], BUFFER_STATUS, 0, NULL);
  if (!messages || messages == b->messages) return;
  if (b->messages) ir_fail(op, TW_UNSUPPORTED, "an entry has one list of status messages");
  b->messages = messages;
  if (op->results[0]->type->element == ELEMENT_I64) begin_record(&b->out, RECORD_INDEX_REPORTS);
  for (int i = 0; i < messages->count; i++) {
    begin_record(&b->out, RECORD_MESSAGE);
    add_string(&b->out, messages->items[i]->string);
  }
}

static void add_view(plan_builder *b, const ir_op *op) {
  const buffer_place *whole = place_of(b, op, 0);
  set_place(b, op->results[0], whole->space, whole->index,
            expr_add(whole->offset, index_expr(ir_operand(op, 1))));
}

static waiting_list waiting_for(const hash_map *waiting, const ir_op *binder) {
  const waiting_list *list = map_get(waiting, binder);
  return list ? *list : (waiting_list){0};
}

static void add_when_ready(plan_builder *b, const ir_op *assertion, hash_map *added) {
  if (wait_for_symbols(b, &b->waiting_asserts, assertion,
                       &(const expr *){ir_get_expr(assertion, KEY_CONDITION)}, 1))
    return;
  add_assert(b, assertion);
  map_put(added, assertion, assertion);
}

/* Each assertion from `first` on is added as soon as it can be checked, so that the runtime checks it before
 * it sizes anything. Those after a tw.leave may never be reached. */
static void add_early_asserts(plan_builder *b, const ir_op *first, hash_map *added) {
  for (const ir_op *op = first; op && op->opcode != OP_LEAVE; op = op->next)
    if (op->opcode == OP_ASSERT) add_when_ready(b, op, added);
}

static void reserve_when_sized(plan_builder *b, const signature_tensor *output) {
  if (!wait_for_symbols(b, &b->waiting_outputs, output, output->type->dims, output->type->rank))
    reserve_output(b, output);
}

static void add_block(plan_builder *b, const ir_block *block);

static void add_op(plan_builder *b, const ir_op *op) {
  if (ir_has_trait(op, TRAIT_HOST)) {
    add_host_op(b, op, add_block);
    return;
  }
  switch (op->opcode) {
  case OP_WEIGHT: add_weight(b, op); break;
  case OP_ARENA: add_arena(b, op); break;
  case OP_STATUS: add_status(b, op); break;
  case OP_VIEW: add_view(b, op); break;
  case OP_ASSERT: add_assert(b, op); break;
  case OP_COPY: add_copy(b, op); break;
  case OP_DISPATCH: add_dispatch(b, op); break;
  case OP_CONSTANT:
  case OP_INDEX:
  case OP_YIELD:
  case OP_RETURN: break;
  default: ir_fail(op, TW_UNSUPPORTED, "'%s' cannot run between kernels; put it in a tw.map", ir_op_name(op));
  }
}

static void add_block(plan_builder *b, const ir_block *block) {
  hash_map added = {.pool = b->pool};
  add_early_asserts(b, block->first, &added);
  IR_FOR_EACH_OP (op, block) {
    if (!map_get(&added, op)) add_op(b, op);
    if (op->opcode == OP_LEAVE) add_early_asserts(b, op->next, &added);
    const waiting_list asserts = waiting_for(&b->waiting_asserts, op),
                       outputs = waiting_for(&b->waiting_outputs, op);
    VEC_FOR_EACH (assertion, &asserts) add_when_ready(b, *assertion, &added);
    VEC_FOR_EACH (output, &outputs) reserve_when_sized(b, *output);
  }
}

static void add_arguments(plan_builder *b) {
  const ir_block *body = b->entry->regions[0];
  const int inputs = (int)b->signature->inputs.count, outputs = (int)b->signature->outputs.count;
  const int first_output = inputs + b->signature->takes_run_key;
  if (body->argument_count != first_output + outputs)
    ir_fail(b->entry, TW_INTERNAL_ERROR, "internal error: an output did not become an argument");
  for (int i = 0; i < inputs; i++) set_place(b, body->arguments[i], BUFFER_INPUT, i, NULL);
  for (int i = 0; i < outputs; i++) set_place(b, body->arguments[first_output + i], BUFFER_OUTPUT, i, NULL);
  if (b->signature->takes_run_key)
    set_place(b, body->arguments[inputs], BUFFER_RUN_KEY, begin_record(&b->out, RECORD_RUN_KEY), NULL);
}

static void add_output_shapes(plan_builder *b) {
  VEC_FOR_EACH (output, &b->signature->outputs) {
    const word_vec shape = output_shape(b, output);
    begin_record(&b->out, RECORD_OUTPUT_SHAPE);
    add_list(&b->out, &shape);
  }
}

plan_summary add_plan(module_writer *writer, const model_signature *signature, const ir_op *module,
                      const target *machine, const target_code *code) {
  arena *pool = module->context->arena;
  plan_builder b = {
      .pool = pool,
      .entry = ir_entry_function(module),
      .signature = signature,
      .writer = writer,
      .summary = {.target = machine->name, .pasts = ARENA_NEW(pool, const char *, signature->outputs.count)}};
  b.out.pool = b.records.pool = b.values.pool = b.places.pool = b.kernels.pool = pool;
  b.variables.pool = b.slots.pool = b.binders.pool = b.waiting_asserts.pool = b.waiting_outputs.pool = pool;
  begin_record(&b.out, RECORD_TARGET);
  add_string(&b.out, machine->name);
  add_string(&b.out, machine->device);
  add_units(&b, code);
  index_kernels(&b, module, code);
  add_arguments(&b);
  find_binders(&b);
  VEC_FOR_EACH (output, &signature->outputs)
    if (!placing_of(&b, output))
      wait_for_symbols(&b, &b.waiting_outputs, output, output->type->dims, output->type->rank);
  add_block(&b, b.entry->regions[0]);
  add_output_shapes(&b);
  add_trials(&b, module, machine);
  add_section(writer, SECTION_PLAN, record_bytes(&b.out));
  return b.summary;
}
