#include "driver/module/signature.h"

#include "driver/module/record_writer.h"
#include "runtime/dtype.h"

#include <string.h>

enum { MAX_BROADCAST_DEPTH = 8 };

const int32_t default_dtypes[ELEMENT_COUNT] = {
    [ELEMENT_I1] = TW_BOOL,     [ELEMENT_I8] = TW_INT8,       [ELEMENT_I16] = TW_INT16,
    [ELEMENT_I32] = TW_INT32,   [ELEMENT_I64] = TW_INT64,     [ELEMENT_INDEX] = TW_INT64,
    [ELEMENT_F16] = TW_FLOAT16, [ELEMENT_BF16] = TW_BFLOAT16, [ELEMENT_F32] = TW_FLOAT32,
    [ELEMENT_F64] = TW_FLOAT64};

/* The inputs, then the outputs, whether those are returned or have become arguments. */
static const ir_type *entry_type(const ir_op *entry, int position) {
  const ir_block *body = entry->regions[0];
  return position < body->argument_count ? body->arguments[position]->type
                                         : ir_operand(body->last, position - body->argument_count)->type;
}

static void name_tensors(ir_op *entry, int first, int count, const char *prefix, ir_key names_key,
                         ir_key dtypes_key) {
  ir_context *context = entry->context;
  const ir_attr **names = ARENA_NEW(context->arena, const ir_attr *, (size_t)count);
  int64_t *dtypes = ARENA_NEW(context->arena, int64_t, (size_t)count);
  for (int i = 0; i < count; i++) {
    names[i] = attr_string(context, arena_format(context->arena, "%s%d", prefix, i));
    dtypes[i] = default_dtypes[entry_type(entry, first + i)->element];
  }
  ir_set_attr(entry, names_key, attr_array(context, names, count));
  ir_set_attr(entry, dtypes_key, attr_ints(context, dtypes, count));
}

void give_default_names(ir_op *entry) {
  const ir_block *body = entry->regions[0];
  const ir_attr *outputs = ir_get_attr(entry, KEY_OUTPUT_NAMES);
  const int total = body->argument_count + body->last->operand_count;
  if (!ir_get_attr(entry, KEY_INPUT_NAMES)) {
    int count = outputs && outputs->count <= total ? total - outputs->count : body->argument_count;
    name_tensors(entry, 0, count, "arg", KEY_INPUT_NAMES, KEY_INPUT_DTYPES);
  }
  const int inputs = ir_get_attr(entry, KEY_INPUT_NAMES)->count;
  if (!outputs) name_tensors(entry, inputs, total - inputs, "result", KEY_OUTPUT_NAMES, KEY_OUTPUT_DTYPES);
}

static signature_tensors read_tensors(const ir_op *entry, int first, ir_key names_key, ir_key dtypes_key) {
  const ir_attr *names = ir_get_attr(entry, names_key), *dtypes = ir_get_attr(entry, dtypes_key);
  signature_tensors tensors = {0};
  for (int i = 0; i < names->count; i++) {
    signature_tensor tensor = {names->items[i]->string, (int32_t)dtypes->items[i]->integer,
                               entry_type(entry, first + i), .item_rank = -1};
    if (!ir_type_is_shaped(tensor.type) || !ir_type_is_dense(tensor.type))
      ir_fail(entry, TW_UNSUPPORTED, "'%s' must be a dense tensor; write a scalar as one of rank 0",
              tensor.name);
    if (tensor.type->rank > TW_MAX_RANK)
      ir_fail(entry, TW_UNSUPPORTED, "'%s' has rank %d, and the limit is %d", tensor.name, tensor.type->rank,
              TW_MAX_RANK);
    if (tensor_dtype_bytes(tensor.dtype) != (uint32_t)element_bytes(tensor.type->element))
      ir_fail(entry, TW_BAD_INPUT, "the dtype of '%s' does not match its type", tensor.name);
    VEC_PUSH(entry->context->arena, &tensors, tensor);
  }
  return tensors;
}

