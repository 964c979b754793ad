#include "driver/plan_builder.h"

#include "driver/record_writer.h"
#include "midend/ir/index.h"
#include "runtime/device.h"

typedef struct buffer_place {
  buffer_space space;
  int64_t index;
  const expr *offset; /* in bytes */
} buffer_place;

typedef struct kernel_source {
  const ir_op *function;
  const kernel_entry *entry;
  int64_t record; /* -1 until a dispatch needs it */
} kernel_source;

/* Records are written when first needed, so each comes before those that refer to it. */
typedef struct plan_builder {
  arena *pool;
  const ir_op *entry;
  const model_signature *signature;
  module_writer *writer;
  record_writer out;
  hash_map records; /* the position of each plain record, by its words */
  hash_map values;  /* by expression */
  hash_map places;  /* by IR value */
  hash_map kernels; /* by name */
  const ir_attr *messages;
  plan_summary summary;
} plan_builder;

static const int64_t *boxed(plan_builder *b, int64_t number) {
  return arena_copy(b->pool, &number, sizeof number);
}

/* Equal records are written once, which makes the expressions a DAG. */
static int64_t intern_record(plan_builder *b, record_tag tag, const int64_t *words, size_t count) {
  int64_t key[5] = {tag};
  for (size_t i = 0; i < count; i++) key[1 + i] = words[i];
  const int64_t *known = map_get_bytes(&b->records, key, sizeof key);
  if (known) return *known;
  const int64_t position = add_record(&b->out, tag, words, count);
  map_put_bytes(&b->records, key, sizeof key, boxed(b, position));
  return position;
}

static int64_t value_record(plan_builder *b, value_op op, int64_t left, int64_t right) {
  return intern_record(b, RECORD_VALUE, (int64_t[]){op, left, right}, op <= VALUE_DIM ? 2 : 3);
}

static int64_t constant_value(plan_builder *b, int64_t constant) {
  return value_record(b, VALUE_CONSTANT, constant, 0);
}

static int64_t value_of(plan_builder *b, const expr *e);

static int64_t operand_value(plan_builder *b, const expr *e, int position) {
  const int64_t value = value_of(b, e->operands[position]);
  if (e->kind != EXPR_SUM || e->coefficients[position] == 1) return value;
  return value_record(b, VALUE_MUL, value, constant_value(b, e->coefficients[position]));
}

static int64_t compute_value(plan_builder *b, const expr *e) {
  static const value_op ops[] = {[EXPR_DIV] = VALUE_DIV, [EXPR_MOD] = VALUE_MOD,     [EXPR_MIN] = VALUE_MIN,
                                 [EXPR_MAX] = VALUE_MAX, [EXPR_PRODUCT] = VALUE_MUL, [EXPR_SUM] = VALUE_ADD};
  if (e->kind == EXPR_CONSTANT) return constant_value(b, e->constant);
  if (e->kind == EXPR_VARIABLE) {
    const signature_dim *dim = signature_dim_of(b->signature, e);
    if (!dim) ir_fail(b->entry, TW_UNSUPPORTED, "no input's shape gives the size '%s'", expr_describe(e));
    return value_record(b, VALUE_DIM, dim->number, 0);
  }
  int64_t value = operand_value(b, e, 0);
  for (int i = 1; i < e->count; i++) value = value_record(b, ops[e->kind], value, operand_value(b, e, i));
  if (e->kind == EXPR_SUM && e->constant)
    value = value_record(b, VALUE_ADD, value, constant_value(b, e->constant));
  return value;
}

static int64_t value_of(plan_builder *b, const expr *e) {
  if (!map_get(&b->values, e)) map_put(&b->values, e, boxed(b, compute_value(b, e)));
  return *(const int64_t *)map_get(&b->values, e);
}

static int64_t attribute_value(plan_builder *b, const ir_op *op, const char *name, int64_t if_absent) {
  return ir_get_attr(op, name) ? value_of(b, ir_get_expr(op, name)) : constant_value(b, if_absent);
}

