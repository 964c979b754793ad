/* What holds of one op alone: counts, attributes, types and the signatures of its regions. */
#include "midend/ir/attr_rules.h"
#include "midend/ir/core_ops.h"
#include "midend/ir/host_flow.h"
#include "midend/ir/upstream.h"
#include "midend/ir/verify.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_INDEX_OPERANDS = 2 * IR_MAX_RANK, MAX_ACCESS_PARTS = 4 };

#define REQUIRE(condition, ...)                                                                              \
  do {                                                                                                       \
    if (!(condition)) return arena_format(op->context->arena, __VA_ARGS__);                                  \
  } while (0)

static const ir_type *operand_type(const ir_op *op, int position) { return ir_operand(op, position)->type; }
static bool is_scalar_of(const ir_type *type, ir_element element) {
  return type->kind == TYPE_SCALAR && type->element == element;
}
static bool is_index(const ir_type *type) { return is_scalar_of(type, ELEMENT_INDEX); }
static bool is_integer(const ir_type *type) {
  return type->kind == TYPE_SCALAR && !element_is_float(type->element);
}
static bool is_mask(const ir_type *type, int lanes) {
  return !ir_type_is_shaped(type) && type->element == ELEMENT_I1 && type->lanes == lanes;
}

bool types_agree(const ir_op *op, const ir_type *type, const ir_type *other) {
  return type == other || (types_look_alike(type, other) && ir_is_source(op));
}

bool shapes_agree(const ir_op *op, const ir_type *type, const ir_type *other) {
  return types_agree(op, ir_tensor_type(op->context, type->element, type->dims, type->rank),
                     ir_tensor_type(op->context, other->element, other->dims, other->rank));
}

static bool are_indices(const ir_op *op, int first, int end) {
  for (int i = first; i < end; i++)
    if (i >= op->operand_count || !is_index(operand_type(op, i))) return false;
  return true;
}

bool expr_is_closed(const expr *e, int placeholders) {
  if (e->kind == EXPR_VARIABLE)
    return e->variable->kind == VARIABLE_SYMBOL ||
           (e->variable->kind == VARIABLE_PLACEHOLDER && e->variable->ordinal < placeholders);
  for (int i = 0; i < e->count; i++)
    if (!expr_is_closed(e->operands[i], placeholders)) return false;
  return true;
}

static bool is_closed_attr(const ir_attr *attr, int placeholders) {
  for (int i = 0; attr->kind == ATTR_ARRAY && i < attr->count; i++)
    if (!is_closed_attr(attr->items[i], placeholders)) return false;
  return attr->kind != ATTR_EXPR || expr_is_closed(attr->expr, placeholders);
}

static const char *verify_shapes(ir_value *const *values, int count) {
  for (int i = 0; i < count; i++) {
    const ir_type *type = values[i]->type;
    if (!ir_type_is_shaped(type)) continue;
    bool is_known = expr_is_closed(type->offset, 0);
    for (int d = 0; d < type->rank; d++) {
      if (type->dims[d]->max < 0) return "a dimension is negative";
      is_known = is_known && expr_is_closed(type->dims[d], 0) && expr_is_closed(type->strides[d], 0);
    }
    if (!is_known) return "a shape may depend only on symbols";
  }
  return NULL;
}

static const char *verify_attr(const ir_op *op, const attr_rule *rule) {
  static const char *const kinds[] = {
      [ATTR_INT] = "integer",     [ATTR_FLOAT] = "float", [ATTR_STRING] = "string", [ATTR_NAME] = "@name",
      [ATTR_EXPR] = "expression", [ATTR_BLOB] = "tensor", [ATTR_ARRAY] = "array"};
  const ir_attr *attr = ir_get_attr(op, rule->key);
  const char *name = ir_key_names[rule->key];
  REQUIRE(attr || !rule->is_required, "it needs the attribute '%s'", name);
  if (!attr) return NULL;
  REQUIRE(!rule->is_list || attr->kind == ATTR_ARRAY, "'%s' must be an array", name);
  for (int i = 0; i < (rule->is_list ? attr->count : 1); i++) {
    const ir_attr *item = rule->is_list ? attr->items[i] : attr;
    REQUIRE(item->kind == rule->kind, "'%s' holds the wrong kind of value: expected %s, found %s", name,
            kinds[rule->kind], kinds[item->kind]);
    REQUIRE(item->kind != ATTR_INT || (item->integer >= rule->min && item->integer <= rule->max),
            "'%s' must lie between %" PRId64 " and %" PRId64, name, rule->min, rule->max);
  }
  return NULL;
}