static void read_kinds(const ir_op *entry, signature_tensors *tensors, ir_key key) {
  const ir_attr *kinds = ir_get_attr(entry, key), *sizes = ir_get_attr(entry, KEY_ITEM_SIZES);
  for (int i = 0, used = 0; kinds && i < kinds->count && (size_t)i < tensors->count; i++) {
    signature_tensor *tensor = &tensors->items[i];
    tensor->kind = (value_kind)kinds->items[i]->integer;
    const int extra = tensor->kind & VALUE_OPTIONAL ? 1 : 0;
    if (tensor->type->rank < extra)
      ir_fail(entry, TW_BAD_INPUT, "the optional '%s' needs an axis", tensor->name);
    if (!(tensor->kind & VALUE_SEQUENCE)) continue;
    const ir_type *shapes = (size_t)++i < tensors->count ? tensor[1].type : NULL;
    if (!shapes || shapes->rank != 2 + extra || tensor[1].dtype != TW_INT64 ||
        tensor->type->rank != 1 + extra)
      ir_fail(entry, TW_BAD_INPUT, "the sequence '%s' needs a list of elements and a table of shapes",
              tensor->name);
    const expr *rank = shapes->dims[1 + extra];
    if (key != KEY_INPUT_KINDS || !expr_is_constant(rank)) continue;
    if (rank->constant > TW_MAX_RANK || used + rank->constant > (sizes ? sizes->count : 0))
      ir_fail(entry, TW_BAD_INPUT, "tw.item_sizes lacks the sizes of '%s'", tensor->name);
    tensor->item_rank = (int)rank->constant;
    tensor->item_sizes = sizes ? sizes->items + used : NULL;
    used += tensor->item_rank;
  }
}

const signature_dim *signature_dim_of(const model_signature *signature, const expr *size) {
  return size->kind == EXPR_VARIABLE ? map_get(&signature->dims_by_symbol, size->variable) : NULL;
}

typedef struct name_search {
  const model_signature *signature;
  hash_map stand_ins; /* by the first dimension of a name, and by a named size */
} name_search;

/* What `e` is where the dimensions are positive and those of one name are equal. */
static const expr *stand_in(const expr *e, void *state) {
  name_search *search = state;
  if (e->kind == EXPR_NAMED) return map_get(&search->stand_ins, e->variable);
  const signature_dim *dim = signature_dim_of(search->signature, e);
  if (!dim) return NULL;
  if (!map_get(&search->stand_ins, dim->first)) {
    expr_variable positive = *dim->first->symbol;
    positive.min = positive.min > 1 ? positive.min : 1;
    map_put(&search->stand_ins, dim->first, expr_new_variable(e->pool, &positive));
  }
  return map_get(&search->stand_ins, dim->first);
}

static const void *open_name(const expr_variable *name, void *search) {
  const expr *opened = expr_substitute_parts(name->definition, stand_in, search);
  return opened->count ? expr_named(name->definition) : opened;
}

const char *signature_name_of(const model_signature *signature, const expr *size) {
  const signature_dim *dim = signature_dim_of(signature, size);
  if (dim || size->kind != EXPR_NAMED || size->name_depth > MAX_BROADCAST_DEPTH)
    return dim ? dim->name : NULL;
  name_search search = {signature, {.pool = size->pool->arena}};
  expr_resolve_names(size, &search.stand_ins, open_name, &search);
  const expr *plain = map_get(&search.stand_ins, size->variable);
  VEC_FOR_EACH (each, &signature->dims)
    if (map_get(&search.stand_ins, *each) == plain) return (*each)->name;
  return NULL;
}

static bool are_namesakes(const expr_variable *a, const expr_variable *b) {
  return a->name && b->name && *a->name && strcmp(a->name, b->name) == 0 && a->min == b->min &&
         a->max == b->max && a->divisor == b->divisor;
}