static void set_place(plan_builder *b, const ir_value *value, buffer_space space, int64_t index,
                      const expr *offset) {
  buffer_place place = {space, index, offset ? offset : ir_int(b->entry->context, 0)};
  map_put(&b->places, value, arena_copy(b->pool, &place, sizeof place));
}

static const buffer_place *place_of(const plan_builder *b, const ir_op *user, int operand) {
  const buffer_place *place = map_get(&b->places, ir_operand(user, operand));
  if (!place)
    ir_fail(user, TW_UNSUPPORTED, "operand %d of '%s' is not a planned buffer", operand, ir_op_name(user));
  return place;
}

static int64_t buffer_record(plan_builder *b, const ir_op *user, int operand) {
  const buffer_place *place = place_of(b, user, operand);
  const int64_t offset = value_of(b, place->offset);
  const int64_t size = value_of(b, ir_type_bytes(ir_operand(user, operand)->type));
  return intern_record(b, RECORD_BUFFER, (int64_t[]){place->space, place->index, offset, size}, 4);
}

static void add_units(plan_builder *b, const target_code *code) {
  static const unit_format formats[] = {[CODE_IMAGE] = UNIT_IMAGE,
                                        [CODE_OBJECT] = UNIT_OBJECT,
                                        [CODE_PTX] = UNIT_PTX,
                                        [CODE_SPIRV] = UNIT_SPIRV};
  VEC_FOR_EACH (unit, &code->units) {
    const int64_t needs = (unit->needs & NEEDS_F16 ? FEATURE_F16 : 0) |
                          (unit->needs & NEEDS_F64 ? FEATURE_F64 : 0) |
                          (unit->needs & NEEDS_SUBGROUPS ? FEATURE_SUBGROUPS : 0);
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
    kernel_source source = {function, &code->kernels.items[position++], -1};
    map_put_string(&b->kernels, ir_get_string(function, "sym_name"),
                   arena_copy(b->pool, &source, sizeof source));
  }
}

static int64_t kernel_record(plan_builder *b, const char *name) {
  kernel_source *source = map_get_string(&b->kernels, name);
  if (source->record >= 0) return source->record;
  const ir_op *function = source->function;
  const ir_attr *expressions = ir_get_attr(function, "scalars");
  word_vec scalars = {0};
  for (int i = 0; expressions && i < expressions->count; i++)
    VEC_PUSH(b->pool, &scalars, value_of(b, expressions->items[i]->expr));
  const int64_t grid = attribute_value(b, function, "grid", 1);
  const expr *condition = ir_get_attr(function, "guard") ? ir_get_expr(function, "guard") : NULL;
  const int64_t guard = condition && !expr_is_nonnegative(condition) ? value_of(b, condition) : -1;
  source->record = begin_record(&b->out, RECORD_KERNEL);
  add_string(&b->out, source->entry->name);
  add_word(&b->out, (int64_t)source->entry->unit);
  add_word(&b->out, (int64_t)source->entry->offset);
  add_word(&b->out, (int64_t)source->entry->shared_bytes);
  add_word(&b->out, ir_get_int(function, "threads", 1));
  add_word(&b->out, function->regions[0]->argument_count - (int64_t)scalars.count);
  add_word(&b->out, grid);
  add_word(&b->out, guard);
  add_list(&b->out, &scalars);
  return source->record;
}

static void add_dispatch(plan_builder *b, const ir_op *op) {
  const ir_attr *variants = ir_get_attr(op, "variants"), *nodes = ir_get_attr(op, "nodes");
  word_vec kernels = {0}, buffers = {0};
  for (int i = 0; i < variants->count; i++)
    VEC_PUSH(b->pool, &kernels, kernel_record(b, variants->items[i]->string));
  for (int i = 0; i < op->operand_count; i++) VEC_PUSH(b->pool, &buffers, buffer_record(b, op, i));
  text names = {.pool = b->pool};
  for (int i = 0; nodes && i < nodes->count; i++)
    text_format(&names, "%s%s", i ? ", " : "", nodes->items[i]->string);
  const int64_t flops = attribute_value(b, op, "flops", 0), bytes = attribute_value(b, op, "bytes", 0);
  begin_record(&b->out, RECORD_DISPATCH);
  add_list(&b->out, &kernels);
  add_list(&b->out, &buffers);
  add_string(&b->out, text_string(&names));
  add_word(&b->out, flops);
  add_word(&b->out, bytes);
  b->summary.dispatches++;
}