static const char *verify_attrs(const ir_op *op) {
  for (const attr_rule *rule = attr_rules_of(op->opcode); rule->key; rule++) {
    const char *problem = verify_attr(op, rule);
    if (problem) return problem;
  }
  for (int i = 0; i < op->attr_count && !ir_is_upstream(op); i++)
    REQUIRE(is_closed_attr(op->attrs[i].value, op->opcode == OP_INDEX ? op->operand_count : 0),
            "'%s' names a variable that is neither a symbol nor an operand", op->attrs[i].name);
  return NULL;
}

static bool is_legal_cast(ir_opcode opcode, ir_element from, ir_element to) {
  bool from_float = element_is_float(from), to_float = element_is_float(to);
  int growth = element_bits(to) - element_bits(from);
  if (opcode == OP_INDEX_CAST ||
      opcode >= OP_FIRST_UPSTREAM) /* the one cast among those is its unsigned twin */
    return !from_float && !to_float && (from == ELEMENT_INDEX) != (to == ELEMENT_INDEX);
  if (from == ELEMENT_INDEX || to == ELEMENT_INDEX) return false;
  switch (opcode) {
  case OP_EXTF: return from_float && to_float && growth > 0;
  case OP_TRUNCF: return from_float && to_float && growth < 0;
  case OP_EXTSI:
  case OP_EXTUI: return !from_float && !to_float && growth > 0;
  case OP_TRUNCI: return !from_float && !to_float && growth < 0;
  case OP_SITOFP:
  case OP_UITOFP: return !from_float && to_float;
  case OP_FPTOSI:
  case OP_FPTOUI: return from_float && !to_float;
  case OP_FROM_E4M3:
  case OP_FROM_E5M2: return from == ELEMENT_I8 && (to == ELEMENT_F16 || to == ELEMENT_F32);
  case OP_TO_E4M3:
  case OP_TO_E5M2: return from == ELEMENT_F32 && to == ELEMENT_I8;
  case OP_BITCAST: return growth == 0;
  default: return true;
  }
}

static const char *verify_elementwise(const ir_op *op) {
  const ir_type *result = op->results[0]->type, *first = operand_type(op, 0);
  if (ir_type_is_shaped(result) || ir_type_is_shaped(first)) return upstream_verify_on_tensors(op);
  if (ir_has_trait(op, TRAIT_SAME_TYPE)) {
    for (int i = 0; i < op->operand_count; i++)
      REQUIRE(operand_type(op, i) == result, "operand %d must have the type of the result", i);
    REQUIRE(!ir_has_trait(op, element_is_float(result->element) ? TRAIT_INTEGER : TRAIT_FLOAT),
            "it does not work on %s", element_name(result->element));
  } else if (ir_has_trait(op, TRAIT_CAST)) {
    REQUIRE(first->lanes == result->lanes, "it cannot change the number of lanes");
    REQUIRE(is_legal_cast(op->opcode, first->element, result->element), "it cannot convert %s to %s",
            element_name(first->element), element_name(result->element));
  } else if (op->opcode == OP_SELECT) {
    REQUIRE(is_mask(first, 1) || is_mask(first, result->lanes),
            "its condition must be an i1, or one per lane");
    REQUIRE(operand_type(op, 1) == result && operand_type(op, 2) == result,
            "both choices must have the type of the result");
  } else if (op->opcode == OP_CMPF || op->opcode == OP_CMPI) {
    REQUIRE(operand_type(op, 1) == first, "its operands must have one type");
    REQUIRE(element_is_float(first->element) == (op->opcode == OP_CMPF), "it does not work on %s",
            element_name(first->element));
    REQUIRE(is_mask(result, first->lanes), "its result must be one i1 per lane");
  }
  return NULL;
}

/* An access's operands without their indices, and then its result, one letter each:
 *   T tensor   M memref   e one element   v elements, one per lane   m a mask   o an offset per lane */
static const char *access_pattern(ir_opcode opcode) {
  switch (opcode) {
  case OP_EXTRACT:
  case OP_READ: return "Te";
  case OP_INSERT: return "eTT";
  case OP_WRITE: return "eT";
  case OP_LOAD: return "Me";
  case OP_STORE: return "eM";
  case OP_PREFETCH:
  case OP_LOAD_MATRIX: return "M";
  case OP_VECTOR_LOAD: return "Mv";
  case OP_VECTOR_STORE: return "vM";
  case OP_MASKED_LOAD: return "Mmvv";
  case OP_MASKED_STORE: return "Mmv";
  case OP_GATHER: return "Momvv";
  case OP_SCATTER: return "Momv";
  case OP_ASYNC_COPY: return "MMm";
  default: return NULL;
  }
}