static void add_dim(arena *pool, model_signature *signature, hash_map *names, const char *input, int axis,
                    const expr_variable *symbol) {
  const char *name = symbol->name && *symbol->name ? symbol->name : arena_format(pool, "%s_%d", input, axis);
  const signature_dim *first = NULL;
  while ((first = map_get_string(names, name)) && !are_namesakes(first->symbol, symbol))
    name = arena_format(pool, "%s_", name);
  signature_dim *dim = ARENA_NEW(pool, signature_dim, 1);
  *dim = (signature_dim){name, first ? first : dim, symbol, (int64_t)signature->dims.count};
  map_put_string(names, name, dim->first);
  map_put(&signature->dims_by_symbol, symbol, dim);
  VEC_PUSH(pool, &signature->dims, dim);
}

model_signature read_signature(const ir_op *entry) {
  arena *pool = entry->context->arena;
  model_signature signature = {.dims_by_symbol = {.pool = pool}};
  signature.inputs = read_tensors(entry, 0, KEY_INPUT_NAMES, KEY_INPUT_DTYPES);
  signature.outputs = read_tensors(entry, (int)signature.inputs.count, KEY_OUTPUT_NAMES, KEY_OUTPUT_DTYPES);
  signature.assumptions = ir_get_attr(entry, KEY_ASSUMPTIONS);
  signature.assumed_inputs = ir_get_attr(entry, KEY_ASSUMED_INPUTS);
  signature.takes_run_key = ir_get_int(entry, KEY_TAKES_RUN_KEY, 0);
  if (signature.takes_run_key) {
    const signature_tensor *key =
        signature.inputs.count ? &signature.inputs.items[--signature.inputs.count] : NULL;
    if (!key || key->type->rank || key->type->element != ELEMENT_I64)
      ir_fail(entry, TW_BAD_INPUT, "with tw.takes_run_key, the last input must be an i64 tensor of rank 0");
  }
  read_kinds(entry, &signature.inputs, KEY_INPUT_KINDS);
  read_kinds(entry, &signature.outputs, KEY_OUTPUT_KINDS);
  hash_map names = {.pool = pool};
  VEC_FOR_EACH (input, &signature.inputs)
    for (int axis = 0; axis < input->type->rank; axis++) {
      const expr *size = input->type->dims[axis];
      if (expr_is_constant(size) || signature_dim_of(&signature, size)) continue;
      if (size->kind != EXPR_VARIABLE)
        ir_fail(entry, TW_UNSUPPORTED, "axis %d of input '%s' is %s, but must be a size or a bare symbol",
                axis, input->name, expr_describe(size));
      add_dim(pool, &signature, &names, input->name, axis, size->variable);
    }
  return signature;
}

static void encode_tensor(record_writer *out, record_tag tag, const signature_tensor *tensor) {
  begin_record(out, tag);
  add_string(out, tensor->name);
  add_word(out, tensor->dtype);
}

byte_span encode_signature(arena *pool, const model_signature *signature) {
  record_writer out = {.pool = pool};
  VEC_FOR_EACH (dim, &signature->dims) {
    begin_record(&out, RECORD_DIM);
    add_string(&out, (*dim)->name);
    add_word(&out, (*dim)->symbol->min < 0 ? 0 : (*dim)->symbol->min);
    add_word(&out, (*dim)->symbol->max);
    add_word(&out, (*dim)->symbol->divisor);
  }
  VEC_FOR_EACH (input, &signature->inputs) {
    encode_tensor(&out, RECORD_INPUT, input);
    add_word(&out, input->type->rank);
    for (int axis = 0; axis < input->type->rank; axis++) {
      const signature_dim *dim = signature_dim_of(signature, input->type->dims[axis]);
      add_word(&out, dim ? -1 - dim->number : input->type->dims[axis]->constant);
    }
  }
  VEC_FOR_EACH (output, &signature->outputs) encode_tensor(&out, RECORD_OUTPUT, output);
  return record_bytes(&out);
}
