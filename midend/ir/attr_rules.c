#include "midend/ir/attr_rules.h"

#include <string.h>

enum { OPTIONAL = false, REQUIRED = true };

#define ONE(name, presence, kind)                                                                            \
  { name, presence, false, kind, INT64_MIN, INT64_MAX }
#define LIST(name, presence, kind)                                                                           \
  { name, presence, true, kind, INT64_MIN, INT64_MAX }
#define INT(name, presence, min, max)                                                                        \
  { name, presence, false, ATTR_INT, min, max }
#define INTS(name, presence, min, max)                                                                       \
  { name, presence, true, ATTR_INT, min, max }
#define GROUP(name) LIST(name, REQUIRED, ATTR_EXPR)
#define OFFSETS LIST("offsets", OPTIONAL, ATTR_EXPR), LIST("offset_values", OPTIONAL, ATTR_INT)
#define RULES(...)                                                                                           \
  (const attr_rule[]) {                                                                                      \
    __VA_ARGS__, { 0 }                                                                                       \
  }

static const attr_rule *const rules[OP_COUNT] = {
    [OP_MODULE] =
        RULES(ONE("tw.target", OPTIONAL, ATTR_STRING), ONE("tw.targets", OPTIONAL, ATTR_STRING),
              ONE("tw.next_pass", OPTIONAL, ATTR_STRING), ONE("tw.precision", OPTIONAL, ATTR_STRING),
              LIST("tw.keep_f32", OPTIONAL, ATTR_STRING), LIST("tw.disabled_passes", OPTIONAL, ATTR_STRING)),
    [OP_FUNC] =
        RULES(ONE("sym_name", REQUIRED, ATTR_STRING), LIST("tw.input_names", OPTIONAL, ATTR_STRING),
              LIST("tw.input_dtypes", OPTIONAL, ATTR_INT), LIST("tw.output_names", OPTIONAL, ATTR_STRING),
              LIST("tw.output_dtypes", OPTIONAL, ATTR_INT), INT("tw.takes_run_key", OPTIONAL, 1, 1)),
    [OP_FOR] = RULES(INT("tw.stops", OPTIONAL, 1, 1)),
    [OP_INDEX] = RULES(ONE("value", REQUIRED, ATTR_EXPR)),
    [OP_CHECKED_INDEX] = RULES(ONE("limit", REQUIRED, ATTR_EXPR)),
    [OP_ASSERT] = RULES(ONE("condition", REQUIRED, ATTR_EXPR), ONE("message", REQUIRED, ATTR_STRING)),
    [OP_CMPF] = RULES(INT("predicate", REQUIRED, CMPF_FALSE, CMPF_TRUE), INT("continuous", OPTIONAL, 1, 1)),
    [OP_CMPI] = RULES(INT("predicate", REQUIRED, CMPI_EQ, CMPI_UGE)),
    [OP_DIVF] = RULES(INT("approximate", OPTIONAL, 0, 1)),
    [OP_EXP2] = RULES(INT("flushes", OPTIONAL, 0, 1)),
    [OP_TRUNCF] = RULES(INT("storage", OPTIONAL, 0, 1)),
    [OP_MAP] = RULES(GROUP("extents"), INT("updates", OPTIONAL, 1, 1), OFFSETS),
    [OP_CONTRACT] = RULES(GROUP("batch"), GROUP("rows"), GROUP("columns"), GROUP("depth"),
                          ONE("precision", OPTIONAL, ATTR_STRING), OFFSETS),
    [OP_ATTENTION] =
        RULES(GROUP("batch"), GROUP("rows"), GROUP("columns"), GROUP("depth"), GROUP("keys"),
              ONE("precision", OPTIONAL, ATTR_STRING), INT("zero_masked_rows", OPTIONAL, 0, 2), OFFSETS),
    [OP_REDUCE] = RULES(GROUP("extents"), ONE("combiner", REQUIRED, ATTR_STRING)),
    [OP_GENERIC] =
        RULES(LIST("indexing_maps", REQUIRED, ATTR_ARRAY), LIST("iterator_types", REQUIRED, ATTR_STRING)),
    [OP_LINALG_INDEX] = RULES(INT("dim", REQUIRED, 0, IR_MAX_RANK - 1)),
    [OP_ALLOC] = RULES(INT("per_thread", OPTIONAL, 0, 1), INT("swizzle", OPTIONAL, 32, 512)),
    [OP_PREFETCH] = RULES(INT("locality", REQUIRED, 0, 3)),
    [OP_ARENA] = RULES(ONE("peak_live", OPTIONAL, ATTR_EXPR)),
    [OP_STATUS] = RULES(LIST("messages", OPTIONAL, ATTR_STRING)),
    [OP_DISPATCH] = RULES(LIST("variants", REQUIRED, ATTR_NAME), LIST("nodes", OPTIONAL, ATTR_STRING),
                          ONE("flops", OPTIONAL, ATTR_EXPR), ONE("bytes", OPTIONAL, ATTR_EXPR), OFFSETS),
    [OP_READ_SIZES] = RULES(LIST("symbols", REQUIRED, ATTR_EXPR)),
    [OP_BRANCH] = RULES(ONE("condition", REQUIRED, ATTR_EXPR)),
    [OP_LOOP] = RULES(ONE("count", OPTIONAL, ATTR_EXPR), LIST("symbols", OPTIONAL, ATTR_EXPR)),
    [OP_LEAVE] = RULES(ONE("condition", REQUIRED, ATTR_EXPR)),
    [OP_KEEP] = RULES(INT("appends", OPTIONAL, 0, 1)),
    [OP_SLOT_SIZES] = RULES(LIST("symbols", REQUIRED, ATTR_EXPR), INTS("axes", REQUIRED, 0, IR_MAX_RANK - 1)),
    [OP_KERNEL] = RULES(ONE("sym_name", REQUIRED, ATTR_STRING), ONE("grid", OPTIONAL, ATTR_EXPR),
                        INT("threads", OPTIONAL, 1, 1 << 16), ONE("guard", OPTIONAL, ATTR_EXPR),
                        INT("index_bits", OPTIONAL, 32, 64), LIST("scalars", OPTIONAL, ATTR_EXPR),
                        INTS("read_only", OPTIONAL, 0, 1), INT("optional", OPTIONAL, 0, 1),
                        INT("persistent", OPTIONAL, 0, 1), INTS("constant", OPTIONAL, 0, 1)),
    [OP_LANES] = RULES(INT("width", REQUIRED, 1, IR_MAX_LANES)),
    [OP_SHUFFLE_LANES] = RULES(INTS("mask", REQUIRED, 0, 2 * IR_MAX_LANES)),
    [OP_VECTOR_LOAD] = RULES(INT("alignment", OPTIONAL, 1, 1 << 16)),
    [OP_VECTOR_STORE] = RULES(INT("alignment", OPTIONAL, 1, 1 << 16)),
    [OP_SHUFFLE_XOR] = RULES(INT("mask", REQUIRED, 0, 127)),
    [OP_LOAD_MATRIX] = RULES(INT("transpose", OPTIONAL, 0, 1)),
    [OP_MMA] = RULES(INTS("shape", REQUIRED, 1, 256)),
    [OP_ASYNC_COPY] = RULES(INT("elements", REQUIRED, 1, 16)),
    [OP_ASYNC_WAIT] = RULES(INT("pending", REQUIRED, 0, 64)),
    [OP_SUBGROUP_ID] = RULES(INT("upper_bound", REQUIRED, 1, 1 << 16)),
    [OP_SET_REGISTERS] = RULES(INT("from", REQUIRED, 24, 256), INT("to", REQUIRED, 24, 256)),
    [OP_BARRIER_INIT] = RULES(INT("arrivals", REQUIRED, 1, (1 << 20) - 1)),
    [OP_BARRIER_ARRIVE] = RULES(INT("bytes", OPTIONAL, 1, (1 << 20) - 1)),
    [OP_TENSOR_MAP] = RULES(INT("argument", REQUIRED, 0, INT32_MAX), ONE("offset", REQUIRED, ATTR_EXPR),
                            LIST("extents", REQUIRED, ATTR_EXPR), LIST("strides", REQUIRED, ATTR_EXPR),
                            INTS("box", REQUIRED, 1, 256), INT("swizzle", REQUIRED, 32, 128)),
    [OP_GROUP_MMA] = RULES(INTS("shape", REQUIRED, 1, 256), INTS("panels", REQUIRED, 0, 1 << 16)),
    [OP_GROUP_WAIT] = RULES(INT("pending", REQUIRED, 0, 64)),
};

const attr_rule *attr_rules_of(ir_opcode opcode) {
  static const attr_rule none = {0};
  return rules[opcode] ? rules[opcode] : &none;
}

const attr_rule *attr_rule_for(ir_opcode opcode, const char *name) {
  for (const attr_rule *rule = attr_rules_of(opcode); rule->name; rule++)
    if (strcmp(rule->name, name) == 0) return rule;
  return NULL;
}