static const char *verify_access_part(const ir_op *op, char letter, const ir_type *type,
                                      const ir_type *target, int lanes) {
  bool holds_elements = !ir_type_is_shaped(type) && type->element == target->element;
  switch (letter) {
  case 'T': return type->kind == TYPE_TENSOR && types_agree(op, type, target) ? NULL : "a tensor";
  case 'M': return type->kind == TYPE_MEMREF && type->element == target->element ? NULL : "a memref";
  case 'e': return holds_elements && type->lanes == 1 ? NULL : "an element";
  case 'v': return holds_elements && type->kind == TYPE_VECTOR && type->lanes == lanes ? NULL : "a vector";
  case 'm': return is_mask(type, lanes) ? NULL : "a mask";
  default:
    return type->kind == TYPE_VECTOR && type->lanes == lanes && !element_is_float(type->element)
               ? NULL
               : "a vector of offsets";
  }
}

static const char *verify_access(const ir_op *op) {
  const ir_type *parts[MAX_ACCESS_PARTS + 1], *target = NULL;
  int count = 0;
  for (int i = 0; i < op->operand_count; i++) {
    const ir_type *type = operand_type(op, i);
    REQUIRE(count < MAX_ACCESS_PARTS, "it has too many operands");
    REQUIRE(are_indices(op, i + 1, i + 1 + type->rank), "operand %d must be followed by %d indices", i,
            type->rank);
    if (!target && ir_type_is_shaped(type)) target = type;
    parts[count++] = type;
    i += type->rank;
  }
  REQUIRE(target, "it needs a tensor or a memref");
  const char *pattern = access_pattern(op->opcode);
  if (!pattern) return NULL;
  if (ir_info(op->opcode)->results == 1) parts[count++] = op->results[0]->type;
  int lanes = 1, expected = 0;
  for (; pattern[expected]; expected++)
    if (pattern[expected] == 'v' && expected < count) lanes = parts[expected]->lanes;
  REQUIRE(count == expected, "it has too %s operands or indices", count > expected ? "many" : "few");
  for (int i = 0; i < count; i++) {
    const char *wanted = verify_access_part(op, pattern[i], parts[i], target, lanes);
    REQUIRE(!wanted, "it needs %s of a type that matches its other operands", wanted);
  }
  return NULL;
}

static const char *verify_blob(const ir_op *op, const ir_type *type, const ir_attr *value) {
  REQUIRE(value->kind == ATTR_BLOB, "its value must list the elements");
  REQUIRE(ir_type_is_static(type) && ir_type_is_dense(type), "its shape must be static and dense");
  size_t bytes = (size_t)element_bytes(type->element);
  bool overflows = false;
  for (int i = 0; i < type->rank; i++) {
    overflows |= __builtin_mul_overflow(bytes, type->dims[i]->constant, &bytes);
    if (!type->dims[i]->constant) overflows = false; /* empty, however long its other axes are */
  }
  REQUIRE(!overflows && bytes == value->blob.size, "its value has %zu bytes, which does not fit its type",
          value->blob.size);
  return NULL;
}

static const char *verify_constant(const ir_op *op) {
  const ir_type *type = op->results[0]->type;
  const ir_attr *value = ir_get_attr(op, KEY_VALUE);
  REQUIRE(value, "it needs the attribute 'value'");
  REQUIRE((type->kind == TYPE_MEMREF) == (op->opcode == OP_WEIGHT), "its result must %sbe a memref",
          op->opcode == OP_WEIGHT ? "" : "not ");
  if (ir_type_is_shaped(type)) return verify_blob(op, type, value);
  REQUIRE(value->kind == (element_is_float(type->element) ? ATTR_FLOAT : ATTR_INT),
          "its value must be one number of type %s", element_name(type->element));
  if (value->kind == ATTR_FLOAT) return NULL;
  int64_t high_bits = value->integer >> (element_bits(type->element) - 1);
  REQUIRE(high_bits == 0 || high_bits == (type->element == ELEMENT_I1 ? 1 : -1), "its value does not fit %s",
          element_name(type->element));
  return NULL;
}

const char *ir_verify_sizes(const ir_op *op, int first, ir_type_kind kind) {
  const ir_type *type = op->results[0]->type;
  REQUIRE(type->kind == kind, "its result must be a %s", kind == TYPE_TENSOR ? "tensor" : "memref");
  int end = first;
  for (int i = 0; i < type->rank; i++) end += !expr_is_constant(type->dims[i]);
  REQUIRE(op->operand_count == end && are_indices(op, first, end),
          "it needs one index per dynamic dimension");
  return NULL;
}