static void add_copy(plan_builder *b, const ir_op *op) {
  if (!ir_type_is_dense(ir_operand(op, 0)->type) || !ir_type_is_dense(ir_operand(op, 1)->type))
    ir_fail(op, TW_UNSUPPORTED, "a copy between kernels must be of dense buffers");
  const int64_t source = buffer_record(b, op, 0), destination = buffer_record(b, op, 1);
  add_record(&b->out, RECORD_COPY, (int64_t[]){source, destination}, 2);
}

static void add_assert(plan_builder *b, const ir_op *op) {
  const int64_t condition = attribute_value(b, op, "condition", 0);
  const char *message = ir_get_string(op, "message");
  begin_record(&b->out, RECORD_ASSERT);
  add_word(&b->out, condition);
  add_string(&b->out, op->location ? arena_format(b->pool, "node '%s': %s", op->location, message) : message);
}

static void add_weight(plan_builder *b, const ir_op *op) {
  const byte_span bytes = ir_get_attr(op, "value")->blob;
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
  set_place(b, op->results[0], BUFFER_ARENA, add_record(&b->out, RECORD_ARENA, fields, 2), NULL);
  add_to_total(&b->summary.arena_bytes, largest_size(size));
  add_to_total(&b->summary.peak_live_bytes,
               largest_size(ir_get_attr(op, "peak_live") ? ir_get_expr(op, "peak_live") : size));
}

static void add_status(plan_builder *b, const ir_op *op) {
  const ir_attr *messages = ir_get_attr(op, "messages");
  set_place(b, op->results[0], BUFFER_STATUS, 0, NULL);
  if (!messages || messages == b->messages) return;
  if (b->messages) ir_fail(op, TW_UNSUPPORTED, "an entry has one list of status messages");
  b->messages = messages;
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

static void add_op(plan_builder *b, const ir_op *op) {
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
  case OP_RETURN: break;
  default: ir_fail(op, TW_UNSUPPORTED, "'%s' cannot run between kernels; put it in a tw.map", ir_op_name(op));
  }
}

static void add_arguments(plan_builder *b) {
  const ir_block *body = b->entry->regions[0];
  const int inputs = (int)b->signature->inputs.count, outputs = (int)b->signature->outputs.count;
  if (body->argument_count != inputs + outputs)
    ir_fail(b->entry, TW_INTERNAL_ERROR, "internal error: an output did not become an argument");
  for (int i = 0; i < inputs; i++) set_place(b, body->arguments[i], BUFFER_INPUT, i, NULL);
  for (int i = 0; i < outputs; i++) {
    set_place(b, body->arguments[inputs + i], BUFFER_OUTPUT, i, NULL);
    const ir_type *type = b->signature->outputs.items[i].type;
    word_vec shape = {0};
    for (int axis = 0; axis < type->rank; axis++) VEC_PUSH(b->pool, &shape, value_of(b, type->dims[axis]));
    begin_record(&b->out, RECORD_OUTPUT_SHAPE);
    add_list(&b->out, &shape);
  }
}

plan_summary add_plan(module_writer *writer, const model_signature *signature, const ir_op *module,
                      const target *machine, const target_code *code) {
  arena *pool = module->context->arena;
  plan_builder b = {.pool = pool,
                    .entry = ir_entry_function(module),
                    .signature = signature,
                    .writer = writer,
                    .summary = {.target = machine->name}};
  b.out.pool = b.records.pool = b.values.pool = b.places.pool = b.kernels.pool = pool;
  begin_record(&b.out, RECORD_TARGET);
  add_string(&b.out, machine->name);
  add_string(&b.out, machine->device);
  add_units(&b, code);
  index_kernels(&b, module, code);
  add_arguments(&b);
  IR_FOR_EACH_OP (op, b.entry->regions[0]) add_op(&b, op);
  add_section(writer, SECTION_PLAN, record_bytes(&b.out));
  return b.summary;
}