static const char *verify_copy(const ir_op *op) {
  const ir_type *from = operand_type(op, 0), *to = operand_type(op, 1);
  REQUIRE(from->kind == TYPE_MEMREF && to->kind == TYPE_MEMREF, "its operands must be memrefs");
  REQUIRE(shapes_agree(op, from, to), "its operands must have one shape and element type");
  return NULL;
}

static const char *verify_lane_op(const ir_op *op) {
  const ir_type *result = op->results[0]->type;
  REQUIRE(!ir_type_is_shaped(result), "its result must be a scalar or a vector");
  if (op->opcode == OP_STEP) return result->element == ELEMENT_INDEX ? NULL : "its lanes must be indices";
  const ir_type *first = operand_type(op, 0), *last = operand_type(op, op->operand_count - 1);
  REQUIRE(!ir_type_is_shaped(first) && first->element == result->element,
          "its first operand must have the elements of its result");
  switch (op->opcode) {
  case OP_BROADCAST: return first->kind == TYPE_SCALAR ? NULL : "its operand must be a scalar";
  case OP_EXTRACT_LANE:
    REQUIRE(first->kind == TYPE_VECTOR && is_integer(last) && result->kind == TYPE_SCALAR,
            "it takes a vector and an integer, and gives a scalar");
    return NULL;
  case OP_INSERT_LANE:
    REQUIRE(first->kind == TYPE_SCALAR && operand_type(op, 1) == result && is_integer(last),
            "it takes a scalar, a vector and an integer, and gives that vector's type");
    return NULL;
  case OP_SHUFFLE_FROM:
  case OP_SHUFFLE_XOR:
    REQUIRE(op->operand_count == 1 || is_index(last), "its last operand must be an index");
    REQUIRE(first == result && element_bits(first->element) * first->lanes <= 32,
            "it takes and gives one type of at most 32 bits");
    return NULL;
  default: break;
  }
  const ir_attr *mask = ir_get_attr(op, KEY_MASK);
  REQUIRE(!ir_type_is_shaped(last) && last->element == first->element,
          "its operands must have one element type");
  REQUIRE(mask->count == result->lanes, "its mask must have one entry per lane of the result");
  for (int i = 0; i < mask->count; i++)
    REQUIRE(mask->items[i]->integer < first->lanes + last->lanes,
            "its mask names a lane that does not exist");
  return NULL;
}

static const char *verify_dot(const ir_op *op) {
  const ir_type *left = operand_type(op, 0), *right = operand_type(op, 1), *sums = op->results[0]->type;
  const int rows = (int)ir_get_int(op, KEY_ROWS, 1), depth = left->lanes / rows;
  REQUIRE(left->kind == TYPE_VECTOR && right->kind == TYPE_VECTOR && sums->kind == TYPE_VECTOR &&
              operand_type(op, 2) == sums,
          "it takes two vectors and the sums, and gives the sums");
  const bool takes_integers = left->element == ELEMENT_I8 || left->element == ELEMENT_I16;
  REQUIRE(left->element == right->element &&
              (takes_integers ? sums->element == ELEMENT_I32
                              : left->element == ELEMENT_BF16 && sums->element == ELEMENT_F32),
          "it sums products of i8 or i16 in i32, or of bf16 in f32");
  REQUIRE(left->lanes % rows == 0 && sums->lanes % rows == 0 && right->lanes == sums->lanes / rows * depth,
          "it needs one sum for each row of its left operand and each column of its right one");
  return NULL;
}

bool is_matrix_register(const ir_type *type) {
  return !ir_type_is_shaped(type) &&
         (element_is_float(type->element) || type->element == ELEMENT_I8 || type->element == ELEMENT_I32) &&
         element_bits(type->element) * type->lanes == 32;
}

bool has_matrix_types(const ir_op *op, ir_element inputs, ir_element sums) {
  static const char *const pairs[] = {"u8.u8",     "u8.s8",     "s8.u8",     "s8.s8",
                                      "e4m3.e4m3", "e4m3.e5m2", "e5m2.e4m3", "e5m2.e5m2"};
  const char *types = ir_get_string(op, KEY_TYPES);
  if (!types) return element_is_float(inputs) && sums == ELEMENT_F32;
  for (size_t i = 0; inputs == ELEMENT_I8 && i < COUNT_OF(pairs); i++)
    if (strcmp(types, pairs[i]) == 0) return sums == (types[0] == 'e' ? ELEMENT_F32 : ELEMENT_I32);
  return false;
}

static const char *verify_matrix_op(const ir_op *op) {
  for (int i = 0; i < op->result_count; i++)
    REQUIRE(is_matrix_register(op->results[i]->type), "each result must be a register of 32 bits");
  if (op->opcode == OP_LOAD_MATRIX)
    return op->result_count == 1 || op->result_count == 2 || op->result_count == 4 ||
                   (op->result_count == 8 && ir_get_attr(op, KEY_INSTRUCTION))
               ? NULL
               : "it loads 1, 2 or 4 matrices";
  REQUIRE(ir_get_attr(op, KEY_SHAPE)->count == 3, "'shape' must be [m, n, k]");
  if (op->opcode == OP_STORE_MATRIX) {
    const int first = 1 + operand_type(op, 0)->rank;
    REQUIRE(operand_type(op, 0)->kind == TYPE_MEMREF && op->operand_count > first &&
                are_indices(op, 1, first),
            "it needs a memref, its indices and sums");
    for (int i = first; i < op->operand_count; i++)
      REQUIRE(operand_type(op, i) == ir_scalar_type(op->context, operand_type(op, 0)->element),
              "each sum must be an element of the memref");
    return NULL;
  }
  REQUIRE(op->result_count > 0 && op->operand_count >= op->result_count + 2,
          "it needs registers of A, B and C");
  for (int i = 0; i < op->operand_count; i++)
    REQUIRE(is_matrix_register(operand_type(op, i)), "each operand must be a register of 32 bits");
  REQUIRE(has_matrix_types(op, operand_type(op, 0)->element, op->results[0]->type->element),
          MATRIX_TYPES_RULE);
  return NULL;
}

static const char *verify_terminator(const ir_op *op, const ir_block *region) {
  ir_opcode expected = ir_terminator_of(region);
  REQUIRE(region->last && region->last->opcode == expected, "its region must end with '%s'",
          ir_info(expected)->name);
  return NULL;
}

bool hands_on(const ir_op *giver, int first, ir_value *const *values, int count) {
  bool matches = giver->operand_count - first == count;
  for (int i = 0; matches && i < count; i++)
    matches = types_agree(giver, ir_operand(giver, first + i)->type, values[i]->type);
  return matches;
}

static bool yields_results(const ir_op *op, const ir_block *region) {
  return hands_on(region->last, 0, op->results, op->result_count);
}

static const char *verify_word_op(const ir_op *op) {
  const ir_type *word = ir_scalar_type(op->context, ELEMENT_I32), *result = op->results[0]->type;
  for (int i = 0; i < op->operand_count; i++)
    REQUIRE(operand_type(op, i) == word || operand_type(op, i) == result,
            "operand %d must be an i32 or have the type of the result", i);
  if (op->opcode == OP_MASK_BITS) return result == word ? NULL : "its result must be an i32";
  return is_matrix_register(result) && result->lanes == 2 ? NULL : "its result must be two 16-bit floats";
}

static const char *verify_joined(const ir_op *op) {
  bool has_product = false;
  IR_FOR_EACH_OP (member, op->regions[0]) {
    REQUIRE(member->opcode != OP_ATTENTION && (member->opcode != OP_MAP || !has_product),
            "only a tw.map may come before its products");
    has_product |= member->opcode == OP_CONTRACT;
  }
  return verify_terminator(op, op->regions[0]);
}

static const char *verify_loop(const ir_op *op) {
  const ir_block *body = op->regions[0];
  int64_t step = 1;
  const ir_type *counter = body->argument_count ? body->arguments[0]->type : NULL;
  bool counts = counter && (is_index(counter) || (is_integer(counter) && ir_is_source(op)));
  for (int i = 0; counts && i < 3; i++) counts = i < op->operand_count && operand_type(op, i) == counter;
  REQUIRE(counts,
          "its variable, its bounds and its step must be indices, or in MLIR input integers of one type");
  REQUIRE(!ir_match_int(ir_operand(op, 2), &step) || step > 0, "its step must be positive");
  REQUIRE(op->operand_count == 3 + op->result_count && body->argument_count == 1 + op->result_count,
          "it needs an initial value and an argument for each result");
  for (int i = 0; i < op->result_count; i++)
    REQUIRE(types_agree(op, operand_type(op, 3 + i), op->results[i]->type) &&
                types_agree(op, body->arguments[1 + i]->type, op->results[i]->type),
            "carried value %d changes its type", i);
  REQUIRE(!ir_get_attr(op, KEY_STOPS) || (op->result_count && is_scalar_of(op->results[0]->type, ELEMENT_I1)),
          "with 'tw.stops' it must carry an i1 first");
  return yields_results(op, body) ? NULL
                                  : upstream_with_layouts("its body must yield the types of its results",
                                                          body->last, 0, op->results, op->result_count);
}

static const char *verify_branch(const ir_op *op) {
  REQUIRE(is_scalar_of(operand_type(op, 0), ELEMENT_I1), "its condition must be an i1");
  for (int r = 0; r < op->region_count; r++) {
    REQUIRE(!op->regions[r]->argument_count, "its regions take no arguments");
    if (!yields_results(op, op->regions[r]))
      return upstream_with_layouts("both branches must yield the types of its results", op->regions[r]->last,
                                   0, op->results, op->result_count);
  }
  return NULL;
}

static const char *verify_lanes(const ir_op *op) {
  const ir_block *body = op->regions[0];
  REQUIRE(op->operand_count <= 1 && are_indices(op, 0, op->operand_count), "it takes at most one index");
  REQUIRE(body->argument_count == 1 && is_index(body->arguments[0]->type), "its region takes one index");
  REQUIRE(body->last->operand_count == op->result_count, "it must yield one scalar per result");
  for (int i = 0; i < op->result_count; i++) {
    const ir_type *result = op->results[i]->type;
    REQUIRE(is_scalar_of(operand_type(body->last, i), result->element) && !ir_type_is_shaped(result) &&
                result->lanes == ir_get_int(op, KEY_WIDTH, 1),
            "result %d must hold what is yielded, once per lane", i);
  }
  return NULL;
}

/* A score, the first key, the end of the keys, a limit on the sums, and perhaps a second range. */
static bool yields_score_and_range(const ir_block *region) {
  const ir_op *yield = region->last;
  return region->parent->opcode == OP_ATTENTION && region == region->parent->regions[ATTENTION_SCORE] &&
         (yield->operand_count == 4 || (yield->operand_count == 6 && is_index(operand_type(yield, 4)) &&
                                        is_index(operand_type(yield, 5)))) &&
         is_index(operand_type(yield, 1)) && is_index(operand_type(yield, 2)) &&
         operand_type(yield, 3) == ir_scalar_type(yield->context, ELEMENT_F32);
}

static const char *verify_points(const ir_op *op, int position) {
  const ir_block *region = op->regions[position];
  core_signature signature = core_signature_of(region);
  int rank = 0;
  for (int i = 0; i < signature.group_count; i++) {
    const char *name = ir_key_names[dim_group_key(signature.groups[i])];
    const ir_attr *extents = ir_get_attr(op, dim_group_key(signature.groups[i]));
    REQUIRE(op->opcode != OP_ATTENTION || signature.groups[i] == GROUP_BATCH || extents->count == 1,
            "'%s' must have one dimension", name);
    for (int j = 0; j < extents->count; j++)
      REQUIRE(extents->items[j]->expr->max >= 0, "an extent in '%s' is negative", name);
    rank += extents->count;
  }
  REQUIRE(rank <= IR_MAX_RANK, "its loop nest is deeper than the limit of %d", IR_MAX_RANK);
  bool matches = region->argument_count == rank + signature.takes_sum;
  for (int i = 0; matches && i < region->argument_count; i++)
    matches =
        i < rank ? is_index(region->arguments[i]->type) : region->arguments[i]->type->kind == TYPE_SCALAR;
  REQUIRE(matches, "region %d must take %d indices%s", position, rank,
          signature.takes_sum ? " and a sum" : "");
  bool writes = op->opcode != OP_REDUCE && region == core_epilogue(op);
  REQUIRE(writes ? !region->last->operand_count
                 : (region->last->operand_count == 1 || yields_score_and_range(region)) &&
                       operand_type(region->last, 0)->kind == TYPE_SCALAR,
          "region %d must yield %s", position, writes ? "nothing" : "one scalar");
  return NULL;
}

static const char *verify_iteration_space(const ir_op *op) {
  for (int group = 0; group < GROUP_COUNT; group++) {
    ir_key key = dim_group_key((dim_group)group);
    REQUIRE(!ir_get_attr(op, key) || attr_rule_for(op->opcode, key), "it has no group '%s'",
            ir_key_names[key]);
  }
  const char *problem = NULL;
  for (int r = 0; r < op->region_count && !problem; r++) problem = verify_points(op, r);
  return problem;
}

static const char *verify_reduction(const ir_op *op) {
  const char *problem = verify_iteration_space(op);
  if (problem) return problem;
  REQUIRE(yields_results(op, op->regions[0]), "its region must yield the type of its result");
  ir_opcode combiner = reduce_combiner(op);
  ir_element element = op->results[0]->type->element;
  unsigned needed = TRAIT_COMMUTATIVE | (element_is_float(element) ? TRAIT_FLOAT : TRAIT_INTEGER);
  REQUIRE(combiner != OP_COUNT && (ir_info(combiner)->traits & needed) == needed,
          "'%s' cannot combine values of type %s", ir_get_string(op, KEY_COMBINER), element_name(element));
  return NULL;
}

static const char *verify_core_op(const ir_op *op) {
  const char *problem = verify_iteration_space(op);
  if (problem) return problem;
  REQUIRE(op->operand_count == op->result_count, "it needs one destination per result");
  for (int i = 0; i < op->result_count; i++) {
    REQUIRE(operand_type(op, i)->kind == TYPE_TENSOR && operand_type(op, i) == op->results[i]->type,
            "destination %d must be a tensor of its result's type", i);
    for (int j = 0; j < i; j++)
      REQUIRE(ir_operand(op, i) != ir_operand(op, j), "results %d and %d share a destination", j, i);
  }
  REQUIRE(!ir_get_attr(op, KEY_PARTIAL) || core_group_size(op, GROUP_COLUMNS)->min > 2,
          "a partial result needs over two columns");
  ir_element sum = ELEMENT_F32; /* of the next region that takes one */
  for (int r = op->region_count - 1; r >= 0 && op->opcode != OP_MAP; r--) {
    const ir_block *region = op->regions[r];
    if (core_signature_of(region).takes_sum)
      sum = region->arguments[region->argument_count - 1]->type->element;
    REQUIRE(op->opcode != OP_ATTENTION || element_is_float(sum), "its sums must be floats");
    if (region == core_epilogue(op)) continue;
    ir_element element = operand_type(region->last, 0)->element;
    REQUIRE(element_is_float(element) == element_is_float(sum) && element_bits(element) <= element_bits(sum),
            "region %d yields %s, which does not widen to a sum of %s", r, element_name(element),
            element_name(sum));
  }
  return NULL;
}

static int array_length(const ir_op *op, ir_key key) {
  const ir_attr *array = ir_get_attr(op, key);
  return array ? array->count : -1;
}

static const char *verify_function(const ir_op *op) {
  const ir_block *body = op->regions[0];
  int inputs = array_length(op, KEY_INPUT_NAMES), outputs = array_length(op, KEY_OUTPUT_NAMES);
  REQUIRE(inputs == array_length(op, KEY_INPUT_DTYPES) && outputs == array_length(op, KEY_OUTPUT_DTYPES),
          "it needs one dtype per name of an input or output");
  REQUIRE(inputs <= body->argument_count, "it names more inputs than it has arguments");
  REQUIRE(inputs < 0 || outputs < 0 || inputs + outputs == body->argument_count + body->last->operand_count,
          "it needs one name per input and output");
  return NULL;
}

static const char *verify_kernel(const ir_op *op) {
  const ir_block *body = op->regions[0];
  int buffers = 0;
  while (buffers < body->argument_count && body->arguments[buffers]->type->kind == TYPE_MEMREF) buffers++;
  for (int i = buffers; i < body->argument_count; i++)
    REQUIRE(is_index(body->arguments[i]->type), "it takes memrefs and then indices");
  int flags = array_length(op, KEY_READ_ONLY), scalars = array_length(op, KEY_SCALARS);
  REQUIRE(flags < 0 || flags == buffers, "'read_only' needs one entry per buffer");
  REQUIRE(scalars < 0 || scalars == body->argument_count - buffers,
          "'scalars' needs one entry per index argument");
  REQUIRE(ir_get_int(op, KEY_INDEX_BITS, 64) % 32 == 0, "'index_bits' must be 32 or 64");
  return NULL;
}

static const char *verify_offsets(const ir_op *op) {
  const ir_attr *symbols = ir_get_attr(op, KEY_OFFSETS), *values = ir_get_attr(op, KEY_OFFSET_VALUES);
  REQUIRE((symbols ? symbols->count : 0) == (values ? values->count : 0),
          "it needs one value for each offset");
  for (int i = 0; symbols && i < symbols->count; i++) {
    const expr *symbol = symbols->items[i]->expr, *value = values->items[i]->expr;
    REQUIRE(symbol->variable && symbol->is_size && value->is_size && value->min >= symbol->min &&
                value->max <= symbol->max && (!symbol->divisor || expr_is_multiple(value, symbol->divisor)),
            "offset %d must be a symbol or a named size, with a value that it can take", i);
  }
  return NULL;
}

static const char *verify_types(const ir_op *op) {
  const ir_type *result = op->result_count ? op->results[0]->type : NULL;
  switch (op->opcode) {
  case OP_FUNC: return verify_function(op);
  case OP_KERNEL: return verify_kernel(op);
  case OP_FOR: return verify_loop(op);
  case OP_IF: return verify_branch(op);
  case OP_LANES: return verify_lanes(op);
  case OP_REDUCE: return verify_reduction(op);
  case OP_CONSTANT:
  case OP_WEIGHT: return verify_constant(op);
  case OP_EMPTY: return ir_verify_sizes(op, 0, TYPE_TENSOR);
  case OP_ALLOC: return ir_verify_sizes(op, 0, TYPE_MEMREF);
  case OP_COPY: return verify_copy(op);
  case OP_BROADCAST:
  case OP_STEP:
  case OP_EXTRACT_LANE:
  case OP_INSERT_LANE:
  case OP_SHUFFLE_LANES:
  case OP_SHUFFLE_FROM:
  case OP_SHUFFLE_XOR: return verify_lane_op(op);
  case OP_DOT: return verify_dot(op);
  case OP_LOAD_MATRIX:
  case OP_STORE_MATRIX:
  case OP_MMA: return verify_matrix_op(op);
  case OP_MASK_BITS:
  case OP_FMA_PAIR: return verify_word_op(op);
  case OP_JOINED: return verify_joined(op);
  case OP_ROUND_TF32: return result->element == ELEMENT_F32 ? NULL : "it works on f32 only";
  case OP_INDEX:
    REQUIRE(op->operand_count <= MAX_INDEX_OPERANDS, "it has over %d operands", MAX_INDEX_OPERANDS);
    return are_indices(op, 0, op->operand_count) && is_index(result) ? NULL : "it takes and gives indices";
  case OP_CHECKED_INDEX:
    return is_integer(operand_type(op, 0)) && is_index(result) ? NULL
                                                               : "it takes an integer and gives an index";
  case OP_GRID_DIM:
  case OP_SUBGROUP_ID:
  case OP_BLOCK_ID:
  case OP_THREAD_ID: return is_index(result) ? NULL : "its result must be an index";
  case OP_VIEW:
    REQUIRE(are_indices(op, 1, 2) && operand_type(op, 0)->kind == TYPE_MEMREF,
            "it takes a memref and an offset");
    return ir_verify_sizes(op, 2, TYPE_MEMREF);
  case OP_ARENA:
  case OP_STATUS:
    return result->kind == TYPE_MEMREF && result->rank == 1 ? NULL : "its result must be a memref of rank 1";
  case OP_DISPATCH:
    for (int i = 0; i < op->operand_count; i++)
      REQUIRE(operand_type(op, i)->kind == TYPE_MEMREF, "operand %d must be a memref", i);
    return verify_offsets(op);
  default:
    if (ir_is_upstream(op)) return upstream_verify_op(op);
    if (ir_has_trait(op, TRAIT_HOST)) return ir_verify_host_op(op);
    return ir_has_trait(op, TRAIT_CORE) ? verify_core_op(op) : NULL;
  }
}

const char *ir_verify_op(const ir_op *op) {
  const ir_op_info *info = ir_info(op->opcode);
  REQUIRE(info->operands == IR_ANY_COUNT || op->operand_count == info->operands,
          "it takes %d operands, but has %d", info->operands, op->operand_count);
  REQUIRE(info->results == IR_ANY_COUNT || op->result_count == info->results,
          "it gives %d results, but has %d", info->results, op->result_count);
  const char *problem = verify_attrs(op);
  if (!problem) problem = verify_shapes(op->results, op->result_count);
  if (op->opcode == OP_MODULE) return op->regions[0]->argument_count ? "it takes no arguments" : problem;
  for (int r = 0; r < op->region_count && !problem; r++) {
    problem = verify_terminator(op, op->regions[r]);
    if (!problem) problem = verify_shapes(op->regions[r]->arguments, op->regions[r]->argument_count);
  }
  if (!problem && op->opcode >= OP_SET_REGISTERS && op->opcode <= OP_GROUP_WAIT) return ir_verify_crew_op(op);
  if (!problem && ir_has_trait(op, TRAIT_ELEMENTWISE)) problem = verify_elementwise(op);
  if (!problem && ir_has_trait(op, TRAIT_INDEXED) && op->opcode != OP_STORE_MATRIX)
    problem = verify_access(op);
  return problem ? problem : verify_types(op);
}
